#include "fusegraph/planner/rewrite/passes.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/types/span.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/planner/program/strides.h"
#include "fusegraph/planner/rewrite/editor.h"
#include "fusegraph/planner/rewrite/operands/encode_weights.h"
#include "fusegraph/planner/rewrite/operands/expert_blocks.h"
#include "fusegraph/planner/rewrite/operands/lookup.h"
#include "fusegraph/planner/rewrite/operands/quantized.h"
#include "fusegraph/planner/rewrite/operands/viewed.h"
#include "fusegraph/planner/rewrite/survey.h"

namespace fusegraph::planner {
namespace {

using enum ir::ScalarOp;
using ir::Node;

// Past this, sums of bytes could wrap, and the CPU would cut them into too many parts.
constexpr int64_t kMostByteDepth = 1 << 15;
constexpr int64_t kMostLinearSide = 1 << 28;

class LinearFinder {
 public:
  LinearFinder(const Rewritten& graph, const Policy& policy, Editor& editor, NodeId id)
      : graph_(graph),
        policy_(policy),
        editor_(editor),
        node_(editor[id]),
        dtype_(editor[node_.operands[0]].dtype),
        columns_(node_.dims.back()),
        depth_(editor[node_.operands[0]].dims.back()),
        rows_(ir::NumElements(node_.dims) / columns_) {}

  // The matmul's value, if it is better as an `ir::Linear`.
  std::optional<NodeId> Find(absl::Span<const Finding> findings) const {
    const bool takes_dtype =
        dtype_ == DType::kI8 ? depth_ <= kMostByteDepth : IsFloat(dtype_) && dtype_ != DType::kF64;
    if (!takes_dtype || depth_ < 2 || std::max({rows_, columns_, depth_}) > kMostLinearSide)
      return std::nullopt;
    const int64_t batches = rows_ / node_.dims.end()[-2];
    const NodeId matrices = editor_.Transpose(
        editor_.Reshape(node_.operands[1], {batches, depth_, columns_}), {0, 2, 1});
    const std::optional<Lookup> experts = AsLookup(editor_, matrices, 1);
    if (!experts && batches > 1) return std::nullopt;
    const NodeId weights = experts ? experts->table : matrices;
    const Viewed source(editor_, weights);
    if (policy_.options.fusion != Fusion::kFull && source.node().Is<ir::Map>() &&
        source.node().op != node_.op && !experts) {
      return std::nullopt;
    }

    const NodeId rows = editor_.Reshape(node_.operands[0], {rows_, depth_});
    std::optional<EncodedWeights> encoded;
    if (SizeOf(dtype_) > 1) {
      if (const auto quantized = MatchQuantized(graph_, editor_, weights)) {
        if (const auto sums = experts ? std::nullopt : InBytes(rows, *quantized))
          return Finish(*sums);
        encoded = EncodeWeights(editor_, *quantized, editor_[weights].dims);
      }
    }
    if (!encoded) {
      // Experts that had to be copied at each launch would all be read.
      const bool pays =
          experts ? findings[source.id()].is_constant || LiesInRows(weights) : SizeOf(dtype_) == 1;
      if (!pays) return std::nullopt;
      encoded = PlainWeights(editor_, weights);
    }
    const bool widens = node_.has_bias() || SizeOf(dtype_) == 1;
    const DType result = widens ? ir::Widened(dtype_) : node_.dtype;
    if (!experts) return Finish(Multiply(rows, *encoded, result));

    const NodeId chosen =
        editor_.Reshape(editor_.Spread(experts->indices, {batches, rows_ / batches}, {0}), {rows_});
    const ExpertBlocks blocks(editor_, chosen, experts->rows,
                              editor_[encoded->operands[0]].size_bytes() / experts->rows,
                              policy_.target);
    encoded->linear.expert_rows = blocks.rows();
    encoded->operands.push_back(blocks.operand());
    return Finish(blocks.Unsorted(Multiply(blocks.Sorted(rows), *encoded, result)));
  }

 private:
  bool LiesInRows(NodeId weights) const {
    const Viewed source(editor_, weights);
    const Dims& dims = editor_[weights].dims;
    const std::optional<Coordinates> at = source.Locate(VariablesOf(dims));
    std::optional<Strided> layout =
        at ? AsStrided(Linearize(*at, source.node().dims), dims) : std::nullopt;
    return depth_ % ir::Linear::kDepthMultiple == 0 && layout && FitRows(*layout, 1);
  }

  NodeId Multiply(NodeId rows, EncodedWeights weights, DType result) const {
    const ir::Matmul& matmul = *node_.As<ir::Matmul>();
    weights.linear.allow_tf32 = matmul.allow_tf32;
    weights.linear.fast_accumulation = matmul.fast_accumulation;
    weights.operands.insert(weights.operands.begin(), PadToLinearDepth(editor_, rows));
    return editor_.Add(weights.linear, result, {editor_[rows].dims[0], columns_}, weights.operands);
  }

  NodeId Finish(NodeId sums) const {
    if (node_.has_bias()) {
      const NodeId bias = editor_.Spread(node_.operands[2], editor_[sums].dims, {1});
      sums = editor_.Map(kAdd, {sums, editor_.Cast(bias, editor_[sums].dtype)});
    }
    return editor_.Cast(sums, node_.dtype);
  }

