// The kernel's times here are counted from its instructions, and not fitted to measurements.

#include "fusegraph/planner/schedule/f32_attention_tiles.h"

#include <algorithm>
#include <limits>

#include "absl/algorithm/container.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/planner/gpu_traits.h"

namespace fusegraph::planner {
namespace {

using ir::CeilDiv;
using ir::Real;

constexpr int kQuad = 4;  // Floats in 16 bytes.

// Scores of this size are not stored even if that is faster.
constexpr double kHugeScoreBytes = 1 << 30;

// The rate of cuBLASLt in f32, as in contraction_cost.cc. An H100's is two thirds of its peak.
double F32LibraryFlops(const Target& target) { return GpuTraits::Of(target).call_flops / 14; }

// What one thread holds.
struct ThreadTile {
  ThreadTile(const AttentionSizes& sizes, const AttentionTiles& tiles)
      : rows(tiles.queries / tiles.query_warps * F32RowLanes(sizes) / 32),
        keys(tiles.keys / F32RowLanes(sizes)),
        columns(kQuad * CeilDiv(sizes.value_depth / kQuad, F32RowLanes(sizes))) {}

  // For each row: scores, sums, a quad of operands and the softmax.
  int registers() const { return static_cast<int>(rows * (keys + columns + kQuad + 2)) + 56; }

