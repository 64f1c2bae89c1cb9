#include <algorithm>
#include <limits>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "fusegraph/graph/ir/dag.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/planner/rewrite/node_set.h"
#include "fusegraph/planner/rewrite/node_text.h"
#include "fusegraph/planner/rewrite/passes.h"
#include "fusegraph/planner/rewrite/survey.h"
#include "fusegraph/planner/schedule/cost.h"

namespace fusegraph::planner {
namespace {

using ir::Node;
using ir::NodeId;

// A derived constant may be this much larger than the arrays that it comes from, or of this size.
constexpr int kMaxGrowth = 4;
constexpr int64_t kModestBytes = 16 << 20;

// An array may be derived from this many times over: twice, and a little for what sums it up, such
// as a mask's spans. All further constants share the spare bytes.
constexpr double kMaxCopies = 2.125;
constexpr int64_t kSpareBytes = 64 << 20;

// An operand with this many times an array's elements is no copy of it. Masks grow so from
// positions.
constexpr int64_t kUnrelatedGrowth = 1024;

// Up to this size a constant is kept whole however little is read, so that all shapes share it.
constexpr int64_t kMaxUnslicedBytes = 1 << 20;

// Instructions that take less time than a load.
constexpr int kMaxCheapCost = 24;

// Recipes repeat what they have in common up to this cost, and share it beyond.
constexpr int kMaxRepeatedCost = 256;

// From this size on, numbers of 8 bits or fewer are taken for quantised weights.
constexpr int64_t kLeastCodes = 1 << 14;

// What a constant node is made of. The sums saturate, as diamonds double them.
struct Makings {
  static constexpr NodeId kNoArray = -1;

  // At least the bytes of its arrays, and at most those of all arrays from its first to its last.
  int64_t array_bytes = 0;
  NodeId first_array = std::numeric_limits<NodeId>::max();
  NodeId last_array = kNoArray;
  NodeId largest_array = kNoArray;
  int cost = 0;

