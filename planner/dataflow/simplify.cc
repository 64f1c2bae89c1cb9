#include "fusegraph/planner/dataflow/simplify.h"

#include <algorithm>

#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/planner/index/views.h"
#include "fusegraph/planner/rewrite/node_set.h"

namespace fusegraph::planner {
namespace {

using ir::Node;

constexpr NodeId kGone = -1;

bool IsEmpty(const Node& node) { return ir::NumElements(node.dims) == 0; }

std::vector<bool> LiveNodes(const Rewritten& dag) {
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

std::vector<int> RegionsOfOps(const Rewritten& dag, size_t num_ops, Fusion fusion) {
  std::vector<int> regions(num_ops);
  for (const Node& node : dag.nodes) {
    const bool is_pointwise = !node.is_contraction() && !node.Is<ir::Reduce, ir::Scan>();
    if (fusion == Fusion::kNone || (fusion == Fusion::kPointwise && !is_pointwise)) {
      regions[node.op] = node.op + 1;
    }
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

class Simplifier {
 public:
  Simplifier(const Rewritten& dag, const ir::Dag& declared) : dag_(dag), declared_(declared) {}

  Dataflow Run(Fusion fusion) && {
    const std::vector<bool> live = LiveNodes(dag_);
    const std::vector<int> op_regions = RegionsOfOps(dag_, declared_.ops.size(), fusion);
    std::vector<NodeId> renamed(dag_.nodes.size(), kGone);
    // Regions go by the nodes as declared: merging repeats must not draw new borders.
    std::vector<int> regions(dag_.nodes.size());
    for (size_t id = 0; id < dag_.nodes.size(); ++id) {
      if (!live[id]) continue;
      Node node = dag_.nodes[id];
      regions[id] = node.is_view() ? regions[node.operands[0]] : op_regions[node.op];
      for (NodeId& operand : node.operands) {
        if (live[operand] && regions[operand] != regions[id]) AnchorBehindViews(renamed[operand]);
        operand = renamed[operand];
      }
      renamed[id] = Reduced(std::move(node), regions[id]);
    }
    for (const NodeId cut : dag_.cuts) {
      // A source is in memory as it is.
      if (!live[cut] || Dataflow::IsSource(flow_.nodes[renamed[cut]])) continue;
      flow_.facts[renamed[cut]].is_anchor = flow_.facts[renamed[cut]].is_cut = true;
    }
    for (const auto& [argument, value] : dag_.results) {
      if (live[value]) AddResult(argument, renamed[value]);
    }
    return std::move(flow_);
  }

 private:
  NodeId Add(Node node, int region) {
    behind_views_.push_back(node.is_view() ? behind_views_[node.operands[0]] : flow_.size());
    return flow_.Add(std::move(node), region);
  }

  NodeId Intern(Node node, int region) {
    const NodeId id = Add(std::move(node), region);
    const NodeId first = known_.Intern(id);
    if (first != id) {
      flow_.nodes.pop_back();
      flow_.facts.pop_back();
      behind_views_.pop_back();
    }
    return first;
  }

  // Each operand gets a view of its own, in case it has to be staged.
  NodeId InternContraction(Node node, int region) {
    const auto [found, is_new] = contractions_.try_emplace(Intern(node, region));
    if (!is_new) return found->second;
    for (NodeId& operand : node.operands) {
      const Node& value = flow_.nodes[operand];
      operand = Add({ir::Reshape{}, value.dtype, value.dims, {operand}, node.op},
                    flow_.facts[operand].region);
    }
    const NodeId id = found->second = Add(std::move(node), region);
    flow_.facts[id].is_anchor = true;
    flow_.contractions.try_emplace(id);
    return id;
  }

  // An operand that must be row-major gets a view of its own to be stored as, unless it lies so.
  NodeId AddOpaque(Node node, int region) {
    const ir::OpaqueCall* call = InternCall(node, region);
    if (const auto leader = flow_.leaders.find(call); leader != flow_.leaders.end()) {
      node.operands = flow_.nodes[leader->second].operands;
      return Intern(std::move(node), region);
    }
    for (size_t i = 0; i < node.operands.size(); ++i) {
      NodeId& operand = node.operands[i];
      const Node& value = flow_.nodes[operand];
      const auto* input = value.As<ir::Input>();
      const bool lies_so =
          input != nullptr ? IsRowMajor(input->argument) : Dataflow::IsSource(value);
      if (call->operands[i] == ir::OpaqueCall::Layout::kStrided || lies_so) continue;
      operand = Add({ir::Reshape{}, value.dtype, value.dims, {operand}, node.op}, region);
    }
    return flow_.leaders[call] = Intern(std::move(node), region);
  }

  // Gives `node` the first of all equal calls on its operands.
  const ir::OpaqueCall* InternCall(Node& node, int region) {
    auto& call = std::get<ir::Opaque>(node.kind).call;
    auto& known = calls_[{region, node.operands}];
    const auto equal = std::ranges::find_if(known, [&](const auto& one) { return *one == *call; });
    call = equal != known.end() ? *equal : known.emplace_back(call);
    return call.get();
  }

  bool IsRowMajor(int argument) const {
    const Argument& declared = declared_.arguments[argument];
    return declared.strides == RowMajorStrides(declared.dims);
  }

  void AnchorBehindViews(NodeId id) {
    const NodeId behind = behind_views_[id];
    const Node& node = flow_.nodes[behind];
    if (!Dataflow::IsSource(node) && !Dataflow::IsFree(node)) flow_.facts[behind].is_anchor = true;
  }

  // The simplest node with `node`'s value. Empty operands are `kGone`.
  NodeId Reduced(Node node, int region) {
    if (const auto* reduce = node.As<ir::Reduce>(); reduce && node.operands[0] == kGone) {
      const ir::Literal identity{ir::IdentityOf(reduce->combiner, node.dtype)};
      return Intern({identity, node.dtype, node.dims, {}, node.op}, region);
    }
    if (node.is_contraction()) return InternContraction(std::move(node), region);
    if (node.Is<ir::Opaque>()) return AddOpaque(std::move(node), region);
    if (node.Is<ir::BoundsCheck>()) return Checked(std::move(node), region);
    if (node.Is<ir::Concat>()) return Concatenated(std::move(node), region);
    if (node.is_view()) SkipInnerView(node);
    return RepeatsFirstOperand(node) ? node.operands[0] : Intern(std::move(node), region);
  }

  // The check becomes an anchor that nothing reads, of the indices before any broadcast.
  NodeId Checked(Node check, int region) {
    const NodeId indices = check.operands[0];
    NodeId& checked = check.operands[0];
    for (const Node* view = &flow_.nodes[checked];
         view->is_view() && StretchedAxes(*view, flow_.nodes[view->operands[0]]);
         view = &flow_.nodes[checked]) {
      checked = view->operands[0];
    }
    check.dims = flow_.nodes[checked].dims;
    const NodeId id = Intern(std::move(check), region);
    flow_.facts[id].is_anchor = true;
    return indices;
  }

  // So that a chain of views costs no more to follow than one.
  void SkipInnerView(Node& node) const {
    const Node& inner = flow_.nodes[node.operands[0]];
    if (inner.kind.index() != node.kind.index()) return;
    if (const auto* view = node.As<ir::View>()) node.kind = Composed(*view, node.dims, inner);
    node.operands = inner.operands;
  }

  bool RepeatsFirstOperand(const Node& node) const {
    if (node.operands.empty() || flow_.nodes[node.operands[0]].dims != node.dims) return false;
    return std::visit(ir::Overloaded{
                          [](const ir::Reshape&) { return true; },
                          [](const ir::Reduce&) { return true; },
                          [&](const ir::View& view) { return IsIdentity(view, node.dims); },
                          [&](const ir::Scan& scan) { return node.dims[scan.axis] == 1; },
                          [&](const ir::Update&) { return node.operands[1] == kGone; },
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
    const auto* opaque = node.As<ir::Opaque>();
    const bool needs_dense_buffer =
        opaque != nullptr && !IsRowMajor(argument) &&
        opaque->call->results[opaque->result].layout == ir::OpaqueCall::Layout::kRowMajor;
    // A free node with a buffer would have its other users load it. Fusion takes a contraction's
    // copy away again if the engine can write the argument's layout.
    if (Dataflow::IsSource(node) || Dataflow::IsFree(node) || node.is_contraction() ||
        needs_dense_buffer || !results_.insert(value).second) {
      value = flow_.AddCopyOf(value);
    }
    flow_.results.push_back({argument, value});
  }

  const Rewritten& dag_;
  const ir::Dag& declared_;
  Dataflow flow_;
  NodeSet known_{flow_.nodes};
  absl::flat_hash_map<NodeId, NodeId> contractions_;  // From a contraction on its bare operands.
  absl::flat_hash_map<std::pair<int, decltype(Node::operands)>,
                      std::vector<std::shared_ptr<const ir::OpaqueCall>>>
      calls_;  // By region and operands.
  absl::flat_hash_set<NodeId> results_;
  std::vector<NodeId> behind_views_;  // The first node at or above each that is not a view.
};

}  // namespace

Dataflow Simplify(const Rewritten& graph, const ir::Dag& declared, Fusion fusion) {
  return Simplifier(graph, declared).Run(fusion);
}

}  // namespace fusegraph::planner
