#include "fusegraph/planner/rewrite/passes.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>

#include "absl/types/span.h"
#include "fusegraph/graph/ir/element.h"
#include "fusegraph/planner/rewrite/editor.h"
#include "fusegraph/planner/schedule/engine.h"

namespace fusegraph::planner {
namespace {

using enum ir::ScalarOp;
using ir::Node;

// f32 sums so many products of i8 exactly.
constexpr int64_t kExactByteDepth = 1024;

NodeId InExactParts(Node linear, Editor& editor) {
  const NodeId rows = linear.operands[0];
  const NodeId codes = linear.operands[1];
  const int64_t depth = editor[rows].dims[1];
  std::optional<NodeId> sums;
  for (int64_t first = 0; first < depth; first += kExactByteDepth) {
    const int64_t count = std::min(kExactByteDepth, depth - first);
    linear.operands[0] = editor.Cast(editor.Slice(rows, 1, first, count), DType::kF32);
    linear.operands[1] = editor.Slice(codes, 2, first, count);
    const NodeId part = editor.Cast(
        editor.Add(linear.kind, DType::kF32, linear.dims, linear.operands), DType::kI32);
    sums = sums ? editor.Map(kAdd, {*sums, part}) : part;
  }
  return *sums;
}

// As f32 [N, K].
NodeId DecodedWeights(const Node& node, Editor& editor) {
  const ir::Linear& linear = *node.As<ir::Linear>();
  const Dims dims = {node.dims[1], editor[node.operands[0]].dims[1]};
  const auto with = [&](ir::ScalarOp op, NodeId x, int64_t literal) {
    return editor.Map(op, {x, editor.Fill(x, literal)});
  };
  const auto repeated = [&](NodeId operand, int64_t times) {
    const int64_t count = editor[operand].dims[2];
    const NodeId all =
        editor.Spread(editor.Slice(operand, 1, 0, dims[0]), {1, dims[0], count, times}, {0, 1, 2});
    return editor.Slice(editor.Reshape(all, {dims[0], count * times}), 1, 0, dims[1]);
  };
  NodeId weights = repeated(node.operands[1], linear.nibbles ? 2 : 1);
  if (linear.nibbles) {
    const NodeId shifts = with(kMul, with(kAnd, editor.Add(ir::Iota{1}, DType::kI32, dims), 1), 4);
    const NodeId shifted = editor.Map(kShiftRight, {editor.Cast(weights, DType::kI32), shifts});
    weights = with(kXor, with(kAnd, shifted, 15), linear.flip);
  }
  const auto parameter = [&](int index) {
    return editor.Cast(repeated(node.operands[index], linear.group), DType::kF32);
  };
  weights = editor.Cast(weights, DType::kF32);
  weights = linear.has_zero_points ? editor.Map(kSub, {weights, parameter(ir::Linear::kZeroPoints)})
                                   : with(kSub, weights, linear.zero_point);
  return linear.group > 0 ? editor.Map(kMul, {weights, parameter(ir::Linear::kScales)}) : weights;
}

NodeId Expanded(Node node, const Policy& policy, Editor& editor) {
  NodeId& rows = node.operands[0];
  const DType dtype = editor[rows].dtype;
  if (dtype == DType::kI8) return InExactParts(node, editor);
  if (ir::IsFloat8(dtype)) {
    rows = editor.Cast(rows, policy.on_gpu() ? DType::kF16 : DType::kF32);
    return editor.Add(node.kind, node.dtype, node.dims, node.operands);
  }
  const NodeId weights = editor.Transpose(DecodedWeights(node, editor), {1, 0});
  return editor.Add(ir::Matmul{node.As<ir::Linear>()->allow_tf32}, node.dtype, node.dims,
                    {rows, weights});
}

}  // namespace

void ExpandLinears(Rewritten& graph, const Policy& policy) {
  Editor editor(graph);
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    const Node& node = editor[id];
    if (!node.Is<ir::Linear>() ||
        !RankEngines(node, editor[node.operands[0]], editor[node.operands[1]], policy).empty()) {
      continue;
    }
    editor.WorkFor(id);
    editor.Replace(id, Expanded(node, policy, editor));
  }
  std::move(editor).Commit(Editor::Repeats::kKeep);
}

void WidenFloat8Contractions(Rewritten& graph) {
  Editor editor(graph);
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    const Node& node = editor[id];
    if (!node.Is<ir::Matmul, ir::Conv, ir::Attention>() ||
        !ir::IsFloat8(editor[node.operands[0]].dtype)) {
      continue;
    }
    editor.WorkFor(id);
    auto operands = node.operands;
    for (NodeId& factor : absl::MakeSpan(operands).subspan(0, 3))
      factor = editor.Cast(factor, DType::kF32);
    editor.Replace(
        id, editor.Cast(editor.Add(node.kind, DType::kF32, node.dims, operands), node.dtype));
  }
  std::move(editor).Commit(Editor::Repeats::kKeep);
}

}  // namespace fusegraph::planner
