// The times here were fitted to the tiles of 58 GEMMs and convolutions on an H100, with an error of
// about 12%. On an H200 they were fitted to those of 24 GEMMs with permuted columns, to about 7%,
// and of 9 attentions.

#include "fusegraph/planner/schedule/persistent_tiles.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "absl/algorithm/container.h"
#include "fusegraph/graph/ir/element.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/planner/gpu_traits.h"

namespace fusegraph::planner {
namespace {

using ir::CeilDiv;
using ir::Real;
using Pipeline = GemmTiles::Pipeline;

constexpr int kBarrierBytes = 16;  // Of one stage.
constexpr int kMostRingStages = 12;
constexpr int kMostSums = 128;  // Of one thread.

// The producer holds two slices' codes for so many in its registers, and takes so long for each.
constexpr int kMostDecodedColumns = 128;
constexpr double kDecodeSeconds = 2.5e-9;

// So few rows of 8-bit floats are better widened and streamed.
constexpr int64_t kMostWidenedRows = 32;

// The TMA's coordinates, and the kernels' counts of tiles, have 32 bits.
constexpr int64_t kMostCount = 1 << 30;

// What differs between the two kinds of epilogue.
struct Fit {
  double cooperative;  // Seconds for each sum and slice.
  double ping_pong;
  double fetch;      // The share of the time to fetch that counts.
  double saving;     // Seconds for each sum that stays in its registers.
  double hindrance;  // The share of an epilogue by which it delays the other consumer's products.
};
constexpr Fit kWithStrips = {11.9e-12, 12.7e-12, 1, 0, 0};
constexpr Fit kWithPermutedColumns = {13.1e-12, 11.8e-12, 0.77, 36e-12, 0.46};

// The second fit is for results that fill the GPU, at middling depths. The TMA is slow to fill a
// slice up with zeros, and a deep GEMM hardly notices its epilogue.
const Fit& FitFor(const GemmSizes& sizes, const GemmTiles& tiles, const Target& target) {
  const bool fills = Real(sizes.rows) * Real(sizes.columns) >= 128.0 * 128 * target.processors;
  const bool is_middling = sizes.depth >= kSlice && sizes.depth < 32 * kSlice;
  return tiles.permutes_columns && fills && is_middling ? kWithPermutedColumns : kWithStrips;
}

// The system takes a kilobyte.
int64_t RoomOf(const Target& target) { return GpuTraits::Of(target).shared_bytes - 1024; }

int64_t CountTiles(const GemmSizes& sizes, const GemmTiles& tiles) {
  return ir::RoundUp(CeilDiv(sizes.rows, tiles.rows), tiles.multicast) *
         CeilDiv(sizes.columns, tiles.columns);
}

// The greatest of several bounds, and somewhat more where they are close.
double Blend(auto... bounds) {
  return std::sqrt(std::sqrt((... + (bounds * bounds * bounds * bounds))));
}

}  // namespace

bool SuitsTma(const Im2col& windows, int64_t groups) {
  // The limits of cuTensorMapEncodeIm2col: the axes share 16 bits for each corner and for the tap.
  const int64_t half = int64_t{1} << (16 / windows.axes.size() - 1);
  const auto fits = [&](const Im2col::Axis& axis) {
    return axis.stride <= 8 && axis.size < 1 << 30 && axis.padding <= half &&
           axis.overhang() >= -half && axis.overhang() < half &&
           (axis.taps - 1) * axis.dilation < 2 * half;
  };
  int64_t taps = 1;
  int64_t elements = windows.images * windows.channels;
  for (const Im2col::Axis& axis : windows.axes) {
    taps *= axis.taps;
    elements *= axis.size;
  }
  // A slice lies within one tap.
  return groups == 1 && (taps == 1 || windows.channels % GemmTiles::kSlice == 0) &&
         elements < int64_t{1} << 38 && absl::c_all_of(windows.axes, fits);
}

std::vector<GemmTiles> PersistentTiles(const GemmSizes& sizes, const Target& target) {
  std::vector<GemmTiles> all;
  if (!GpuTraits::Of(target).has_wgmma || !sizes.suits_tma ||
      std::max(sizes.rows, sizes.columns) > kMostCount || sizes.dtype == DType::kF32 ||
      (ir::IsFloat8(sizes.dtype) && sizes.rows <= kMostWidenedRows)) {
    return all;
  }
  const bool permutes = sizes.has_plain_epilogue && sizes.columns % GemmTiles::kPanel == 0;
  for (const Pipeline pipeline : {Pipeline::kCooperative, Pipeline::kPingPong}) {
    for (const int own_rows : {64, 128}) {
      GemmTiles tiles{
          .threads = 384, .wgmma = true, .pipeline = pipeline, .permutes_columns = permutes};
      tiles.rows = pipeline == Pipeline::kCooperative ? 2 * own_rows : own_rows;
      if (tiles.rows >= sizes.rows + own_rows || sizes.expert_rows() % tiles.rows != 0) continue;
      // The sums of 8-bit floats are added up between products, which another consumer must hide.
      if (ir::IsFloat8(sizes.dtype) && pipeline == Pipeline::kPingPong) continue;
      for (tiles.columns = 32;
           own_rows * tiles.columns <= 128 * kMostSums && tiles.columns < sizes.columns + 32;
           tiles.columns += 32) {
        if (sizes.decodes() && tiles.columns > kMostDecodedColumns) break;
        tiles.stages = kMostRingStages;
        while (PersistentSharedBytes(tiles) > RoomOf(target)) --tiles.stages;
        for (tiles.multicast = 1; tiles.multicast <= std::min(LargestCluster(target), 2);
             ++tiles.multicast) {
          const bool idles = (tiles.multicast - 1) * tiles.rows >= sizes.rows;
          const bool cuts_panels =
              permutes && tiles.columns / tiles.multicast % GemmTiles::kPanel != 0;
          const bool shares_nothing =
              tiles.multicast > 1 && (sizes.decodes() || sizes.expert_rows() > 0);
          if (!idles && !cuts_panels && !shares_nothing && CountTiles(sizes, tiles) <= kMostCount)
            all.push_back(tiles);
        }
      }
    }
  }
  return all;
}

double PersistentSeconds(const GemmSizes& sizes, const GemmTiles& tiles, const Target& target) {
  const int64_t count = CountTiles(sizes, tiles);
  const int64_t blocks = CountPersistentBlocks(count, tiles.multicast, target);
  const double rounds = Real(CeilDiv(count, blocks));
  const double busy_blocks = Real(count) / rounds;

  // The tensor cores draw so much power that the clock falls as more of them work.
  const bool ping_pong = tiles.pipeline == Pipeline::kPingPong;
  const Fit& fit = FitFor(sizes, tiles, target);
  const double multiply = tiles.rows * (tiles.columns + 16) *
                          (ping_pong ? fit.ping_pong : fit.cooperative) *
                          (1 + 0.5 * busy_blocks / target.processors);
  const double rows = Real(std::min<int64_t>(tiles.rows, sizes.rows));
  const double fetch = fit.fetch * kSliceBytes *
                       std::max((rows + tiles.columns) / GpuTraits::kFetchBytesPerSecond,
                                (rows + Real(tiles.columns) / tiles.multicast) * busy_blocks /
                                    (3.3 * target.bytes_per_second));
  const double decode = sizes.decodes() ? tiles.columns * kDecodeSeconds : 0;
  const double products = Real(CeilDiv(sizes.depth * SizeOf(sizes.dtype), kSliceBytes)) *
                          Blend(multiply, fetch, decode, tiles.multicast * 0.1e-6);

  // Rows that are not whole vectors are stored element by element.
  const bool is_odd = sizes.columns % GemmKernel::kVector != 0;
  const double instructions = (is_odd ? 9 : 6) + sizes.epilogue;
  const double epilogue =
      tiles.rows * tiles.columns *
      (instructions * 4e-12 + (is_odd ? 5e-9 : 2.3e-9) / StripWidth(tiles) - fit.saving);
  const double alone = products + 1.72 * epilogue;  // For one consumer.
  const double busy =
      ping_pong ? alone + (rounds - 1) * Blend(products + fit.hindrance * epilogue, alone / 2)
                : rounds * (products + epilogue);
  // No other block fits beside one of these, so less of its start is hidden than of other kernels'.
  return 1e-6 + tiles.multicast * 0.67e-6 +
         Blend(busy, sizes.bytes / (0.91 * target.bytes_per_second));
}

int StripWidth(const GemmTiles& tiles) { return std::gcd(tiles.columns, 64); }

int64_t PersistentSharedBytes(const GemmTiles& tiles) {
  const int64_t strips =
      tiles.permutes_columns ? 0 : int64_t{8} * 16 * StripWidth(tiles) * SizeOf(DType::kF32);
  return int64_t{tiles.stages} * ((tiles.rows + tiles.columns) * kSliceBytes + kBarrierBytes) +
         strips;
}

std::vector<AttentionTiles> PersistentTiles(const AttentionSizes& sizes, const Target& target) {
  std::vector<AttentionTiles> all;
  if (!GpuTraits::Of(target).has_wgmma || sizes.is_paged || sizes.is_float8 ||
      sizes.batch * sizes.heads * CeilDiv(sizes.queries, 128) > kMostCount) {
    return all;
  }
  for (const int queries : {128, 192}) {
    for (const int keys : {64, 80, 96, 112, 128, 160, 176, 208}) {
      const AttentionTiles tiles{
          .queries = queries, .keys = keys, .query_warps = queries / 16, .persistent = true};
      // A thread's scores, weights and weighted sums; see `Registers` in device/pipeline.cuh.
      const int64_t registers = 3 * keys / 4 + sizes.value_depth / 2;
      const bool fits = registers <= (queries == 128 ? 196 : 128) &&
                        StagesOf(sizes, tiles, target).bytes <= RoomOf(target);
      if (fits) all.push_back(tiles);
    }
  }
  return all;
}

double PersistentSeconds(const ir::Attention& attention, const AttentionSizes& sizes,
                         const AttentionTiles& tiles, const Target& target) {
  const int64_t count = sizes.batch * sizes.heads * CeilDiv(sizes.queries, tiles.queries);
  const double most_steps = Real(CeilDiv(sizes.KeysSeenBy(tiles.queries), tiles.keys));
  double rounds = Real(CeilDiv(count, target.processors));
  double steps = most_steps;
  if (attention.has_spans || (attention.causal && 2 * sizes.queries > sizes.keys)) {
    // About half of the scores are left, and blocks even out their long and short tiles.
    rounds = Real(count) / target.processors + 0.2;
    steps = Real(sizes.keys + tiles.queries) / tiles.keys / 2 +
            (tiles.queries % tiles.keys != 0 ? 0.5 : 0);
    steps = std::min(steps, most_steps);
  }
  // The softmax costs as much as this many more columns, and a third consumer hides some of it.
  const double softmax = 214 + (attention.has_mask && !attention.has_spans ? 70 : 0) +
                         (attention.softcap != 0 ? 250 : 0) +
                         20 * Real(std::ssize(attention.score_mod.steps));
  const double depth = Real(sizes.depth + sizes.value_depth);
  const double score = std::max((depth + softmax) * (tiles.queries > 128 ? 0.157e-12 : 0.172e-12),
                                depth * (tiles.queries > 128 ? 0.32e-12 : 0.3e-12));
  const double step = tiles.queries * (tiles.keys + 10) * score;
  const double rows = Real(sizes.batch * (sizes.heads * sizes.queries + sizes.groups * sizes.keys));
  const double busy = std::max(rounds * (steps * step + 1e-6), most_steps * step);
  // Operands that fit the cache are likely to be there, and then come twice as fast.
  const double bytes = 2 * rows * depth;
  const double memory =
      (bytes > Real(target.cache_bytes) ? bytes : bytes / 2) / (0.87 * target.bytes_per_second);
  return 3e-6 + Blend(busy, memory);
}

AttentionStages StagesOf(const AttentionSizes& sizes, const AttentionTiles& tiles,
                         const Target& target) {
  const auto bytes_of = [&](const AttentionStages& stages) {
    const int64_t slices = CeilDiv(sizes.depth, kSlice);
    const int64_t rows =
        tiles.queries * (stages.queries * slices + stages.mask * CeilDiv(tiles.keys, kSlice)) +
        (slices + CeilDiv(sizes.value_depth, kSlice)) * stages.keys * tiles.keys;
    return rows * kSliceBytes + int64_t{2} * (stages.queries + stages.keys + 1) * kBarrierBytes;
  };
  AttentionStages stages;
  for (const auto depth : {&AttentionStages::mask, &AttentionStages::mask,
                           &AttentionStages::queries, &AttentionStages::keys}) {
    if (depth == &AttentionStages::mask && !sizes.mask_suits_tma) continue;
    ++(stages.*depth);
    if (bytes_of(stages) > RoomOf(target)) --(stages.*depth);
  }
  stages.bytes = bytes_of(stages);
  return stages;
}

int64_t CountPersistentBlocks(int64_t tiles, int cluster, const Target& target) {
  return std::min<int64_t>(tiles, std::max(target.processors / cluster, 1) * cluster);
}

}  // namespace fusegraph::planner
