#ifndef FUSEGRAPH_GRAPH_IR_SCORE_MOD_H_
#define FUSEGRAPH_GRAPH_IR_SCORE_MOD_H_

// From pointwise nodes on attention's scores to a `ScoreMod`.

#include <vector>

#include "absl/types/span.h"
#include "fusegraph/graph/ir/node.h"

namespace fusegraph::ir {

struct TracedScoreMod {
  ScoreMod mod;
  std::vector<NodeId> operands;  // Each has as many elements as the scores, in their order.
};

// `path` ascends, from the node that holds the scores to the one that holds what becomes of them.
// Its other nodes are maps and reshapes, and are all that depend on the scores. Scores come and go
// as `dtype`.
TracedScoreMod TraceScoreMod(absl::Span<const Node> nodes, absl::Span<const NodeId> path,
                             DType dtype);

// Whether a kernel can afford to inline it for each score that a thread holds.
bool IsSmall(const ScoreMod& mod);

}  // namespace fusegraph::ir

#endif  // FUSEGRAPH_GRAPH_IR_SCORE_MOD_H_
