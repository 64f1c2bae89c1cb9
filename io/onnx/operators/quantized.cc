// Operators on quantised tensors: the standard's, and those that ONNX Runtime's tools write.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "fusegraph/graph/ir/element.h"
#include "fusegraph/graph/ir/polynomial.h"
#include "fusegraph/io/onnx/call.h"
#include "fusegraph/io/onnx/operator.h"
#include "fusegraph/io/onnx/operators/windows.h"
#include "fusegraph/ops/internal/coordinates.h"
#include "fusegraph/ops/ops.h"

namespace fusegraph::onnx_import {
namespace {

using compose::Along;

QuantizeOptions QuantizationOf(Call& call) {
  const int64_t type = call.Int("output_dtype").value_or(0);
  const auto axis = static_cast<int>(
      std::clamp<int64_t>(call.Int("axis").value_or(1), -ir::kMaxInnerRank, ir::kMaxInnerRank));
  return {call.OptionalInput(2), axis, call.Int("block_size").value_or(0),
          type != 0 ? std::optional(call.DTypeOf(type)) : std::nullopt};
}

Tensor ImportQuantize(Call& call) {
  call.Ignore("precision");  // It is f32 or wider.
  Tensor codes = Quantize(call[0], call[1], QuantizationOf(call));
  if (!call.Flag("saturate", true) && ir::IsFloat8(codes.dtype()))
    return call.Fail("8-bit floats without saturation are not supported");
  return codes;
}

Tensor ImportDequantize(Call& call) { return Dequantize(call[0], call[1], QuantizationOf(call)); }

Tensor ImportDynamicQuantize(Call& call) {
  const QuantizeResult result = QuantizeDynamically(call[0]);
  call.Give(1, result.scale);
  call.Give(2, result.zero_point);
  return result.y;
}

// Input `i`, a scale or a zero point, for an operand of `rank` that may have one along `axis`.
Tensor Parameter(Call& call, int i, int axis, int rank) {
  if (call[i].shape().num_elements() == 1) return Reshape(call[i], {});
  return call[i].rank() == 1 && axis >= 0 ? Along(call[i], axis, rank) : call[i];
}

Operand ZeroPoint(Call& call, int i, int axis, int rank) {
  return call.OptionalInput(i) ? Operand(Parameter(call, i, axis, rank)) : Operand(0);
}

// A matmul's left operand may have them by row, and its right by column.
Operand RowZeroPoint(Call& call, int i) { return ZeroPoint(call, i, 0, 2); }
Operand ColumnZeroPoint(Call& call, int i) { return ZeroPoint(call, i, 0, 1); }
Tensor Scale(Call& call, int i, int axis = 0, int rank = 1) {
  return Cast(Parameter(call, i, axis, rank), DType::kF32);
}

// The floats that input `i` stands for, by the two inputs after it.
Tensor Real(Call& call, int i) {
  return Dequantize(call[i], call[i + 1],
                    {.zero_point = call.OptionalInput(i + 2), .output_dtype = DType::kF32});
}

// `y` by input `i` and the one after it.
Tensor Requantized(Call& call, const Tensor& y, int i, DType dtype) {
  const std::optional<Tensor> zero_point = call.OptionalInput(i + 1);
  return Quantize(
      y, call[i],
      {.zero_point = zero_point, .output_dtype = zero_point ? zero_point->dtype() : dtype});
}

// Sums of products that are about to be rounded to 8 bits need not be exact.
Tensor Steps(const Tensor& x, const Operand& zero_point) {
  return Sub(x, zero_point, {.output_dtype = DType::kF32});
}

Tensor ImportMatMulInteger(Call& call) {
  return IntegerMatmul(call[0], RowZeroPoint(call, 2), call[1], ColumnZeroPoint(call, 3));
}

Tensor ImportQLinearMatMul(Call& call) {
  const Tensor sums =
      Matmul(Steps(call[0], RowZeroPoint(call, 2)), Steps(call[3], ColumnZeroPoint(call, 5)));
  return Requantized(call, sums * (Scale(call, 1, 0, 2) * Scale(call, 4)), 6, call[0].dtype());
}

Tensor ImportConvInteger(Call& call) {
  const Operand zero = ZeroPoint(call, 2, -1, 0);
  const auto [x, options] = ConvolutionOf(call, call[0], call[1], zero);
  return IntegerConv(x, zero, call[1], ZeroPoint(call, 3, 0, call[1].rank()), options);
}

// Applies `op`, which takes channels first, to an operand that may have them last.
Tensor InAnyLayout(Call& call, const Tensor& x, absl::FunctionRef<Tensor(const Tensor&)> op) {
  if (!call.Flag("channels_last")) return op(x);
  if (x.rank() < 3) return call.Fail("the operand must be [N, spatial..., C]");
  return compose::MoveAxis(op(compose::MoveAxis(x, x.rank() - 1, 1)), 1, x.rank() - 1);
}

Tensor ImportQLinearConv(Call& call) {
  return InAnyLayout(call, call[0], [&](const Tensor& image) {
    const int rank = image.rank();
    auto [x, options] = ConvolutionOf(call, Steps(image, ZeroPoint(call, 2, -1, 0)), call[3], 0);
    options.allow_tf32 = true;  // It holds 9 bits exactly.
    if (call.OptionalInput(8)) options.bias = Cast(call[8], DType::kF32);
    const Tensor sums = Conv(x, Steps(call[3], ZeroPoint(call, 5, 0, rank)), options);
    return Requantized(call, sums * (Scale(call, 1) * Scale(call, 4, 1, rank)), 6, image.dtype());
  });
}

Tensor ImportQGemm(Call& call) {
  const Tensor a =
      Steps(call.Flag("transA") ? Transpose(call[0]) : call[0], ZeroPoint(call, 2, -1, 0));
  Tensor sums = Matmul(
      a, Steps(call.Flag("transB") ? Transpose(call[3]) : call[3], ColumnZeroPoint(call, 5)));
  if (call.OptionalInput(6)) sums = sums + Cast(call[6], DType::kF32);
  Tensor y = sums * (Scale(call, 1) * Scale(call, 4) * call.Float("alpha").value_or(1));
  return call.OptionalInput(7) ? Requantized(call, y, 7, call[0].dtype()) : y;
}

Tensor Biased(Call& call, const Tensor& sums, const Tensor& scale, int bias, DType dtype) {
  const Tensor y = Cast(sums, DType::kF32) * scale;
  return Cast(call.OptionalInput(bias) ? y + Cast(call[bias], DType::kF32) : y, dtype);
}

Tensor ImportMatMulIntegerToFloat(Call& call) {
  const Tensor sums =
      IntegerMatmul(call[0], RowZeroPoint(call, 4), call[1], ColumnZeroPoint(call, 5));
  return Biased(call, sums, Scale(call, 2, 0, 2) * Scale(call, 3), 6, call[2].dtype());
}

Tensor ImportDynamicQuantizeMatMul(Call& call) {
  const auto [a, scale, zero_point] = QuantizeDynamically(call[0]);
  return Biased(call, IntegerMatmul(a, zero_point, call[1], ColumnZeroPoint(call, 3)),
                scale * Scale(call, 2), 4, call[0].dtype());
}

// The first `count` numbers of `bits` each in the rows of `bytes`, the low bits first.
Tensor Unpacked(Call& call, const Tensor& bytes, const Dim& rows, int64_t bits, const Dim& count) {
  if (bytes.dtype() != DType::kU8) return call.Fail("packed numbers must be u8");
  Tensor numbers = Reshape(bytes, {rows, -1});
  if (bits == 4) numbers = UnpackInt4(numbers, DType::kU8);
  if (bits == 2) {
    const Tensor shifts = compose::Coordinates(call.op(), 4) * 2;
    numbers = BitwiseAnd(ShiftRight(Cast(Unsqueeze(numbers, {-1}), DType::kI32), shifts), 3);
  }
  return Slice(Reshape(numbers, {rows, -1}), 1, {0, count});
}

Tensor ImportMatMulNBits(Call& call) {
  call.Ignore("accuracy_level");  // It only permits less.
  const int64_t depth = call.RequiredInt("K");
  const int64_t columns = call.RequiredInt("N");
  const int64_t bits = call.Int("bits").value_or(4);
  const int64_t block = call.RequiredInt("block_size");
  if (bits != 2 && bits != 4 && bits != 8)
    return call.Fail("weights of ", bits, " bits are not supported");
  if (std::min({depth, columns, block}) < 1 || std::max({depth, columns, block}) >> 31)
    return call.Fail("a size is out of range");
  const int64_t blocks = ir::CeilDiv(depth, block);
  const auto per_weight = [&](const Tensor& per_block) {
    const Tensor table = Cast(Reshape(per_block, {columns, blocks}), DType::kF32);
    return call.OptionalInput(4)
               ? Gather(table, Slice(call[4], 0, {0, depth}), 1)
               : Slice(compose::Repeat(call.op(), table, 1, block), 1, {0, depth});
  };
  Operand zero_point = 1 << (bits - 1);
  if (call.OptionalInput(3))
    zero_point = per_weight(
        IsFloat(call[3].dtype()) ? call[3] : Unpacked(call, call[3], columns, bits, blocks));
  const Tensor weights =
      (Cast(Unpacked(call, call[1], columns, bits, depth), DType::kF32) - zero_point) *
      per_weight(call[2]);
  return Linear(call[0], Cast(weights, call[0].dtype()),
                {call.OptionalInput(5), call.allow_tf32()});
}

template <Tensor (*kOp)(const Operand&, const Operand&, const MathOptions&)>
Tensor ImportQLinearBinary(Call& call) {
  if (!call.OptionalInput(3) || !call.OptionalInput(4) || !call.OptionalInput(6))
    return call.Fail("an operand or a scale is missing");
  return Requantized(call, kOp(Real(call, 0), Real(call, 3), {}), 6, call[0].dtype());
}

// Its inputs are an operand with its scale and zero point, and then those of the result.
template <Tensor (*kOp)(Call&, const Tensor&)>
Tensor ImportQLinearUnary(Call& call) {
  if (!call.OptionalInput(3)) return call.Fail("the result's scale is missing");
  return Requantized(call, kOp(call, Real(call, 0)), 3, call[0].dtype());
}

Tensor OfSigmoid(Call&, const Tensor& x) { return Sigmoid(x); }
Tensor OfLeakyRelu(Call& call, const Tensor& x) {
  return Relu(x, {.lower_clip_slope = call.Float("alpha").value_or(0.01f)});
}

Tensor OfAveragePool(Call& call, const Tensor& x) {
  return InAnyLayout(call, x, [&](const Tensor& image) { return AveragePoolOf(call, image); });
}

Tensor OfGlobalAveragePool(Call& call, const Tensor& x) {
  return InAnyLayout(call, x, [](const Tensor& image) {
    return Mean(image, AxesFrom(2, image.rank()), {.keep_dims = true});
  });
}

Tensor OfReduceMean(Call& call, const Tensor& x) {
  const Dims axes = call.Ints("axes").value_or(Dims());
  return Mean(x, axes.empty() ? Axes::All() : call.AxisSet(axes, x.rank()),
              {.keep_dims = call.Flag("keepdims", true)});
}

Tensor OfSoftmax(Call& call, const Tensor& x) {
  const int axis = call.Axis(call.Int("axis").value_or(-1), x.rank());
  return Softmax(x, AxesFrom(axis, call.RequiredInt("opset") < 13 ? x.rank() : axis + 1));
}

Tensor ImportQLinearConcat(Call& call) {
  if (call.num_inputs() % 3 != 2) return call.Fail("each operand needs a scale and a zero point");
  std::vector<Tensor> parts;
  for (int i = 2; i < call.num_inputs(); i += 3) parts.push_back(Real(call, i));
  return Requantized(call, Concat(parts, call.Axis(call.RequiredInt("axis"), parts[0].rank())), 0,
                     call[2].dtype());
}

Tensor ImportQLinearWhere(Call& call) {
  return Requantized(call, Where(call[0], Real(call, 1), Real(call, 4)), 7, call[1].dtype());
}

constexpr Operator kQuantizedOperators[] = {
    {.type = "ConvInteger",
     .declare = ImportConvInteger,
     .role = Role::kContraction,
     .inputs = {2, 4}},
    {.type = "DequantizeLinear",
     .declare = ImportDequantize,
     .role = Role::kExact,
     .inputs = {2, 3}},
    {.type = "DynamicQuantizeLinear",
     .declare = ImportDynamicQuantize,
     .role = Role::kExact,
     .most_outputs = 3},
    {.type = "MatMulInteger",
     .declare = ImportMatMulInteger,
     .role = Role::kContraction,
     .inputs = {2, 4}},
    {.type = "QLinearConv",
     .declare = ImportQLinearConv,
     .role = Role::kExact,
     .inputs = {8, 9},
     .needs_launch = true},
    {.type = "QLinearMatMul",
     .declare = ImportQLinearMatMul,
     .role = Role::kExact,
     .inputs = {8},
     .needs_launch = true},
    {.type = "QuantizeLinear", .declare = ImportQuantize, .role = Role::kExact, .inputs = {2, 3}},
    {.type = "com.microsoft.DequantizeLinear",
     .declare = ImportDequantize,
     .role = Role::kExact,
     .inputs = {2, 3}},
    {.type = "com.microsoft.DynamicQuantizeMatMul",
     .declare = ImportDynamicQuantizeMatMul,
     .role = Role::kExact,
     .inputs = {3, 5},
     .needs_launch = true},
    {.type = "com.microsoft.MatMulIntegerToFloat",
     .declare = ImportMatMulIntegerToFloat,
     .role = Role::kExact,
     .inputs = {4, 7},
     .needs_launch = true},
    {.type = "com.microsoft.MatMulNBits",
     .declare = ImportMatMulNBits,
     .role = Role::kContraction,
     .inputs = {3, 6}},
    {.type = "com.microsoft.QGemm",
     .declare = ImportQGemm,
     .role = Role::kExact,
     .inputs = {6, 9},
     .needs_launch = true},
    {.type = "com.microsoft.QLinearAdd",
     .declare = ImportQLinearBinary<Add>,
     .role = Role::kExact,
     .inputs = {2, 8}},
    {.type = "com.microsoft.QLinearAveragePool",
     .declare = ImportQLinearUnary<OfAveragePool>,
     .role = Role::kExact,
     .inputs = {2, 5}},
    {.type = "com.microsoft.QLinearConcat",
     .declare = ImportQLinearConcat,
     .role = Role::kExact,
     .inputs = {5, kAny}},
    {.type = "com.microsoft.QLinearConv",
     .declare = ImportQLinearConv,
     .role = Role::kExact,
     .inputs = {8, 9},
     .needs_launch = true},
    {.type = "com.microsoft.QLinearGlobalAveragePool",
     .declare = ImportQLinearUnary<OfGlobalAveragePool>,
     .role = Role::kExact,
     .inputs = {2, 5}},
    {.type = "com.microsoft.QLinearLeakyRelu",
     .declare = ImportQLinearUnary<OfLeakyRelu>,
     .role = Role::kExact,
     .inputs = {2, 5}},
    {.type = "com.microsoft.QLinearMul",
     .declare = ImportQLinearBinary<Mul>,
     .role = Role::kExact,
     .inputs = {2, 8}},
    {.type = "com.microsoft.QLinearReduceMean",
     .declare = ImportQLinearUnary<OfReduceMean>,
     .role = Role::kExact,
     .inputs = {2, 5}},
    {.type = "com.microsoft.QLinearSigmoid",
     .declare = ImportQLinearUnary<OfSigmoid>,
     .role = Role::kExact,
     .inputs = {2, 5}},
    {.type = "com.microsoft.QLinearSoftmax",
     .declare = ImportQLinearUnary<OfSoftmax>,
     .role = Role::kExact,
     .inputs = {2, 5}},
    {.type = "com.microsoft.QLinearWhere",
     .declare = ImportQLinearWhere,
     .role = Role::kExact,
     .inputs = {9}},
    {.type = "com.microsoft.QuantizeLinear",
     .declare = ImportQuantize,
     .role = Role::kExact,
     .inputs = {2, 3}},
};

}  // namespace

absl::Span<const Operator> QuantizedOperators() { return kQuantizedOperators; }

}  // namespace fusegraph::onnx_import
