#include "fusegraph/planner/rewrite/rewrite.h"

#include <utility>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "fusegraph/base/printable.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/planner/rewrite/editor.h"
#include "fusegraph/planner/rewrite/near_names.h"
#include "fusegraph/planner/rewrite/passes.h"

namespace fusegraph::planner {
namespace {

using ir::Node;

bool HasLength(const Node& node) {
  if (const auto* reduce = node.As<ir::Reduce>()) return reduce->length != ir::kWholeAxis;
  return node.Is<ir::Matmul>() && node.As<ir::Matmul>()->length != ir::kWholeAxis;
}

Array WithoutU64(const Array& array) {
  if (array.dtype() != DType::kU64) return array;
  return ir::ArrayInternals::Borrow(DType::kI64, array.dims(), array.bytes(),
                                    std::make_shared<Array>(array));
}

// A lone element becomes a literal, and each other array one constant however often it was given.
void AdoptArrays(absl::Span<const Array> arrays, Rewritten& graph) {
  absl::flat_hash_map<Constant::Key, int> positions;
  for (Node& node : graph.nodes) {
    const auto* constant = node.As<ir::Constant>();
    if (constant == nullptr) continue;
    const Array array = WithoutU64(arrays[constant->array]);
    if (array.num_elements() <= 1) {
      node.kind = ir::Literal{(array.num_elements() == 1 ? array[0] : Scalar(0)).As(node.dtype)};
      continue;
    }
    const auto [found, is_new] = positions.emplace(Constant::KeyOf(array), graph.constants.size());
    if (is_new) graph.constants.push_back({array, found->first, std::ssize(array.bytes())});
    node.kind = ir::Constant{found->second};
  }
}

// Each cut is at a copy, which unlike a view or a literal is a value that can be stored.
absl::Status AddCuts(const ir::Dag& dag, absl::Span<const std::string> names, Rewritten& graph) {
  absl::flat_hash_map<std::string_view, NodeId> named;
  for (const auto& [name, value] : dag.names) named[name] = value;
  for (const std::string& name : names) {
    const auto found = named.find(name);
    if (found == named.end()) {
      return absl::InvalidArgumentError(absl::StrCat("cannot cut at '", base::Printable(name),
                                                     "': no computed tensor has that name; ",
                                                     SuggestNames(name, dag)));
    }
    const NodeId id = found->second;
    if (graph.nodes[id].operands.empty()) continue;
    graph.nodes.push_back(Node(graph.nodes[id]));
    graph.nodes[id].kind = ir::Map{ir::ScalarOp::kCast};
    graph.nodes[id].operands = {static_cast<NodeId>(graph.nodes.size() - 1)};
    graph.cuts.push_back(id);
  }
  Editor(graph).Commit(Editor::Repeats::kKeep);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Rewritten> Adopt(const ir::Dag& dag, absl::Span<const std::string> cuts) {
  Rewritten graph{dag.nodes, dag.results};
  AdoptArrays(dag.constants, graph);
  if (!cuts.empty()) {
    ABSL_RETURN_IF_ERROR(AddCuts(dag, cuts, graph));
  }
  return graph;
}

void Rewrite(Rewritten& graph, const Policy& policy) {
  const bool folds_constants = policy.Allows(PlanFeature::kSetUp);
  const bool has_contractions = absl::c_any_of(graph.nodes, std::mem_fn(&Node::is_contraction));
  const bool merges_ops = has_contractions && policy.options.fusion == Fusion::kFull;
  if (merges_ops) Editor(graph).Commit(Editor::Repeats::kMerge);
  const bool finds_attention = merges_ops && policy.Allows(PlanFeature::kFindAttention);
  if (finds_attention) FindAttention(graph, policy);
  if (absl::c_any_of(graph.nodes, HasLength)) ApplyLengths(graph);
  if (merges_ops && policy.Allows(PlanFeature::kPushSlices)) PushDownSlices(graph);
  if (finds_attention) AddSpans(graph, policy);
  if (has_contractions) ShrinkScoreOperands(graph, policy);
  if (has_contractions && policy.Allows(PlanFeature::kOperands)) {
    ReadCachesInPlace(graph, policy);
    FindLinears(graph, policy);
  }
  if (has_contractions) WidenFloat8Contractions(graph);
  if (merges_ops) {
    if (folds_constants && policy.Allows(PlanFeature::kFoldWeights)) FoldIntoWeights(graph);
    if (folds_constants && policy.Allows(PlanFeature::kMergeMatmuls)) {
      InterleaveGates(graph, policy);
      MergeMatmuls(graph, policy);
    }
  }
  if (has_contractions && folds_constants) {
    if (policy.on_gpu()) AlignDepths(graph, policy);
    LayOutWeights(graph, policy);
  }
  if (policy.on_gpu()) {
    GatherPadding(graph);
    MultiplyByReciprocals(graph);
  }
  SpellOutScatteredUpdates(graph);
  if (folds_constants) FoldConstants(graph);
  if (has_contractions) {
    ExpandLinears(graph, policy);
    ExpandAttention(graph, policy);
    ExpandMatmulsAndConvs(graph, policy);
  }
}

}  // namespace fusegraph::planner
