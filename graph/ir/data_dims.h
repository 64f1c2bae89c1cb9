#ifndef FUSEGRAPH_GRAPH_IR_DATA_DIMS_H_
#define FUSEGRAPH_GRAPH_IR_DATA_DIMS_H_

// Dims whose sizes a launch computes.

#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "fusegraph/graph/ir/dag.h"

namespace fusegraph::ir {

// What nodes need besides their operands. The graph outlives it, unchanged.
class Dependencies {
 public:
  explicit Dependencies(const Dag& dag);

  // Null if it is no data dim.
  const DataDim* Find(std::string_view name) const;
  bool HasDataDim(const Shape& shape) const;

  // The names in its shape and its numbers, or in the size that it stands for.
  void ForEachName(const Node& node, absl::FunctionRef<void(const NamedDim&)> visit) const;
  // Its operands, and the values of the data dims among those names.
  void ForEachNode(const Node& node, absl::FunctionRef<void(NodeId)> visit) const;

 private:
  const Dag& dag_;
  absl::flat_hash_map<std::string_view, const DataDim*> data_dims_;
};

// A dim that is at least `dim`, and has none of the bounded data dims from position `first` on.
Dim UpperBound(const Dag& dag, const Dim& dim, size_t first);

// Replaces the names whose sizes the host knows. A data dim that stays on the device keeps its
// name, and gets the bounds that follow.
class Substitution {
 public:
  using Replace = absl::FunctionRef<Dim(const NamedDim&)>;

  // `replace` outlives it.
  Substitution(const Dag& dag, Replace replace);

  Dim operator()(const Dim& dim) const;
  Shape operator()(Shape shape) const;

 private:
  Replace replace_;
  absl::flat_hash_map<std::string, Dim> on_device_;
};

}  // namespace fusegraph::ir

#endif  // FUSEGRAPH_GRAPH_IR_DATA_DIMS_H_
