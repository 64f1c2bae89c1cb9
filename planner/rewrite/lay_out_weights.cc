#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/planner/program/strides.h"
#include "fusegraph/planner/rewrite/editor.h"
#include "fusegraph/planner/rewrite/passes.h"
#include "fusegraph/planner/rewrite/survey.h"
#include "fusegraph/planner/schedule/engine.h"

namespace fusegraph::planner {
namespace {

using ir::Node;

// How `id` would lie in memory as it is.
std::optional<Strided> PresentLayout(absl::Span<const Node> nodes, NodeId id) {
  const std::optional<Origin> origin = Trace(nodes, id, VariablesOf(nodes[id].dims));
  if (!origin) return std::nullopt;
  return AsStrided(Linearize(origin->at, nodes[origin->node].dims), nodes[id].dims);
}

// `x`, as a view of a copy that has `inner_axis` last.
NodeId StoredWithInnerAxis(NodeId x, int inner_axis, bool is_constant, Editor& editor) {
  std::vector<int> there = FirstAxes(editor[x].dims.size());
  std::vector<int> back = there;
  std::rotate(there.begin() + inner_axis, there.begin() + inner_axis + 1, there.end());
  std::rotate(back.begin() + inner_axis, back.end() - 1, back.end());
  const NodeId copy = editor.Copy(editor.Transpose(x, there));
  if (!is_constant) editor.CutAt(copy);
  return editor.Transpose(copy, back);
}

// Whether a stencil gains from a copy of its filters at each launch. The copy is a further step,
// which hides behind those that compute the image, or else needs a large image to pay for it.
bool RepaysCopy(const Node& conv, absl::Span<const Node> nodes) {
  constexpr int64_t kLeastPixels = 32;
  constexpr int64_t kLeastElementsAlone = 1 << 22;
  NodeId image = conv.operands[0];
  while (nodes[image].is_view()) image = nodes[image].operands[0];
  const int64_t elements = ir::NumElements(conv.dims);
  return elements >= kLeastPixels * conv.dims[1] &&
         (!nodes[image].Is<ir::Input>() || elements >= kLeastElementsAlone);
}

// Codes lie row by row. So do their scales on the CPU, and on a GPU group by group.
void LayOutLinear(NodeId id, absl::Span<const Node> nodes, absl::Span<const Finding> findings,
                  const Policy& policy, Editor& editor) {
  const Node& node = editor[id];
  editor.WorkFor(id);
  auto operands = node.operands;
  for (int i = 1; i < node.As<ir::Linear>()->experts_operand(); ++i) {
    const int inner_axis = i >= ir::Linear::kScales && policy.on_gpu() ? 1 : 2;
    std::optional<Strided> present = PresentLayout(nodes, operands[i]);
    if (findings[operands[i]].is_constant && !(present && FitDense(*present, inner_axis)))
      operands[i] = StoredWithInnerAxis(operands[i], inner_axis, /*is_constant=*/true, editor);
  }
  editor.Replace(id, editor.Add(node.kind, node.dtype, node.dims, operands));
}

}  // namespace

void LayOutWeights(Rewritten& graph, const Policy& policy) {
  const std::vector<Finding> findings = Survey(graph);
  Editor editor(graph);
  for (NodeId id = 0; id < std::ssize(findings); ++id) {
    const Node& node = editor[id];
    if (node.Is<ir::Linear>()) LayOutLinear(id, graph.nodes, findings, policy, editor);
    const bool is_plain_matmul = node.Is<ir::Matmul>() && node.dims.size() == 2;
    if (!is_plain_matmul && !node.Is<ir::Conv>()) continue;
    auto operands = node.operands;
    NodeId& weights = operands[1];
    if (findings[id].is_constant || ir::NumElements(editor[weights].dims) == 0) continue;
    const bool is_stencil = !is_plain_matmul && policy.on_gpu() &&
                            node.As<ir::Conv>()->groups > 1 &&
                            RankEngines(node, editor[operands[0]], editor[weights], policy).empty();
    // An engine has other operands copied by itself, if it cannot read them.
    const bool is_constant = findings[weights].is_constant;
    if (!is_constant && !(is_stencil && RepaysCopy(node, graph.nodes))) continue;
    editor.WorkFor(id);
    std::optional<Strided> present = PresentLayout(graph.nodes, weights);
    if (is_plain_matmul) {
      // On a GPU each column's weights lie together; oneDNN packs any matrix itself.
      const bool suits =
          present && (policy.on_gpu() ? FitDense(*present, 0) : FitMatrices(*present));
      if (suits) continue;
      weights = StoredWithInnerAxis(weights, 0, is_constant, editor);
    } else {
      const int last = static_cast<int>(node.dims.size()) - 1;
      int inner_axis = policy.Allows(PlanFeature::kChannelsLast) ? 1 : last;
      // In a stencil, neighbouring threads have neighbouring filters.
      if (is_stencil) inner_axis = 0;
      if (present && FitDense(*present, inner_axis)) continue;
      weights = StoredWithInnerAxis(weights, inner_axis, is_constant, editor);
    }
    editor.Replace(id, editor.Add(node.kind, node.dtype, node.dims, operands));
  }
  std::move(editor).Commit(Editor::Repeats::kKeep);
}

}  // namespace fusegraph::planner
