#include "fusegraph/planner/pad/exact_dims.h"

#include "absl/algorithm/container.h"
#include "fusegraph/graph/ir/data_dims.h"

namespace fusegraph::planner {

void ForEachExactDim(const ir::Dag& dag, absl::FunctionRef<void(const Dim&)> visit) {
  const ir::Dependencies dependencies(dag);
  for (size_t index = 0; index < dag.shapes.size(); ++index) {
    const Argument& argument = dag.arguments[index];
    // What has a data dim is dense, whatever the strides that its bounds give it.
    if (dependencies.HasDataDim(dag.shapes[index])) continue;
    if (argument.access == Access::kReadWrite || !argument.strides.empty()) {
      absl::c_for_each(dag.shapes[index], visit);
    }
  }
  for (const ir::Node& node : dag.nodes) {
    if (!node.Is<ir::Opaque>() || node.As<ir::Opaque>()->call->takes_padding) continue;
    absl::c_for_each(node.shape(), visit);
    if (node.symbolic != nullptr) absl::c_for_each(node.symbolic->numbers, visit);
    for (const ir::NodeId operand : node.operands)
      absl::c_for_each(dag.nodes[operand].shape(), visit);
  }
}

}  // namespace fusegraph::planner
