#ifndef FUSEGRAPH_BACKEND_CPU_TILE_TILING_H_
#define FUSEGRAPH_BACKEND_CPU_TILE_TILING_H_

// How a loop nest's domain is cut into tiles.
//
// The nest's variables are merged into three: x, which vectors run along, y and z. A tile is a
// rectangle of y and x at one z. A band is a line of tiles along the sweep axis, which in a nest
// that reduces is the reduced one, so bands are independent.

#include <cstdint>

#include "fusegraph/backend/cpu/simd/lanes.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/planner/index/index_expr.h"
#include "fusegraph/planner/program/loop_nest.h"

namespace fusegraph::cpu {

// The ids of the three variables. An `Axis` is their bit in a `planner::VariableSet`.
inline constexpr int kVariableX = 0;
inline constexpr int kVariableY = 1;
inline constexpr int kVariableZ = 2;

// The axes along which a value differs within a tile. It is held densely along those alone.
using Shape = uint8_t;
inline constexpr Shape kUniform = 0;

using ir::CeilDiv;
using ir::RoundUp;

struct Tile {
  // The part of the tile that a value of this shape covers.
  Tile Of(Shape shape) const { return {z, y, x, shape & kY ? height : 1, shape & kX ? width : 1}; }
  int size() const { return height * width; }

  int64_t z = 0;
  int64_t y = 0;
  int64_t x = 0;
  int height = 1;
  int width = 1;
};

struct Tiling {
  int64_t TilesAlong(Axis axis) const {
    return axis == kZ   ? extent_z
           : axis == kY ? CeilDiv(extent_y, height)
                        : CeilDiv(extent_x, width);
  }
  Axis across() const { return sweep == kX ? kY : kX; }
  Shape full_shape() const { return (width > 1 ? kX : 0) | (height > 1 ? kY : 0); }

  // No tile is larger.
  Tile first_tile() const { return {.height = height, .width = width}; }

  int64_t extent_z = 1;
  int64_t extent_y = 1;
  int64_t extent_x = 1;
  int height = 1;
  int width = 1;
  Axis sweep = kX;

  // The nest's own variables in terms of x, y and z.
  planner::Coordinates variables;
};

// Whether vectors should run along the last parallel variable of a nest that reduces.
bool ReducesAcrossRows(const planner::LoopNest& nest);

// Tiles hold about `tile_size` elements.
Tiling ChooseTiling(const planner::LoopNest& nest, int tile_size, int threads);

}  // namespace fusegraph::cpu

#endif  // FUSEGRAPH_BACKEND_CPU_TILE_TILING_H_
