#include "fusegraph/backend/cpu/tile/tiling.h"

#include <algorithm>
#include <numeric>
#include <optional>

#include "fusegraph/backend/cpu/simd/lanes.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/planner/program/traffic.h"

namespace fusegraph::cpu {
namespace {

using planner::IndexExpr;
using planner::LoopNest;
using planner::Traversal;

// A rectangle of fewer elements costs more to address than to work on.
constexpr int64_t kSmallRectangle = 256;

// That is worth copying as one.
constexpr int64_t kShortestRun = 8;

// Merges the nest's next `count` variables into one, and gives its extent.
int64_t Merge(const LoopNest& nest, int count, int variable, Tiling& tiling) {
  const auto dims = absl::MakeSpan(nest.extents).subspan(tiling.variables.size(), count);
  const int64_t extent = ir::NumElements(dims);
  for (IndexExpr& coordinate : Delinearize(IndexExpr::Variable(variable, extent), dims)) {
    tiling.variables.push_back(std::move(coordinate));
  }
  return extent;
}

// Cuts rows into even parts of about `most` elements.
int ChooseWidth(int64_t extent, int most) {
  const int64_t parts = std::max<int64_t>((extent + most * 3 / 4) / most, 1);
  return static_cast<int>(std::min(extent, RoundUp(CeilDiv(extent, parts), kGranule)));
}

// Tiles of whole granules can be read and written where they lie, with no copy.
int ChooseHeight(int64_t extent, int width, int tile_size) {
  const int whole = kGranule / std::gcd(width, kGranule);
  const int height = std::max(tile_size / width, 1);
  return static_cast<int>(
      std::min<int64_t>(extent, height < whole ? height : height / whole * whole));
}

// Whether most accesses jump where `variable` wraps round, as a stencil's do at each plane.
bool MostJumpAfter(const LoopNest& nest, int variable) {
  int votes = 0;
  for (const planner::Traffic& access : TrafficOf(nest)) {
    const IndexExpr& offset = access.address->offset;
    const std::optional<int64_t> stride = offset.StrideOf(variable);
    votes += stride && offset.StrideOf(variable - 1) == *stride * nest.extents[variable] ? -1 : 1;
  }
  return votes > 0;
}

// The last `inner` variables are x. The one before them is y, which keeps offsets affine, unless it
// is too short to fill tiles well; then all the others are.
Tiling ByRows(const LoopNest& nest, int inner, int tile_size) {
  const int outer = nest.num_variables() - inner;
  const auto extents = absl::MakeSpan(nest.extents);
  const int64_t columns = ir::NumElements(extents.last(inner));
  Tiling tiling = {.width = ChooseWidth(columns, tile_size)};
  if (tiling.width == columns) {
    tiling.height = ChooseHeight(ir::NumElements(extents.first(outer)), tiling.width, tile_size);
  }
  bool fills = outer > 0 &&
               (extents[outer - 1] % tiling.height == 0 || extents[outer - 1] >= 4 * tiling.height);
  if (!fills && outer > 1 && extents[outer - 1] * tiling.width >= kSmallRectangle &&
      MostJumpAfter(nest, outer - 1)) {
    const int64_t parts =
        std::max<int64_t>((extents[outer - 1] + tiling.height * 3 / 4) / tiling.height, 1);
    tiling.height = static_cast<int>(CeilDiv(extents[outer - 1], parts));
    fills = true;
  }
  const int planes = fills ? outer - 1 : 0;
  tiling.extent_z = Merge(nest, planes, kVariableZ, tiling);
  tiling.extent_y = Merge(nest, outer - planes, kVariableY, tiling);
  tiling.extent_x = Merge(nest, inner, kVariableX, tiling);
  return tiling;
}

Tiling Flat(const LoopNest& nest, int tile_size) {
  const int count = nest.num_variables();
  int inner = std::min(count, 1);
  while (inner + 1 < count &&
         ir::NumElements(absl::MakeSpan(nest.extents).last(inner + 1)) < kSmallRectangle) {
    ++inner;
  }
  return ByRows(nest, inner, tile_size);
}

Tiling Transposing(const LoopNest& nest, int tile_size) {
  Tiling tiling;
  tiling.extent_z = Merge(nest, nest.num_variables() - 2, kVariableZ, tiling);
  tiling.extent_y = Merge(nest, 1, kVariableY, tiling);
  tiling.extent_x = Merge(nest, 1, kVariableX, tiling);
  const auto widest =
      static_cast<int>(std::max<int64_t>(2 * kGranule, tile_size / tiling.extent_y));
  tiling.width = ChooseWidth(tiling.extent_x, widest);
  tiling.height = ChooseHeight(tiling.extent_y, tiling.width, tile_size);
  return tiling;
}

Tiling ByColumns(const LoopNest& nest, int tile_size, int threads) {
  const bool small = nest.extents[nest.num_parallel - 1] * nest.columns() < kSmallRectangle;
  const int inner = small ? nest.num_parallel : 1;
  Tiling tiling = {.sweep = kY};
  tiling.extent_z = Merge(nest, nest.num_parallel - inner, kVariableZ, tiling);
  tiling.extent_x = Merge(nest, inner, kVariableX, tiling);
  tiling.extent_y = Merge(nest, nest.num_variables() - nest.num_parallel, kVariableY, tiling);
  // Wide bands stream best, but each thread needs one.
  const int64_t share = CeilDiv(tiling.extent_x, CeilDiv(threads, tiling.extent_z));
  const auto widest = static_cast<int>(std::clamp<int64_t>(share, 2 * kGranule, tile_size));
  tiling.width = ChooseWidth(tiling.extent_x, widest);
  tiling.height = ChooseHeight(tiling.extent_y, tiling.width, tile_size);
  return tiling;
}

}  // namespace

bool ReducesAcrossRows(const LoopNest& nest) {
  if (nest.num_parallel == 0) return false;
  // As in a sum of embeddings. Gathered rows have no stride, so the traversal does not see them.
  const auto gathers_rows = [&](const planner::Instruction& load) {
    const IndexExpr& offset = load.address.offset;
    return offset.has_values() && offset.StrideOf(nest.num_parallel - 1) == 1 &&
           (offset.variables() & nest.reduced_variables()) == 0;
  };
  return nest.traversal == Traversal::kColumn ||
         (nest.extents[nest.num_parallel - 1] >= kShortestRun &&
          std::ranges::any_of(nest.instructions, gathers_rows));
}

Tiling ChooseTiling(const LoopNest& nest, int tile_size, int threads) {
  const int count = nest.num_variables();
  if (nest.reduces()) {
    return ReducesAcrossRows(nest) ? ByColumns(nest, tile_size, threads)
                                   : ByRows(nest, count - nest.num_parallel, tile_size);
  }
  const bool transposes = nest.traversal == Traversal::kTiled && count >= 2 &&
                          nest.extents[count - 1] * nest.extents[count - 2] >= kSmallRectangle;
  return transposes ? Transposing(nest, tile_size) : Flat(nest, tile_size);
}

}  // namespace fusegraph::cpu
