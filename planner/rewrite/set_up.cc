#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "fusegraph/graph/dag.h"
#include "fusegraph/graph/shape.h"
#include "fusegraph/planner/cost.h"
#include "fusegraph/planner/rewrite/node_text.h"
#include "fusegraph/planner/rewrite/passes.h"
#include "fusegraph/planner/rewrite/survey.h"

namespace fusegraph::planner {
namespace {

using ir::Node;
using ir::NodeId;

// A derived constant may be this much larger than the arrays that it comes from, or of this size.
constexpr int kMaxGrowth = 4;
constexpr int64_t kModestBytes = 16 << 20;

// Instructions that take less time than a load.
constexpr int kMaxCheapCost = 24;

// Recipes repeat what they have in common up to this cost, and share it beyond.
constexpr int kMaxRepeatedCost = 256;

int64_t BytesOf(const Node& node) { return ir::Product(node.dims) * SizeOf(node.dtype); }

bool IsView(const Node& node) { return node.Is<ir::View, ir::Reshape>(); }

// What a constant node is made of. The sums saturate, as diamonds double them.
struct Makings {
  int64_t array_bytes = 0;
  int cost = 0;
};

std::vector<Makings> MakingsOf(absl::Span<const Node> nodes, absl::Span<const Finding> findings) {
  std::vector<Makings> all(nodes.size());
  for (size_t id = 0; id < nodes.size(); ++id) {
    const Node& node = nodes[id];
    if (!findings[id].is_constant) continue;
    Makings& makings = all[id];
    if (node.Is<ir::Constant>()) makings.array_bytes = BytesOf(node);
    const bool pointwise = !node.is_product() && !node.Is<ir::Reduce, ir::Scan>();
    makings.cost = pointwise ? InstructionsFor(node) : kMaxCheapCost + 1;

    for (const NodeId operand : node.operands) {
      makings.array_bytes =
          std::min(makings.array_bytes + all[operand].array_bytes, ir::kMaxInnerElements);
      makings.cost = std::min(makings.cost + all[operand].cost, kMaxRepeatedCost + 1);
    }
  }
  return all;
}

// Who needs a node.
struct Need {
  static constexpr NodeId kNoRecipe = -1;
  static constexpr NodeId kManyRecipes = -2;

  void Join(const Need& other) {
    by_launch |= other.by_launch;
    in_memory |= other.in_memory;
    if (other.recipe == kNoRecipe) return;
    recipe = recipe == kNoRecipe || recipe == other.recipe ? other.recipe : kManyRecipes;
  }

  bool by_launch = false;
  bool in_memory = false;  // As a product's operand.
  NodeId recipe = kNoRecipe;
};

bool IsWorthKeeping(const Node& node, absl::Span<const Node> nodes, const Makings& makings,
                    const Need& need) {
  const int64_t bytes = BytesOf(node);
  if (node.operands.empty() || IsView(node) || bytes == 0) return false;
  if (need.in_memory) return true;
  if (bytes > std::max(kModestBytes, kMaxGrowth * makings.array_bytes)) return false;
  if (!need.by_launch) return need.recipe == Need::kManyRecipes && makings.cost > kMaxRepeatedCost;
  // Widening as one loads is free, and the wide form takes longer to load.
  if (IsMap(node, ir::ScalarOp::kCast) && bytes > BytesOf(nodes[node.operands[0]])) return false;
  return makings.array_bytes > 0 || makings.cost > kMaxCheapCost;
}

// The nodes that become constants, from the launch's side inwards.
std::vector<bool> ChooseKept(const Rewritten& graph) {
  const std::vector<Finding> findings = Survey(graph);
  const std::vector<Makings> makings = MakingsOf(graph.nodes, findings);
  std::vector<Need> needs(graph.nodes.size());
  for (const ir::Result& result : graph.results) needs[result.value].by_launch = true;
  std::vector<bool> kept(graph.nodes.size());
  for (auto id = static_cast<NodeId>(graph.nodes.size()); id-- > 0;) {
    const Node& node = graph.nodes[id];
    Need passed = needs[id];
    kept[id] = findings[id].is_constant && IsWorthKeeping(node, graph.nodes, makings[id], passed);
    if (!IsView(node)) passed.in_memory = passed.by_launch && node.is_product();
    if (kept[id]) passed = {.recipe = id};
    for (const NodeId operand : node.operands) needs[operand].Join(passed);
  }
  return kept;
}

// The graph that computes `root` from the constants that it depends on.
Constant::Derived RecipeFor(NodeId root, absl::Span<const Node> nodes) {
  absl::flat_hash_map<NodeId, NodeId> places = {{root, 0}};
  std::vector<NodeId> cone = {root};
  for (size_t next = 0; next < cone.size(); ++next) {
    for (const NodeId operand : nodes[cone[next]].operands) {
      if (places.emplace(operand, 0).second) cone.push_back(operand);
    }
  }
  absl::c_sort(cone);

  ir::Dag dag{.ops = {{.type = "SetUp"}}};
  const auto add_argument = [&](const Node& node, Access access) {
    const int slot = static_cast<int>(dag.arguments.size());
    dag.arguments.push_back(
        {{absl::StrCat(slot), node.dtype, node.dims, RowMajorStrides(node.dims)}, access});
    return slot;
  };
  std::vector<int> sources;
  std::string form;
  for (const NodeId id : cone) {
    places[id] = static_cast<NodeId>(dag.nodes.size());
    Node& node = dag.nodes.emplace_back(nodes[id]);
    node.op = 0;
    for (NodeId& operand : node.operands) operand = places[operand];
    if (const auto* constant = node.As<ir::Constant>()) {
      sources.push_back(constant->array);
      node.kind = ir::Input{add_argument(node, Access::kRead)};
    }
    absl::StrAppend(&form, NodeText(node), "\n");
  }
  dag.results = {{add_argument(nodes[root], Access::kWrite), places[root]}};
  return {ir::AsGraph(std::move(dag)), Constant::KeyOf(form), std::move(sources)};
}

}  // namespace

void HoistSetUp(Rewritten& graph) {
  const std::vector<bool> kept = ChooseKept(graph);
  absl::flat_hash_map<Constant::Key, int> positions;
  for (NodeId id = 0; id < std::ssize(kept); ++id) {
    if (!kept[id]) continue;
    Constant::Derived derived = RecipeFor(id, graph.nodes);
    std::vector<Constant::Key> parts = {derived.form};
    for (const int source : derived.sources) parts.push_back(graph.constants[source].key);
    const Constant::Key key = Constant::KeyOf("derived", parts);

    Node& node = graph.nodes[id];
    const auto [found, is_new] = positions.emplace(key, graph.constants.size());
    if (is_new) graph.constants.push_back({std::move(derived), key, BytesOf(node)});
    node.kind = ir::Constant{found->second};
    node.operands.clear();
  }
}

}  // namespace fusegraph::planner
