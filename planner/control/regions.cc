#include "fusegraph/planner/control/regions.h"

#include <algorithm>
#include <utility>

#include "absl/status/status.h"

namespace fusegraph::planner {
namespace {

using ir::Node;
using ir::NodeId;

constexpr int kDead = -1;

// For each node, the loops whose carried values it depends on.
std::vector<std::vector<int>> LoopsOf(absl::Span<const Node> nodes) {
  std::vector<std::vector<int>> all;
  all.reserve(nodes.size());
  for (const Node& node : nodes) {
    std::vector<int> loops;
    if (const auto* carried = node.As<ir::Carried>()) loops.push_back(carried->loop);
    for (const NodeId operand : node.operands) {
      for (const int loop : all[operand]) {
        if (std::ranges::count(loops, loop) == 0) loops.push_back(loop);
      }
    }
    if (const auto* closed = node.As<ir::While>()) std::erase(loops, closed->loop);
    all.push_back(std::move(loops));
  }
  return all;
}

class Placer {
 public:
  explicit Placer(absl::Span<const Node> nodes)
      : nodes_(nodes), loops_(LoopsOf(nodes)), places_(nodes.size(), kDead) {}

  absl::StatusOr<Regions> Run(absl::Span<const ir::Result> results) && {
    for (const ir::Result& result : results) Use(result.value, 0);
    for (auto id = static_cast<NodeId>(nodes_.size()); id-- > 0;) {
      if (places_[id] == kDead) continue;
      while (!Suits(id, places_[id])) places_[id] = tree_[places_[id]].parent;
      if (nodes_[id].Is<ir::Carried>() && !IsInOwnLoop(id)) {
        return absl::InvalidArgumentError("a tensor of a loop's body is used outside that body");
      }
      UseOperands(id);
    }
    found_.members.resize(tree_.size());
    for (NodeId id = 0; id < std::ssize(nodes_); ++id) {
      if (places_[id] == kDead) continue;
      found_.members[places_[nodes_[id].Is<ir::Outcome>() ? nodes_[id].operands[0] : id]].push_back(
          id);
    }
    return std::move(found_);
  }

 private:
  struct Region {
    int parent = 0;
    int depth = 0;
    const Node* owner = nullptr;
  };

  // Moves a node up to the innermost region that holds all its uses.
  void Use(NodeId id, int region) {
    int& place = places_[id];
    if (place == kDead) place = region;
    while (place != region) {
      int& deeper = tree_[place].depth > tree_[region].depth ? place : region;
      deeper = tree_[deeper].parent;
    }
  }

  bool Suits(NodeId id, int region) const {
    const Node* owner = tree_[region].owner;
    if (owner == nullptr) return true;
    if (nodes_[id].Is<ir::Input, ir::Generator>()) return false;
    if (const auto* loop = owner->As<ir::While>())
      return std::ranges::count(loops_[id], loop->loop) > 0;
    return nodes_[id].op >= owner->As<ir::If>()->first_op && !nodes_[id].Is<ir::Carried>();
  }

  bool IsInOwnLoop(NodeId id) const {
    const Node* owner = tree_[places_[id]].owner;
    return owner != nullptr && owner->As<ir::While>()->loop == nodes_[id].As<ir::Carried>()->loop;
  }

  int AddRegion(NodeId owner) {
    tree_.push_back({places_[owner], tree_[places_[owner]].depth + 1, &nodes_[owner]});
    return static_cast<int>(tree_.size()) - 1;
  }

  void UseOperands(NodeId id) {
    const Node& node = nodes_[id];
    int region = places_[id];
    if (const auto* outcome = node.As<ir::Outcome>())
      wanted_[node.operands[0]].push_back(outcome->index);
    if (node.Is<ir::Carried>()) region = tree_[region].parent;
    if (node.Is<ir::While>()) region = found_.first_of[id] = AddRegion(id);
    if (!node.Is<ir::If>()) {
      for (const NodeId operand : node.operands) Use(operand, region);
      return;
    }
    Use(node.operands[0], region);
    const int first = found_.first_of[id] = AddRegion(id);
    const int second = AddRegion(id);
    for (const int index : wanted_[id]) {
      Use(node.operands[1 + index], first);
      Use(node.operands[1 + index + node.operands.size() / 2], second);
    }
  }

  const absl::Span<const Node> nodes_;
  const std::vector<std::vector<int>> loops_;
  std::vector<int> places_;
  std::vector<Region> tree_ = {{}};
  absl::flat_hash_map<NodeId, std::vector<int>> wanted_;  // The live outcomes of each construct.
  Regions found_;
};

}  // namespace

absl::StatusOr<Regions> FindRegions(absl::Span<const Node> nodes,
                                    absl::Span<const ir::Result> results) {
  return Placer(nodes).Run(results);
}

}  // namespace fusegraph::planner
