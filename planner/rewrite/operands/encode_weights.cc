#include "fusegraph/planner/rewrite/operands/encode_weights.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <optional>

#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/planner/program/strides.h"
#include "fusegraph/planner/rewrite/editor.h"
#include "fusegraph/planner/rewrite/operands/quantized.h"
#include "fusegraph/planner/rewrite/operands/viewed.h"

namespace fusegraph::planner {
namespace {

using enum ir::ScalarOp;

constexpr int kDepthAxis = 2;
constexpr int64_t kScaleRows = 8;

// bf16 holds 128 plus such a zero point, which is what a GPU subtracts from a nibble.
constexpr int64_t kMostNibbleZero = 64;

NodeId PadTo(Editor& editor, NodeId x, int axis, int64_t multiple) {
  const int64_t size = editor[x].dims[axis];
  return editor.Pad(x, axis, 0, ir::RoundUp(size, multiple) - size);
}

NodeId EachOf(Editor& editor, NodeId x, int64_t first, int64_t step) {
  const int64_t count = ir::CeilDiv(editor[x].dims[kDepthAxis] - first, step);
  return editor.Slice(x, kDepthAxis, first, count, count > 1 ? step : 1);
}

NodeId Plus(Editor& editor, NodeId x, int64_t addend) {
  return addend == 0 ? x : editor.Map(kAdd, {x, editor.Fill(x, addend)});
}

// Adds the codes to `encoded`. Returns by how much they exceed the given ones.
int64_t EncodeCodes(Editor& editor, const Quantized& weights, const Dims& dims,
                    EncodedWeights& encoded) {
  if (const std::optional<Nibbles> given = MatchNibbles(weights.codes, dims)) {
    encoded = {{.nibbles = true, .flip = given->is_signed ? 8 : 0},
               {PadTo(editor, EachOf(editor, given->bytes.Declare(editor), 0, 2), kDepthAxis,
                      ir::Linear::kDepthMultiple / 2)}};
    return encoded.linear.flip;
  }
  NodeId codes = weights.codes.Declare(editor);
  const std::optional<Range>& range = weights.range;
  if (!range || range->max - range->min > 15) {
    if (range && SizeOf(weights.codes.dtype()) > 1)
      codes = editor.Cast(codes, range->min < 0 ? DType::kI8 : DType::kU8);
    encoded = PlainWeights(editor, codes);
    return 0;
  }
  codes = PadToLinearDepth(editor, Plus(editor, editor.Cast(codes, DType::kI32), -range->min));
  const NodeId high = EachOf(editor, codes, 1, 2);
  const NodeId pairs = editor.Map(
      kAdd, {EachOf(editor, codes, 0, 2), editor.Map(kMul, {high, editor.Fill(high, 16)})});
  encoded = {{.nibbles = true}, {editor.Cast(pairs, DType::kU8)}};
  return -range->min;
}

}  // namespace

NodeId PadToLinearDepth(Editor& editor, NodeId x) {
  return PadTo(editor, x, static_cast<int>(editor[x].dims.size()) - 1, ir::Linear::kDepthMultiple);
}

int64_t GroupOf(const Viewed& parameter, const Dims& dims) {
  const auto rank = static_cast<int>(dims.size());
  Coordinates at = VariablesOf(dims);
  auto group = static_cast<int64_t>(std::bit_ceil<uint64_t>(dims.back()));
  for (; group > 1; group /= 2) {
    at.back() = IndexExpr::Variable(rank - 1, ir::CeilDiv(dims.back(), group)) * group +
                IndexExpr::Variable(rank, std::min(group, dims.back()));
    if ((parameter.DependenceAt(at) & Only(rank)) == 0) break;
  }
  return group;
}

EncodedWeights PlainWeights(Editor& editor, NodeId weights) {
  return {{}, {PadToLinearDepth(editor, weights)}};
}

std::optional<EncodedWeights> EncodeWeights(Editor& editor, const Quantized& weights,
                                            const Dims& dims) {
  int64_t group = static_cast<int64_t>(
      std::bit_ceil<uint64_t>(std::max(dims.back(), ir::Linear::kDepthMultiple)));
  for (const std::optional<Viewed>& parameter : {weights.scale, weights.zero_point}) {
    const int64_t own = parameter ? GroupOf(*parameter, dims) : group;
    if (own < dims.back()) group = std::min(group, own);
  }
  if (group < ir::Linear::kDepthMultiple) return std::nullopt;

  EncodedWeights encoded;
  const int64_t excess = EncodeCodes(editor, weights, dims, encoded);
  const std::optional<Range>& zeros = weights.zero_range;
  // Adding to a float zero point would round it.
  if (!zeros && excess != 0) return std::nullopt;
  const bool are_near =
      zeros && (!encoded.linear.nibbles ||
                std::max(-(zeros->min + excess), zeros->max + excess) <= kMostNibbleZero);
  encoded.linear.has_zero_points = weights.zero_point || !are_near;
  if (!encoded.linear.has_zero_points)
    encoded.linear.zero_point = static_cast<int>(zeros->min + excess);
  if (!weights.scale && !encoded.linear.has_zero_points) return encoded;

  encoded.linear.group = group;
  const DType dtype = weights.scale && are_near ? weights.scale->dtype() : DType::kF32;
  const auto by_group = [&](const std::optional<Viewed>& parameter, int64_t otherwise) {
    const NodeId all = parameter ? parameter->Declare(editor)
                                 : editor.Add(ir::Literal{ir::Real(otherwise)}, DType::kF32, dims);
    return EachOf(editor, all, 0, group);
  };
  const auto add = [&](NodeId parameter) {
    encoded.operands.push_back(PadTo(editor, editor.Cast(parameter, dtype), 1, kScaleRows));
  };
  add(by_group(weights.scale, 1));
  if (encoded.linear.has_zero_points) {
    const NodeId given = by_group(weights.zero_point, zeros ? zeros->min : 0);
    add(Plus(editor, editor.Cast(given, DType::kF32), excess));
  }
  return encoded;
}

}  // namespace fusegraph::planner
