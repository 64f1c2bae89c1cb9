#include <algorithm>
#include <map>
#include <set>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "fusegraph/graph/ir/element.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/planner/program/tensor_core.h"
#include "fusegraph/planner/rewrite/editor.h"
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
  if (!node.Is<ir::Matmul>() || !IsFloat(node.dtype) || node.dims.size() != 2) return false;
  const auto is_constant = [&](NodeId id) { return findings[id].is_constant; };
  const auto can_join = [&](NodeId id) {
    if (is_constant(id)) return true;
    const bool pays = !is_constant(node.operands[1]) && policy.on_gpu() &&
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

// The pairs of matmuls whose results meet element by element, as a gate and what it gates do.
std::set<std::pair<NodeId, NodeId>> FindGates(absl::Span<const Node> nodes) {
  std::set<std::pair<NodeId, NodeId>> gates;
  std::vector<NodeId> origins(nodes.size(), -1);
  for (NodeId id = 0; id < std::ssize(nodes); ++id) {
    NodeId& origin = origins[id];
    if (nodes[id].Is<ir::Matmul>()) origin = id;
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
  const DType dtype = editor[first.operands[0]].dtype;
  std::vector<NodeId> weights;
  std::vector<NodeId> biases;
  bool has_bias = false;
  for (const NodeId id : siblings) {
    const Node& node = editor[id];
    const bool own_bias = node.operands.size() > 2;
    has_bias |= own_bias;
    // Joined as rows, which is how engines want them and how frameworks store them.
    weights.push_back(editor.Transpose(node.operands[1], {1, 0}));
    biases.push_back(own_bias ? node.operands[2]
                              : editor.Add(ir::Literal{-0.0}, dtype, {node.dims[1]}));
    editor.Absorb(id);
  }
  const auto join = [&](std::vector<NodeId> parts) {
    if (!interleave) return editor.Concat(parts, 0);
    Dims joined = editor[parts[0]].dims;
    const Dims apart = {first.dims[1], 1, ir::NumElements(joined) / first.dims[1]};
    joined.at(0) *= std::ssize(parts);
    for (NodeId& part : parts) part = editor.Reshape(part, apart);
    return editor.Reshape(editor.Concat(parts, 1), joined);
  };
  std::vector<NodeId> operands = {first.operands[0], editor.Transpose(join(weights), {1, 0})};
  if (has_bias) operands.push_back(join(biases));
  const NodeId merged =
      editor.Add(first.kind, first.dtype, {first.dims[0], editor[operands[1]].dims[1]}, operands);
  int64_t start = 0;
  for (const NodeId id : siblings) {
    const int64_t columns = editor[id].dims[1];
    editor.Replace(id,
                   editor.Slice(merged, 1, start, columns, interleave ? std::ssize(siblings) : 1));
    start += interleave ? 1 : columns;
  }
}

}  // namespace

void MergeMatmuls(Rewritten& graph, const Policy& policy) {
  const std::vector<Finding> findings = Survey(graph);
  Editor editor(graph);
  std::map<std::tuple<NodeId, DType, bool, bool>, std::vector<NodeId>> families;
  for (NodeId id = 0; id < std::ssize(findings); ++id) {
    const Node& node = editor[id];
    if (!CanMerge(node, editor, findings, policy)) continue;
    families[{node.operands[0], node.dtype, node.As<ir::Matmul>()->allow_tf32,
              findings[node.operands[1]].is_constant}]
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
    const bool interleave = policy.on_gpu() && policy.Allows(PlanFeature::kTensorCores) &&
                            ir::IsHalf(editor[std::get<0>(input)].dtype) && family.size() == 2 &&
                            editor[family[0]].dims == editor[family[1]].dims &&
                            gates.contains({family[0], family[1]});
    for (size_t first = 0; first + 1 < family.size(); first += kMaxMerged) {
      Merge(absl::MakeSpan(family).subspan(first, kMaxMerged), interleave, editor);
    }
  }
  std::move(editor).Commit(Editor::Repeats::kMerge);
}

}  // namespace fusegraph::planner
