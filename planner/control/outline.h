#ifndef FUSEGRAPH_PLANNER_CONTROL_OUTLINE_H_
#define FUSEGRAPH_PLANNER_CONTROL_OUTLINE_H_

// Cuts the branches and the loops out of a graph, so that the other passes see straight-line code.

#include <vector>

#include "absl/status/statusor.h"
#include "fusegraph/graph/ir/dag.h"

namespace fusegraph::planner {

struct Construct;

struct Outlined {
  // Each construct is an opaque call in it, whose attributes are its position in decimal.
  ir::Dag dag;
  std::vector<Construct> constructs;
};

// The arguments of both bodies are the call's results, and then its operands.
struct Construct {
  bool is_loop;
  // An `If`'s two branches; its condition is the call's first operand. Or what gives a loop's
  // values their start, and what updates them in place; its condition is the call's first result.
  std::vector<Outlined> bodies;
};

bool HasControlFlow(const ir::Dag& dag);

// For a graph without named or data dims. An `If` whose condition is known becomes one branch.
absl::StatusOr<Outlined> Outline(const ir::Dag& dag);

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_PLANNER_CONTROL_OUTLINE_H_
