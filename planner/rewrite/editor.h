#ifndef FUSEGRAPH_PLANNER_REWRITE_EDITOR_H_
#define FUSEGRAPH_PLANNER_REWRITE_EDITOR_H_

#include <cstdint>
#include <deque>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/types/span.h"
#include "fusegraph/graph/ir/value_ranges.h"
#include "fusegraph/planner/rewrite/rewritten.h"

namespace fusegraph::planner {

using ir::NodeId;

// Adds nodes to a graph and replaces others. The graph stays as it was until `Commit`, so a pass
// can go on matching while it edits.
class Editor {
 public:
  explicit Editor(Rewritten& graph) : graph_(graph) {}

  // An old node or a new one. The reference lasts until `Commit`.
  const ir::Node& operator[](NodeId id) const;

  // Of old nodes and new ones, until `Commit`. No constant may be a derived one yet.
  Ranges MakeRanges() const;

  // New nodes are part of the same declared op as `id`.
  void WorkFor(NodeId id) { op_ = (*this)[id].op; }

  // Notes that the present op now does the work of the one that `id` is part of.
  void Absorb(NodeId id);

  // `value` has the dtype and the count of elements of `id`, and does not depend on it.
  void Replace(NodeId id, NodeId value) { replacements_.emplace_back(id, value); }

  enum class Repeats : uint8_t { kKeep, kMerge };

  // Applies the edits, drops dead nodes and renumbers the rest, in their old order where it holds.
  void Commit(Repeats repeats) &&;

  NodeId Add(ir::Node::Kind kind, DType dtype, Dims dims, absl::Span<const NodeId> operands = {});

  // `value` in the dtype and dims of `like`.
  NodeId Fill(NodeId like, Scalar value);

  // On operands of equal dims.
  NodeId Map(ir::ScalarOp op, absl::Span<const NodeId> operands);
  NodeId Cast(NodeId x, DType dtype);

  // A value of its own with the same elements, which can be stored where a view would not be.
  NodeId Copy(NodeId x);

  // Has `x` stored, however cheap it would be to compute again.
  void CutAt(NodeId x) { graph_.cuts.push_back(x); }

  NodeId Reshape(NodeId x, Dims dims);
  NodeId Transpose(NodeId x, absl::Span<const int> permutation);
  NodeId Slice(NodeId x, int axis, int64_t start, int64_t count, int64_t step = 1);

  // `x` stretched to `dims`, with its axis i along axes[i].
  NodeId Spread(NodeId x, Dims dims, absl::Span<const int> axes);

  // The same for dims of the rank of `x`.
  NodeId Stretch(NodeId x, Dims dims);

  // The first element along each axis that is not in `axes`, a set of bits.
  NodeId Narrow(NodeId x, uint32_t axes);

  NodeId Reduce(ir::ScalarOp combiner, NodeId x, std::vector<int> axes);
  NodeId Concat(absl::Span<const NodeId> parts, int axis);

  // With zeros before and after `x` along `axis`.
  NodeId Pad(NodeId x, int axis, int64_t before, int64_t after);

 private:
  Rewritten& graph_;
  std::deque<ir::Node> added_;
  std::vector<std::pair<NodeId, NodeId>> replacements_;
  absl::flat_hash_set<std::pair<ir::OpId, ir::OpId>> absorptions_;
  ir::OpId op_ = 0;
};

// 0, 1, ... count - 1.
std::vector<int> FirstAxes(size_t count);

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_PLANNER_REWRITE_EDITOR_H_
