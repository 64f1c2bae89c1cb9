#ifndef FUSEGRAPH_GRAPH_IR_BATCHING_H_
#define FUSEGRAPH_GRAPH_IR_BATCHING_H_

#include "absl/status/status.h"
#include "fusegraph/graph/ir/dag.h"

namespace fusegraph::ir {

// As `Graph::CheckBatchable`.
absl::Status CheckBatchable(const Dag& dag);

}  // namespace fusegraph::ir

#endif  // FUSEGRAPH_GRAPH_IR_BATCHING_H_
