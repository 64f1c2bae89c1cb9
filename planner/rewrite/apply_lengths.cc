#include <utility>

#include "fusegraph/planner/rewrite/editor.h"
#include "fusegraph/planner/rewrite/passes.h"

namespace fusegraph::planner {
namespace {

// `x`, with `fill` from the size `length` on along `axis`.
NodeId Masked(NodeId x, int axis, int length, Scalar fill, Editor& editor) {
  const Dims dims = editor[x].dims;
  const DType dtype = dims[axis] < int64_t{1} << 31 ? DType::kI32 : DType::kI64;
  const NodeId size = editor.Cast(editor.Add(ir::Size{length}, DType::kI64, {}), dtype);
  const NodeId is_true = editor.Map(ir::ScalarOp::kLess, {editor.Add(ir::Iota{axis}, dtype, dims),
                                                          editor.Spread(size, dims, {})});
  return editor.Map(ir::ScalarOp::kSelect, {is_true, x, editor.Fill(x, fill)});
}

}  // namespace

void ApplyLengths(Rewritten& graph) {
  Editor editor(graph);
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    ir::Node node = graph.nodes[id];
    auto* reduce = std::get_if<ir::Reduce>(&node.kind);
    auto* matmul = std::get_if<ir::Matmul>(&node.kind);
    if (reduce == nullptr && matmul == nullptr) continue;
    const int length =
        std::exchange(reduce != nullptr ? reduce->length : matmul->length, ir::kWholeAxis);
    if (length == ir::kWholeAxis) continue;
    editor.WorkFor(id);
    auto& operands = node.operands;
    if (reduce != nullptr) {
      operands[0] = Masked(operands[0], reduce->axes[0], length,
                           ir::IdentityOf(reduce->combiner, node.dtype), editor);
    } else {
      // Both, since 0 times NaN is NaN.
      const int last = static_cast<int>(node.dims.size()) - 1;
      operands[0] = Masked(operands[0], last, length, 0, editor);
      operands[1] = Masked(operands[1], last - 1, length, 0, editor);
    }
    editor.Replace(id, editor.Add(node.kind, node.dtype, node.dims, operands));
  }
  std::move(editor).Commit(Editor::Repeats::kKeep);
}

}  // namespace fusegraph::planner
