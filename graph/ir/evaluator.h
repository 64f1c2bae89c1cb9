#ifndef FUSEGRAPH_GRAPH_IR_EVALUATOR_H_
#define FUSEGRAPH_GRAPH_IR_EVALUATOR_H_

#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "fusegraph/graph/array.h"
#include "fusegraph/graph/ir/dag.h"

namespace fusegraph::ir {

// Computes nodes on the host, for the arithmetic on shapes and indices. Each node is computed once,
// and only if one that was asked for needs it. Results follow graph/ir/scalar_op.h to the bit, but
// for the transcendental functions, which are the C library's.
//
// Every call gives it the same graph, which may have grown.
class Evaluator {
 public:
  // It computes so many elements in all, over and above a few for each node.
  explicit Evaluator(int64_t budget) : budget_(budget), elements_left_(budget) {}

  // Whether the node depends on no input, random number or contraction. Computes nothing.
  bool IsKnown(const Dag& dag, NodeId id);

  // Fails if the node is not known, or takes more than is left of the budget.
  absl::StatusOr<Array> Evaluate(const Dag& dag, NodeId id);

 private:
  absl::Status Admit(const Dag& dag, const Node& node);
  absl::StatusOr<Array> Compute(const Dag& dag, const Node& node) const;

  int64_t budget_;
  int64_t elements_left_;
  std::vector<bool> known_;
  absl::flat_hash_map<NodeId, absl::StatusOr<Array>> results_;
};

// One node that has operands, or is a literal or an iota.
absl::StatusOr<Array> ComputeNode(const Node& node, const std::vector<Array>& operands);

// Refuses the first of `indices` that `check` does not admit.
absl::Status CheckBounds(const BoundsCheck& check, const Array& indices);

}  // namespace fusegraph::ir

#endif  // FUSEGRAPH_GRAPH_IR_EVALUATOR_H_
