#ifndef FUSEGRAPH_PLANNER_REWRITE_SURVEY_H_
#define FUSEGRAPH_PLANNER_REWRITE_SURVEY_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "fusegraph/graph/ir/value_ranges.h"
#include "fusegraph/planner/rewrite/rewritten.h"

namespace fusegraph::planner {

// What patterns need to know about a node.
struct Finding {
  int uses = 0;  // As an operand or a result. A cut counts as one more.
  ir::NodeId sole_user = -1;

  bool is_cut = false;
  bool is_constant = false;  // The same in every launch.

  // For a constant, how many times over a launch reads the one that it is a view or a cast of. Tied
  // weights have more than 1.
  double times_read = 0;

  // Bit i is clear if the elements do not change along axis i.
  uint32_t varying_axes = 0;

  // The value of every element, if that is plain to see.
  std::optional<Scalar> uniform;
};

// For both, no constant may be a derived one yet.
std::vector<Finding> Survey(const Rewritten& graph);
Ranges RangesOf(const Rewritten& graph);

inline bool IsMap(const ir::Node& node, ir::ScalarOp op) {
  const auto* map = node.As<ir::Map>();
  return map != nullptr && map->op == op;
}

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_PLANNER_REWRITE_SURVEY_H_
