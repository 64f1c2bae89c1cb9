// The times here were fitted to chains of these kernels on an H100, with an error of about 12%.

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "fusegraph/graph/ir/element.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/planner/gpu_traits.h"
#include "fusegraph/planner/program/strides.h"
#include "fusegraph/planner/schedule/f32_attention_tiles.h"
#include "fusegraph/planner/schedule/persistent_tiles.h"
#include "fusegraph/planner/schedule/tensor_core_tiles.h"

namespace fusegraph::planner {
namespace {

using ir::CeilDiv;
using ir::Real;
using ir::RoundUp;

constexpr int64_t kMostHeadDepth = 256;
constexpr int64_t kMostPositions = 1 << 29;  // Sums of two fit 32 bits.
constexpr int kMostRegisters = 255;
constexpr size_t kMostAttentionAlternatives = 12;

// The queries that share a group of keys.
int64_t RowsOf(const AttentionSizes& sizes) { return sizes.queries * (sizes.heads / sizes.groups); }

int64_t StepsOf(const AttentionSizes& sizes, const AttentionTiles& tiles) {
  return CeilDiv(sizes.keys, int64_t{tiles.keys} * tiles.split);
}

int ThreadsOf(const AttentionTiles& tiles) { return 32 * tiles.query_warps * tiles.key_warps; }

// A thread's scores, mask and weighted sums, and what it needs besides.
int RegistersOf(const ir::Attention& attention, const AttentionSizes& sizes,
                const AttentionTiles& tiles) {
  const int64_t columns =
      tiles.keys / tiles.key_warps * (attention.has_mask ? 4 : 3) / 2 + sizes.value_depth;
  return static_cast<int>(tiles.queries / tiles.query_warps * columns / 32) + 36;
}

int64_t BlocksThatFit(const ir::Attention& attention, const AttentionSizes& sizes,
                      const AttentionTiles& tiles, const Target& target) {
  const int registers = RegistersOf(attention, sizes, tiles);
  return registers > kMostRegisters ? 0
                                    : GpuTraits::Of(target).BlocksHeld(SharedBytes(sizes, tiles),
                                                                       ThreadsOf(tiles), registers);
}

double MemorySeconds(const AttentionSizes& sizes, const Target& target) {
  const int64_t cached = sizes.groups * sizes.KeysSeenBy(sizes.queries) * sizes.key_bytes();
  const double rows = Real(sizes.batch) * Real(2 * sizes.heads * sizes.queries + cached);
  return rows * Real(sizes.depth + sizes.value_depth) / (0.87 * target.bytes_per_second);
}

// As in decoding: each key is read once, and from memory.
bool StreamsKeys(const AttentionSizes& sizes, const Target& target) {
  const double keys = Real(sizes.batch * sizes.groups) * Real(sizes.keys);
  return RowsOf(sizes) <= 16 &&
         2 * keys * Real(sizes.depth + sizes.value_depth) > Real(target.cache_bytes);
}

// A blend of three bounds: the work of the busiest multiprocessor, the time that its blocks would
// take if nothing got in each other's way, and memory.
double Seconds(const ir::Attention& attention, const AttentionSizes& sizes,
               const AttentionTiles& tiles, const Target& target) {
  if (tiles.persistent) return PersistentSeconds(attention, sizes, tiles, target);
  const int64_t blocks = BlocksPerProcessor(CountBlocks(sizes, tiles), tiles.split, target);
  const double waves =
      Real(CeilDiv(blocks, std::max<int64_t>(BlocksThatFit(attention, sizes, tiles, target), 1)));
  const double most_steps =
      Real(CeilDiv(sizes.KeysSeenBy(sizes.queries), int64_t{tiles.keys} * tiles.split));
  const bool is_triangle = attention.causal && 2 * sizes.queries > sizes.keys;
  const double steps = is_triangle ? (most_steps + 1) / 2 : most_steps;

  const double depth = Real(sizes.depth + sizes.value_depth);
  const double operations = tiles.queries * tiles.keys * (depth + (attention.has_mask ? 48 : 32));
  const double fetch = sizes.key_bytes() * tiles.keys * depth / GpuTraits::kFetchBytesPerSecond;
  const double partials =
      Real(std::min<int64_t>(tiles.queries, RowsOf(sizes)) * tiles.key_warps * sizes.value_depth);
  const double merge = partials * (tiles.split > 1 ? 0.26e-9 : 0.065e-9);

  const double busy = Real(blocks) * (steps * (operations * 0.79e-12 + fetch) + merge);
  const double lone_step = operations / ThreadsOf(tiles) * 87e-12 + 0.26e-6 + fetch;
  const double alone = std::max(most_steps, waves * steps) * lone_step + waves * merge;
  const double start = 1.26e-6 + 0.14e-6 * std::log2(tiles.split);
  const double memory = MemorySeconds(sizes, target);
  if (StreamsKeys(sizes, target)) {
    // Fitted to 8 such problems on an H100. Narrow blocks and large clusters keep memory less busy,
    // and the other bounds hardly count until they pass it.
    double idling = (ThreadsOf(tiles) < 128 ? 1.04 : 1) * (tiles.split > 2 ? 1.04 : 1);
    // A block that starts late waits for its lengths and pages, which only a neighbour can hide.
    if (attention.pages > 0 && waves > 1) idling *= waves < Real(blocks) ? 1.1 : 1.2;
    const double work = 0.85 * std::cbrt(busy * busy * busy + alone * alone * alone);
    return start + std::pow(std::pow(work, 6) + std::pow(idling * memory, 6), 1.0 / 6);
  }
  // The few warps of long, narrow blocks leave memory idle now and then.
  const double warps = Real(blocks) * ThreadsOf(tiles) / 32;
  const double slowed = memory * (most_steps >= 16 && warps < 8 ? 1.06 : 1);
  return start + std::cbrt(busy * busy * busy + alone * alone * alone + slowed * slowed * slowed);
}

// With a fifth in hand, since cuDNN also takes a second to compile and overlaps with nothing. But
// both sides' times are known closely where keys are streamed.
double CudnnSeconds(const ir::Attention& attention, const AttentionSizes& sizes,
                    const Target& target) {
  const double scores = Real(sizes.batch * sizes.heads * sizes.queries) * Real(sizes.keys);
  const double flops = (attention.causal ? 1 : 2) * scores * Real(sizes.depth + sizes.value_depth);
  const double rate = 0.65 * GpuTraits::Of(target).library_flops * target.processors;
  return (StreamsKeys(sizes, target) ? 1 : 1.2) *
         (6e-6 + std::max(flops / rate, MemorySeconds(sizes, target)));
}

// The fastest first.
std::vector<AttentionTiles> RankTiles(const ir::Attention& attention, const AttentionSizes& sizes,
                                      const Target& target) {
  constexpr AttentionTiles kBlocks[] = {
      {16, 32, 1, 1},  {16, 64, 1, 2},  {16, 128, 1, 4}, {16, 256, 1, 8}, {32, 64, 2, 2},
      {32, 128, 2, 4}, {64, 32, 4, 1},  {64, 64, 4, 1},  {64, 128, 4, 1}, {64, 128, 4, 2},
      {64, 128, 2, 4}, {128, 32, 4, 1}, {128, 64, 4, 1}};
  std::vector<AttentionTiles> ranked;
  // Its tiles start where a window does, and a mask's must be aligned.
  if (attention.window == 0 || !attention.has_mask) ranked = PersistentTiles(sizes, target);
  for (AttentionTiles tiles : kBlocks) {
    for (; tiles.split <= LargestCluster(target); tiles.split *= 2) {
      const bool has_keys = int64_t{tiles.split - 1} * tiles.keys < sizes.keys;
      if (has_keys && attention.early_scale == 1 &&
          BlocksThatFit(attention, sizes, tiles, target) > 0)
        ranked.push_back(tiles);
    }
  }
  absl::c_stable_sort(ranked, [&](const AttentionTiles& a, const AttentionTiles& b) {
    return Seconds(attention, sizes, a, target) < Seconds(attention, sizes, b, target);
  });
  return ranked;
}

}  // namespace

AttentionSizes SizesOf(const AttentionCall& call) {
  const Dims& queries = call.queries.dims;
  const Dims& values = call.values.dims;
  std::optional<Strided> mask = call.mask;
  const bool mask_suits_tma = mask && ir::IsHalf(mask->dtype) && mask->strides[2] != 0 &&
                              mask->dims[3] % GemmKernel::kVector == 0 &&
                              FitRows(*mask, GemmKernel::kVector);
  return {queries[0],
          queries[1],
          values[1],
          queries[2],
          call.slots(),
          queries[3],
          values[3],
          mask_suits_tma,
          call.table.has_value(),
          ir::IsFloat8(call.keys.dtype),
          call.attention.window};
}

AttentionTiles RefineTiles(const FlashAttention& attention, const Target& target) {
  if (!attention.tiles.persistent) return attention.tiles;
  return RankTiles(attention.call.attention, SizesOf(attention.call), target).front();
}

std::optional<AttentionTiles> ChooseAttentionTiles(const ir::Attention& attention,
                                                   const AttentionSizes& sizes,
                                                   const Target& target) {
  const auto suits = [&](int64_t depth) {
    return depth % (sizes.is_float8 ? 32 : 8) == 0 && depth <= kMostHeadDepth;
  };
  if (target.kind != DeviceKind::kCuda || !suits(sizes.depth) || !suits(sizes.value_depth) ||
      std::max(RowsOf(sizes), sizes.keys) > kMostPositions) {
    return std::nullopt;
  }
  const std::vector<AttentionTiles> ranked = RankTiles(attention, sizes, target);
  if (ranked.empty() || CountBlocks(sizes, ranked.front()) > std::numeric_limits<int32_t>::max())
    return std::nullopt;
  return ranked.front();
}

bool CudnnIsFaster(const ir::Attention& attention, const AttentionSizes& sizes,
                   const AttentionTiles& tiles, const Target& target) {
  return CudnnSeconds(attention, sizes, target) < Seconds(attention, sizes, tiles, target);
}

double EstimateSeconds(const FlashAttention& attention, const Target& target) {
  if (IsF32(attention)) return EstimateF32Seconds(attention, target);
  return Seconds(attention.call.attention, SizesOf(attention.call), attention.tiles, target);
}

std::vector<AttentionTiles> AlternativeTiles(const FlashAttention& attention,
                                             const Target& target) {
  if (IsF32(attention)) return AlternativeF32Tiles(attention, target);
  std::vector<AttentionTiles> ranked =
      RankTiles(attention.call.attention, SizesOf(attention.call), target);
  std::erase(ranked, attention.tiles);
  ranked.resize(std::min(ranked.size(), kMostAttentionAlternatives));
  return ranked;
}

int64_t CountBlocks(const AttentionSizes& sizes, const AttentionTiles& tiles) {
  return sizes.batch * sizes.groups * CeilDiv(RowsOf(sizes), tiles.queries) * tiles.split;
}

int64_t SharedBytes(const AttentionSizes& sizes, const AttentionTiles& tiles) {
  const int64_t key_pitch = 2 * RoundUp(sizes.depth, 16) + 16;
  const int64_t value_pitch = 2 * RoundUp(sizes.value_depth, 16) + 16;
  const int64_t slots = std::min<int64_t>(tiles.stages, StepsOf(sizes, tiles));
  const int64_t slot_bytes =
      sizes.is_float8 ? sizes.depth + sizes.value_depth + 32 : key_pitch + value_pitch;
  const int64_t operands = tiles.queries * key_pitch + slots * tiles.keys * slot_bytes;
  const int64_t owned_rows = CeilDiv(std::min<int64_t>(RowsOf(sizes), tiles.queries), tiles.split);
  const int64_t inbox = owned_rows * tiles.key_warps * tiles.split * 2 * value_pitch;
  return tiles.split > 1 ? operands + 16 + inbox : std::max(operands, inbox);
}

std::string Describe(const FlashAttention& attention) {
  const AttentionTiles& tiles = attention.tiles;
  return absl::StrCat(
      Describe(attention.call), "; tiles of ", tiles.queries, " queries x ", tiles.keys, " keys, ",
      tiles.persistent ? "warp-specialised" : absl::StrCat(ThreadsOf(tiles), " threads"),
      tiles.split > 1 ? absl::StrCat(", keys split ", tiles.split, " ways") : "");
}

}  // namespace fusegraph::planner