  NodeId original = -1;  // Equal for nodes that compute the same.
  NodeId behind_views = -1;
  int64_t coded_bytes = 0;  // If it is decoded from quantised weights, of their narrowest form.
};

int64_t CodedBytesOf(const Node& node, absl::Span<const Makings> all, int64_t array_bytes) {
  int64_t bytes = 0;
  if (node.is_view() || node.Is<ir::Map, ir::Concat, ir::Gather>()) {
    for (const NodeId operand : node.operands) {
      const int64_t own = all[operand].coded_bytes;
      bytes =
          node.Is<ir::Concat>() ? std::min(bytes + own, node.size_bytes()) : std::max(bytes, own);
    }
  }
  const bool has_codes = node.dtype != DType::kBool && ir::NumElements(node.dims) >= kLeastCodes &&
                         (SizeOf(node.dtype) == 1 || IsMap(node, ir::ScalarOp::kAnd));
  if (!has_codes || array_bytes < kLeastCodes / 8) return bytes;
  return std::min(bytes > 0 ? bytes : array_bytes, node.size_bytes());
}

std::vector<Makings> MakingsOf(absl::Span<const Node> nodes, absl::Span<const Finding> findings) {
  std::vector<Makings> all(nodes.size());
  std::vector<int64_t> bytes_before = {0};  // Of the arrays before each node.
  std::vector<Node> distinct;
  NodeSet originals(distinct);
  const auto bytes_of = [&](NodeId id) {
    return id == Makings::kNoArray ? -1 : nodes[id].size_bytes();
  };
  for (NodeId id = 0; id < std::ssize(nodes); ++id) {
    const Node& node = nodes[id];
    bytes_before.push_back(bytes_before.back());
    if (!findings[id].is_constant) continue;
    Makings& makings = all[id];
    if (node.Is<ir::Constant>()) {
      makings = {node.size_bytes(), id, id, id};
      bytes_before.back() += makings.array_bytes;
    }
    const bool pointwise = !node.is_contraction() && !node.Is<ir::Reduce, ir::Scan>();
    makings.cost = pointwise ? InstructionsFor(node) : kMaxCheapCost + 1;
    makings.behind_views = node.is_view() ? all[node.operands[0]].behind_views : id;

    for (NodeId& operand : distinct.emplace_back(node).operands) {
      const Makings& part = all[operand];
      operand = part.original;
      makings.cost = std::min(makings.cost + part.cost, kMaxRepeatedCost + 1);
      if (part.largest_array == Makings::kNoArray) continue;
      makings.first_array = std::min(makings.first_array, part.first_array);
      makings.last_array = std::max(makings.last_array, part.last_array);
      makings.array_bytes =
          std::min(makings.array_bytes + part.array_bytes,
                   bytes_before[makings.last_array + 1] - bytes_before[makings.first_array]);
      if (bytes_of(part.largest_array) > bytes_of(makings.largest_array)) {
        makings.largest_array = part.largest_array;
      }
    }
    makings.coded_bytes = CodedBytesOf(node, all, makings.array_bytes);
    makings.original = originals.Intern(static_cast<NodeId>(distinct.size()) - 1);
  }
  return all;
}

// By node, how many of its elements its users read, or more.
std::vector<double> ElementsRead(const Rewritten& graph) {
  std::vector<double> read(graph.nodes.size());
  const auto size = [&](NodeId id) { return ir::Real(ir::NumElements(graph.nodes[id].dims)); };
  for (const ir::Result& result : graph.results) read[result.value] = size(result.value);
  for (auto id = static_cast<NodeId>(graph.nodes.size()); id-- > 0;) {
    if (read[id] == 0) continue;
    for (const NodeId operand : graph.nodes[id].operands) {
      read[operand] += graph.nodes[id].is_view() ? std::min(read[id], size(id)) : size(operand);
    }
  }
  return read;
}

// Bounds the memory of all derived constants together. Each counts against the largest array that
// it comes from, so that tied weights are not copied for each of their uses.
class Budget {
 public:
  explicit Budget(absl::Span<const Node> nodes) : nodes_(nodes) {}

  bool Admit(const Node& node, const Makings& makings, bool is_operand) {
    if (admitted_.contains(makings.original)) return true;
    bool is_covered = is_operand;
    const NodeId array = makings.largest_array;
    const auto elements = [&] { return ir::NumElements(nodes_[array].dims); };
    if (array != Makings::kNoArray &&
        !(is_operand && ir::NumElements(node.dims) / kUnrelatedGrowth >= elements())) {
      int64_t& copied = copied_elements_[nodes_[array].As<ir::Constant>()->array];
      const int64_t total = copied + ir::NumElements(node.dims);
      is_covered = copied == 0 || ir::Real(total) <= kMaxCopies * ir::Real(elements());
      if (is_covered) copied = total;
    }
    if (!is_covered && node.size_bytes() > spare_bytes_) return false;
    if (!is_covered) spare_bytes_ -= node.size_bytes();
    admitted_.insert(makings.original);
    return true;
  }

 private:
  const absl::Span<const Node> nodes_;
  absl::flat_hash_set<NodeId> admitted_;
  absl::flat_hash_map<int, int64_t> copied_elements_;  // By array.
  int64_t spare_bytes_ = kSpareBytes;
};

// Who needs a node.
struct Need {
  static constexpr NodeId kNoRecipe = -1;
  static constexpr NodeId kManyRecipes = -2;

  void Join(const Need& other) {
    by_launch |= other.by_launch;
    in_memory |= other.in_memory;
    by_matmul |= other.by_matmul;
    if (other.recipe == kNoRecipe) return;
    recipe = recipe == kNoRecipe || recipe == other.recipe ? other.recipe : kManyRecipes;
  }

