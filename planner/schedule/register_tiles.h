#ifndef FUSEGRAPH_PLANNER_SCHEDULE_REGISTER_TILES_H_
#define FUSEGRAPH_PLANNER_SCHEDULE_REGISTER_TILES_H_

// Register tiles suit stencils, whose neighbouring points share their loads, permutations of
// short axes, which a thread can do between whole vectors, and loads that follow no vectors, whose
// index arithmetic is then shared. See `GpuShape::register_tile`.

#include <vector>

#include "fusegraph/planner/program/gpu_shape.h"
#include "fusegraph/planner/program/loop_nest.h"
#include "fusegraph/planner/target.h"

namespace fusegraph::planner {

// The most columns that are unrolled.
inline constexpr int kMostWindow = 256;

// Whether `nest` is of those kinds, and small enough to unroll.
bool SuitsRegisterTiles(const LoopNest& nest);

// For a nest that suits them. The fastest first.
std::vector<GpuShape> RankRegisterTiles(const LoopNest& nest, const Target& target);

// Without the launch.
double RegisterTileSeconds(const LoopNest& nest, const Dims& tile, const Target& target);

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_PLANNER_SCHEDULE_REGISTER_TILES_H_
