#include "fusegraph/planner/simplify.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/hash/hash.h"
#include "fusegraph/graph/shape.h"

namespace fusegraph::planner {
namespace {

using ir::Node;

// A concatenation is a chain of selects, so a wider one becomes a tree.
constexpr size_t kMaxConcatOperands = 16;

constexpr NodeId kGone = -1;

bool IsEmpty(const Node& node) { return ir::Product(node.dims) == 0; }

std::vector<bool> LiveNodes(const ir::Dag& dag) {
  std::vector<bool> live(dag.nodes.size());
  const auto keep = [&](NodeId id) { live[id] = !IsEmpty(dag.nodes[id]); };
  for (const ir::Result& result : dag.results) keep(result.value);
  for (size_t id = dag.nodes.size(); id-- > 0;) {
    if (!live[id]) continue;
    const Node& node = dag.nodes[id];
    // An empty patch has no need of its place.
    const bool only_base = node.Is<ir::Update>() && IsEmpty(dag.nodes[node.operands[1]]);
    std::ranges::for_each(
        absl::MakeSpan(node.operands).subspan(0, only_base ? 1 : node.operands.size()), keep);
  }
  return live;
}

std::vector<int> RegionsOfOps(const ir::Dag& dag, Fusion fusion) {
  std::vector<int> regions(dag.ops.size());
  for (const Node& node : dag.nodes) {
    const bool apart = fusion == Fusion::kNone ||
                       (fusion == Fusion::kPointwise && node.Is<ir::Reduce, ir::Scan>());
    if (apart) regions[node.op] = node.op + 1;
  }
  return regions;
}

bool IsIdentity(const ir::View& view, const Dims& dims) {
  for (int axis = 0; axis < std::ssize(dims); ++axis) {
    if (dims[axis] > 1 && view.axes[axis] != ir::View::Axis{axis, 1}) return false;
  }
  return true;
}

// One view for `outer`, which has `dims`, of `inner`.
ir::View Composed(ir::View outer, const Dims& dims, const Node& inner) {
  const ir::View& first = *inner.As<ir::View>();
  // A lone element's step can be anything, so it must not be multiplied.
  const auto moves = [&](int axis) {
    return axis != ir::View::kNoSource && inner.dims[axis] > 1 &&
           first.axes[axis].source != ir::View::kNoSource;
  };
  Dims starts = first.starts;
  for (int axis = 0; axis < std::ssize(inner.dims); ++axis) {
    if (moves(axis)) starts[first.axes[axis].source] += outer.starts[axis] * first.axes[axis].step;
  }
  outer.starts = std::move(starts);
  for (size_t i = 0; i < dims.size(); ++i) {
    const auto [source, step] = outer.axes[i];
    outer.axes[i] = {};
    if (moves(source))
      outer.axes[i] = {first.axes[source].source, dims[i] > 1 ? step * first.axes[source].step : 1};
  }
  return outer;
}

// Enough of a node's attributes to tell apart the nodes that share their operands.
size_t HashOfAttributes(const Node& node) {
  return std::visit(ir::Overloaded{
                        [](const ir::Input& input) { return absl::HashOf(input.argument); },
                        [](const ir::Constant& constant) { return absl::HashOf(constant.array); },
                        [](const ir::Literal& literal) { return absl::HashOf(literal.value); },
                        [](const ir::Philox& philox) { return absl::HashOf(philox.stream); },
                        [](const ir::Map& map) { return absl::HashOf(map.op); },
                        [](const ir::View& view) { return absl::HashOf(view.starts); },
                        [&](const auto&) { return node.kind.index(); },
                    },
                    node.kind);
}

class Simplifier {
 public:
  explicit Simplifier(const ir::Dag& dag) : dag_(dag), known_(0, Hash{&flow_}, Equal{&flow_}) {}

  Dataflow Run(Fusion fusion) && {
    const std::vector<bool> live = LiveNodes(dag_);
    const std::vector<int> op_regions = RegionsOfOps(dag_, fusion);
    std::vector<NodeId> renamed(dag_.nodes.size(), kGone);
    // Regions go by the nodes as declared: merging repeats must not draw new borders.
    std::vector<int> regions(dag_.nodes.size());
    for (size_t id = 0; id < dag_.nodes.size(); ++id) {
      if (!live[id]) continue;
      Node node = dag_.nodes[id];
      regions[id] = Dataflow::IsView(node) ? regions[node.operands[0]] : op_regions[node.op];
      for (NodeId& operand : node.operands) {
        if (live[operand] && regions[operand] != regions[id]) AnchorBehindViews(renamed[operand]);
        operand = renamed[operand];
      }
      renamed[id] = Reduced(std::move(node), regions[id]);
    }
    for (const auto& [argument, value] : dag_.results) {
      if (live[value]) AddResult(argument, renamed[value]);
    }
    return std::move(flow_);
  }

 private:
  struct Hash {
    size_t operator()(NodeId id) const {
      const Node& node = flow->nodes[id];
      return absl::HashOf(HashOfAttributes(node), node.dtype, node.dims, node.operands);
    }
    const Dataflow* flow;
  };

