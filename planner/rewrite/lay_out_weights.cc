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

// How constant `id` would lie in memory as it is.
std::optional<Strided> PresentLayout(absl::Span<const Node> nodes, NodeId id) {
  const std::optional<Origin> origin = Trace(nodes, id, VariablesOf(nodes[id].dims));
  if (!origin) return std::nullopt;
  return AsStrided(Linearize(origin->at, nodes[origin->node].dims), nodes[id].dims);
}

// `x`, as a view of a copy that has `inner_axis` last.
NodeId StoredWithInnerAxis(NodeId x, int inner_axis, Editor& editor) {
  std::vector<int> there = FirstAxes(editor[x].dims.size());
  std::vector<int> back = there;
  std::rotate(there.begin() + inner_axis, there.begin() + inner_axis + 1, there.end());
  std::rotate(back.begin() + inner_axis, back.end() - 1, back.end());
  return editor.Transpose(editor.Copy(editor.Transpose(x, there)), back);
}

}  // namespace

void LayOutWeights(Rewritten& graph, const Policy& policy) {
  const std::vector<Finding> findings = Survey(graph);
  Editor editor(graph);
  for (NodeId id = 0; id < std::ssize(findings); ++id) {
    const Node& node = editor[id];
    const bool is_plain_matmul = node.Is<ir::Matmul>() && node.dims.size() == 2;
    if (!is_plain_matmul && !node.Is<ir::Conv>()) continue;
    auto operands = node.operands;
    NodeId& weights = operands[1];
    if (findings[id].is_constant || !findings[weights].is_constant ||
        ir::NumElements(editor[weights].dims) == 0) {
      continue;
    }
    editor.WorkFor(id);
    std::optional<Strided> present = PresentLayout(graph.nodes, weights);
    if (is_plain_matmul) {
      // On a GPU each column's weights lie together; oneDNN packs any matrix itself.
      const bool suits =
          present && (policy.on_gpu() ? FitDense(*present, 0) : FitMatrices(*present));
      if (suits) continue;
      weights = StoredWithInnerAxis(weights, 0, editor);
    } else {
      const int last = static_cast<int>(node.dims.size()) - 1;
      int inner_axis = policy.Allows(PlanFeature::kChannelsLast) ? 1 : last;
      // In a stencil, neighbouring threads have neighbouring filters.
      if (policy.on_gpu() && node.As<ir::Conv>()->groups > 1 &&
          RankEngines(node, editor[operands[0]], editor[weights], policy).empty()) {
        inner_axis = 0;
      }
      if (present && FitDense(*present, inner_axis)) continue;
      weights = StoredWithInnerAxis(weights, inner_axis, editor);
    }
    editor.Replace(id, editor.Add(node.kind, node.dtype, node.dims, operands));
  }
  std::move(editor).Commit(Editor::Repeats::kKeep);
}

}  // namespace fusegraph::planner
