#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/planner/program/tensor_core.h"
#include "fusegraph/planner/rewrite/columns.h"
#include "fusegraph/planner/rewrite/editor.h"
#include "fusegraph/planner/rewrite/node_text.h"
#include "fusegraph/planner/rewrite/passes.h"
#include "fusegraph/planner/rewrite/survey.h"

namespace fusegraph::planner {
namespace {

using ir::Node;

// All of a merged matmul's results are in memory at once.
constexpr size_t kMaxMerged = 16;

// Weights that are inputs are joined at each launch. On a GPU, a copy this small takes about as
// long as a launch, and matmuls this tall gain more by filling it together.
constexpr int64_t kMostBytesJoinedAtLaunch = 3 << 19;
constexpr int64_t kLeastRowsJoinedAtLaunch = 1024;

bool CanMerge(const Node& node, const Editor& editor, absl::Span<const Finding> findings,
              const Policy& policy) {
  const auto* linear = node.As<ir::Linear>();
  const bool is_plain = node.Is<ir::Matmul>() && IsFloat(node.dtype) && node.dims.size() == 2;
  if (linear != nullptr ? linear->expert_rows > 0 : !is_plain) return false;
  const auto is_constant = [&](NodeId id) { return findings[id].is_constant; };
  const auto can_join = [&](NodeId id) {
    if (is_constant(id)) return true;
    const bool pays = is_plain && !is_constant(node.operands[1]) && policy.on_gpu() &&
                      node.dims[0] >= kLeastRowsJoinedAtLaunch &&
                      editor[id].size_bytes() <= kMostBytesJoinedAtLaunch;
    // What is computed might depend on a sibling's result.
    while (editor[id].is_view()) id = editor[id].operands[0];
    return pays && editor[id].Is<ir::Input>();
  };
  // Whole vectors, so that each part of the result stays aligned.
  return node.dims[1] % GemmKernel::kVector == 0 && ir::NumElements(node.dims) > 0 &&
         editor[node.operands[0]].dims[1] > 0 && !is_constant(node.operands[0]) &&
         absl::c_all_of(absl::MakeSpan(node.operands).subspan(1), can_join);
}

// Equal for those whose columns can stand side by side.
std::string KindOf(const Node& node, const Editor& editor) {
  std::string kind = NodeText({node.kind, node.dtype});
  if (!node.Is<ir::Linear>()) return kind;
  for (const NodeId operand : node.operands) kind += NameOf(editor[operand].dtype);
  return kind;
}

// The pairs of matmuls whose results meet element by element, as a gate and what it gates do.
std::set<std::pair<NodeId, NodeId>> FindGates(absl::Span<const Node> nodes) {
  std::set<std::pair<NodeId, NodeId>> gates;
  std::vector<NodeId> origins(nodes.size(), -1);
  for (NodeId id = 0; id < std::ssize(nodes); ++id) {
    NodeId& origin = origins[id];
    if (nodes[id].Is<ir::Matmul, ir::Linear>()) origin = id;
    if (!nodes[id].Is<ir::Map, ir::Reshape>()) continue;
    for (const NodeId operand : nodes[id].operands) {
      if (origin >= 0 && origins[operand] >= 0) gates.insert(std::minmax(origin, origins[operand]));
      origin = std::max(origin, origins[operand]);
    }
  }
  return gates;
}

// With `interleave` the siblings take turns, column by column; otherwise they lie side by side.
void Merge(absl::Span<const NodeId> siblings, bool interleave, Editor& editor) {
  editor.WorkFor(siblings[0]);
  const Node& first = editor[siblings[0]];
  const auto has_bias = [&](NodeId id) { return editor[id].has_bias(); };
  std::vector<std::vector<NodeId>> parts;  // By operand.
  for (const NodeId id : siblings) {
    const Node& node = editor[id];
    std::vector<NodeId> own = ColumnsOf(node, editor);
    if (!has_bias(id) && absl::c_any_of(siblings, has_bias))
      own.push_back(editor.Add(ir::Literal{-0.0}, editor[own[0]].dtype, {node.dims[1], 1}));
    parts.resize(own.size());
    for (size_t i = 0; i < own.size(); ++i) parts[i].push_back(own[i]);
    editor.Absorb(id);
  }
  std::vector<NodeId> columns;
  columns.reserve(parts.size());
  for (const std::vector<NodeId>& matrices : parts)
    columns.push_back(interleave ? Interleaved(matrices, editor) : editor.Concat(matrices, 0));
  const NodeId merged = WithColumns(first, columns, editor);

  int64_t start = 0;
  for (const NodeId id : siblings) {
    const int64_t count = editor[id].dims[1];
    editor.Replace(id,
                   editor.Slice(merged, 1, start, count, interleave ? std::ssize(siblings) : 1));
    start += interleave ? 1 : count;
  }
}

}  // namespace

void MergeMatmuls(Rewritten& graph, const Policy& policy) {
  const std::vector<Finding> findings = Survey(graph);
  Editor editor(graph);
  std::map<std::tuple<NodeId, std::string, bool>, std::vector<NodeId>> families;
  for (NodeId id = 0; id < std::ssize(findings); ++id) {
    const Node& node = editor[id];
    if (!CanMerge(node, editor, findings, policy)) continue;
    families[{node.operands[0], KindOf(node, editor), findings[node.operands[1]].is_constant}]
        .push_back(id);
  }
  const auto weights_of = [&](const std::vector<NodeId>& family) {
    std::vector<NodeId> weights;
    weights.reserve(family.size());
    for (const NodeId id : family) weights.push_back(editor[id].operands[1]);
    return weights;
  };
  std::map<std::vector<NodeId>, int> repeats;
  for (const auto& [input, family] : families) ++repeats[weights_of(family)];

  const auto gates = FindGates(graph.nodes);
  for (auto& [input, family] : families) {
    // Tied weights are joined only if all their users share the joined copy.
    const int sharers = repeats[weights_of(family)];
    std::erase_if(family,
                  [&](NodeId id) { return findings[editor[id].operands[1]].times_read > sharers; });
    // A tensor-core kernel can then gate in its epilogue.
    const bool interleave =
        family.size() == 2 && CanGateInEpilogue(editor[family[0]], editor, policy) &&
        editor[family[0]].dims == editor[family[1]].dims && gates.contains({family[0], family[1]});
    for (size_t first = 0; first + 1 < family.size(); first += kMaxMerged) {
      Merge(absl::MakeSpan(family).subspan(first, kMaxMerged), interleave, editor);
    }
  }
  std::move(editor).Commit(Editor::Repeats::kMerge);
}

}  // namespace fusegraph::planner
