#ifndef FUSEGRAPH_BACKEND_CPU_TILE_INTERCHANGE_H_
#define FUSEGRAPH_BACKEND_CPU_TILE_INTERCHANGE_H_

#include <vector>

#include "fusegraph/planner/program/loop_nest.h"

namespace fusegraph::cpu {

// Loop interchange: a few nests that do what `nest` does, each with vectors along one of its
// longest variables. They skip through memory, but fill their tiles where the innermost axes are
// short.
std::vector<planner::LoopNest> Interchanges(const planner::LoopNest& nest);

}  // namespace fusegraph::cpu

#endif  // FUSEGRAPH_BACKEND_CPU_TILE_INTERCHANGE_H_
