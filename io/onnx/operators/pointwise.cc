#include <cmath>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "fusegraph/graph/ir/element.h"
#include "fusegraph/io/onnx/call.h"
#include "fusegraph/io/onnx/messages.h"
#include "fusegraph/io/onnx/operator.h"
#include "fusegraph/ops/internal/term_math.h"
#include "fusegraph/ops/ops.h"

namespace fusegraph::onnx_import {
namespace {

using compose::Domain;
using compose::Term;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

template <Tensor (*kOp)(const Operand&, const MathOptions&)>
Tensor Unary(Call& call) {
  return kOp(call[0], {});
}

// For the functions that have a cheaper formula for a 16-bit result.
template <Tensor (*kOp)(const Operand&, const MathOptions&)>
Tensor Transcendental(Call& call) {
  return kOp(call[0], call.math());
}

template <Tensor (*kOp)(const Operand&, const Operand&, const MathOptions&)>
Tensor Binary(Call& call) {
  return kOp(call[0], call[1], {});
}

template <Tensor (*kOp)(const Operand&, const Operand&, const MinMaxOptions&)>
Tensor Extreme(Call& call) {
  const std::vector<Tensor> inputs = call.AllInputs();
  Tensor result = inputs.front();
  for (size_t i = 1; i < inputs.size(); ++i) result = kOp(result, inputs[i], {});
  return result;
}

template <bool kMean>
Tensor Total(Call& call) {
  const std::vector<Tensor> inputs = call.AllInputs();
  const std::vector<Operand> operands(inputs.begin(), inputs.end());
  compose::Formula formula(call.op(), Domain::kNumbers, operands, {});
  Term sum = formula.Read(operands.front());
  for (size_t i = 1; i < operands.size(); ++i) sum = sum + formula.Read(operands[i]);
  return formula.Finish(kMean ? sum / operands.size() : sum);
}

Tensor OfFloats(Call& call, absl::FunctionRef<Term(const Term&)> body) {
  return compose::Elementwise("", Domain::kFloats, call.math(), call[0], body);
}

// These concern only the 8-bit floats.
Tensor Converted(Call& call, DType dtype) {
  call.Ignore("round_mode");
  const bool saturates = call.Flag("saturate", true);
  // Our own casts saturate to e4m3 and overflow to e5m2.
  if (dtype != (saturates ? DType::kF8E5M2 : DType::kF8E4M3)) return Cast(call[0], dtype);
  const Tensor x = call[0].dtype() == DType::kF64 ? call[0] : Cast(call[0], DType::kF32);
  const double largest = ir::LargestFinite(dtype);
  constexpr double kMostThatRoundsToE4M3 = 464;
  return Cast(saturates ? Clip(x, -largest, largest)
                        : Where(Greater(Abs(x), kMostThatRoundsToE4M3), NAN, x),
              dtype);
}

Tensor ImportCast(Call& call) { return Converted(call, call.DTypeOf(call.RequiredInt("to"))); }

Tensor ImportCastLike(Call& call) { return Converted(call, call[1].dtype()); }

Tensor ImportCelu(Call& call) {
  const double alpha = call.Float("alpha").value_or(1);
  return OfFloats(
      call, [&](const Term& x) { return Maximum(x, 0) + Minimum(alpha * Expm1(x / alpha), 0); });
}

// Input `i` of Clip. `limit` is the infinity that bounds nothing, for which a NaN stands too.
std::optional<Operand> BoundOfClip(Call& call, int i, double limit) {
  const DType dtype = call[0].dtype();
  std::optional<Tensor> bound = call.ScalarInput(i);
  if (!bound) {
    // The default is the largest finite value: for 16-bit floats that of f32, as in ONNX Runtime.
    if (dtype == DType::kF32) return std::copysign(std::numeric_limits<float>::max(), limit);
    if (dtype == DType::kF64) return std::copysign(std::numeric_limits<double>::max(), limit);
    return std::nullopt;
  }
  if (call.opset() < 11) bound = Cast(*bound, dtype);  // It was a float attribute.
  const std::optional<Scalar> literal = call.LiteralInput(i);
  if (!IsFloat(dtype) || (literal && !std::isnan(literal->ToDouble()))) return *bound;
  return Where(IsNan(*bound), limit, *bound);
}

Tensor ImportClip(Call& call) {
  Tensor y = call[0];
  if (const auto lower = BoundOfClip(call, 1, -kInfinity)) y = Maximum(y, *lower);
  if (const auto upper = BoundOfClip(call, 2, kInfinity)) y = Minimum(y, *upper);
  return y;
}

Tensor ImportDropout(Call& call) {
  call.Ignore("seed");   // The instance has the seed.
  call.Ignore("ratio");  // Of the opsets before 12, which have no training mode.
  if (call.StaticScalar(2).value_or(false).ToInt64() == 0) {
    const DType mask_dtype = call.opset() < 10 ? call[0].dtype() : DType::kBool;
    if (call.Wants(1)) call.Give(1, call.builder().Full(mask_dtype, call[0].shape(), 1));
    return call[0];
  }
  const DropoutResult result =
      DropoutForward(call[0], {.ratio = call.StaticScalar(1).value_or(0.5).ToDouble()});
  call.Give(1, result.mask);
  return result.y;
}

Tensor ImportElu(Call& call) { return Elu(call[0], {.alpha = call.Float("alpha").value_or(1)}); }

Tensor ImportGelu(Call& call) {
  const std::string form = call.String("approximate").value_or("none");
  if (form == "none") return Gelu(call[0], call.math());
  if (form == "tanh") return GeluTanh(call[0], call.math());
  return call.Fail("the approximation ", Quoted(form), " is unknown");
}

Term UnitClamp(const Term& x) { return Minimum(Maximum(x, 0), 1); }

Tensor ImportHardSigmoid(Call& call) {
  const double alpha = call.Float("alpha").value_or(0.2f);
  const double beta = call.Float("beta").value_or(0.5);
  return OfFloats(call, [&](const Term& x) { return UnitClamp(alpha * x + beta); });
}

Tensor ImportHardSwish(Call& call) {
  return OfFloats(call, [](const Term& x) { return x * UnitClamp(x * (1.0 / 6) + 0.5); });
}

Tensor ImportIsInf(Call& call) {
  const bool negative = call.Flag("detect_negative", true);
  const bool positive = call.Flag("detect_positive", true);
  if (negative && positive) return IsInf(call[0]);
  if (negative || positive) return Equal(call[0], positive ? kInfinity : -kInfinity);
  return call.builder().Full(DType::kBool, call[0].shape(), false);
}

Tensor ImportLeakyRelu(Call& call) {
  return Relu(call[0], {.lower_clip_slope = call.Float("alpha").value_or(0.01f)});
}

Tensor ImportMish(Call& call) {
  return OfFloats(
      call, [](const Term& x) { return x * Tanh(Maximum(x, 0) + Log1p(PreciseExp(-Abs(x)))); });
}

Tensor ImportMod(Call& call) {
  return call.Flag("fmod") ? Fmod(call[0], call[1]) : Mod(call[0], call[1]);
}

// The slope may have the higher rank, as ONNX Runtime allows and PyTorch has exported it.
Tensor ImportPRelu(Call& call) {
  return compose::Elementwise(
      "", Domain::kNumbers, {}, call[0], call[1],
      [](const Term& x, const Term& slope) { return Where(x < 0, slope * x, x); });
}

// A large integer becomes an even float, so the sign is taken from the integer itself.
Tensor PowerOfInteger(const Tensor& base, const Tensor& exponent) {
  const Tensor x = Cast(base, ir::Widened(base.dtype()));
  const Tensor magnitude = Pow(Abs(x), Cast(exponent, x.dtype()));
  const Tensor has_sign = LogicalOr(Less(x, 0), Less(Reciprocal(x), 0));  // As -0 has.
  const Tensor is_odd = NotEqual(Fmod(exponent, 2), 0);
  return Cast(Where(LogicalAnd(has_sign, is_odd), -magnitude, magnitude), base.dtype());
}

// The result has the base's dtype, whatever the exponent's.
Tensor ImportPow(Call& call) {
  const Tensor base = call[0];
  const Tensor exponent = call[1];
  const DType dtype = base.dtype();
  if (!IsFloat(dtype)) {
    if (!IsFloat(exponent.dtype())) {
      const DType wide = exponent.dtype() == dtype ? ir::Widened(dtype) : DType::kI64;
      return Pow(base, exponent, {.compute_dtype = wide, .output_dtype = dtype});
    }
    const Tensor power = Pow(base, exponent, {.compute_dtype = DType::kF64});
    // A whole power that came out a last place short must not be truncated.
    return Cast(Where(Equal(Floor(exponent), exponent), Round(power), power), dtype);
  }
  const std::optional<Scalar> literal = call.LiteralInput(1);
  if (literal && exponent.shape().num_elements() == 1 && exponent.rank() <= base.rank()) {
    const Scalar held = literal->As(ir::Widened(dtype));
    const bool is_exact =
        held.ToDouble() == literal->ToDouble() && std::abs(held.ToDouble()) < 0x1p53;
    if (is_exact) return Pow(base, held);
  }
  if (!IsFloat(exponent.dtype())) return PowerOfInteger(base, exponent);
  const DType wide = exponent.dtype() == DType::kF64 ? DType::kF64 : ir::Widened(dtype);
  return Pow(base, exponent, {.compute_dtype = wide, .output_dtype = dtype});
}

Tensor ImportRelu(Call& call) { return Relu(call[0]); }

Tensor ImportSelu(Call& call) {
  const double alpha = call.Float("alpha").value_or(1.6732632f);
  const double gamma = call.Float("gamma").value_or(1.050701f);
  return OfFloats(call, [&](const Term& x) { return gamma * Where(x > 0, x, alpha * Expm1(x)); });
}

Tensor ImportSoftplus(Call& call) {
  return Softplus(call[0], {.output_dtype = call.math().output_dtype});
}

Tensor ImportSoftsign(Call& call) {
  return OfFloats(call, [](const Term& x) { return x / (1 + Abs(x)); });
}

Tensor ImportSwish(Call& call) {
  return Swish(call[0],
               {.beta = call.Float("alpha").value_or(1), .output_dtype = call.math().output_dtype});
}

Tensor ImportThresholdedRelu(Call& call) {
  const double alpha = call.Float("alpha").value_or(1);
  return OfFloats(call, [&](const Term& x) { return Where(x > alpha, x, 0); });
}

Tensor ImportWhere(Call& call) { return Where(call[0], call[1], call[2]); }

template <Tensor (*kOp)(const Operand&, const Operand&)>
Tensor OfBits(Call& call) {
  return kOp(call[0], call[1]);
}

Tensor ImportBitwiseNot(Call& call) { return BitwiseNot(call[0]); }

Tensor ImportBitShift(Call& call) {
  const bool is_left = call.Choice<bool>("direction", {{"LEFT", true}, {"RIGHT", false}});
  return is_left ? ShiftLeft(call[0], call[1]) : ShiftRight(call[0], call[1]);
}

Tensor ImportBitCast(Call& call) { return Bitcast(call[0], call.DTypeOf(call.RequiredInt("to"))); }

constexpr Operator kPointwiseOperators[] = {
    {.type = "Abs", .declare = Unary<Abs>},
    {.type = "Acos", .declare = Unary<Acos>},
    {.type = "Acosh", .declare = Unary<Acosh>},
    {.type = "Add", .declare = Binary<Add>, .inputs = {2}},
    {.type = "And", .declare = Binary<LogicalAnd>, .inputs = {2}},
    {.type = "Asin", .declare = Unary<Asin>},
    {.type = "Asinh", .declare = Unary<Asinh>},
    {.type = "Atan", .declare = Unary<Atan>},
    {.type = "Atanh", .declare = Unary<Atanh>},
    {.type = "BitCast", .declare = ImportBitCast, .role = Role::kExact},
    {.type = "BitShift", .declare = ImportBitShift, .inputs = {2}},
    {.type = "BitwiseAnd", .declare = OfBits<BitwiseAnd>, .inputs = {2}, .since = 18},
    {.type = "BitwiseNot", .declare = ImportBitwiseNot, .since = 18},
    {.type = "BitwiseOr", .declare = OfBits<BitwiseOr>, .inputs = {2}, .since = 18},
    {.type = "BitwiseXor", .declare = OfBits<BitwiseXor>, .inputs = {2}, .since = 18},
    {.type = "Cast", .declare = ImportCast, .role = Role::kCast},
    {.type = "CastLike",
     .declare = ImportCastLike,
     .role = Role::kCast,
     .inputs = {2},
     .since = 15,
     .unread_inputs = {1}},
    {.type = "Ceil", .declare = Unary<Ceil>},
    {.type = "Celu", .declare = ImportCelu, .since = 12},
    {.type = "Clip", .declare = ImportClip, .inputs = {1, 3}},
    {.type = "Cos", .declare = Unary<Cos>},
    {.type = "Cosh", .declare = Unary<Cosh>},
    {.type = "Div", .declare = Binary<Div>, .inputs = {2}},
    {.type = "Dropout",
     .declare = ImportDropout,
     .inputs = {1, 3},
     .most_outputs = 2,
     .static_inputs = {1, 2}},
    {.type = "Elu", .declare = ImportElu},
    {.type = "Equal", .declare = Binary<Equal>, .inputs = {2}},
    {.type = "Erf", .declare = Unary<Erf>},
    {.type = "Exp", .declare = Transcendental<Exp>},
    {.type = "Floor", .declare = Unary<Floor>},
    {.type = "Gelu", .declare = ImportGelu, .since = 20},
    {.type = "Greater", .declare = Binary<Greater>, .inputs = {2}},
    {.type = "GreaterOrEqual", .declare = Binary<GreaterEqual>, .inputs = {2}, .since = 12},
    {.type = "HardSigmoid", .declare = ImportHardSigmoid},
    {.type = "HardSwish", .declare = ImportHardSwish, .since = 14},
    {.type = "IsInf", .declare = ImportIsInf},
    {.type = "IsNaN", .declare = Unary<IsNan>},
    {.type = "LeakyRelu", .declare = ImportLeakyRelu},
    {.type = "Less", .declare = Binary<Less>, .inputs = {2}},
    {.type = "LessOrEqual", .declare = Binary<LessEqual>, .inputs = {2}, .since = 12},
    {.type = "Log", .declare = Unary<Log>},
    {.type = "Max", .declare = Extreme<Maximum>, .inputs = {1, kAny}},
    {.type = "Mean", .declare = Total</*kMean=*/true>, .inputs = {1, kAny}},
    {.type = "Min", .declare = Extreme<Minimum>, .inputs = {1, kAny}},
    {.type = "Mish", .declare = ImportMish, .since = 18},
    {.type = "Mod", .declare = ImportMod, .inputs = {2}},
    {.type = "Mul", .declare = Binary<Mul>, .inputs = {2}},
    {.type = "Neg", .declare = Unary<Neg>},
    {.type = "Not", .declare = Unary<LogicalNot>},
    {.type = "Or", .declare = Binary<LogicalOr>, .inputs = {2}},
    {.type = "PRelu", .declare = ImportPRelu, .inputs = {2}},
    {.type = "Pow", .declare = ImportPow, .inputs = {2}},
    {.type = "Reciprocal", .declare = Unary<Reciprocal>},
    {.type = "Relu", .declare = ImportRelu},
    {.type = "Round", .declare = Unary<Round>},
    {.type = "Selu", .declare = ImportSelu},
    {.type = "Sigmoid", .declare = Transcendental<Sigmoid>},
    {.type = "Sign", .declare = Unary<Sign>},
    {.type = "Sin", .declare = Unary<Sin>},
    {.type = "Sinh", .declare = Unary<Sinh>},
    {.type = "Softplus", .declare = ImportSoftplus},
    {.type = "Softsign", .declare = ImportSoftsign},
    {.type = "Sqrt", .declare = Unary<Sqrt>},
    {.type = "Sub", .declare = Binary<Sub>, .inputs = {2}},
    {.type = "Sum", .declare = Total</*kMean=*/false>, .inputs = {1, kAny}},
    {.type = "Swish", .declare = ImportSwish, .since = 24},
    {.type = "Tan", .declare = Unary<Tan>},
    {.type = "Tanh", .declare = Transcendental<Tanh>},
    {.type = "ThresholdedRelu", .declare = ImportThresholdedRelu},
    {.type = "Where", .declare = ImportWhere, .inputs = {3}},
    {.type = "Xor", .declare = Binary<LogicalXor>, .inputs = {2}},
};

}  // namespace

absl::Span<const Operator> PointwiseOperators() { return kPointwiseOperators; }

}  // namespace fusegraph::onnx_import