  bool by_launch = false;
  bool in_memory = false;  // As a contraction's operand.
  bool by_matmul = false;
  NodeId recipe = kNoRecipe;
};

bool IsWorthKeeping(const Node& node, absl::Span<const Node> nodes, const Makings& makings,
                    const Need& need) {
  const int64_t bytes = node.size_bytes();
  if (node.operands.empty() || bytes == 0) return false;
  // A convolution's filters are few, and its engines cannot decode them.
  const bool expands = makings.coded_bytes > 0 && bytes > makings.coded_bytes;
  if (expands && (!need.in_memory || need.by_matmul)) return false;
  if (need.in_memory) return true;
  if (bytes > std::max(kModestBytes, kMaxGrowth * makings.array_bytes)) return false;
  if (!need.by_launch) return need.recipe == Need::kManyRecipes && makings.cost > kMaxRepeatedCost;
  // Widening as one loads is free, and the wide form takes longer to load.
  if (IsMap(node, ir::ScalarOp::kCast) && bytes > nodes[node.operands[0]].size_bytes())
    return false;
  return makings.array_bytes > 0 || makings.cost > kMaxCheapCost;
}

// The nodes that become constants, from the launch's side inwards.
std::vector<bool> ChooseKept(const Rewritten& graph) {
  const std::vector<Finding> findings = Survey(graph);
  const std::vector<Makings> makings = MakingsOf(graph.nodes, findings);
  const std::vector<double> read = ElementsRead(graph);
  // A view is kept only as a slice of what has outgrown its arrays and is mostly left unread.
  const auto can_keep = [&](NodeId id) {
    const Node& node = graph.nodes[id];
    if (!node.is_view()) return true;
    const NodeId behind = makings[id].behind_views;
    const Node& whole = graph.nodes[behind];
    return ir::NumElements(node.dims) < ir::NumElements(graph.nodes[node.operands[0]].dims) &&
           !whole.operands.empty() && 2 * read[behind] <= ir::Real(ir::NumElements(whole.dims)) &&
           whole.size_bytes() > std::max(kMaxUnslicedBytes, makings[behind].array_bytes);
  };
  Budget budget(graph.nodes);
  std::vector<Need> needs(graph.nodes.size());
  for (const ir::Result& result : graph.results) needs[result.value].by_launch = true;
  std::vector<bool> kept(graph.nodes.size());
  for (auto id = static_cast<NodeId>(graph.nodes.size()); id-- > 0;) {
    const Node& node = graph.nodes[id];
    Need passed = needs[id];
    kept[id] = findings[id].is_constant && can_keep(id) &&
               IsWorthKeeping(node, graph.nodes, makings[id], passed) &&
               budget.Admit(node, makings[id], passed.in_memory);
    if (!node.is_view()) {
      passed.in_memory = passed.by_launch && node.is_contraction();
      passed.by_matmul = node.Is<ir::Matmul>();
    }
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

  ir::Dag dag{.ops = {{.type = "FoldConstants"}}};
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

void FoldConstants(Rewritten& graph) {
  const std::vector<bool> kept = ChooseKept(graph);
  absl::flat_hash_map<Constant::Key, int> positions;
  for (NodeId id = 0; id < std::ssize(kept); ++id) {
    if (!kept[id]) continue;
    Constant::Derived derived = RecipeFor(id, graph.nodes);
    std::vector<Constant::Key> parts;
    parts.reserve(derived.sources.size());
    for (const int source : derived.sources) parts.push_back(graph.constants[source].key);
    const Constant::Key key = Constant::KeyOf(derived.form, parts);

    Node& node = graph.nodes[id];
    const auto [found, is_new] = positions.emplace(key, graph.constants.size());
    if (is_new) graph.constants.push_back({std::move(derived), key, node.size_bytes()});
    node.kind = ir::Constant{found->second};
    node.operands.clear();
  }
}

}  // namespace fusegraph::planner