  struct Equal {
    bool operator()(NodeId left, NodeId right) const {
      const Node& a = flow->nodes[left];
      const Node& b = flow->nodes[right];
      return a.kind == b.kind && a.dtype == b.dtype && a.dims == b.dims && a.operands == b.operands;
    }
    const Dataflow* flow;
  };

  NodeId Intern(Node node, int region) {
    const NodeId behind = Dataflow::IsView(node) ? behind_views_[node.operands[0]] : flow_.size();
    const auto [found, is_new] = known_.insert(flow_.Add(std::move(node), region));
    if (is_new) {
      behind_views_.push_back(behind);
    } else {
      flow_.nodes.pop_back();
      flow_.facts.pop_back();
    }
    return *found;
  }

  void AnchorBehindViews(NodeId id) {
    const NodeId behind = behind_views_[id];
    const Node& node = flow_.nodes[behind];
    if (!Dataflow::IsSource(node) && !Dataflow::IsFree(node)) flow_.facts[behind].is_anchor = true;
  }

  // The simplest node with `node`'s value. Empty operands are `kGone`.
  NodeId Reduced(Node node, int region) {
    if (const std::optional<Scalar> value = UniformValue(node)) {
      return Intern({ir::Literal{*value}, node.dtype, node.dims, {}, node.op}, region);
    }
    if (node.Is<ir::Concat>()) return Concatenated(std::move(node), region);
    if (Dataflow::IsView(node)) SkipInnerView(node);
    return RepeatsFirstOperand(node) ? node.operands[0] : Intern(std::move(node), region);
  }

  // So that a chain of views costs no more to follow than one.
  void SkipInnerView(Node& node) const {
    const Node& inner = flow_.nodes[node.operands[0]];
    if (inner.kind.index() != node.kind.index()) return;
    if (const auto* view = node.As<ir::View>()) node.kind = Composed(*view, node.dims, inner);
    node.operands = inner.operands;
  }

  std::optional<Scalar> UniformValue(const Node& node) const {
    if (const auto* reduce = node.As<ir::Reduce>(); reduce && node.operands[0] == kGone) {
      return ir::IdentityOf(reduce->combiner, node.dtype);
    }
    if (const auto* constant = node.As<ir::Constant>(); constant && ir::Product(node.dims) == 1) {
      return dag_.constants[constant->array][0];
    }
    return std::nullopt;
  }

  bool RepeatsFirstOperand(const Node& node) const {
    if (node.operands.empty() || flow_.nodes[node.operands[0]].dims != node.dims) return false;
    return std::visit(ir::Overloaded{
                          [](const ir::Reshape&) { return true; },
                          [](const ir::Reduce&) { return true; },
                          [&](const ir::View& view) { return IsIdentity(view, node.dims); },
                          [&](const ir::Scan& scan) { return node.dims[scan.axis] == 1; },
                          [&](const ir::Update&) { return node.operands[1] == kGone; },
                          [](const ir::Xorwow& xorwow) { return xorwow.draws == 0; },
                          [](const auto&) { return false; },
                      },
                      node.kind);
  }

  NodeId Concatenated(Node node, int region) {
    const int axis = node.As<ir::Concat>()->axis;
    std::vector<NodeId> pieces(node.operands.begin(), node.operands.end());
    std::erase(pieces, kGone);
    while (pieces.size() > 1) {
      std::vector<NodeId> joined;
      for (size_t first = 0; first < pieces.size(); first += kMaxConcatOperands) {
        const auto group = absl::MakeSpan(pieces).subspan(first, kMaxConcatOperands);
        node.operands.assign(group.begin(), group.end());
        node.dims[axis] = 0;
        for (const NodeId piece : group) node.dims[axis] += flow_.nodes[piece].dims[axis];
        joined.push_back(group.size() == 1 ? group[0] : Intern(node, region));
      }
      pieces = std::move(joined);
    }
    return pieces[0];
  }

  void AddResult(int argument, NodeId value) {
    const Node& node = flow_.nodes[value];
    if (node.kind == Node::Kind(ir::Input{argument})) return;
    const bool needs_dense_home = node.Is<ir::Xorwow>() && node.dtype == DType::kBool &&
                                  dag_.arguments[argument].strides != RowMajorStrides(node.dims);
    // A free node with a home would have its other users load it.
    if (Dataflow::IsSource(node) || Dataflow::IsFree(node) || needs_dense_home ||
        !results_.insert(value).second) {
      value = flow_.AddCopyOf(value);
    }
    flow_.results.push_back({argument, value});
  }

  const ir::Dag& dag_;
  Dataflow flow_;
  absl::flat_hash_set<NodeId, Hash, Equal> known_;
  absl::flat_hash_set<NodeId> results_;
  std::vector<NodeId> behind_views_;  // The first node at or above each that is not a view.
};

}  // namespace

Dataflow Simplify(const ir::Dag& dag, Fusion fusion) { return Simplifier(dag).Run(fusion); }

}  // namespace fusegraph::planner
