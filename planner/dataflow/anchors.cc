#include "fusegraph/planner/dataflow/anchors.h"

#include <algorithm>
#include <vector>

#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/planner/dataflow/simplify.h"
#include "fusegraph/planner/schedule/cost.h"

namespace fusegraph::planner {
namespace {

using ir::Node;

// With `kMaxCheapLoads`, this keeps a lone anchor under the kernel parameter limit.
constexpr int kMaxOperandsPerAnchor = 96;

// Each reshape between other views can multiply the size of an index expression.
constexpr int kMaxReshapes = 3;

// What may be recomputed rather than stored: about the instructions that a load leaves time for,
// and far fewer where each element would be computed many times.
constexpr int kMaxCheapCost = 24;
constexpr int kMaxCheapCostWhenStretched = 5;
constexpr int kMaxCheapLoads = 3;

// A narrow value, widened and then multiplied by a literal.
bool IsScaledWidening(const Dataflow& flow, const Node& node) {
  return node.kind == Node::Kind(ir::Map{ir::ScalarOp::kMul}) &&
         IsWidening(flow.nodes[node.operands[0]], flow.nodes) &&
         flow.nodes[node.operands[1]].Is<ir::Literal>();
}

bool IsPadding(const Dataflow& flow, const Node& node) {
  const auto is_data = [&](NodeId id) { return !flow.nodes[id].Is<ir::Literal>(); };
  return node.Is<ir::Concat>() && std::ranges::count_if(node.operands, is_data) == 1;
}

// Storing its operand instead costs no more bytes and next to no more work.
bool IsNeverWorthStoring(const Dataflow& flow, const Node& node) {
  return node.is_view() || IsWidening(node, flow.nodes) || IsScaledWidening(flow, node) ||
         IsPadding(flow, node);
}

// Whether `node` joins the branches of the tree that a wide concatenation has become.
bool IsConcatTree(const Dataflow& flow, const Node& node) {
  if (!node.Is<ir::Concat>()) return false;
  const Node& first = flow.nodes[node.operands[0]];
  return first.kind == node.kind && first.operands.size() == kMaxConcatOperands;
}

// Where a node is evaluated: for which anchor, and at which index.
struct Use {
  static constexpr int kNone = -1;
  static constexpr int kMany = -2;

  void Join(const Use& other) {
    site = site == kNone || site == other.site ? other.site : kMany;
    anchor = other.anchor;
    reshapes = std::max(reshapes, other.reshapes);
    stretched |= other.stretched;
  }

