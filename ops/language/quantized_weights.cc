#include "fusegraph/ops/language/quantized_weights.h"

#include <cstdint>

#include "absl/strings/str_cat.h"
#include "fusegraph/graph/ir/element.h"
#include "fusegraph/graph/ir/op_scope.h"
#include "fusegraph/graph/ir/primitives.h"
#include "fusegraph/ops/arithmetic.h"
#include "fusegraph/ops/bitwise.h"
#include "fusegraph/ops/indexing.h"
#include "fusegraph/ops/internal/arguments.h"
#include "fusegraph/ops/internal/coordinates.h"
#include "fusegraph/ops/logic.h"
#include "fusegraph/ops/matmul.h"
#include "fusegraph/ops/quantization.h"
#include "fusegraph/ops/reductions.h"
#include "fusegraph/ops/views.h"

namespace fusegraph {
namespace {

using compose::RequireFloats;
using compose::RequireTensor;
using ir::OpScope;
using ir::ScalarOp;

constexpr int64_t kInt4Group = 32;

Shape WithLastAxis(const Shape& shape, const Shape& last) {
  return compose::Joined({compose::Part(shape, 0, static_cast<int>(shape.size()) - 1), last});
}

// `groups` in units of `scales`, which broadcast to them.
Tensor InSteps(const Tensor& groups, const Tensor& scales) {
  const Tensor step = Cast(scales, DType::kF32);
  // One reciprocal serves a group, unless it would overflow.
  const Tensor boost = Where(Less(Abs(step), 0x1p-100), 0x1p64, 1, {.output_dtype = DType::kF32});
  return groups * boost * Where(Equal(step, 0), 0, 1 / (step * boost));
}

Tensor NearestInt4(const Tensor& groups, const Tensor& scales) {
  return Clip(Round(InSteps(groups, scales)), -8, 7);
}

// The weight that is farthest from 0 goes to the negative end, which has one more code.
Tensor Int4Scales(OpScope& op, const Tensor& groups, DType dtype) {
  const Tensor low = Min(groups, {-1}, {.keep_dims = true});
  const Tensor high = Max(groups, {-1}, {.keep_dims = true});
  const Tensor extreme = Where(Greater(high, -low), high, low);
  const Tensor ends = Cast(compose::Coordinates(op, 8), DType::kF32) * -0.25 - 7;
  const Tensor candidates = Cast(extreme / ends, dtype);

  const Tensor each = Unsqueeze(groups, {-2});
  const Tensor step = Unsqueeze(Cast(candidates, DType::kF32), {-1});
  const Tensor miss = InSteps(NearestInt4(each, step) * step - each, Unsqueeze(extreme, {-1}));
  // Summed as integers, so that every plan and device makes the same choice.
  const Tensor error = Sum(Cast(Square(miss) * 0x1p20, DType::kI32), {-1});
  return GatherElements(candidates, ArgMin(error, {-1}, {.keep_dims = true}), -1, {.clamp = true});
}

}  // namespace

Tensor PackInt4(const Operand& x) {
  OpScope op("PackInt4", {x});
  const Tensor numbers = RequireTensor(op, x, "the operand");
  if (!IsInteger(numbers.dtype())) op.Fail("it takes integers");
  if (numbers.rank() == 0) return op.Fail("the operand has rank 0");
  if (op.RequireKnown(numbers.shape().back(), "the last dim") % 2 != 0)
    op.Fail("the last dim must be even");
  const auto nibbles = [&](int first) {
    return BitwiseAnd(Cast(Slice(numbers, -1, {.start = first, .step = 2}), DType::kI32), 15);
  };
  return Cast(nibbles(0) + nibbles(1) * 16, DType::kU8);
}

// The planner knows these very nodes.
Tensor UnpackInt4(const Operand& packed, DType dtype) {
  OpScope op("UnpackInt4", {packed});
  const Tensor bytes = RequireTensor(op, packed, "the operand");
  if (bytes.dtype() != DType::kU8) op.Fail("packed numbers must be u8");
  if (dtype != DType::kI8 && dtype != DType::kU8) op.Fail("it gives i8 or u8");
  if (bytes.rank() == 0) return op.Fail("the operand has rank 0");
  op.UseHeadroom();
  const Tensor shifts = AddMap(op, ScalarOp::kMul, {op.Add(ir::Iota{0}, DType::kI32, {2}), 4});
  const Tensor both = AddCast(op, Unsqueeze(bytes, {-1}), DType::kI32);
  Tensor numbers =
      AddMap(op, ScalarOp::kAnd, {AddMap(op, ScalarOp::kShiftRight, {both, shifts}), 15});
  if (dtype == DType::kI8)
    numbers = AddMap(op, ScalarOp::kSub, {AddMap(op, ScalarOp::kXor, {numbers, 8}), 8});
  return op.Finish(Reshape(AddCast(op, numbers, dtype),
                           WithLastAxis(bytes.shape(), {2 * bytes.shape().back()})));
}

WeightsResult QuantizeWeights(const Operand& weights, const QuantizeWeightsOptions& options) {
  OpScope op("QuantizeWeights", {weights});
  const Tensor w = RequireFloats(op, weights, "the weights");
  if (w.rank() == 0) return {op.Fail("the weights have rank 0"), op.Invalid()};
  const bool is_int4 = options.format == WeightFormat::kInt4;
  const int64_t depth = op.RequireKnown(w.shape().back(), "the last dim");
  const int64_t group = options.group_size.value_or(is_int4 ? kInt4Group : depth);
  if (group < 1 || depth < 1 || depth % group != 0)
    op.Fail(absl::StrCat("groups of ", group, " do not divide rows of ", depth));
  const DType dtype = options.scale_dtype.value_or(w.dtype());
  if (!IsFloat(dtype) || ir::IsFloat8(dtype))
    op.Fail("the scales must be floats of 16 bits or more");
  if (!op.ok()) return {op.Invalid(), op.Invalid()};

  op.UseHeadroom();
  const Tensor groups =
      Reshape(Cast(w, DType::kF32), WithLastAxis(w.shape(), {depth / group, group}));
  const auto finish = [&](const Tensor& codes, const Tensor& scales) {
    const Tensor rows = Reshape(codes, w.shape());
    return WeightsResult{is_int4 ? PackInt4(rows) : rows, Squeeze(scales, {-1})};
  };
  if (is_int4) {
    const Tensor scales = Int4Scales(op, groups, dtype);
    return finish(Cast(NearestInt4(groups, scales), DType::kI32), scales);
  }
  const bool is_fp8 = options.format == WeightFormat::kFp8;
  const double largest = is_fp8 ? ir::LargestFinite(DType::kF8E4M3) : 127;
  const Tensor scales = Cast(AbsMax(groups, {-1}, {.keep_dims = true}) / largest, dtype);
  const Tensor steps = InSteps(groups, scales);
  return finish(is_fp8 ? Cast(steps, DType::kF8E4M3) : Cast(Round(steps), DType::kI8), scales);
}

Tensor DequantizeWeights(const Operand& codes, const Operand& scales,
                         const DequantizeWeightsOptions& options) {
  OpScope op("DequantizeWeights", {codes, scales});
  Tensor numbers = RequireTensor(op, codes, "the codes");
  const Tensor steps = RequireFloats(op, scales, "the scales");
  if (SizeOf(numbers.dtype()) != 1 || numbers.dtype() == DType::kBool)
    op.Fail("the codes must be i8, 8-bit floats, or u8 for packed int4");
  if (numbers.dtype() == DType::kU8) numbers = UnpackInt4(numbers, DType::kI8);
  if (numbers.rank() == 0 || steps.rank() == 0) return op.Fail("an operand has rank 0");
  const int64_t depth = op.RequireKnown(numbers.shape().back(), "the last dim");
  const int64_t groups = op.RequireKnown(steps.shape().back(), "the count of groups");
  if (groups < 1 || depth < groups || depth % groups != 0)
    return op.Fail(absl::StrCat("rows of ", depth, " do not divide into ", groups, " groups"));
  return Dequantize(
      numbers, steps,
      {.axis = -1, .block_size = depth / groups, .output_dtype = options.output_dtype});
}

Tensor QuantizedLinear(const Operand& x, const Operand& codes, const Operand& scales,
                       const QuantizedLinearOptions& options) {
  OpScope op("QuantizedLinear", {x, codes, scales});
  const Tensor input = RequireFloats(op, x, "the operand");
  const Tensor weights = RequireTensor(op, codes, "the codes");
  const Tensor steps = RequireFloats(op, scales, "the scales");
  const bool is_fp8 = weights.dtype() == DType::kF8E4M3;
  if (weights.rank() != 2 || (!is_fp8 && weights.dtype() != DType::kI8))
    return op.Fail("the codes must be [N, K], in i8 or e4m3");
  op.RequireShape(steps.shape(), {weights.shape()[0], 1}, "the scales must be [N, 1]");
  // Beyond this the sums could wrap.
  if (!is_fp8) op.RequireAtMost(weights.shape()[1], 1 << 17, "K may be up to 2^17 in i8");
  const auto [rows, row_scales] = QuantizeWeights(
      input,
      {.format = is_fp8 ? WeightFormat::kFp8 : WeightFormat::kInt8, .scale_dtype = DType::kF32});
  const Tensor sums = Linear(rows, weights,
                             {.output_dtype = ir::Widened(weights.dtype()),
                              .fast_accumulation = options.fast_accumulation});
  return Cast(Cast(sums, DType::kF32) * row_scales * Cast(Squeeze(steps, {1}), DType::kF32),
              input.dtype());
}

}  // namespace fusegraph
