// The scalar ops whose results are exact or correctly rounded, and pow.

#include <cmath>
#include <limits>
#include <type_traits>

#include "fusegraph/backend/cpu/simd/lanes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/simd/arithmetic.cc"
#include "fusegraph/backend/cpu/simd/simd_targets.h"
#include "fusegraph/graph/ir/user_code.h"
#include "hwy/foreach_target.h"
// Once for each target:
#include "fusegraph/backend/cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace fusegraph::cpu::HWY_NAMESPACE {
namespace {

using ir::ScalarOp;

// A mask as bools.
template <typename V>
HWY_INLINE auto ToBools(V, hn::Mask<TagOf<V>> mask) {
  const hn::RebindToUnsigned<TagOf<V>> du;
  const auto bits = hn::IfThenElseZero(hn::RebindMask(du, mask), hn::Set(du, 1));
  if constexpr (sizeof(hn::TFromV<V>) == 8) {
    return hn::TruncateTo(TagLike<uint32_t, V>(), bits);
  } else {
    return bits;
  }
}

template <typename Bools, typename V>
HWY_INLINE V Select(Bools condition, V if_true, V if_false) {
  const hn::RebindToUnsigned<TagOf<V>> du;
  hn::Vec<decltype(du)> bits;
  if constexpr (sizeof(hn::TFromV<V>) == 8) {
    bits = hn::PromoteTo(du, condition);
  } else {
    bits = condition;
  }
  return hn::IfThenElse(hn::RebindMask(TagOf<V>(), hn::Eq(bits, hn::Zero(du))), if_false, if_true);
}

template <typename V>
HWY_INLINE V UnlessNaN(V value, V otherwise) {
  return hn::IfThenElse(hn::IsNaN(value), otherwise, value);
}

template <typename T>
T Quotient(T a, T b) {
  if (b == -1) return static_cast<T>(-static_cast<std::make_unsigned_t<T>>(a));
  return b == 0 ? 0 : a / b;
}

template <typename T>
T Power(T base, T exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  using U = std::make_unsigned_t<T>;
  U result = 1;
  U square = base;
  for (U bits = exponent; bits != 0; bits >>= 1, square *= square) {
    if (bits & 1) result *= square;
  }
  return static_cast<T>(result);
}

template <typename V>
HWY_INLINE V ShiftCount(V count) {
  return hn::And(count, hn::Set(TagOf<V>(), 8 * sizeof(hn::TFromV<V>) - 1));
}

template <typename T>
MapFn FindForIntegers(ScalarOp op) {
  using U = std::make_unsigned_t<T>;
  switch (op) {
    case ScalarOp::kDiv:
      return Elementwise<T, T, T>([](T a, T b) { return Quotient(a, b); });
    case ScalarOp::kRem:
      return Elementwise<T, T, T>([](T a, T b) { return b == 0 || b == -1 ? 0 : a % b; });
    case ScalarOp::kPow:
      return Elementwise<T, T, T>([](T a, T b) { return Power(a, b); });
    case ScalarOp::kAnd:
      return Vectorwise<T, T, T>([](auto a, auto b) HWY_ATTR { return hn::And(a, b); });
    case ScalarOp::kOr:
      return Vectorwise<T, T, T>([](auto a, auto b) HWY_ATTR { return hn::Or(a, b); });
    case ScalarOp::kXor:
      return Vectorwise<T, T, T>([](auto a, auto b) HWY_ATTR { return hn::Xor(a, b); });
    case ScalarOp::kShiftLeft:
      return Vectorwise<U, U, U>([](auto a, auto b) HWY_ATTR { return hn::Shl(a, ShiftCount(b)); });
    case ScalarOp::kShiftRight:
      return Vectorwise<T, T, T>([](auto a, auto b) HWY_ATTR { return hn::Shr(a, ShiftCount(b)); });
    default:
      return nullptr;
  }
}

// Rounding keeps the sign of a zero result, which SSE2's stand-ins for these need help with.
template <typename T>
MapFn FindForFloats(ScalarOp op) {
  switch (op) {
    case ScalarOp::kDiv:
      return Vectorwise<T, T, T>([](auto a, auto b) HWY_ATTR { return hn::Div(a, b); });
    case ScalarOp::kRem:
      return Elementwise<T, T, T>([](T a, T b) { return std::fmod(a, b); });
    case ScalarOp::kPow:
      return Elementwise<T, T, T>([](T a, T b) { return std::pow(a, b); });
    case ScalarOp::kMinNumber:
      return Vectorwise<T, T, T>(
          [](auto a, auto b) HWY_ATTR { return Minimum(UnlessNaN(a, b), UnlessNaN(b, a)); });
    case ScalarOp::kMaxNumber:
      return Vectorwise<T, T, T>(
          [](auto a, auto b) HWY_ATTR { return Maximum(UnlessNaN(a, b), UnlessNaN(b, a)); });
    case ScalarOp::kFloor:
      return Vectorwise<T, T>([](auto a) HWY_ATTR { return hn::CopySign(hn::Floor(a), a); });
    case ScalarOp::kCeil:
      return Vectorwise<T, T>([](auto a) HWY_ATTR { return hn::CopySign(hn::Ceil(a), a); });
    case ScalarOp::kRound:
      return Vectorwise<T, T>([](auto a) HWY_ATTR { return hn::CopySign(hn::Round(a), a); });
    case ScalarOp::kSqrt:
      return Vectorwise<T, T>([](auto a) HWY_ATTR { return hn::Sqrt(a); });
    default:
      return nullptr;
  }
}

template <typename T>
MapFn FindForNumbers(ScalarOp op) {
  using Bool = uint32_t;
  switch (op) {
    case ScalarOp::kSelect:
      return Vectorwise<T, Bool, T, T>([](auto c, auto a, auto b)
                                           HWY_ATTR { return Select(c, a, b); });
    case ScalarOp::kNeg:
      return Vectorwise<T, T>([](auto a) HWY_ATTR { return hn::Neg(a); });
    case ScalarOp::kAbs:
      return Vectorwise<T, T>([](auto a) HWY_ATTR { return hn::Abs(a); });
    case ScalarOp::kAdd:
      return Vectorwise<T, T, T>([](auto a, auto b) HWY_ATTR { return hn::Add(a, b); });
    case ScalarOp::kSub:
      return Vectorwise<T, T, T>([](auto a, auto b) HWY_ATTR { return hn::Sub(a, b); });
    case ScalarOp::kMul:
      return Vectorwise<T, T, T>([](auto a, auto b) HWY_ATTR { return hn::Mul(a, b); });
    case ScalarOp::kMin:
      return Vectorwise<T, T, T>([](auto a, auto b) HWY_ATTR { return Minimum(a, b); });
    case ScalarOp::kMax:
      return Vectorwise<T, T, T>([](auto a, auto b) HWY_ATTR { return Maximum(a, b); });
    case ScalarOp::kEqual:
      return Vectorwise<Bool, T, T>([](auto a, auto b)
                                        HWY_ATTR { return ToBools(a, hn::Eq(a, b)); });
    case ScalarOp::kNotEqual:  // Highway's Ne is false for NaNs on some targets.
      return Vectorwise<Bool, T, T>([](auto a, auto b)
                                        HWY_ATTR { return ToBools(a, hn::Not(hn::Eq(a, b))); });
    case ScalarOp::kLess:
      return Vectorwise<Bool, T, T>([](auto a, auto b)
                                        HWY_ATTR { return ToBools(a, hn::Lt(a, b)); });
    case ScalarOp::kLessEqual:
      return Vectorwise<Bool, T, T>([](auto a, auto b)
                                        HWY_ATTR { return ToBools(a, hn::Le(a, b)); });
    default:
      if constexpr (std::is_integral_v<T>) {
        return FindForIntegers<T>(op);
      } else {
        return FindForFloats<T>(op);
      }
  }
}

const char* TargetName() { return hwy::TargetName(HWY_TARGET); }

MapFn FindArithmetic(ScalarOp op, DType lane) {
  return VisitLane(lane, [op](auto zero) { return FindForNumbers<decltype(zero)>(op); });
}

}  // namespace
}  // namespace fusegraph::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fusegraph::cpu {

HWY_EXPORT(TargetName);
HWY_EXPORT(FindArithmetic);

const char* InstructionSet() { return HWY_DYNAMIC_DISPATCH(TargetName)(); }

MapFn FindMap(ir::ScalarOp op, DType lane) {
  if (const ir::UserFunction* user = ir::UserFunctionOf(op)) return user->code.host;
  const MapFn map = HWY_DYNAMIC_DISPATCH(FindArithmetic)(op, lane);
  return map != nullptr ? map : FindTranscendental(op, lane);
}

}  // namespace fusegraph::cpu
#endif  // HWY_ONCE
