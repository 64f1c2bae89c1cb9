#include "fusegraph/planner/rewrite/passes.h"

#include <cstdint>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/types/span.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/planner/index/views.h"
#include "fusegraph/planner/program/strides.h"
#include "fusegraph/planner/program/tensor_core.h"
#include "fusegraph/planner/rewrite/columns.h"
#include "fusegraph/planner/rewrite/editor.h"
#include "fusegraph/planner/rewrite/survey.h"

namespace fusegraph::planner {
namespace {

using ir::Node;

// What a node is computed from, element by element.
struct Share {
  enum class Columns : uint8_t { kAll, kLeft, kRight };
  NodeId contraction = -1;
  Columns columns = Columns::kAll;
};

bool CanInterleave(const Node& node, const Editor& editor, absl::Span<const Finding> findings,
                   const Policy& policy) {
  const auto* linear = node.As<ir::Linear>();
  if (linear != nullptr ? linear->expert_rows > 0 : !node.Is<ir::Matmul>()) return false;
  const auto is_own_constant = [&](NodeId id) {
    return findings[id].is_constant && findings[id].times_read <= 1;
  };
  return node.dims.size() == 2 && ir::NumElements(node.dims) > 0 &&
         node.dims[1] % (2 * GemmKernel::kVector) == 0 && !findings[node.operands[0]].is_constant &&
         ir::NumElements(editor[node.operands[1]].dims) > 0 && is_own_constant(node.operands[1]) &&
         absl::c_all_of(absl::MakeSpan(node.operands).subspan(2),
                        [&](NodeId id) { return findings[id].is_constant; }) &&
         CanGateInEpilogue(node, editor, policy);
}

// Which half `view` takes of `operand`, whose last axis has all the `columns`.
std::optional<Share::Columns> HalfOf(const Node& view, const Node& operand, int64_t columns) {
  Dims half = operand.dims;
  if (half.empty() || half.back() != columns) return std::nullopt;
  half.back() /= 2;
  if (view.dims != half) return std::nullopt;
  Coordinates at = VariablesOf(half);
  const Coordinates seen = ThroughView(view, operand, at);
  if (seen == at) return Share::Columns::kLeft;
  at.back() = at.back() + columns / 2;
  return seen == at ? std::optional(Share::Columns::kRight) : std::nullopt;
}

// The contractions whose two halves meet element by element.
std::set<NodeId> FindHalvedGates(absl::Span<const Node> nodes) {
  std::set<NodeId> gates;
  std::vector<Share> shares(nodes.size());
  for (NodeId id = 0; id < std::ssize(nodes); ++id) {
    const Node& node = nodes[id];
    Share& share = shares[id];
    if (node.Is<ir::Matmul, ir::Linear>()) share = {id};
    if (node.Is<ir::View>()) {
      const Share& whole = shares[node.operands[0]];
      if (whole.contraction < 0 || whole.columns != Share::Columns::kAll) continue;
      const auto half = HalfOf(node, nodes[node.operands[0]], nodes[whole.contraction].dims.back());
      if (half) share = {whole.contraction, *half};
    }
    if (!node.Is<ir::Map, ir::Reshape>()) continue;
    for (const NodeId operand : node.operands) {
      const Share& part = shares[operand];
      if (part.contraction == share.contraction && part.columns != share.columns)
        gates.insert(part.contraction);
      if (part.contraction > share.contraction) share = part;
    }
  }
  return gates;
}

}  // namespace

void InterleaveGates(Rewritten& graph, const Policy& policy) {
  const std::set<NodeId> gates = FindHalvedGates(graph.nodes);
  if (gates.empty()) return;
  const std::vector<Finding> findings = Survey(graph);
  Editor editor(graph);
  for (const NodeId id : gates) {
    const Node& node = editor[id];
    if (!CanInterleave(node, editor, findings, policy)) continue;
    editor.WorkFor(id);
    const int64_t half = node.dims[1] / 2;
    std::vector<NodeId> columns = ColumnsOf(node, editor);
    for (NodeId& matrix : columns)
      matrix = Interleaved({editor.Slice(matrix, 0, 0, half), editor.Slice(matrix, 0, half, half)},
                           editor);
    const NodeId in_turn =
        editor.Reshape(WithColumns(node, columns, editor), {node.dims[0], half, 2});
    editor.Replace(id, editor.Transpose(in_turn, {0, 2, 1}));
  }
  std::move(editor).Commit(Editor::Repeats::kKeep);
}

}  // namespace fusegraph::planner