  int64_t rows;
  int64_t keys;
  int64_t columns;
};

int64_t F32BlocksHeld(const AttentionSizes& sizes, const AttentionTiles& tiles,
                      const Target& target) {
  const int registers = ThreadTile(sizes, tiles).registers();
  if (registers > 255) return 0;
  return GpuTraits::Of(target).BlocksHeld(F32SharedBytes(sizes, tiles), 32 * tiles.query_warps,
                                          registers);
}

double F32OperandSeconds(const AttentionSizes& sizes, const Target& target) {
  const double rows = Real(sizes.batch * (sizes.heads * sizes.queries + sizes.groups * sizes.keys));
  return 4 * rows * Real(sizes.depth + sizes.value_depth) / target.bytes_per_second;
}

// A multiprocessor's four schedulers each issue an instruction a cycle, and its shared memory takes
// two to four cycles for a warp's load of quads.
double F32Seconds(const ir::Attention& attention, const AttentionSizes& sizes,
                  const AttentionTiles& tiles, const Target& target) {
  const auto [rows, keys, columns] = ThreadTile(sizes, tiles);
  const int64_t products = rows * (keys * sizes.depth + tiles.keys * columns);
  const int64_t loads = ((rows + keys) * sizes.depth + (rows + columns) * tiles.keys) / kQuad;
  const int64_t per_score = 7 + (attention.has_mask ? 4 : 0) + (attention.softcap != 0 ? 20 : 0) +
                            std::ssize(attention.score_mod.steps);
  const int64_t copies =
      tiles.keys * (sizes.depth + sizes.value_depth) / kQuad / (32 * tiles.query_warps);
  const double instructions =
      Real(products + loads + rows * (keys * per_score + columns + 16) + 6 * copies);

  // A scheduler with one warp has nothing to hide its latencies behind, and a step waits for two
  // fetches however little it computes.
  constexpr double kFetchCycles = 1000;
  const auto step_cycles = [&](int64_t blocks) {
    const int64_t warps = blocks * tiles.query_warps;
    const double issue = instructions * (Real(CeilDiv(warps, 4)) * 1.1 + 0.35);
    return blocks == 0 ? 0 : std::max({issue, 3 * Real(warps * loads), 2 * kFetchCycles}) + 300;
  };
  const int64_t blocks = BlocksPerProcessor(CountBlocks(sizes, tiles), 1, target);
  const int64_t held = F32BlocksHeld(sizes, tiles, target);
  const double most_steps = Real(CeilDiv(sizes.keys, tiles.keys));
  const bool is_triangle = attention.causal && 2 * sizes.queries > sizes.keys;
  const double steps = is_triangle ? (most_steps + 1) / 2 : most_steps;
  const int64_t waves = blocks / held;
  const double cycles =
      std::max((steps + 0.3) * (Real(waves) * step_cycles(held) + step_cycles(blocks % held)),
               most_steps * step_cycles(1));
  const double cycles_per_second = 1.3 * F32LibraryFlops(target) / 256;
  return 2.5e-6 + std::max(cycles / cycles_per_second, 1.3 * F32OperandSeconds(sizes, target));
}

// It gives 0.91 ms for 24 heads of 2,048 x 64, which took 0.917 on an H100.
double SpelledOutSeconds(const ir::Attention& attention, const AttentionSizes& sizes,
                         double score_bytes, const Target& target) {
  const double flops = score_bytes / 2 * Real(sizes.depth + sizes.value_depth);
  const double rate = target.processors * F32LibraryFlops(target) * (attention.allow_tf32 ? 7 : 1);
  const double one_pass = score_bytes / target.bytes_per_second;
  // For one query the matmuls are ordinary kernels, which start sooner than a library's.
  const double launches = sizes.queries == 1 ? 5e-6 : 10e-6;
  return launches + 2.3 * one_pass +
         std::max(flops / rate, 2 * one_pass + F32OperandSeconds(sizes, target));
}

// The fastest first.
std::vector<AttentionTiles> RankF32Tiles(const ir::Attention& attention,
                                         const AttentionSizes& sizes, const Target& target) {
  const int lanes = F32RowLanes(sizes);
  std::vector<AttentionTiles> ranked;
  for (const int rows : {8, 4, 2, 1}) {
    for (const int warps : {4, 8, 2}) {
      for (const int keys : {8, 4}) {
        const AttentionTiles tiles{.queries = warps * rows * 32 / lanes,
                                   .keys = keys * lanes,
                                   .query_warps = warps,
                                   .stages = 1};
        if (F32BlocksHeld(sizes, tiles, target) > 0 &&
            CountBlocks(sizes, tiles) <= std::numeric_limits<int32_t>::max()) {
          ranked.push_back(tiles);
        }
      }
    }
  }
  absl::c_stable_sort(ranked, [&](const AttentionTiles& a, const AttentionTiles& b) {
    return F32Seconds(attention, sizes, a, target) < F32Seconds(attention, sizes, b, target);
  });
  return ranked;
}

}  // namespace

std::optional<AttentionTiles> ChooseF32AttentionTiles(const ir::Attention& attention,
                                                      const AttentionSizes& sizes,
                                                      bool has_libraries, const Target& target) {
  const auto suits = [](int64_t depth) { return depth % kQuad == 0 && depth <= 256; };
  const int64_t rows = sizes.queries * (sizes.heads / sizes.groups);
  if (!suits(sizes.depth) || !suits(sizes.value_depth) || std::max(rows, sizes.keys) > 1 << 29) {
    return std::nullopt;
  }
  const std::vector<AttentionTiles> ranked = RankF32Tiles(attention, sizes, target);
  if (ranked.empty()) return std::nullopt;
  const double score_bytes = 4 * Real(sizes.batch * sizes.heads * sizes.queries) * Real(sizes.keys);
  const bool is_faster = F32Seconds(attention, sizes, ranked.front(), target) <
                         SpelledOutSeconds(attention, sizes, score_bytes, target);
  if (has_libraries && !is_faster && score_bytes < kHugeScoreBytes) return std::nullopt;
  return ranked.front();
}

double EstimateF32Seconds(const FlashAttention& attention, const Target& target) {
  return F32Seconds(attention.call.attention, SizesOf(attention.call), attention.tiles, target);
}

std::vector<AttentionTiles> AlternativeF32Tiles(const FlashAttention& attention,
                                                const Target& target) {
  constexpr size_t kMostAlternatives = 8;
  std::vector<AttentionTiles> ranked =
      RankF32Tiles(attention.call.attention, SizesOf(attention.call), target);
  std::erase(ranked, attention.tiles);
  ranked.resize(std::min(ranked.size(), kMostAlternatives));
  return ranked;
}

int64_t F32SharedBytes(const AttentionSizes& sizes, const AttentionTiles& tiles) {
  const int64_t key_pitch = sizes.depth / kQuad | 1;
  const int64_t value_pitch = ir::RoundUp(sizes.value_depth / kQuad, F32RowLanes(sizes));
  const int64_t weight_pitch = tiles.keys / kQuad + 4;
  return 16 * (tiles.queries * (key_pitch + weight_pitch) + tiles.keys * (key_pitch + value_pitch));
}

int F32RowLanes(const AttentionSizes& sizes) { return sizes.value_depth <= 96 ? 8 : 16; }

}  // namespace fusegraph::planner
