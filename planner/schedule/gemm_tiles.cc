// The times here were fitted to chains of these kernels on an H100, with an error of about 10%.
// Those without wgmma are rougher.

#include <algorithm>
#include <cmath>
#include <limits>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "fusegraph/graph/ir/element.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/planner/gpu_traits.h"
#include "fusegraph/planner/program/traffic.h"
#include "fusegraph/planner/schedule/halo_tiles.h"
#include "fusegraph/planner/schedule/persistent_tiles.h"
#include "fusegraph/planner/schedule/streaming_tiles.h"
#include "fusegraph/planner/schedule/tensor_core_tiles.h"

namespace fusegraph::planner {
namespace {

using ir::CeilDiv;
using ir::Real;

constexpr int kMostStages = 8;
constexpr int kElementLoadInstructions = 16;  // With the wait for it.
constexpr int kRegistersOfTwoResident = 128;
constexpr int64_t kMostDepth = 1 << 30;
constexpr size_t kMostAlternatives = 12;

// Of an epilogue that is unrolled over a tile; they bound the time to compile.
constexpr size_t kMostPlainInstructions = 48;
constexpr double kMostPlainCost = 40;

int64_t CountBlocks(const GemmSizes& sizes, const GemmTiles& tiles) {
  return CeilDiv(sizes.rows, tiles.rows) * CeilDiv(sizes.columns, tiles.columns) * tiles.split;
}

int64_t StepsOf(const GemmSizes& sizes, const GemmTiles& tiles) {
  return CeilDiv(sizes.depth, int64_t{tiles.depth} * tiles.split);
}

// See `ClaimedBytes`.
bool StaysApart(const GemmSizes& sizes, const GemmTiles& tiles, const Target& target) {
  return GpuTraits::Of(target).has_pdl &&
         BlocksPerProcessor(CountBlocks(sizes, tiles), tiles.split, target) == 1;
}

int64_t BlocksThatFit(const GemmTiles& tiles, const Target& target) {
  const int registers = tiles.columns <= 128 && tiles.threads > 128
                            ? std::min(40 + tiles.columns, kRegistersOfTwoResident)
                            : std::min(40 + tiles.columns, 255);
  return GpuTraits::Of(target).BlocksHeld(SharedBytes(tiles), tiles.threads, registers);
}

// For which one block keeps its multiprocessor busy. `early` is the share of `b` that it fetches
// while the kernel before still runs.
double BusySeconds(const GemmSizes& sizes, const GemmTiles& tiles, double early) {
  const double slices = Real(StepsOf(sizes, tiles) * tiles.depth / kSlice);
  const double rows = Real(std::min<int64_t>(tiles.rows, sizes.rows)) + tiles.columns * (1 - early);
  const double fetch = rows * kSliceBytes / GpuTraits::kFetchBytesPerSecond;
  const double multiply = tiles.wgmma ? Real(CeilDiv(tiles.rows, 64)) * tiles.columns * 1.42e-9
                                      : tiles.rows * (tiles.columns + 32) * 0.045e-9;
  const double finish =
      tiles.rows * tiles.columns * (tiles.split > 1 ? 0.156e-9 : 0.062e-9) +
      Real(CeilDiv(tiles.rows, tiles.split)) * tiles.columns * sizes.epilogue * 2.5e-12;
  return slices * std::sqrt(fetch * fetch + multiply * multiply) + finish;
}

// For which it waits: at barriers, and for memory as often as its stages run dry.
double IdleSeconds(int64_t steps, const GemmTiles& tiles) {
  const int lag = tiles.stages > 3 ? 2 : 1;
  const int in_flight = tiles.stages - lag;
  const double refills = steps > tiles.stages ? Real(steps - in_flight) / in_flight : 0;
  return 0.22e-6 + Real(steps) * 0.024e-6 + refills * 0.19e-6;
}

// A blend of three bounds: the busiest multiprocessor, the L2 cache and memory.
double Seconds(const GemmSizes& sizes, const GemmTiles& tiles, const Target& target) {
  if (tiles.persistent()) return PersistentSeconds(sizes, tiles, target);
  if (tiles.streams()) return StreamingSeconds(sizes, tiles, target);
  const int64_t steps = StepsOf(sizes, tiles);
  const int64_t all_blocks = CountBlocks(sizes, tiles);
  const int64_t blocks = BlocksPerProcessor(all_blocks, tiles.split, target);
  const int64_t fit =
      StaysApart(sizes, tiles, target) ? 1 : std::max<int64_t>(BlocksThatFit(tiles, target), 1);
  const int64_t waves = CeilDiv(blocks, fit);

  // Beside a kernel like itself a block has all the time it needs to fill its stages with `b`.
  const double head_start = !GpuTraits::Of(target).has_pdl || waves > 1 ? 0
                            : fit > blocks                              ? 1
                                                                        : 0.7;
  const double busy = BusySeconds(sizes, tiles, head_start * tiles.stages / Real(steps));
  const double overlap = blocks > 2 ? 0.23 * (1 - 1 / Real(std::min(blocks, fit))) : 0;
  const double gathering = tiles.split > 1 && fit == 1 ? 0.31e-6 : 0;  // Of whole multiprocessors.
  const double processor = Real(blocks) * busy * (1 - overlap) + Real(blocks - 1) * 0.05e-6 +
                           Real(waves) * (IdleSeconds(steps, tiles) + gathering);

  const double fetched = 2 * Real(all_blocks) * Real(steps * tiles.depth) *
                         Real(std::min<int64_t>(tiles.rows, sizes.rows) + tiles.columns);
  const double cache = fetched / (3 * target.bytes_per_second);
  const double memory = sizes.bytes / (0.91 * target.bytes_per_second);
  const auto fourth = [](double x) { return x * x * x * x; };
  // Such a group's windows take only parts of cache lines.
  const double scattering =
      sizes.groups > 1 && sizes.columns / sizes.groups % kSlice != 0 ? 1.5 : 1;
  return 1.03e-6 + 0.08e-6 * std::log2(tiles.split) +
         scattering * std::sqrt(std::sqrt(fourth(processor) + fourth(cache) + fourth(memory)));
}

// A library takes only some epilogues, so half of a further pass over the result counts too.
double RivalSeconds(const GemmSizes& sizes, Rival rival, const Target& target) {
  const double results = Real(sizes.rows) * Real(sizes.columns);
  double share = rival == Rival::kCudnn ? 0.75 : 1.1;
  // cuDNN takes groups one to a tile, and has fast kernels only for some of their widths. It pads
  // other narrow results to 64 columns.
  const int64_t width = sizes.columns / sizes.groups;
  if (sizes.groups > 1) {
    share *= std::min(Real(width) / 256, 1.0);
    if (width != 16 && width != 32 && width % kSlice != 0) share /= 4;
  } else if (rival == Rival::kCudnn) {
    share *= std::min(Real(width) / kSlice, 1.0);
  }
  // Rows that are not whole vectors get Ampere's kernels.
  if (sizes.columns % GemmKernel::kVector != 0) share /= 7;
  const double rate = share * GpuTraits::Of(target).library_flops * target.processors;
  return 4.5e-6 + 2 * results / target.bytes_per_second +
         std::max(2 * results * Real(sizes.depth) / rate,
                  sizes.bytes / (0.87 * target.bytes_per_second));
}

// Adds `tiles` with the steps and stages that are worth considering.
void AddPipelines(const GemmSizes& sizes, GemmTiles tiles, const Target& target,
                  std::vector<GemmTiles>& all) {
  for (tiles.depth = kSlice; tiles.depth <= 4 * kSlice; tiles.depth += kSlice) {
    const int64_t steps = StepsOf(sizes, tiles);
    const bool some_idle = (tiles.split - 1) * steps * tiles.depth >= sizes.depth;
    if (some_idle || tiles.depth >= sizes.depth + kSlice) continue;
    // The most stages with which one, two and three blocks fit a multiprocessor.
    int64_t fitted = 0;
    for (tiles.stages = static_cast<int>(std::min<int64_t>(steps, kMostStages));
         tiles.stages >= std::min<int64_t>(steps, 2) && fitted < 3; --tiles.stages) {
      const int64_t fit = BlocksThatFit(tiles, target);
      if (fit > fitted) all.push_back(tiles);
      fitted = fit;
    }
  }
}

std::vector<int> PlausibleWidths(const GemmSizes& sizes) {
  if (sizes.groups == 1) return {16, 24, 32, 40, 48, 64, 72, 96, 128, 192, 256};
  std::vector<int> widths;
  for (int columns = 8; columns <= 256; columns += 8) {
    if (sizes.columns / sizes.groups % columns == 0) widths.push_back(columns);
  }
  return widths;
}

bool TakesPlainWeights(const GemmSizes& sizes) {
  return !sizes.decodes() && SizeOf(sizes.dtype) == 2 && sizes.expert_rows() == 0;
}

std::vector<GemmTiles> PlausibleTiles(const GemmSizes& sizes, const Target& target) {
  const int largest_cluster = LargestCluster(target);
  GemmTiles tiles = {.wgmma = GpuTraits::Of(target).has_wgmma};
  std::vector<GemmTiles> all;
  for (tiles.rows = 16; tiles.rows <= 128; tiles.rows *= 2) {
    for (const int columns : PlausibleWidths(sizes)) {
      tiles.columns = columns;
      for (const int split : {1, 2, 3, 4, 6, 8}) {
        tiles.split = split;
        const bool fills = CountBlocks(sizes, tiles) > int64_t{2} * target.processors;
        if (split > largest_cluster || (split > 1 && fills)) break;
        tiles.threads = 256;
        if (tiles.rows > 64 || tiles.rows * columns > 64 * 48) {
          AddPipelines(sizes, tiles, target, all);
        }
        tiles.threads = 128;
        if (tiles.rows <= 64 && columns <= 128) AddPipelines(sizes, tiles, target, all);
      }
      if (columns >= sizes.columns) break;
    }
    if (tiles.rows >= sizes.rows) break;
  }
  return all;
}

// The fastest first.
std::vector<GemmTiles> RankTiles(const GemmSizes& sizes, const Target& target) {
  const bool is_plain = TakesPlainWeights(sizes);
  const bool only_streams =
      sizes.prologue != nullptr ||
      (is_plain && sizes.is_matmul && IsBetterStreamed(sizes.rows, sizes.columns, sizes.depth));
  std::vector<GemmTiles> candidates;
  if (only_streams || !is_plain) candidates = StreamingTiles(sizes, target);
  if (!only_streams && is_plain) candidates = PlausibleTiles(sizes, target);

  std::vector<std::pair<double, GemmTiles>> timed;
  for (const GemmTiles& tiles : candidates) {
    const double seconds = Seconds(sizes, tiles, target);
    // Of those that divide the GEMM in one way, only the best pipeline counts.
    const auto division = [](const GemmTiles& t) { return std::tie(t.rows, t.columns, t.split); };
    if (timed.empty() || tiles.streams() || division(timed.back().second) != division(tiles)) {
      timed.emplace_back(seconds, tiles);
    } else if (seconds < timed.back().first) {
      timed.back() = {seconds, tiles};
    }
  }
  for (const GemmTiles& tiles : PersistentTiles(sizes, target)) {
    if (!only_streams) timed.emplace_back(Seconds(sizes, tiles, target), tiles);
  }
  absl::c_stable_sort(timed, [](const auto& a, const auto& b) { return a.first < b.first; });
  std::vector<GemmTiles> ranked;
  ranked.reserve(timed.size());
  for (const auto& [seconds, tiles] : timed) ranked.push_back(tiles);
  return ranked;
}

// Unrolled over a tile, such an epilogue can make ptxas 13.0 spill, or serialise the wgmmas. Gates
// do not, and gain 10 to 45%.
bool RoundsMidway(const LoopNest& nest) {
  const auto is_rounded = [&](ValueId id) {
    return nest.instructions[id].kind == Instruction::Kind::kCompute &&
           ir::IsHalf(nest.instructions[id].dtype);
  };
  return absl::c_any_of(nest.instructions, [&](const Instruction& instruction) {
    return absl::c_any_of(instruction.operands, is_rounded);
  });
}

bool HasPlainEpilogue(const GemmKernel& gemm) {
  const LoopNest& nest = gemm.epilogue;
  if (gemm.columns % GemmKernel::kVector != 0) return false;
  // A gate makes one result of two sums. An LSTM's cell, which takes four, is slower so.
  const bool is_gate = 2 * nest.extents[1] == gemm.columns;
  if (!is_gate && nest.extents[1] != gemm.columns) return false;
  const int lanes = GemmKernel::kVector / (is_gate ? 2 : 1);
  const IndexExpr lane = IndexExpr::Variable(2, lanes);
  const Coordinates at = {IndexExpr::Variable(0, gemm.rows),
                          IndexExpr::Variable(1, nest.extents[1] / lanes) * lanes + lane};
  const auto is_whole = [&](const Store& store) {
    const IndexExpr first = store.address.offset.Substitute(at) - lane;
    return first.StrideOf(2) == 0 && first.IsMultipleOf(lanes);
  };
  return nest.instructions.size() <= kMostPlainInstructions && (is_gate || !RoundsMidway(nest)) &&
         nest.Count(Instruction::Kind::kPhilox) == 0 && absl::c_all_of(nest.stores, is_whole);
}

}  // namespace

GemmSizes SizesOf(const GemmKernel& gemm) {
  const Range reach = gemm.a.offset.range();
  const double windows = Real(gemm.rows) * Real(gemm.depth * gemm.groups);
  GemmSizes sizes{gemm.rows, gemm.columns, gemm.depth,
                  SizeOf(gemm.dtype) * std::min(windows, Real(reach.max - reach.min + 1)),
                  gemm.groups};
  sizes.dtype = gemm.dtype;
  sizes.is_matmul = gemm.tiles.streams() || gemm.decoding;
  if (gemm.prologue) sizes.prologue = &*gemm.prologue;
  if (const std::optional<Decoding>& decoding = gemm.decoding) {
    const int64_t expert_pitch = gemm.b.offset.StrideOf(2).value_or(0);
    sizes.coding = {decoding->linear, decoding->codes,
                    decoding->scales ? decoding->scales->dtype : gemm.dtype,
                    expert_pitch > 0 ? gemm.b.offset.range().max / expert_pitch + 1 : 1};
  }
  sizes.bytes += WeightBytes(sizes);
  for (const Traffic& access : TrafficOf(gemm.epilogue)) {
    if (access.address->buffer == GemmKernel::kSums) continue;
    sizes.bytes += Real(access.bytes);
    if (access.dense && !access.is_store() && gemm.columns % GemmKernel::kVector != 0) {
      sizes.epilogue += kElementLoadInstructions;
    }
  }
  const bool is_matrix =
      gemm.a.guards.empty() && gemm.a.offset.StrideOf(0) && gemm.a.offset.StrideOf(1) == 1;
  sizes.suits_tma = gemm.groups == 1 && (is_matrix || (gemm.windows && SuitsTma(*gemm.windows, 1)));
  for (const Instruction& instruction : gemm.epilogue.instructions) {
    if (instruction.kind == Instruction::Kind::kCompute)
      sizes.epilogue += ir::InfoOf(instruction.op).cost;
  }
  sizes.epilogue *= Real(gemm.epilogue.extents[1]) / Real(gemm.columns);
  sizes.has_plain_epilogue = sizes.epilogue <= kMostPlainCost && HasPlainEpilogue(gemm);
  return sizes;
}

double WeightBytes(const GemmSizes& sizes) {
  double bytes = Real(sizes.columns) * Real(sizes.depth) * sizes.bits() / 8;
  if (!sizes.coding) return bytes;
  const auto& [linear, codes, scales, experts] = *sizes.coding;
  if (linear.group > 0) {
    bytes += Real(sizes.columns * CeilDiv(sizes.depth, linear.group)) * SizeOf(scales) *
             (linear.has_zero_points ? 2 : 1);
  }
  return linear.expert_rows > 0 ? bytes * Real(std::min(experts, sizes.rows / linear.expert_rows))
                                : bytes;
}

GemmTiles RefineTiles(const GemmKernel& gemm, const Target& target) {
  if (gemm.tiles.halo) {
    const std::vector<GemmTiles> ranked = RankHaloTiles(HaloSizesOf(gemm), target);
    return ranked.empty() ? gemm.tiles : ranked.front();
  }
  const GemmSizes sizes = SizesOf(gemm);
  if (sizes.is_matmul) return ChooseGemmTiles(sizes, target).value_or(gemm.tiles);
  const auto seconds = [&](const GemmTiles& tiles) { return Seconds(sizes, tiles, target); };
  std::vector<GemmTiles> all = PersistentTiles(sizes, target);
  const bool still_suit = !gemm.tiles.permutes_columns || sizes.has_plain_epilogue;
  all.push_back(still_suit ? gemm.tiles : RankTiles(sizes, target).front());
  return std::ranges::min(all, {}, seconds);
}

std::optional<GemmTiles> ChooseGemmTiles(const GemmSizes& sizes, const Target& target) {
  if (target.kind != DeviceKind::kCuda || sizes.depth % GemmKernel::kVector != 0 ||
      sizes.depth > kMostDepth) {
    return std::nullopt;
  }
  const std::vector<GemmTiles> ranked = RankTiles(sizes, target);
  if (ranked.empty() || CountBlocks(sizes, ranked.front()) > std::numeric_limits<int32_t>::max())
    return std::nullopt;
  return ranked.front();
}

double EstimateSeconds(const GemmSizes& sizes, Rival rival, const Target& target) {
  return RivalSeconds(sizes, rival, target);
}

double EstimateSeconds(const GemmSizes& sizes, const GemmTiles& tiles, const Target& target) {
  return Seconds(sizes, tiles, target);
}

double EstimateSeconds(const GemmKernel& gemm, const Target& target) {
  if (gemm.tiles.halo) return HaloSeconds(HaloSizesOf(gemm), gemm.tiles, target);
  return Seconds(SizesOf(gemm), gemm.tiles, target);
}

std::vector<GemmTiles> AlternativeTiles(const GemmKernel& gemm, const Target& target) {
  std::vector<GemmTiles> ranked =
      gemm.tiles.halo ? RankHaloTiles(HaloSizesOf(gemm), target) : RankTiles(SizesOf(gemm), target);
  std::erase(ranked, gemm.tiles);
  ranked.resize(std::min(ranked.size(), kMostAlternatives));
  return ranked;
}

int64_t SharedBytes(const GemmTiles& tiles) {
  // wgmma reads 64 rows of the last slice of `a`, however few the tile has.
  const int slices = tiles.stages * tiles.depth / kSlice;
  const int64_t operands = int64_t{kSliceBytes} * std::max(slices * (tiles.rows + tiles.columns),
                                                           (slices - 1) * tiles.rows + 64);
  const int64_t panel = CeilDiv(tiles.rows, tiles.split) * 32 + 16;
  const int64_t inbox = panel * tiles.split * (tiles.columns / 8);
  return tiles.split > 1 ? operands + 16 + inbox : std::max(operands, inbox);
}

int64_t ClaimedBytes(const GemmKernel& gemm, const Target& target) {
  const bool apart = StaysApart(SizesOf(gemm), gemm.tiles, target);
  return std::max<int64_t>(SharedBytes(gemm.tiles),
                           apart ? GpuTraits::Of(target).shared_bytes / 2 : 0);
}

bool TwoBlocksFit(const GemmTiles& tiles, const Target& target) {
  const bool two_fit = GpuTraits::Of(target).BlocksHeld(SharedBytes(tiles), tiles.threads,
                                                        kRegistersOfTwoResident) >= 2;
  return two_fit && tiles.columns <= 128;
}

std::string Describe(const GemmKernel& gemm) {
  const GemmTiles& tiles = gemm.tiles;
  constexpr const char* kPipelines[] = {"", ", cooperative", ", ping-pong", ", streaming"};
  const std::string shape =
      tiles.halo ? DescribeHaloTiles(tiles)
                 : absl::StrCat("tiles of ", tiles.rows, " x ", tiles.columns, " x ", tiles.depth);
  return absl::StrCat(
      "GEMM ", gemm.rows, " x ", gemm.columns,
      gemm.groups > 1 ? absl::StrCat(" in ", gemm.groups, " groups") : "", ", depth ", gemm.depth,
      " in ", NameOf(gemm.dtype), gemm.decoding ? Describe(*gemm.decoding) : "",
      gemm.prologue ? ", with a prologue" : "", "; ", shape, ", ", tiles.stages,
      tiles.stages == 1 ? " stage, " : " stages, ", tiles.threads, " threads",
      kPipelines[static_cast<int>(tiles.pipeline)],
      tiles.streams()
          ? absl::StrCat(" by ", tiles.column_warps, " x ", tiles.depth_warps(), " warps")
          : "",
      tiles.multicast > 1 ? ", multicast" : "", tiles.permutes_columns ? ", permuted columns" : "",
      tiles.split > 1 ? absl::StrCat(", split-K ", tiles.split, " ways") : "");
}

}  // namespace fusegraph::planner
