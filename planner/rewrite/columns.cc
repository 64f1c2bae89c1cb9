#include "fusegraph/planner/rewrite/columns.h"

#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "fusegraph/graph/ir/element.h"
#include "fusegraph/planner/rewrite/editor.h"

namespace fusegraph::planner {

std::vector<NodeId> ColumnsOf(const ir::Node& contraction, Editor& editor) {
  std::vector<NodeId> columns;
  for (const NodeId operand : absl::MakeSpan(contraction.operands).subspan(1)) {
    const Dims& dims = editor[operand].dims;
    // As rows, which is how engines want weights and how frameworks store them.
    columns.push_back(dims.size() == 2   ? editor.Transpose(operand, {1, 0})
                      : dims.size() == 1 ? editor.Reshape(operand, {dims[0], 1})
                                         : editor.Reshape(operand, {dims[1], dims[2]}));
  }
  return columns;
}

NodeId WithColumns(const ir::Node& like, absl::Span<const NodeId> columns, Editor& editor) {
  const int64_t count = editor[columns[0]].dims[0];
  std::vector<NodeId> operands = {like.operands[0]};
  for (const NodeId matrix : columns) {
    operands.push_back(like.Is<ir::Linear>()
                           ? editor.Reshape(matrix, {1, count, editor[matrix].dims[1]})
                       : operands.size() == 1 ? editor.Transpose(matrix, {1, 0})
                                              : editor.Reshape(matrix, {count}));
  }
  return editor.Add(like.kind, like.dtype, {like.dims[0], count}, operands);
}

NodeId Interleaved(std::vector<NodeId> matrices, Editor& editor) {
  const Dims dims = editor[matrices[0]].dims;
  for (NodeId& matrix : matrices) matrix = editor.Reshape(matrix, {dims[0], 1, dims[1]});
  return editor.Reshape(editor.Concat(matrices, 1), {dims[0] * std::ssize(matrices), dims[1]});
}

bool CanGateInEpilogue(const ir::Node& contraction, const Editor& editor, const Policy& policy) {
  return policy.on_gpu() && policy.Allows(PlanFeature::kTensorCores) &&
         (contraction.Is<ir::Linear>() || ir::IsHalf(editor[contraction.operands[0]].dtype));
}

}  // namespace fusegraph::planner
