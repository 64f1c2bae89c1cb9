#ifndef FUSEGRAPH_PLANNER_CONTROL_SPLICE_H_
#define FUSEGRAPH_PLANNER_CONTROL_SPLICE_H_

#include <vector>

#include "fusegraph/planner/program/program.h"

namespace fusegraph::planner {

// A `Construct`'s bodies as programs.
struct PlannedConstruct {
  bool is_loop;
  std::vector<Program> bodies;
};

// Puts the steps of their bodies, between control steps, in place of the calls of `constructs`. All
// the programs' first `shared_scalars` scalars are the same. None has been linked.
void Splice(std::vector<PlannedConstruct> constructs, int shared_scalars, Program& program);

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_PLANNER_CONTROL_SPLICE_H_
