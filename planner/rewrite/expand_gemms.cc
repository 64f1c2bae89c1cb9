// A matmul or convolution as a sum over the products of two broadcast views.

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/planner/program/strides.h"
#include "fusegraph/planner/rewrite/editor.h"
#include "fusegraph/planner/rewrite/passes.h"
#include "fusegraph/planner/schedule/engine.h"

namespace fusegraph::planner {
namespace {

using enum ir::ScalarOp;
using ir::Node;

// Sums the products of two operands of equal dims over their axes from `first_summed` on.
NodeId SumOfProducts(NodeId a, NodeId b, size_t first_summed, Editor& editor) {
  std::vector<int> axes = FirstAxes(editor[a].dims.size());
  axes.erase(axes.begin(), axes.begin() + first_summed);
  // Widened last, so that whatever is stored for them stays narrow.
  const DType wide = ir::Widened(editor[a].dtype);
  return editor.Reduce(kAdd, editor.Map(kMul, {editor.Cast(a, wide), editor.Cast(b, wide)}), axes);
}

// Over [batch..., M, N, K].
NodeId SumsOfMatmul(const Node& node, Editor& editor) {
  const int rank = static_cast<int>(node.dims.size());
  Dims dims = node.dims;
  dims.push_back(editor[node.operands[0]].dims.back());
  std::vector<int> a_axes = FirstAxes(rank);
  std::vector<int> b_axes = a_axes;
  a_axes[rank - 1] = b_axes[rank - 2] = rank;
  const NodeId a = editor.Spread(node.operands[0], dims, a_axes);
  const NodeId b = editor.Spread(node.operands[1], dims, b_axes);
  return SumOfProducts(a, b, rank, editor);
}

// Over [N, O, spatial..., taps..., C / groups].
NodeId SumsOfConv(const Node& node, Editor& editor) {
  const ir::Conv& conv = *node.As<ir::Conv>();
  const Dims& filter = editor[node.operands[1]].dims;
  const int spatial = static_cast<int>(filter.size()) - 2;
  const int64_t outputs = filter[0] / conv.groups;

  NodeId input = node.operands[0];
  Dims dims = {node.dims[0], conv.groups, outputs};
  ir::View windows{.axes = {{0}, {1, filter[1]}, {}}, .starts = Dims(filter.size())};
  ir::View taps{.axes = {{}, {0, outputs}, {0}}, .starts = Dims(filter.size())};
  for (int i = 0; i < spatial; ++i) {
    const int axis = 2 + i;
    const int64_t reach =
        (node.dims[axis] - 1) * conv.strides[i] + (filter[axis] - 1) * conv.dilations[i] + 1;
    input = editor.Pad(input, axis, conv.padding[i],
                       reach - conv.padding[i] - editor[input].dims[axis]);
    dims.push_back(node.dims[axis]);
    windows.axes.push_back({axis, conv.strides[i]});
    taps.axes.emplace_back();
  }
  for (int i = 0; i < spatial; ++i) {
    dims.push_back(filter[2 + i]);
    windows.axes.push_back({2 + i, conv.dilations[i]});
    taps.axes.push_back({2 + i});
  }
  dims.push_back(filter[1]);
  windows.axes.push_back({1});
  taps.axes.push_back({1});
  const DType dtype = editor[input].dtype;
  // With the channels as one axis again, the result can follow the input's layout.
  Dims joined = dims;
  joined.erase(joined.begin() + 2);
  joined[1] = filter[0];
  const NodeId a = editor.Add(std::move(windows), dtype, dims, {input});
  const NodeId b = editor.Add(std::move(taps), dtype, dims, {node.operands[1]});
  return SumOfProducts(editor.Reshape(a, joined), editor.Reshape(b, joined), 2 + spatial, editor);
}

// An ordinary reduction reads such weights as they lie, where a GPU's engine would have them
// copied.
bool IsLoneRowAcrossWeights(const Rewritten& graph, const Node& node, const Policy& policy) {
  if (!node.Is<ir::Matmul>() || node.dims.end()[-2] > 1 || !policy.on_gpu() ||
      !policy.Allows(PlanFeature::kFewRows)) {
    return false;
  }
  const Dims& dims = graph.nodes[node.operands[1]].dims;
  if (ir::NumElements(dims) == 0) return false;
  const std::optional<Origin> origin = Trace(graph.nodes, node.operands[1], VariablesOf(dims));
  if (!origin || !graph.nodes[origin->node].Is<ir::Input, ir::Constant>()) return true;
  const IndexExpr offset = Linearize(origin->at, graph.nodes[origin->node].dims);
  return offset.StrideOf(static_cast<int>(dims.size()) - 2) != 1;
}

}  // namespace

void ExpandMatmulsAndConvs(Rewritten& graph, const Policy& policy) {
  Editor editor(graph);
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    const Node& node = editor[id];
    if (!node.Is<ir::Matmul, ir::Conv>() || ir::NumElements(node.dims) == 0) continue;
    const NodeId a = node.operands[0];
    const NodeId b = node.operands[1];
    const bool has_bias = node.has_bias();
    std::vector<Engine> engines = RankEngines(node, editor[a], editor[b], policy);
    if (IsLoneRowAcrossWeights(graph, node, policy)) engines.clear();
    const bool splits_off_bias = has_bias && !PrefersGemmKernel(engines) &&
                                 policy.refusals.biases.contains(ContractionId::Of(node));
    if (!engines.empty() && !splits_off_bias) continue;

    editor.WorkFor(id);
    const bool is_conv = node.Is<ir::Conv>();
    NodeId sums = !engines.empty()
                      ? editor.Add(node.kind, ir::Widened(editor[a].dtype), node.dims, {a, b})
                  : is_conv ? editor.Reshape(SumsOfConv(node, editor), node.dims)
                            : editor.Reshape(SumsOfMatmul(node, editor), node.dims);
    if (has_bias) {
      const int channels = is_conv ? 1 : static_cast<int>(node.dims.size()) - 1;
      const NodeId bias = editor.Spread(node.operands[2], node.dims, {channels});
      sums = editor.Map(kAdd, {sums, editor.Cast(bias, editor[sums].dtype)});
    }
    editor.Replace(id, editor.Cast(sums, node.dtype));
  }
  std::move(editor).Commit(Editor::Repeats::kKeep);
}

}  // namespace fusegraph::planner