  int site = kNone;  // Equal sites mean one anchor and one index.
  NodeId anchor = -1;
  int reshapes = 0;
  bool stretched = false;  // Elements are evaluated several times each.
};

// What it takes to compute a node from what is in memory.
struct Recipe {
  int cost = 0;
  int loads = 0;
  int reshapes = 0;
  int64_t bytes = 0;
  bool is_epilogue = false;  // Pointwise work on the result of a convolution.
};

void AnchorWhatMustBeStored(Dataflow& flow) {
  for (const ir::Result& result : flow.results) flow.facts[result.value].is_anchor = true;
  for (NodeId id = 0; id < flow.size(); ++id) {
    const Node& node = flow.nodes[id];
    if (node.Is<ir::Reduce, ir::Scan, ir::Opaque>()) flow.facts[id].is_anchor = true;
    const auto* opaque = node.As<ir::Opaque>();
    for (size_t i = 0; opaque != nullptr && i < node.operands.size(); ++i) {
      NodeFacts& operand = flow.facts[node.operands[i]];
      if (!flow.has_buffer(node.operands[i])) operand.is_anchor = true;
      if (opaque->call->operands[i] == ir::OpaqueCall::Layout::kRowMajor)
        operand.inner_axis = kRowMajor;
    }
  }
}

// For each node that should be an anchor unless it is cheap, the cost that counts as cheap;
// otherwise 0. Works from users to operands.
std::vector<int> FindCandidates(Dataflow& flow, const Policy& policy) {
  std::vector<int> allowances(flow.size());
  std::vector<Use> uses(flow.size());
  std::vector<int> operand_counts(flow.size());
  int next_site = 0;
  for (NodeId id = flow.size(); id-- > 0;) {
    const Node& node = flow.nodes[id];
    Use use = uses[id];
    bool& is_anchor = flow.facts[id].is_anchor;
    if (node.operands.empty() || (!is_anchor && use.site == Use::kNone)) continue;
    if (node.Is<ir::Reshape>() && ++use.reshapes > kMaxReshapes) is_anchor = true;
    // The CPU cuts a stored concatenation's domain into its parts, so the tree costs one copy.
    const bool is_cut_up = !policy.on_gpu() && IsConcatTree(flow, node);
    is_anchor |= is_cut_up;
    if (!is_anchor && !IsNeverWorthStoring(flow, node)) {
      if (use.stretched) {
        allowances[id] = kMaxCheapCostWhenStretched;
      } else if (use.site == Use::kMany || operand_counts[use.anchor] > kMaxOperandsPerAnchor) {
        allowances[id] = kMaxCheapCost;
      }
    }
    if (is_anchor || allowances[id] > 0) use = {.site = next_site++, .anchor = id};
    if (!node.is_view()) operand_counts[use.anchor] += std::ssize(node.operands);

    for (const NodeId operand : node.operands) {
      Use passed = use;
      if (!node.Is<ir::Map>() && use.site != Use::kMany) passed.site = next_site++;
      passed.stretched |=
          !is_cut_up && ir::NumElements(node.dims) >= 2 * ir::NumElements(flow.nodes[operand].dims);
      uses[operand].Join(passed);
    }
  }
  return allowances;
}

Recipe RecipeOf(const Node& node, const std::vector<Recipe>& recipes) {
  Recipe recipe{.cost = InstructionsFor(node)};
  for (const auto* operand = node.operands.begin(); operand != node.operands.end(); ++operand) {
    if (std::find(node.operands.begin(), operand, *operand) != operand) continue;
    const Recipe& part = recipes[*operand];
    recipe.cost += part.cost;
    recipe.loads += part.loads;
    recipe.reshapes = std::max(recipe.reshapes, part.reshapes);
    recipe.bytes += part.bytes;
    recipe.is_epilogue |= part.is_epilogue && node.Is<ir::Map>();
  }
  if (node.Is<ir::Reshape>()) ++recipe.reshapes;
  // Each diamond doubles these sums. Past the limits only "too much" matters.
  recipe.cost = std::min(recipe.cost, kMaxCheapCost + 1);
  recipe.loads = std::min(recipe.loads, kMaxCheapLoads + 1);
  recipe.bytes = std::min(recipe.bytes, 64 * ir::kMaxInnerElements);
  return recipe;
}

}  // namespace

void ChooseAnchors(Dataflow& flow, const Policy& policy) {
  AnchorWhatMustBeStored(flow);
  const std::vector<int> allowances = FindCandidates(flow, policy);

  const bool recomputes = policy.Allows(PlanFeature::kRecompute);
  std::vector<Recipe> recipes(flow.size());
  for (NodeId id = 0; id < flow.size(); ++id) {
    const Node& node = flow.nodes[id];
    Recipe recipe = RecipeOf(node, recipes);
    if (node.is_view() || node.Is<ir::Gather>()) {
      // Reading a part of something reads a part of its bytes.
      const auto part = static_cast<double>(ir::NumElements(node.dims)) /
                        static_cast<double>(ir::NumElements(flow.nodes[node.operands[0]].dims));
      if (part < 1) recipe.bytes = static_cast<int64_t>(static_cast<double>(recipe.bytes) * part);
    }
    const bool cheap = recomputes && recipe.cost <= allowances[id] &&
                       recipe.loads <= kMaxCheapLoads && recipe.reshapes < kMaxReshapes &&
                       recipe.bytes * 4 <= node.size_bytes() * 5;
    // An epilogue does once, and for nothing, what overlapping windows would repeat.
    const bool joins_producer = recipe.is_epilogue && allowances[id] == kMaxCheapCostWhenStretched;
    if (allowances[id] > 0 && (!cheap || joins_producer)) flow.facts[id].is_anchor = true;
    if (node.Is<ir::Size>()) continue;  // A kernel has it by value.
    recipes[id] =
        flow.has_buffer(id)
            ? Recipe{.loads = 1, .bytes = node.size_bytes(), .is_epilogue = node.Is<ir::Conv>()}
            : recipe;
  }
}

}  // namespace fusegraph::planner
