#include "fusegraph/ops/bitwise.h"

#include <string_view>

#include "absl/strings/str_cat.h"
#include "fusegraph/graph/ir/op_scope.h"
#include "fusegraph/graph/ir/primitives.h"
#include "fusegraph/ops/arithmetic.h"
#include "fusegraph/ops/internal/arguments.h"
#include "fusegraph/ops/internal/formula.h"
#include "fusegraph/ops/internal/term_math.h"
#include "fusegraph/ops/logic.h"

namespace fusegraph {
namespace {

using compose::Domain;
using compose::Elementwise;
using compose::Term;
using ir::OpScope;
using ir::ScalarOp;

Tensor OfBits(std::string_view type, const Operand& a, const Operand& b, ScalarOp scalar_op) {
  return Elementwise(type, Domain::kAny, {}, {a, b}, scalar_op);
}

Tensor Shifted(std::string_view type, const Operand& x, const Operand& count, bool left) {
  return Elementwise(type, Domain::kNumbers, {}, x, count, [&](const Term& x, const Term& count) {
    const int width = 8 * SizeOf(x.formula().value_dtype());
    const Term fits = (count >= 0) & (count < width);
    return left ? Where(fits, x << count, 0) : Where(fits, x >> count, x >> (width - 1) >> 1);
  });
}

// The two below work on an f16's bits as an i32. An f32 whose exponent is 112 less has the same
// fraction, subnormals included.
constexpr int kF16Sign = 0x8000;
constexpr int kF16Infinity = 0x7c00;
constexpr int kExtraBits = 13;

Tensor BitsOfF16(const Tensor& x) {
  const Tensor wide = Cast(x, DType::kF32);
  const Tensor magnitude = ShiftRight(Bitcast(Abs(wide) * 0x1p-112, DType::kI32), kExtraBits);
  return BitwiseOr(BitwiseAnd(magnitude, kF16Sign - 1),
                   BitwiseAnd(ShiftRight(Bitcast(wide, DType::kI32), 16), kF16Sign));
}

Tensor F16OfBits(const Tensor& bits) {
  const Tensor magnitude = BitwiseAnd(bits, kF16Sign - 1);
  const Tensor moved = ShiftLeft(magnitude, kExtraBits);
  const Tensor size = Where(Less(magnitude, kF16Infinity), Bitcast(moved, DType::kF32) * 0x1p112,
                            Bitcast(BitwiseOr(moved, 0x7f800000), DType::kF32));
  return Cast(Where(Equal(BitwiseAnd(bits, kF16Sign), 0), size, -size), DType::kF16);
}

}  // namespace

Tensor BitwiseAnd(const Operand& a, const Operand& b) {
  return OfBits("BitwiseAnd", a, b, ScalarOp::kAnd);
}
Tensor BitwiseOr(const Operand& a, const Operand& b) {
  return OfBits("BitwiseOr", a, b, ScalarOp::kOr);
}
Tensor BitwiseXor(const Operand& a, const Operand& b) {
  return OfBits("BitwiseXor", a, b, ScalarOp::kXor);
}

Tensor BitwiseNot(const Operand& x) {
  return Elementwise("BitwiseNot", Domain::kAny, {}, x, [](const Term& x) { return x ^ -1; });
}

Tensor ShiftLeft(const Operand& x, const Operand& count) {
  return Shifted("ShiftLeft", x, count, /*left=*/true);
}
Tensor ShiftRight(const Operand& x, const Operand& count) {
  return Shifted("ShiftRight", x, count, /*left=*/false);
}

Tensor Bitcast(const Operand& x, DType dtype) {
  OpScope op("Bitcast", {x});
  Tensor bits = compose::RequireTensor(op, x, "the operand");
  const DType from = bits.dtype();
  if (!op.CheckShape(dtype, {})) return op.Invalid();
  if (SizeOf(from) != SizeOf(dtype)) return op.Fail(absl::StrCat(dtype, " has another size"));
  if (from == dtype) return bits;

  if (from == DType::kF16) {
    bits = BitsOfF16(bits);
  } else if (from == DType::kBF16) {
    bits = ShiftRight(Bitcast(Cast(bits, DType::kF32), DType::kI32), 16);
  } else if (IsFloat(from)) {
    bits = AddMap(op, ScalarOp::kBitcast, {bits});
  }
  if (!IsFloat(dtype)) return Cast(bits, dtype);
  bits = Cast(bits, SizeOf(dtype) == 8 ? DType::kI64 : DType::kI32);
  if (dtype == DType::kF16) return F16OfBits(bits);
  return Cast(AddMap(op, ScalarOp::kBitcast, {dtype == DType::kBF16 ? ShiftLeft(bits, 16) : bits}),
              dtype);
}

}  // namespace fusegraph
