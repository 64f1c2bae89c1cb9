#ifndef FUSEGRAPH_PLANNER_SCHEDULE_DIRECTIONS_H_
#define FUSEGRAPH_PLANNER_SCHEDULE_DIRECTIONS_H_

#include "fusegraph/planner/program/program.h"

namespace fusegraph::planner {

// A step that passes over a large tensor leaves just its end in a GPU's L2 cache. A kernel that
// reads the tensor next then goes backwards, and finds that end still there.
void AlternateDirections(Program& program);

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_PLANNER_SCHEDULE_DIRECTIONS_H_
