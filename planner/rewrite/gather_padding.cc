#include <algorithm>
#include <optional>
#include <vector>

#include "absl/algorithm/container.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/planner/index/views.h"
#include "fusegraph/planner/program/strides.h"
#include "fusegraph/planner/rewrite/editor.h"
#include "fusegraph/planner/rewrite/passes.h"

namespace fusegraph::planner {
namespace {

using enum ir::ScalarOp;
using ir::Node;

// A margin is a slice, and maybe a flip or a broadcast of that.
constexpr int kMostMarginViews = 3;

// The coordinates first, first + step and so on.
struct Progression {
  int64_t first;
  int64_t step;
};

// Where the elements of `piece` lie in `body`, if it is a view of that along `axis` alone.
std::optional<Progression> PlaceIn(NodeId body, NodeId piece, int axis, const Editor& editor) {
  const Coordinates own = VariablesOf(editor[piece].dims);
  Coordinates at = own;
  for (int views = 0; piece != body; ++views, piece = editor[piece].operands[0]) {
    if (views == kMostMarginViews || !editor[piece].Is<ir::View>()) return std::nullopt;
    at = ThroughView(editor[piece], editor[editor[piece].operands[0]], at);
  }
  const Progression place{at[axis].constant(), at[axis].StrideOf(axis).value_or(0)};
  Coordinates expected = own;
  expected[axis] = own[axis] * place.step + place.first;
  return at == expected ? std::optional(place) : std::nullopt;
}

std::optional<NodeId> AsGather(const Node& concat, Editor& editor) {
  const int axis = concat.As<ir::Concat>()->axis;
  const auto length = [&](NodeId id) { return editor[id].dims[axis]; };
  const NodeId body = std::ranges::max(concat.operands, {}, length);
  std::vector<Progression> places;
  for (const NodeId piece : concat.operands) {
    const std::optional<Progression> place = PlaceIn(body, piece, axis, editor);
    if (!place) return std::nullopt;
    places.push_back(*place);
  }
  const NodeId at = editor.Add(ir::Iota{0}, DType::kI32, {concat.dims[axis]});
  const auto with = [&](ir::ScalarOp op, NodeId x, int64_t literal) {
    return editor.Map(op, {x, editor.Fill(x, literal)});
  };
  NodeId index = -1;
  int64_t start = 0;
  for (size_t i = 0; i < places.size(); start += length(concat.operands[i++])) {
    const NodeId here =
        with(kAdd, with(kMul, with(kSub, at, start), places[i].step), places[i].first);
    index = i == 0 ? here : editor.Map(kSelect, {with(kLess, at, start), index, here});
  }
  ir::Gather gather{FirstAxes(concat.dims.size())};
  gather.from[axis] = ir::Gather::kIndexed;
  return editor.Add(gather, concat.dtype, concat.dims,
                    {body, editor.Spread(index, concat.dims, {axis})});
}

}  // namespace

void GatherPadding(Rewritten& graph) {
  const auto may_be_padding = [](const Node& node) {
    const auto* concat = node.As<ir::Concat>();
    return concat != nullptr && node.operands.size() <= 3 && ir::NumElements(node.dims) > 0 &&
           node.dims[concat->axis] < 1 << 30;
  };
  if (absl::c_none_of(graph.nodes, may_be_padding)) return;
  Editor editor(graph);
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    const Node& node = editor[id];
    const auto is_margin = [&](NodeId piece) { return editor[piece].Is<ir::View>(); };
    if (!may_be_padding(node) || absl::c_none_of(node.operands, is_margin)) continue;
    editor.WorkFor(id);
    if (const std::optional<NodeId> gather = AsGather(node, editor)) editor.Replace(id, *gather);
  }
  std::move(editor).Commit(Editor::Repeats::kKeep);
}

}  // namespace fusegraph::planner
