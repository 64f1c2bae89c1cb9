#include "fusegraph/planner/rewrite/passes.h"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/types/span.h"
#include "fusegraph/graph/ir/axis_flow.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/planner/rewrite/editor.h"
#include "fusegraph/planner/rewrite/survey.h"

namespace fusegraph::planner {
namespace {

using ir::Node;

// What a view or a gather takes along one axis of its operand: `count` of `extent` places.
struct Selection {
  NodeId root;
  int axis;
  int64_t extent;
  int64_t count = 1;
  int64_t start = 0;  // Of a view.
  int64_t step = 1;
  int index_axis = ir::kNoAxis;  // Along which a gather's indices vary.
  bool spares_a_matmul = false;
};

// All that is needed of a tensor: the elements whose row-major position, over `stride` and modulo
// the selection's extent, is selected. So a reshape changes nothing about it.
struct Demand {
  int selection;
  int64_t stride;

  bool operator==(const Demand&) const = default;
};

int64_t StrideOf(const Dims& dims, int axis) {
  return ir::NumElements(Dims(dims.begin() + axis + 1, dims.end()));
}

// The narrowest. The last axis is left out, since it is seldom a matmul's rows.
std::optional<Selection> SelectionOfView(NodeId id, const Node& node, const Dims& whole) {
  const ir::View& view = *node.As<ir::View>();
  std::optional<Selection> best;
  for (int axis = 0; axis + 1 < std::ssize(whole); ++axis) {
    if (std::ranges::count(view.axes, axis, &ir::View::Axis::source) > 1) continue;
    Selection taken{.root = id, .axis = axis, .extent = whole[axis], .start = view.starts[axis]};
    for (size_t i = 0; i < view.axes.size(); ++i) {
      if (view.axes[i].source != axis) continue;
      taken.count = node.dims[i];
      taken.step = view.axes[i].step;
    }
    if (!best || taken.extent / taken.count > best->extent / best->count) best = taken;
  }
  return best;
}

// If it takes the same places from every row.
std::optional<Selection> SelectionOfGather(NodeId id, const Node& node, const Dims& whole,
                                           absl::Span<const Finding> findings) {
  const std::vector<int>& from = node.As<ir::Gather>()->from;
  const auto is_shared = [&](int axis) { return absl::c_count(from, axis) > 1; };
  if (node.operands.size() != 2 || absl::c_any_of(from, is_shared)) return std::nullopt;
  const auto axis = static_cast<int>(absl::c_find(from, ir::Gather::kIndexed) - from.begin());
  Selection taken{.root = id, .axis = axis, .extent = whole[axis]};
  for (const int i : FirstAxes(node.dims.size())) {
    if (node.dims[i] == 1 || (findings[node.operands[1]].varying_axes >> i & 1) == 0) continue;
    if (taken.index_axis != ir::kNoAxis || absl::c_linear_search(from, i)) return std::nullopt;
    taken.index_axis = i;
    taken.count = node.dims[i];
  }
  return taken;
}

class SlicePusher {
 public:
  explicit SlicePusher(Rewritten& graph)
      : nodes_(graph.nodes), findings_(Survey(graph)), editor_(graph), states_(nodes_.size()) {}

  void Run() && {
    for (auto id = static_cast<NodeId>(nodes_.size()); id-- > 0;) Propagate(id);
    if (absl::c_none_of(selections_, std::mem_fn(&Selection::spares_a_matmul))) return;
    for (NodeId id = 0; id < std::ssize(nodes_); ++id) {
      const State& state = states_[id];
      if (state.axis && selections_[state.demand->selection].spares_a_matmul) Narrow(id);
    }
    for (int i = 0; i < std::ssize(selections_); ++i) {
      if (selections_[i].spares_a_matmul) ReplaceRoot(i);
    }
    std::move(editor_).Commit(Editor::Repeats::kMerge);
  }

 private:
  struct State {
    std::optional<Demand> demand;  // The first user's.
    int agreeing = 0;              // Uses with that demand.
    std::optional<int> axis;       // Along which the node can be narrowed.
    NodeId narrowed = -1;
  };

  void Ask(NodeId id, const Demand& demand) {
    State& state = states_[id];
    state.demand = state.demand.value_or(demand);
    state.agreeing += state.demand == demand;
  }

  Demand DemandOfRoot(int selection) const {
    const Selection& taken = selections_[selection];
    return {selection, StrideOf(nodes_[nodes_[taken.root].operands[0]].dims, taken.axis)};
  }

  // The axis that holds the selected digit whole.
  std::optional<int> AxisOf(const Dims& dims, const Demand& demand) const {
    const int64_t span = demand.stride * selections_[demand.selection].extent;
    for (const int axis : FirstAxes(dims.size())) {
      const int64_t stride = StrideOf(dims, axis);
      if (demand.stride % stride == 0 && stride * dims[axis] % span == 0) return axis;
    }
    return std::nullopt;
  }

  bool CanNarrow(const Node& node, int axis) const {
    if (node.Is<ir::Literal, ir::Reshape>()) return true;
    // Narrowing its columns would copy its weights.
    if (node.Is<ir::Matmul>() && axis + 1 == std::ssize(node.dims)) return false;
    return node.Is<ir::Map, ir::View, ir::Reduce, ir::Matmul>() &&
           ir::SourceAxis(node, axis, 0, nodes_[node.operands[0]]).has_value();
  }

