#ifndef FUSEGRAPH_GRAPH_IR_AXIS_FLOW_H_
#define FUSEGRAPH_GRAPH_IR_AXIS_FLOW_H_

#include <optional>

#include "fusegraph/graph/ir/node.h"

namespace fusegraph::ir {

inline constexpr int kNoAxis = -1;

// The axis of `operand`, the node's i-th, on which an element has the coordinate that its result
// has on `axis`. It is kNoAxis if the operand is read alike all along `axis`, and nothing if
// elements may move or meet along it, as in any reshape.
std::optional<int> SourceAxis(const Node& node, int axis, int i, const Node& operand);

}  // namespace fusegraph::ir

#endif  // FUSEGRAPH_GRAPH_IR_AXIS_FLOW_H_
