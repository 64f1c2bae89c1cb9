#include "fusegraph/ops/bitwise.h"

#include <optional>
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

// The floats whose exponents have fewer bits than an f32's. The two below work on their bits as an
// i32. An f32 with an exponent that is less by the difference of the biases has the same fraction,
// subnormals included.
struct ShortExponent {
  static std::optional<ShortExponent> Of(DType dtype) {
    if (dtype == DType::kF8E4M3) return ShortExponent{8, 20, 0x1p120, 0x7f};
    if (dtype == DType::kF8E5M2) return ShortExponent{8, 21, 0x1p112, 0x7c};
    if (dtype == DType::kF16) return ShortExponent{16, 13, 0x1p112, 0x7c00};
    return std::nullopt;
  }

  int sign() const { return 1 << (bits - 1); }

  Tensor BitsOf(const Tensor& x) const {
    const Tensor wide = Cast(x, DType::kF32);
    const Tensor magnitude = ShiftRight(Bitcast(Abs(wide) * (1 / rebias), DType::kI32), extra_bits);
    const Tensor kept = BitwiseAnd(magnitude, sign() - 1);
    // With one NaN and no infinity, all the bits must be set.
    return BitwiseOr(x.dtype() == DType::kF8E4M3 ? Where(IsNan(wide), first_special, kept) : kept,
                     BitwiseAnd(ShiftRight(Bitcast(wide, DType::kI32), 32 - bits), sign()));
  }

  Tensor ValueOf(const Tensor& given) const {
    const Tensor magnitude = BitwiseAnd(given, sign() - 1);
    const Tensor moved = ShiftLeft(magnitude, extra_bits);
    const Tensor size = Where(Less(magnitude, first_special), Bitcast(moved, DType::kF32) * rebias,
                              Bitcast(BitwiseOr(moved, 0x7f800000), DType::kF32));
    return Where(Equal(BitwiseAnd(given, sign()), 0), size, -size);
  }

  int bits;
  int extra_bits;  // Of an f32's fraction.
  double rebias;
  int first_special;  // The least bits that are not finite.
};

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

  if (const auto format = ShortExponent::Of(from)) {
    bits = format->BitsOf(bits);
  } else if (from == DType::kBF16) {
    bits = ShiftRight(Bitcast(Cast(bits, DType::kF32), DType::kI32), 16);
  } else if (IsFloat(from)) {
    bits = AddMap(op, ScalarOp::kBitcast, {bits});
  }
  if (!IsFloat(dtype)) return Cast(bits, dtype);
  bits = Cast(bits, SizeOf(dtype) == 8 ? DType::kI64 : DType::kI32);
  if (const auto format = ShortExponent::Of(dtype)) return Cast(format->ValueOf(bits), dtype);
  return Cast(AddMap(op, ScalarOp::kBitcast, {dtype == DType::kBF16 ? ShiftLeft(bits, 16) : bits}),
              dtype);
}

}  // namespace fusegraph