  // Of a node that can be narrowed. Nothing if it needs all of that operand.
  std::optional<Demand> DemandOnOperand(NodeId id, int i) const {
    const Node& node = nodes_[id];
    const auto& [selection, stride] = *states_[id].demand;
    if (node.Is<ir::Reshape>()) return states_[id].demand;
    const Node& operand = nodes_[node.operands[i]];
    const int axis = *states_[id].axis;
    const int source = *ir::SourceAxis(node, axis, i, operand);
    if (source == ir::kNoAxis) return std::nullopt;
    return Demand{selection, stride / StrideOf(node.dims, axis) * StrideOf(operand.dims, source)};
  }

  // Its users have been seen.
  void Propagate(NodeId id) {
    const Node& node = nodes_[id];
    const auto is_empty = [&](NodeId other) { return ir::NumElements(nodes_[other].dims) == 0; };
    if (is_empty(id) || absl::c_any_of(node.operands, is_empty) || findings_[id].is_constant)
      return;
    State& state = states_[id];
    if (state.demand && state.agreeing == findings_[id].uses) {
      const std::optional<int> axis = AxisOf(node.dims, *state.demand);
      if (axis && CanNarrow(node, *axis)) state.axis = axis;
    }
    if (state.axis) {
      selections_[state.demand->selection].spares_a_matmul |= node.Is<ir::Matmul>();
      for (const int i : FirstAxes(node.operands.size())) {
        if (const std::optional<Demand> demand = DemandOnOperand(id, i))
          Ask(node.operands[i], *demand);
      }
    } else if (node.Is<ir::View, ir::Gather>()) {
      const Dims& whole = nodes_[node.operands[0]].dims;
      const std::optional<Selection> taken = node.Is<ir::View>()
                                                 ? SelectionOfView(id, node, whole)
                                                 : SelectionOfGather(id, node, whole, findings_);
      if (!taken || 2 * taken->count > taken->extent) return;
      selections_.push_back(*taken);
      Ask(node.operands[0], DemandOfRoot(static_cast<int>(selections_.size()) - 1));
    }
  }

  // The demanded part of a node, as `dims`.
  NodeId Part(NodeId id, const Demand& demand, const Dims& dims) {
    if (states_[id].narrowed >= 0) return editor_.Reshape(states_[id].narrowed, dims);
    const Selection& taken = selections_[demand.selection];
    const Node& root = nodes_[taken.root];
    const int64_t outer = ir::NumElements(nodes_[id].dims) / taken.extent / demand.stride;
    const NodeId whole = editor_.Reshape(id, {outer, taken.extent, demand.stride});
    if (root.Is<ir::View>())
      return editor_.Reshape(editor_.Slice(whole, 1, taken.start, taken.count, taken.step), dims);

    const Dims part = {outer, taken.count, demand.stride};
    const uint32_t varying = taken.index_axis == ir::kNoAxis ? 0 : 1U << taken.index_axis;
    const NodeId indices =
        editor_.Reshape(editor_.Narrow(root.operands[1], varying), {taken.count});
    return editor_.Reshape(editor_.Add(ir::Gather{{0, ir::Gather::kIndexed, 2}}, nodes_[id].dtype,
                                       part, {whole, editor_.Spread(indices, part, {1})}),
                           dims);
  }

  Dims Narrowed(Dims dims, const Demand& demand) const {
    const Selection& taken = selections_[demand.selection];
    int64_t& dim = dims[*AxisOf(dims, demand)];
    dim = dim / taken.extent * taken.count;
    return dims;
  }

  void Narrow(NodeId id) {
    const Node& node = nodes_[id];
    editor_.WorkFor(id);
    const Dims dims = Narrowed(node.dims, *states_[id].demand);
    std::vector<NodeId> operands(node.operands.begin(), node.operands.end());
    for (const int i : FirstAxes(operands.size())) {
      const std::optional<Demand> demand = DemandOnOperand(id, i);
      if (!demand) continue;
      operands[i] =
          Part(operands[i], *demand,
               node.Is<ir::Reshape>() ? dims : Narrowed(nodes_[operands[i]].dims, *demand));
    }
    states_[id].narrowed = editor_.Add(node.kind, node.dtype, dims, operands);
  }

  // By a view that takes all of the narrowed axis.
  void ReplaceRoot(int selection) {
    const Selection& taken = selections_[selection];
    const Node& root = nodes_[taken.root];
    editor_.WorkFor(taken.root);
    Dims dims = nodes_[root.operands[0]].dims;
    dims[taken.axis] = taken.count;
    ir::View view{std::vector<ir::View::Axis>(root.dims.size()), Dims(dims.size())};
    if (const auto* gather = root.As<ir::Gather>()) {
      for (const int axis : FirstAxes(dims.size())) {
        const int to = axis == taken.axis ? taken.index_axis : gather->from[axis];
        if (to != ir::kNoAxis) view.axes[to] = {axis};
      }
    } else {
      view = *root.As<ir::View>();
      view.starts[taken.axis] = 0;
      for (ir::View::Axis& axis : view.axes) axis.step = axis.source == taken.axis ? 1 : axis.step;
    }
    const NodeId part = Part(root.operands[0], DemandOfRoot(selection), dims);
    editor_.Replace(taken.root, editor_.Add(view, root.dtype, root.dims, {part}));
  }

  const std::vector<Node>& nodes_;
  const std::vector<Finding> findings_;
  Editor editor_;
  std::vector<State> states_;
  std::vector<Selection> selections_;
};

}  // namespace

void PushDownSlices(Rewritten& graph) { SlicePusher(graph).Run(); }

}  // namespace fusegraph::planner
