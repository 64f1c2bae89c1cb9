#include <map>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "fusegraph/graph/shape.h"
#include "fusegraph/planner/rewrite/editor.h"
#include "fusegraph/planner/rewrite/passes.h"
#include "fusegraph/planner/rewrite/survey.h"
#include "fusegraph/planner/tensor_core.h"

namespace fusegraph::planner {
namespace {

using ir::Node;

// All of a merged matmul's results are in memory at once.
constexpr size_t kMaxMerged = 16;

bool CanMerge(const Node& node, const Editor& editor, absl::Span<const Finding> findings) {
  if (!node.Is<ir::Matmul>() || !IsFloat(node.dtype) || node.dims.size() != 2) return false;
  const auto is_constant = [&](NodeId id) { return findings[id].is_constant; };
  // Whole vectors, so that each part of the result stays aligned.
  return node.dims[1] % TiledProduct::kVector == 0 && ir::Product(node.dims) > 0 &&
         editor[node.operands[0]].dims[1] > 0 && !is_constant(node.operands[0]) &&
         absl::c_all_of(absl::MakeSpan(node.operands).subspan(1), is_constant);
}

void Merge(absl::Span<const NodeId> siblings, Editor& editor) {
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
  std::vector<NodeId> operands = {first.operands[0],
                                  editor.Transpose(editor.Concat(weights, 0), {1, 0})};
  if (has_bias) operands.push_back(editor.Concat(biases, 0));
  const NodeId merged =
      editor.Add(first.kind, first.dtype, {first.dims[0], editor[operands[1]].dims[1]}, operands);
  int64_t start = 0;
  for (const NodeId id : siblings) {
    editor.Replace(id, editor.Slice(merged, 1, start, editor[id].dims[1]));
    start += editor[id].dims[1];
  }
}

}  // namespace

void MergeMatmuls(Rewritten& graph) {
  const std::vector<Finding> findings = Survey(graph);
  Editor editor(graph);
  std::map<std::tuple<NodeId, DType, bool>, std::vector<NodeId>> families;
  for (NodeId id = 0; id < std::ssize(findings); ++id) {
    const Node& node = editor[id];
    if (!CanMerge(node, editor, findings)) continue;
    families[{node.operands[0], node.dtype, node.As<ir::Matmul>()->allow_tf32}].push_back(id);
  }
  for (const auto& [input, family] : families) {
    for (size_t first = 0; first + 1 < family.size(); first += kMaxMerged) {
      Merge(absl::MakeSpan(family).subspan(first, kMaxMerged), editor);
    }
  }
  std::move(editor).Commit(Editor::Repeats::kMerge);
}

}  // namespace fusegraph::planner