  // Where both operands are dequantised to f32, as in ONNX's Q/DQ form, a GPU multiplies the codes
  // and scales the sums.
  std::optional<NodeId> InBytes(NodeId rows, const Quantized& weights) const {
    if (!policy_.on_gpu() || !policy_.AllowsAcrossOps(PlanFeature::kFoldWeights) ||
        dtype_ != DType::kF32 || depth_ > kMostByteDepth) {
      return std::nullopt;
    }
    const std::optional<Quantized> input = MatchQuantized(graph_, editor_, rows);
    const auto is_by_row = [&](const std::optional<Viewed>& parameter, const Dims& dims) {
      return !parameter || GroupOf(*parameter, dims) >= depth_;
    };
    const Dims left = {rows_, depth_};
    const Dims right = {1, columns_, depth_};
    if (!input || !input->zero_range || !is_by_row(input->scale, left) ||
        !is_by_row(input->zero_point, left) || !is_by_row(weights.scale, right) ||
        weights.zero_point) {
      return std::nullopt;
    }
    const std::optional<NodeId> sums = SumsOfCodes(*input, weights);
    if (!sums) return std::nullopt;

    NodeId scaled = editor_.Cast(*sums, DType::kF32);
    for (const auto& [scale, axis] : {std::pair(input->scale, 0), std::pair(weights.scale, 1)}) {
      if (scale) scaled = editor_.Map(kMul, {scaled, Along(axis, *scale, DType::kF32)});
    }
    return scaled;
  }

  std::optional<NodeId> SumsOfCodes(const Quantized& input, const Quantized& weights) const {
    if (!input.range || !weights.range) {
      if (input.codes.dtype() != weights.codes.dtype()) return std::nullopt;
      return Multiply(input.codes.Declare(editor_),
                      PlainWeights(editor_, weights.codes.Declare(editor_)), DType::kF32);
    }
    const int64_t weights_zero = weights.zero_range->min;
    const auto [least, greatest] = *weights.range;
    // Four bits are better kept so.
    if (least - weights_zero < -128 || greatest - weights_zero > 127 || greatest - least <= 15)
      return std::nullopt;
    const auto less = [&](NodeId x, int64_t shift) {
      if (shift == 0) return x;
      x = editor_.Cast(x, DType::kI32);
      return editor_.Map(kSub, {x, editor_.Fill(x, shift)});
    };
    const int64_t shift = input.range->max > 127 ? 128 : 0;
    const NodeId codes =
        editor_.Cast(less(weights.codes.Declare(editor_), weights_zero), DType::kI8);
    const NodeId sums =
        Multiply(editor_.Cast(less(input.codes.Declare(editor_), shift), DType::kI8),
                 PlainWeights(editor_, codes), DType::kI32);
    const NodeId zero = input.zero_point ? Along(0, *input.zero_point, DType::kI32)
                                         : editor_.Fill(sums, input.zero_range->min);
    const NodeId totals = editor_.Reduce(kAdd, editor_.Cast(codes, DType::kI32), {2});
    const NodeId spread =
        editor_.Spread(editor_.Reshape(totals, {columns_}), {rows_, columns_}, {1});
    return editor_.Map(kSub, {sums, editor_.Map(kMul, {less(zero, shift), spread})});
  }

  // A parameter of each row (0) or column (1), in the result's dims.
  NodeId Along(int axis, const Viewed& parameter, DType dtype) const {
    const Dims dims = {rows_, columns_};
    const NodeId all = editor_.Reshape(parameter.Declare(editor_), {dims[axis], depth_});
    const NodeId first = editor_.Reshape(editor_.Slice(all, 1, 0, 1), {dims[axis]});
    return editor_.Cast(editor_.Spread(first, dims, {axis}), dtype);
  }

  const Rewritten& graph_;
  const Policy& policy_;
  Editor& editor_;
  const Node& node_;
  const DType dtype_;  // Of its operands.
  const int64_t columns_;
  const int64_t depth_;
  const int64_t rows_;  // Of all batches.
};

// Most matmuls have plain weights, and need no closer look.
bool MayBeLinear(const Node& matmul, const Editor& editor) {
  const Viewed weights(editor, matmul.operands[1]);
  return ir::NumElements(matmul.dims) > 0 &&
         (SizeOf(weights.dtype()) == 1 || weights.node().Is<ir::Map, ir::Gather>());
}

}  // namespace

void FindLinears(Rewritten& graph, const Policy& policy) {
  if (!policy.Allows(policy.on_gpu() ? PlanFeature::kTensorCores : PlanFeature::kLibraries)) return;
  const std::vector<Finding> findings = Survey(graph);
  Editor editor(graph);
  for (NodeId id = 0; id < std::ssize(findings); ++id) {
    const Node& node = editor[id];
    if (!node.Is<ir::Matmul>() || findings[id].is_constant || !MayBeLinear(node, editor)) continue;
    editor.WorkFor(id);
    const std::optional<NodeId> value = LinearFinder(graph, policy, editor, id).Find(findings);
    if (!value) continue;
    const Viewed weights(editor, node.operands[1]);
    if (!weights.node().operands.empty()) editor.Absorb(weights.id());
    editor.Replace(id, *value);
  }
  std::move(editor).Commit(Editor::Repeats::kKeep);
}

}  // namespace fusegraph::planner
