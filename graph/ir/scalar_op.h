#ifndef FUSEGRAPH_GRAPH_IR_SCALAR_OP_H_
#define FUSEGRAPH_GRAPH_IR_SCALAR_OP_H_

// The scalar primitives that every op is composed of, and that each back end implements.
//
// Arithmetic happens in bool, i32, i64, u64, f32 and f64 alone. The narrow dtypes pass only through
// kCast and kSelect, so every rounding in a graph is a node that no plan may drop. Floats follow
// IEEE 754, subnormals included, with no contraction into FMAs. Integers wrap.

#include <cstdint>
#include <string_view>

#include "absl/types/span.h"
#include "fusegraph/graph/dtype.h"
#include "fusegraph/graph/scalar.h"

namespace fusegraph::ir {

enum class ScalarOp : uint16_t {
  kCast,     // Any dtype to any, as `Scalar::As`.
  kBitcast,  // Between f32 and i32, or f64 and i64.
  kSelect,   // (bool, if true, if false), of any dtype.

  // Integers and floats.
  kNeg,
  kAbs,
  kAdd,
  kSub,
  kMul,
  kDiv,  // Integers truncate; x / 0 is 0, and the least integer / -1 is itself.
  kRem,  // C's fmod and %; an integer x % 0 is 0.
  kPow,  // C's pow. An integer to a negative power is 0, but for bases 1 and -1.
  kMin,  // NaN if either is. -0 is less than +0, here and in the next three.
  kMax,

  // Floats.
  kMinNumber,  // C's fmin: a single NaN is ignored.
  kMaxNumber,
  kFloor,
  kCeil,
  kRound,  // Ties to even.
  kSqrt,

  // Floats, within a few units in the last place and with C's special values.
  kExp,
  kExpm1,
  kLog,
  kLog1p,
  kSin,
  kCos,
  kTan,
  kAtan2,
  kTanh,
  kErf,
  kSigmoid,
  kNormalCdf,

  // f32, for results on their way to 16 bits. The relative error may be 1e-4, or 2e-3 where
  // kFastNormalCdf is below 1e-9, and subnormal results may be 0. The precise function will do.
  kFastExp,
  kFastTanh,
  kFastSigmoid,
  kFastNormalCdf,

  // Integers and floats, to bool.
  kEqual,
  kNotEqual,
  kLess,
  kLessEqual,

  // Bools and integers, bit by bit.
  kAnd,
  kOr,
  kXor,

  // Integers. The count is taken modulo the width; the right shift extends any sign.
  kShiftLeft,
  kShiftRight,

  kFirstOfUser,  // From here on, the functions that users have registered.
};

struct ScalarOpInfo {
  std::string_view name;
  int arity;
  int cost;                // Rough GPU instructions in f32, to weigh recomputing against storing.
  bool (*accepts)(DType);  // Asked of the last operand.
};

const ScalarOpInfo& InfoOf(ScalarOp op);
inline std::string_view NameOf(ScalarOp op) { return InfoOf(op).name; }
absl::Span<const ScalarOp> AllScalarOps();  // But for the users'.

constexpr bool IsComparison(ScalarOp op) {
  return op >= ScalarOp::kEqual && op <= ScalarOp::kLessEqual;
}

// The dtype that arithmetic on `dtype` happens in: f32 for narrow floats, i64 for u32, and i32 for
// integers under 32 bits.
constexpr DType Widened(DType dtype) {
  if (dtype == DType::kU32) return DType::kI64;
  if (SizeOf(dtype) >= 4 || dtype == DType::kBool) return dtype;
  return IsFloat(dtype) ? DType::kF32 : DType::kI32;
}

// The dtype that the planner holds `dtype` as. Back ends know no u64.
constexpr DType Signed(DType dtype) { return dtype == DType::kU64 ? DType::kI64 : dtype; }

// What kBitcast gives for `dtype`.
constexpr DType Reinterpreted(DType dtype) {
  if (SizeOf(dtype) == 4) return IsFloat(dtype) ? DType::kI32 : DType::kF32;
  return IsFloat(dtype) ? DType::kI64 : DType::kF64;
}

// The result of reducing nothing with kAdd, kMul, kMin or kMax.
Scalar IdentityOf(ScalarOp combiner, DType dtype);

}  // namespace fusegraph::ir

#endif  // FUSEGRAPH_GRAPH_IR_SCALAR_OP_H_
