#ifndef FUSEGRAPH_BACKEND_CPU_TILE_UNROLLING_H_
#define FUSEGRAPH_BACKEND_CPU_TILE_UNROLLING_H_

#include <optional>

#include "fusegraph/planner/program/loop_nest.h"

namespace fusegraph::cpu {

// A nest that reduces small windows, as pooling and embedding bags do, with the reductions written
// out term by term. Its tiles then hold many windows, where each would have been a tiny tile of its
// own. Nothing for any other nest.
std::optional<planner::LoopNest> UnrollWindows(const planner::LoopNest& nest);

}  // namespace fusegraph::cpu

#endif  // FUSEGRAPH_BACKEND_CPU_TILE_UNROLLING_H_
