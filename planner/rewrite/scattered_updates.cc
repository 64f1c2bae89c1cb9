#include "fusegraph/planner/rewrite/passes.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/types/span.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/planner/rewrite/editor.h"

namespace fusegraph::planner {
namespace {

using enum ir::ScalarOp;
using ir::Node;

// Foretells which updates buffer assignment will do in place.
class InPlaceUpdates {
 public:
  explicit InPlaceUpdates(const Rewritten& graph)
      : nodes_(graph.nodes),
        stores_(nodes_.size()),
        last_reads_(nodes_.size(), -1),
        updates_(nodes_.size()),
        is_in_place_(nodes_.size()) {
    for (const ir::Result& result : graph.results) ++stores_[result.value];
    for (const NodeId cut : graph.cuts) ++stores_[cut];
    for (auto id = static_cast<NodeId>(nodes_.size()); id-- > 0;) NoteUses(id);
    for (const ir::Result& result : graph.results) NoteChain(result);
  }

  bool contains(NodeId id) const { return is_in_place_[id]; }

 private:
  // Other nodes than attention may be computed as late as their users are.
  void NoteUses(NodeId id) {
    const Node& node = nodes_[id];
    const bool passes_on = node.is_view() && stores_[id] == 0 && updates_[id] == 0;
    const NodeId read = passes_on                  ? last_reads_[id]
                        : node.Is<ir::Attention>() ? id
                                                   : std::numeric_limits<NodeId>::max();
    for (size_t i = 0; i < node.operands.size(); ++i) {
      const NodeId operand = node.operands[i];
      if (i == 0 && node.Is<ir::Update>()) {
        ++updates_[operand];
      } else {
        last_reads_[operand] = std::max(last_reads_[operand], read);
      }
    }
  }

  void NoteChain(const ir::Result& result) {
    if (stores_[result.value] > 1) return;
    std::vector<NodeId> chain;
    NodeId id = result.value;
    for (; nodes_[id].Is<ir::Update>(); id = nodes_[id].operands[0]) {
      const NodeId base = nodes_[id].operands[0];
      if (updates_[base] > 1 || stores_[base] > 0 || last_reads_[base] > id) return;
      chain.push_back(id);
    }
    if (nodes_[id].kind != Node::Kind(ir::Input{result.argument})) return;
    for (const NodeId update : chain) is_in_place_[update] = true;
  }

  const absl::Span<const Node> nodes_;
  std::vector<int> stores_;
  std::vector<NodeId> last_reads_;  // Other than as the base of an update.
  std::vector<int> updates_;
  std::vector<bool> is_in_place_;
};

// Along each axis but the first, its patch is one element or spans the base.
NodeId AsScatter(const Node& update, Editor& editor) {
  const Dims& patch = editor[update.operands[1]].dims;
  const Dims rows = {patch[0]};
  std::vector<int> order = FirstAxes(patch.size());
  const auto spanned = std::stable_partition(order.begin(), order.end(), [&](int axis) {
    return axis == 0 || patch[axis] != update.dims[axis];
  });

  NodeId index = editor.Add(ir::Literal{0}, DType::kI64, rows);
  NodeId is_inside = editor.Add(ir::Literal{true}, DType::kBool, rows);
  int64_t places = 1;
  for (auto axis = order.begin(); axis != spanned; ++axis) {
    const NodeId start = editor.Cast(update.operands[2 + *axis], DType::kI64);
    NodeId at = editor.Spread(start, rows, FirstAxes(editor[start].dims.size()));
    if (*axis == 0) at = editor.Map(kAdd, {at, editor.Add(ir::Iota{0}, DType::kI64, rows)});
    const NodeId size = editor.Fill(at, update.dims[*axis]);
    const NodeId fits = editor.Map(
        kAnd, {editor.Map(kLessEqual, {editor.Fill(at, 0), at}), editor.Map(kLess, {at, size})});
    is_inside = editor.Map(kAnd, {is_inside, fits});
    index = editor.Map(kAdd, {editor.Map(kMul, {index, size}), at});
    places *= update.dims[*axis];
  }
  index = editor.Map(kSelect, {is_inside, index, editor.Fill(index, -1)});

  const int64_t width = ir::NumElements(update.dims) / places;
  const NodeId base = editor.Transpose(update.operands[0], order);
  const NodeId scattered =
      editor.Add(ir::Scatter{}, update.dtype, {1, places, width},
                 {editor.Reshape(index, {1, patch[0]}),
                  editor.Reshape(editor.Transpose(update.operands[1], order), {1, patch[0], width}),
                  editor.Reshape(base, {1, places, width})});
  return editor.Spread(editor.Reshape(scattered, editor[base].dims), update.dims, order);
}

}  // namespace

void SpellOutScatteredUpdates(Rewritten& graph) {
  const auto is_scattered = [&](const Node& node) {
    return node.Is<ir::Update>() && !node.dims.empty() && ir::NumElements(node.dims) > 0 &&
           !graph.nodes[node.operands[2]].dims.empty();
  };
  if (absl::c_none_of(graph.nodes, is_scattered)) return;
  const InPlaceUpdates in_place(graph);
  Editor editor(graph);
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    if (!is_scattered(editor[id]) || in_place.contains(id)) continue;
    editor.WorkFor(id);
    editor.Replace(id, AsScatter(editor[id], editor));
  }
  std::move(editor).Commit(Editor::Repeats::kKeep);
}

}  // namespace fusegraph::planner
