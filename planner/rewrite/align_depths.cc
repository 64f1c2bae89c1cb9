#include <algorithm>
#include <utility>
#include <vector>

#include "fusegraph/graph/ir/element.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/planner/program/tensor_core.h"
#include "fusegraph/planner/rewrite/editor.h"
#include "fusegraph/planner/rewrite/passes.h"
#include "fusegraph/planner/rewrite/survey.h"

namespace fusegraph::planner {
namespace {

using ir::Node;

// With fewer rows or columns, a padded copy of the other operand costs more than it saves.
constexpr int64_t kLeastPaddedSide = 64;

// Of a copy with unfolded taps, beside one that is only padded. It takes workspace.
constexpr double kMostGrowth = 2;

int64_t WholeVectors(int64_t elements) { return ir::RoundUp(elements, GemmKernel::kVector); }

// A tile is fetched in slices of one cache line a row, which should not straddle two lines. Deep
// rows can be padded that far for little more.
int64_t PaddedDepth(int64_t depth) {
  const int64_t whole_slices = ir::RoundUp(depth, GemmTiles::kSlice);
  return 8 * (whole_slices - depth) <= depth ? whole_slices : WholeVectors(depth);
}

NodeId PadDepth(NodeId x, int axis, Editor& editor) {
  const int64_t depth = editor[x].dims[axis];
  return editor.Pad(x, axis, 0, PaddedDepth(depth) - depth);
}

// How many of the first spatial axes keep their taps. The copy is written and read, and then each
// window is gathered from the cache.
size_t ChooseKeptAxes(const ir::Conv& conv, const Dims& filters) {
  const auto taps = absl::MakeSpan(filters).subspan(2);
  const auto channels = [&](size_t kept) {
    return ir::Real(WholeVectors(filters[1] * ir::NumElements(taps.subspan(kept))));
  };
  // Both for each pixel of the result.
  const auto copied = [&](size_t kept) {
    double elements = channels(kept);
    for (size_t i = 0; i < kept; ++i) elements *= ir::Real(conv.strides[i]);
    return elements;
  };
  const auto cost = [&](size_t kept) {
    return 2 * copied(kept) + channels(kept) * ir::Real(ir::NumElements(taps.first(kept)));
  };
  size_t best = taps.size();
  for (size_t kept = best; kept-- > 0;) {
    if (cost(kept) <= cost(best) && copied(kept) <= kMostGrowth * copied(taps.size())) best = kept;
  }
  return best;
}

// The input is copied anyway to pad its channels. The copy may as well take the taps of the last
// axes into them, as im2col does, and so fill the padding with something of use.
void UnfoldTaps(Node& node, Editor& editor) {
  auto& conv = std::get<ir::Conv>(node.kind);
  NodeId& input = node.operands[0];
  NodeId& filters = node.operands[1];
  Dims taps = editor[filters].dims;
  const int rank = static_cast<int>(taps.size());
  const int first = 2 + static_cast<int>(ChooseKeptAxes(conv, taps));
  if (first == rank) return;

  // Both become [outer, channels, unfolded taps..., spatial...].
  ir::View windows{.axes = {{0}, {1}}, .starts = Dims(rank)};
  Dims dims = {node.dims[0], taps[1]};
  std::vector<int> order = {0, 1};
  for (int axis = first; axis < rank; ++axis) {
    const int i = axis - 2;
    const int64_t reach =
        (node.dims[axis] - 1) * conv.strides[i] + (taps[axis] - 1) * conv.dilations[i] + 1;
    input = editor.Pad(input, axis, conv.padding[i],
                       reach - conv.padding[i] - editor[input].dims[axis]);
    windows.axes.push_back({axis, conv.dilations[i]});
    dims.push_back(taps[axis]);
    order.push_back(axis);
    taps[1] *= std::exchange(taps[axis], 1);
  }
  Dims joined = {dims[0], taps[1]};
  for (int axis = 2; axis < rank; ++axis) {
    const bool is_kept = axis < first;
    windows.axes.push_back({axis, is_kept ? 1 : std::exchange(conv.strides[axis - 2], 1)});
    dims.push_back(is_kept ? editor[input].dims[axis] : node.dims[axis]);
    joined.push_back(dims.back());
    if (is_kept) {
      order.push_back(axis);
    } else {
      conv.padding[axis - 2] = 0;
    }
  }
  input =
      editor.Reshape(editor.Add(std::move(windows), editor[input].dtype, dims, {input}), joined);
  filters = editor.Reshape(editor.Transpose(filters, order), taps);
}

}  // namespace

void AlignDepths(Rewritten& graph, const Policy& policy) {
  const std::vector<Finding> findings = Survey(graph);
  Editor editor(graph);
  for (NodeId id = 0; id < std::ssize(findings); ++id) {
    if (!editor[id].Is<ir::Matmul, ir::Conv>() || findings[id].is_constant) continue;
    Node node = editor[id];
    const Node& input = editor[node.operands[0]];
    const auto* conv = node.As<ir::Conv>();
    const int64_t depth = conv != nullptr ? input.dims[1] : input.dims.back();
    if (!ir::IsHalf(input.dtype) || ir::NumElements(node.dims) == 0 ||
        ir::NumElements(input.dims) == 0 || depth % GemmKernel::kVector == 0) {
      continue;
    }
    // Filters that are not constant are padded at each launch, as a library would do too.
    const bool pays = conv != nullptr
                          ? conv->groups == 1 && policy.Allows(PlanFeature::kChannelsLast)
                          : node.dims.size() == 2 && depth > GemmKernel::kVector &&
                                std::min(node.dims[0], node.dims[1]) >= kLeastPaddedSide;
    if (!pays) continue;
    editor.WorkFor(id);
    if (conv != nullptr) UnfoldTaps(node, editor);
    node.operands[0] = PadDepth(node.operands[0], 1, editor);
    node.operands[1] = PadDepth(node.operands[1], conv != nullptr ? 1 : 0, editor);
    editor.Replace(id, editor.Add(node.kind, node.dtype, node.dims, node.operands));
  }
  std::move(editor).Commit(Editor::Repeats::kKeep);
}

}  // namespace fusegraph::planner
