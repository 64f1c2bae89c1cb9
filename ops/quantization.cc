#include "fusegraph/ops/quantization.h"

#include <cstdint>
#include <optional>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "fusegraph/graph/ir/element.h"
#include "fusegraph/graph/ir/op_scope.h"
#include "fusegraph/graph/ir/polynomial.h"
#include "fusegraph/graph/ir/primitives.h"
#include "fusegraph/ops/arithmetic.h"
#include "fusegraph/ops/bitwise.h"
#include "fusegraph/ops/convolution.h"
#include "fusegraph/ops/internal/arguments.h"
#include "fusegraph/ops/internal/contractions.h"
#include "fusegraph/ops/internal/coordinates.h"
#include "fusegraph/ops/logic.h"
#include "fusegraph/ops/matmul.h"
#include "fusegraph/ops/reductions.h"
#include "fusegraph/ops/views.h"

namespace fusegraph {
namespace {

using compose::RequireFloats;
using compose::RequireTensor;
using ir::OpScope;

bool IsCode(DType dtype) { return IsInteger(dtype) || ir::IsFloat8(dtype); }

// A scale or a zero point, so that it broadcasts to `x`.
Tensor Spread(OpScope& op, const Tensor& parameter, const Tensor& x,
              const QuantizeOptions& options) {
  if (options.block_size < 0) op.Fail("the block size is negative");
  if (options.block_size == 0 && parameter.shape().num_elements() == 1)
    return Reshape(parameter, {});
  const int axis = compose::ResolveAxis(op, options.axis, x.rank());
  if (!op.ok()) return op.Invalid();
  const Dim length = x.shape()[axis];
  Shape wanted = options.block_size == 0 ? Shape{length} : x.shape();
  if (options.block_size > 0) wanted[axis] = ir::CeilDiv(length, options.block_size);
  op.RequireShape(parameter.shape(), wanted, "the scale and the zero point must be ", wanted);
  if (options.block_size == 0) return compose::Along(parameter, axis, x.rank());
  return AddNarrow(op, compose::Repeat(op, parameter, axis, options.block_size), axis, 0, length);
}

Tensor Centered(OpScope& op, const Operand& x, const Operand& zero_point) {
  const Tensor q = RequireTensor(op, x, "an operand");
  if (!IsInteger(q.dtype()) || SizeOf(q.dtype()) != 1) op.Fail("the operands must be i8 or u8");
  if (zero_point.tensor() != nullptr && zero_point.tensor()->dtype() != q.dtype())
    op.Fail("a zero point must have its operand's dtype");
  if (zero_point.literal() != nullptr) CheckLiteralFits(op, *zero_point.literal(), q.dtype());
  return BroadcastTo(Sub(q, zero_point, {.output_dtype = DType::kI32}), q.shape());
}

// Floats are far faster than integers, and as exact while the sums stay under 2^24. So `a` is cut
// into digits that are small enough for `depth` terms, of which each factor is at most 255.
Tensor Exactly(const Tensor& a, const Tensor& b, const Dim& depth,
               absl::FunctionRef<Tensor(const Tensor&, const Tensor&)> contract) {
  for (const int bits : {8, 4, 2}) {
    if (depth.max() > (int64_t{1} << 24) / (255 << bits)) continue;
    const Tensor wide = Cast(b, DType::kF32);
    Tensor sum;
    for (int shift = 8 - bits; shift >= 0; shift -= bits) {
      const bool is_first = shift == 8 - bits;
      const Tensor rest = ShiftRight(a, shift);
      const Tensor part = Cast(
          contract(Cast(is_first ? rest : BitwiseAnd(rest, (1 << bits) - 1), DType::kF32), wide),
          DType::kI32);
      sum = is_first ? part : sum * (1 << bits) + part;
    }
    return sum;
  }
  return contract(a, b);
}

// (a - za)(b - zb) as one matmul of i8, which tensor cores have, and sums of the rows and columns.
// It takes zero points that do not vary along K.
std::optional<Tensor> OfSignedBytes(OpScope& op, const Operand& a, const Operand& a_zero_point,
                                    const Operand& b, const Operand& b_zero_point) {
  const auto is_flat = [](const Operand& zero, int axis) {
    const Tensor* tensor = zero.tensor();
    return tensor == nullptr || tensor->rank() < -axis || tensor->shape().end()[axis] == 1;
  };
  if (!op.ok() || a.tensor()->rank() < 2 || b.tensor()->rank() != 2 || !is_flat(a_zero_point, -1) ||
      !is_flat(b_zero_point, -2)) {
    return std::nullopt;
  }
  const auto shifted = [&](const Operand& x, const Operand& zero) {
    const Tensor& q = *x.tensor();
    const int shift = q.dtype() == DType::kU8 ? 128 : 0;
    const Tensor given =
        zero.tensor() != nullptr
            ? Cast(zero, DType::kI32)
            : op.Add(ir::Literal{zero.literal()->As(DType::kI32)}, DType::kI32, {});
    return std::pair(shift == 0 ? q : Sub(q, shift, {.output_dtype = DType::kI8}), given - shift);
  };
  const auto [left, left_zero] = shifted(a, a_zero_point);
  const auto [right, right_zero] = shifted(b, b_zero_point);
  const ReduceOptions in_i32 = {.keep_dims = true, .output_dtype = DType::kI32};
  const Tensor rows =
      Sum(left, {-1}, in_i32) - left_zero * SizeOperand(op, left.shape().back(), DType::kI32);
  return Matmul(left, right) - left_zero * Sum(right, {0}, in_i32) - rows * right_zero;
}

}  // namespace

Tensor Quantize(const Operand& x, const Operand& scale, const QuantizeOptions& options) {
  OpScope op("Quantize", {x, scale});
  const Tensor source = RequireTensor(op, x, "the operand");
  const Tensor step = RequireTensor(op, scale, "the scale");
  const DType dtype =
      options.output_dtype.value_or(options.zero_point ? options.zero_point->dtype() : DType::kU8);
  if (!IsCode(dtype)) op.Fail(absl::StrCat("it gives integers or 8-bit floats, not ", dtype));
  if (options.zero_point && options.zero_point->dtype() != dtype)
    op.Fail("the zero point must have the result's dtype");
  const DType real = source.dtype() == DType::kF64 ? DType::kF64 : DType::kF32;
  Tensor steps = Cast(source, real) / Cast(Spread(op, step, source, options), real);
  if (IsInteger(dtype)) steps = Round(steps);
  if (options.zero_point)
    steps = steps + Cast(Spread(op, *options.zero_point, source, options), real);
  if (dtype == DType::kF8E5M2)
    steps = Clip(steps, -ir::LargestFinite(dtype), ir::LargestFinite(dtype));
  return Cast(steps, dtype);
}

Tensor Dequantize(const Operand& x, const Operand& scale, const QuantizeOptions& options) {
  OpScope op("Dequantize", {x, scale});
  const Tensor source = RequireTensor(op, x, "the operand");
  const Tensor step = RequireFloats(op, scale, "the scale");
  const DType dtype = options.output_dtype.value_or(step.dtype());
  if (!IsCode(source.dtype()) || !IsFloat(dtype))
    op.Fail("it turns integers or 8-bit floats into floats");
  Tensor steps = source;
  if (options.zero_point) {
    steps = Sub(source, Spread(op, *options.zero_point, source, options),
                {.output_dtype = ir::Widened(source.dtype())});
  }
  const DType real = ir::Widened(dtype);
  return Cast(Cast(steps, real) * Cast(Spread(op, step, source, options), real), dtype);
}

QuantizeResult QuantizeDynamically(const Operand& x) {
  OpScope op("QuantizeDynamically", {x});
  const Tensor source = Cast(RequireFloats(op, x, "the operand"), DType::kF32);
  const Tensor low = Minimum(Min(source), 0);
  const Tensor high = Maximum(Max(source), 0);
  const Tensor scale = Where(Equal(low, high), 1, (high - low) / 255);
  const Tensor zero_point = Cast(Round(-low / scale), DType::kU8);
  return {Quantize(source, scale, {.zero_point = zero_point}), scale, zero_point};
}

Tensor IntegerMatmul(const Operand& a, const Operand& a_zero_point, const Operand& b,
                     const Operand& b_zero_point) {
  OpScope op("IntegerMatmul", {a, a_zero_point, b, b_zero_point});
  const Tensor left = Centered(op, a, a_zero_point);
  const Tensor right = Centered(op, b, b_zero_point);
  if (auto sums = OfSignedBytes(op, a, a_zero_point, b, b_zero_point)) return *sums;
  return Exactly(left, right, left.rank() > 0 ? left.shape().back() : 1,
                 [](const Tensor& x, const Tensor& y) { return Matmul(x, y); });
}

Tensor IntegerConv(const Operand& x, const Operand& x_zero_point, const Operand& filters,
                   const Operand& filters_zero_point, const ConvOptions& options) {
  OpScope op("IntegerConv", {x, x_zero_point, filters, filters_zero_point});
  const Tensor image = Centered(op, x, x_zero_point);
  const Tensor weights = Centered(op, filters, filters_zero_point);
  if (options.output_dtype.value_or(DType::kI32) != DType::kI32) op.Fail("it gives i32");
  const ConvOptions plain{.strides = options.strides,
                          .dilations = options.dilations,
                          .padding = options.padding,
                          .groups = options.groups};
  Tensor sums = Exactly(image, weights, compose::Part(weights.shape(), 1).num_elements(),
                        [&](const Tensor& a, const Tensor& b) { return Conv(a, b, plain); });
  if (!op.ok() || !options.bias) return sums;
  compose::CheckBias(op, options.bias, weights.shape()[0]);
  return sums + compose::Along(*options.bias, 1, sums.rank());
}

}  // namespace fusegraph
