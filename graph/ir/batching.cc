// Follows the batch from the inputs to the outputs. In each tensor it may lie in one axis, whose
// coordinate is (outer * batch + row) * inner + i, and each node must leave every element in its
// row.

#include "fusegraph/graph/ir/batching.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "fusegraph/graph/ir/axis_flow.h"
#include "fusegraph/graph/ir/polynomial.h"

namespace fusegraph::ir {
namespace {

// Where a tensor has its rows.
struct Rows {
  int axis = kNoAxis;  // With none, nothing in the tensor depends on the batch.
  Dim each;            // The axis's dim for a batch of one.
  Dim inner;
  std::optional<OpId> mixer;  // The op that first let one row depend on others.
};

Dim StrideOf(const Shape& shape, int axis) {
  return Shape(shape.begin() + axis + 1, shape.end()).num_elements();
}

class RowTracker {
 public:
  RowTracker(const Dag& dag, absl::flat_hash_set<std::string> batch)
      : dag_(dag), batch_(std::move(batch)) {}

  // Takes the nodes in order.
  void Follow(const Node& node) {
    const auto* mixed =
        std::ranges::find_if(node.operands, [&](NodeId id) { return MixerOf(id).has_value(); });
    std::optional<Rows> rows = Locate(node.shape());
    if (mixed != node.operands.end()) {
      rows = Rows{.mixer = MixerOf(*mixed)};
    } else if (!rows || UsesBatchSize(node) || !Inherit(node, *rows)) {
      rows = Rows{.mixer = node.op};
    }
    rows_.push_back(*rows);
  }

  std::optional<OpId> MixerOf(NodeId id) const { return rows_[id].mixer; }

  bool IsBatchFirst(const Shape& shape) const {
    const std::optional<Rows> rows = Locate(shape);
    return rows && rows->axis == 0 && rows->each == 1;
  }

 private:
  bool Mentions(const Dim& dim) const {
    bool found = false;
    DimAlgebra::ForEachName(dim,
                            [&](const NamedDim& named) { found |= batch_.contains(named.name); });
    return found;
  }

  // With the rows outermost in their axis, as they are unless a reshape has moved them.
  std::optional<Rows> Locate(const Shape& shape) const {
    Rows rows;
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      std::optional<Dim> each;
      DimAlgebra::ForEachName(shape[axis], [&](const NamedDim& named) {
        if (batch_.contains(named.name))
          each = DimAlgebra::ExactQuotient(shape[axis], DimAlgebra::Named(named))
                     .value_or(shape[axis]);
      });
      if (!each) continue;
      if (rows.axis != kNoAxis || Mentions(*each)) return std::nullopt;
      rows = {axis, *each, *each};
    }
    return rows;
  }

  bool UsesBatchSize(const Node& node) const {
    if (const auto* size = node.As<Size>()) return Mentions(dag_.sizes[size->index]);
    return node.symbolic != nullptr &&
           std::ranges::any_of(node.symbolic->numbers, [&](const Dim& n) { return Mentions(n); });
  }

  // Checks that the operands' rows become the node's, and gives `rows` their order.
  bool Inherit(const Node& node, Rows& rows) const {
    if (const auto* iota = node.As<Iota>()) return iota->axis != rows.axis;
    if (node.Is<Reshape>()) return InheritByStride(node, rows);
    if (node.Is<If, While>()) {
      // So an `Outcome` has them in the order that `Locate` assumes.
      return std::ranges::all_of(node.operands,
                                 [&](NodeId id) { return rows_[id].inner == rows_[id].each; });
    }
    if (node.Is<Outcome, Philox>()) return true;
    if (node.Is<Opaque>() && rows.axis != kNoAxis) return false;

    std::optional<Dim> inner;
    if (node.Is<Carried>()) inner = rows.each;
    for (int i = 0; i < std::ssize(node.operands); ++i) {
      const Rows& from = rows_[node.operands[i]];
      const std::optional<int> axis =
          rows.axis == kNoAxis ? kNoAxis
                               : SourceAxis(node, rows.axis, i, dag_.nodes[node.operands[i]]);
      if (axis != from.axis) return false;
      if (from.axis == kNoAxis) continue;
      if (from.each != rows.each || from.inner != inner.value_or(from.inner)) return false;
      inner = from.inner;
    }
    rows.inner = inner.value_or(rows.each);
    return true;
  }

  bool InheritByStride(const Node& node, Rows& rows) const {
    const Rows& from = rows_[node.operands[0]];
    if (from.axis == kNoAxis || rows.axis == kNoAxis) return from.axis == rows.axis;
    const Dim stride = from.inner * StrideOf(dag_.nodes[node.operands[0]].shape(), from.axis);
    const std::optional<Dim> inner =
        DimAlgebra::ExactQuotient(stride, StrideOf(node.shape(), rows.axis));
    if (!inner || !DimAlgebra::ExactQuotient(rows.each, *inner)) return false;
    rows.inner = *inner;
    return true;
  }

  const Dag& dag_;
  const absl::flat_hash_set<std::string> batch_;  // A model may name it anew for each input.
  std::vector<Rows> rows_;
};

}  // namespace

absl::Status CheckBatchable(const Dag& dag) {
  if (dag.named_dims.empty()) return absl::UnimplementedError("the graph has no named dim");
  absl::flat_hash_set<std::string> batch;
  for (size_t i = 0; i < dag.arguments.size(); ++i) {
    if (dag.arguments[i].access == Access::kWrite || dag.shapes[i].empty()) continue;
    if (const NamedDim* named = DimAlgebra::AsName(dag.shapes[i][0])) batch.insert(named->name);
  }
  RowTracker tracker(dag, std::move(batch));
  for (size_t i = 0; i < dag.arguments.size(); ++i) {
    if (tracker.IsBatchFirst(dag.shapes[i])) continue;
    return absl::UnimplementedError(absl::StrCat("'", dag.arguments[i].name, "' is ", dag.shapes[i],
                                                 ", so its first axis is no batch"));
  }
  for (const Node& node : dag.nodes) tracker.Follow(node);
  std::vector<NodeId> seen = dag.checks;
  for (const Result& result : dag.results) seen.push_back(result.value);
  for (const DataDim& dim : dag.data_dims) seen.push_back(dim.value);
  for (const NodeId id : seen) {
    const std::optional<OpId> mixer = tracker.MixerOf(id);
    if (!mixer) continue;
    const DeclaredOp& op = dag.ops[*mixer];
    return absl::UnimplementedError(
        absl::StrCat(op.type, op.name.empty() ? "" : absl::StrCat(" '", op.name, "'"),
                     " may make one row of the batch depend on the others"));
  }
  return absl::OkStatus();
}

}  // namespace fusegraph::ir
