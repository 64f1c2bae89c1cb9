// The constants here were fitted to chains of these kernels on an H100.

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "fusegraph/graph/shape.h"
#include "fusegraph/planner/multiprocessor.h"
#include "fusegraph/planner/tensor_core_tiles.h"

namespace fusegraph::planner {
namespace {

using ir::CeilDiv;

constexpr int kSlice = ProductTiles::kSlice;
constexpr int kSliceBytes = 2 * kSlice;  // Of one row.
constexpr size_t kMostAlternatives = 16;

struct ProductSizes {
  int64_t rows;
  int64_t columns;
  int64_t depth;
};

ProductSizes SizesOf(const TiledProduct& product) {
  return {product.rows, product.columns, product.depth};
}

int64_t CountBlocks(const ProductSizes& sizes, const ProductTiles& tiles) {
  return CeilDiv(sizes.rows, tiles.rows) * CeilDiv(sizes.columns, tiles.columns) * tiles.split;
}

int64_t StepsOf(const ProductSizes& sizes, const ProductTiles& tiles) {
  return CeilDiv(sizes.depth, int64_t{tiles.depth} * tiles.split);
}

// MODEL
double Seconds(const ProductSizes& sizes, const ProductTiles& tiles, const Target& target) {
  const auto real = [](int64_t n) { return static_cast<double>(n); };
  const double steps = real(StepsOf(sizes, tiles));
  const double blocks = real(CeilDiv(CountBlocks(sizes, tiles), target.processors));
  const double bytes =
      steps * tiles.depth * 2 * (tiles.rows + tiles.columns) + 4.0 * tiles.rows * tiles.columns;
  return 1e-6 + (tiles.split > 1 ? 0.4e-6 : 0) + blocks * bytes / 70e9 +
         steps * (0.05e-6 + 0.3e-6 / tiles.stages);
}
// END MODEL

// Adds `tiles` with the steps and stages that are worth considering.
void AddPipelines(const ProductSizes& sizes, ProductTiles tiles, const Target& target,
                  std::vector<ProductTiles>& all) {
  const Multiprocessor multiprocessor(target);
  const auto resident = [&] { return multiprocessor.Holds(SharedBytes(tiles), tiles.threads, 1); };
  for (tiles.depth = kSlice; tiles.depth <= 4 * kSlice; tiles.depth += kSlice) {
    const int64_t steps = StepsOf(sizes, tiles);
    const bool some_idle = (tiles.split - 1) * steps * tiles.depth >= sizes.depth;
    if (some_idle || tiles.depth >= sizes.depth + kSlice) continue;
    // The most stages with which one, two and three blocks fit a multiprocessor.
    int64_t fitted = 0;
    for (tiles.stages = static_cast<int>(std::min<int64_t>(steps, 8));
         tiles.stages >= std::min<int64_t>(steps, 2) && fitted < 3; --tiles.stages) {
      if (resident() > fitted) all.push_back(tiles);
      fitted = resident();
    }
  }
}

// The fastest first, at most `count` of them.
std::vector<ProductTiles> RankTiles(const ProductSizes& sizes, const Target& target, size_t count) {
  const bool wgmma = target.compute_capability == 90;
  std::vector<ProductTiles> all;
  for (const int rows : {16, 32, 64, 128}) {
    if (rows > 16 && rows >= 2 * sizes.rows) break;
    for (const int columns : {8, 16, 24, 32, 40, 48, 64, 72, 96, 128, 192, 256}) {
      for (const int split : {1, 2, 3, 4, 6, 8}) {
        const ProductTiles tiles = {.rows = rows,
                                    .columns = columns,
                                    .threads = rows * columns > 64 * 64 || rows > 64 ? 256 : 128,
                                    .split = split,
                                    .wgmma = wgmma};
        if (split == 1 || (split <= Multiprocessor(target).largest_cluster &&
                           CountBlocks(sizes, tiles) <= int64_t{2} * target.processors)) {
          AddPipelines(sizes, tiles, target, all);
        }
      }
      if (columns >= sizes.columns) break;
    }
  }
  std::vector<std::pair<double, size_t>> times;
  times.reserve(all.size());
  for (const ProductTiles& tiles : all) {
    times.emplace_back(Seconds(sizes, tiles, target), times.size());
  }
  std::vector<std::pair<double, size_t>> least(std::min(count, times.size()));
  absl::c_partial_sort_copy(times, least);
  std::vector<ProductTiles> ranked;
  ranked.reserve(least.size());
  for (const auto& [seconds, position] : least) ranked.push_back(all[position]);
  return ranked;
}

}  // namespace

std::optional<ProductTiles> ChooseProductTiles(int64_t rows, int64_t columns, int64_t depth, bool,
                                               const Target& target) {
  if (target.kind != DeviceKind::kCuda || depth % TiledProduct::kVector != 0) return std::nullopt;
  const ProductSizes sizes = {rows, columns, depth};
  const ProductTiles tiles = RankTiles(sizes, target, 1).front();
  return Seconds(sizes, tiles, target) < 8e-6 ? std::optional(tiles) : std::nullopt;
}

double EstimateSeconds(const TiledProduct& product, const Target& target) {
  return Seconds(SizesOf(product), product.tiles, target);
}

std::vector<ProductTiles> AlternativeTiles(const TiledProduct& product, const Target& target) {
  std::vector<ProductTiles> ranked = RankTiles(SizesOf(product), target, kMostAlternatives);
  std::erase(ranked, product.tiles);
  return ranked;
}

int64_t SharedBytes(const ProductTiles& tiles) {
  // wgmma reads 64 rows of the last slice of `a`, however few the tile has.
  const int slices = tiles.stages * tiles.depth / kSlice;
  const int64_t operands = int64_t{kSliceBytes} * std::max(slices * (tiles.rows + tiles.columns),
                                                           (slices - 1) * tiles.rows + 64);
  const int64_t panel = CeilDiv(tiles.rows, tiles.split) * 32 + 16;
  const int64_t inbox = panel * tiles.split * (tiles.columns / 8);
  return tiles.split > 1 ? operands + 16 + inbox : std::max(operands, inbox);
}

int ResidentBlocks(const ProductTiles& tiles, const Target& target) {
  const bool two_fit = Multiprocessor(target).Holds(SharedBytes(tiles), tiles.threads, 128) >= 2;
  return two_fit && tiles.columns <= 128 ? 2 : 1;
}

std::string Describe(const TiledProduct& product) {
  const ProductTiles& tiles = product.tiles;
  return absl::StrCat("product ", product.rows, " x ", product.columns, ", depth ", product.depth,
                      " in ", NameOf(product.dtype), "; tiles of ", tiles.rows, " x ",
                      tiles.columns, " x ", tiles.depth, ", ", tiles.stages, " stages, ",
                      tiles.threads, " threads",
                      tiles.split > 1 ? absl::StrCat(", depth split ", tiles.split, " ways") : "");
}

}  // namespace fusegraph::planner
