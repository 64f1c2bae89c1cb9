#include "fusegraph/tests/support/interval.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "fusegraph/tests/support/reference_math.h"

namespace fusegraph::test {
namespace {

using enum ir::ScalarOp;

// What graph/ir/scalar_op.h allows the fast functions.
constexpr double kFastFunctionError = 1e-4;

bool IsNan(Scalar value) { return std::isnan(value.ToDouble()); }
bool HasZero(const Interval& x) { return x.low.ToDouble() <= 0 && x.high.ToDouble() >= 0; }
bool HasInfinity(const Interval& x) {
  return std::isinf(x.low.ToDouble()) || std::isinf(x.high.ToDouble());
}

Interval Between(long double low, long double high, DType dtype) {
  return {Scalar(low).As(dtype), Scalar(high).As(dtype)};
}

Interval Hull(const Interval& a, const Interval& b) {
  if (!a.bounded || !b.bounded || IsNan(a.low) != IsNan(b.low)) return Interval::Anything();
  if (IsNan(a.low)) return a;
  return {IsBelow(a.low, b.low) ? a.low : b.low, IsBelow(a.high, b.high) ? b.high : a.high};
}

Interval ApproximateAt(ir::ScalarOp op, DType dtype, double a, double b) {
  const long double value = PreciseValue(op, a, b);
  const bool fast = op >= kFastExp;
  const auto special = [](double x) { return x == 0 || !std::isfinite(x); };
  const bool defined_by_c =
      !fast && (special(a) || special(b)) && (value == 0 || std::abs(value) == 1);
  if (!std::isfinite(value) || defined_by_c) return Between(value, value, dtype);
  const Format format = FormatOf(dtype);
  const long double error =
      std::abs(value) * (fast ? kFastFunctionError : kFunctionUlps * format.epsilon) +
      format.least_normal;
  const long double near = std::max(std::abs(value) - error, 0.0L);
  const long double far = std::abs(value) + error;
  return std::signbit(value) ? Between(-far, -near, dtype) : Between(near, far, dtype);
}

Interval At(ir::ScalarOp op, DType dtype, Scalar a, Scalar b) {
  if (!a.is_integer() && IsApproximate(op)) {
    return ApproximateAt(op, dtype, a.ToDouble(), b.ToDouble());
  }
  if (op == kBitcast && IsNan(a)) return {.bounded = false, .varies_by_plan = true};
  return Interval::Exactly(ExactValue(op, dtype, a, b));
}

// Whether the results at the corners of `a` by `b` bound those in between.
bool CornersSuffice(ir::ScalarOp op, DType dtype, const Interval& a, const Interval& b) {
  const bool floats = !a.low.is_integer();
  switch (op) {
    case kCast:
      return dtype == DType::kBool ? !HasZero(a) : floats || IsFloat(dtype);
    case kAbs:
      return floats && !HasZero(a);
    case kMul:
      return floats && !(HasZero(a) && HasInfinity(b)) && !(HasZero(b) && HasInfinity(a));
    case kDiv:
      return floats && !HasZero(b) && !(HasInfinity(a) && HasInfinity(b));
    case kEqual:
    case kNotEqual:
      return a.high.ToDouble() < b.low.ToDouble() || b.high.ToDouble() < a.low.ToDouble();
    case kMin:
    case kMax:
    case kLess:
    case kLessEqual:
      return true;
    case kBitcast:
    case kRem:
    case kPow:
    case kSin:
    case kCos:
    case kTan:
    case kAtan2:
      return false;
    default:
      return floats;
  }
}

Interval Bound(ir::ScalarOp op, DType dtype, const Interval& a, const Interval& b) {
  if (a.exact() && b.exact()) return At(op, dtype, a.low, b.low);
  if (!a.bounded || !b.bounded) return Interval::Anything();
  if (op == kAbs && IsFloat(dtype) && HasZero(a)) {
    return Between(0, std::max(std::abs(a.low.ToDouble()), std::abs(a.high.ToDouble())), dtype);
  }
  if (!CornersSuffice(op, dtype, a, b)) return Interval::Anything();
  const Interval ends = Hull(At(op, dtype, a.low, b.low), At(op, dtype, a.high, b.high));
  if (ir::InfoOf(op).arity == 1) return ends;
  return Hull(ends, Hull(At(op, dtype, a.low, b.high), At(op, dtype, a.high, b.low)));
}

}  // namespace

Format FormatOf(DType dtype) {
  const auto of = []<typename T>(std::numeric_limits<T> limits) {
    return Format{limits.digits, limits.epsilon(), limits.min(), limits.max(), limits.min()};
  };
  if (dtype == DType::kF16) return {11, 0x1p-10, 0x1p-14, 65504, 0x1p-24};
  if (dtype == DType::kBF16) return {8, 0x1p-7, 0x1p-126, 0x1.fep127, 0x1p-126};
  return dtype == DType::kF32 ? of(std::numeric_limits<float>())
                              : of(std::numeric_limits<double>());
}

int LowestBit(double value) {
  int exponent = 0;
  const auto significand = static_cast<uint64_t>(std::frexp(std::abs(value), &exponent) * 0x1p53);
  return exponent - 53 + std::countr_zero(significand);
}

bool Interval::Contains(Scalar value) const {
  if (!bounded) return true;
  if (IsNan(low) || IsNan(value)) return IsNan(low) && IsNan(value);
  return !IsBelow(value, low) && !IsBelow(high, value);
}

std::string Interval::ToString() const {
  if (!bounded) return "anything";
  return exact() ? low.ToString()
                 : absl::StrCat("in [", low.ToString(), ", ", high.ToString(), "]");
}

Interval Apply(ir::ScalarOp op, DType dtype, const Interval& a, const Interval& b) {
  Interval result = Bound(op, dtype, a, b);
  result.varies_by_plan |= !result.exact() && (a.varies_by_plan || b.varies_by_plan);
  return result;
}

Interval Select(const Interval& condition, const Interval& if_true, const Interval& if_false) {
  if (condition.exact()) return condition.low.ToInt64() != 0 ? if_true : if_false;
  Interval result = Hull(if_true, if_false);
  result.varies_by_plan =
      condition.varies_by_plan || if_true.varies_by_plan || if_false.varies_by_plan;
  const bool descends =
      std::min(if_true.lineage.stage, if_false.lineage.stage) != Lineage::Stage::kNone;
  result.lineage = {.stage = descends ? Lineage::Stage::kLater : Lineage::Stage::kNone};
  return result;
}

Fold::Fold(ir::ScalarOp combiner, DType dtype)
    : combiner_(combiner),
      dtype_(dtype),
      rounds_(IsFloat(dtype) && (combiner == kAdd || combiner == kMul)),
      low_(combiner == kMul ? 1 : 0),
      high_(low_) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  Scalar identity = low_;
  if (combiner == kMin) identity = kInfinity;
  if (combiner == kMax) identity = -kInfinity;
  in_order_ = Interval::Exactly(identity.As(dtype));
}

void Fold::Add(const Interval& term) {
  if (!rounds_) {
    in_order_ = Apply(combiner_, dtype_, in_order_, term);
    return;
  }
  ++count_;
  exact_ &= term.exact();
  bounded_ &= term.exact() || (term.bounded && !HasInfinity(term));
  if (!bounded_) return;
  const double low = term.low.ToDouble();
  const double high = term.high.ToDouble();
  if (!std::isfinite(low)) {
    non_finite_ += combiner_ == kAdd ? low : std::abs(low);
  } else if (combiner_ == kAdd) {
    low_ += low;
    high_ += high;
    magnitude_ += std::max(std::abs(low), std::abs(high));
    if (low != 0) lowest_bit_ = std::min(lowest_bit_, LowestBit(low));
    may_all_be_negative_zero_ &= term.Contains(-0.0);
  } else {
    low_ *= low;
    if (low == 0) return;
    (std::abs(low) > 1 ? greatest_ : least_) *= std::abs(low);
    const int digits = std::ilogb(low) - LowestBit(low) + 1;
    if (digits > 1) digits_ += digits;
  }
}

Interval Fold::Result() const {
  if (!rounds_) return in_order_;
  Interval result = Interval::Anything();
  if (std::isnan(non_finite_)) {
    result = Interval::Exactly(non_finite_);
  } else if (bounded_) {
    result = combiner_ == kAdd ? FloatSum() : FloatProduct();
  }
  result.varies_by_plan = !result.exact();
  return result;
}

// Where the order matters, the bounds are those of Higham, "Accuracy and Stability of Numerical
// Algorithms", section 4.2, doubled to cover their own rounding and higher-order terms.
Interval Fold::FloatSum() const {
  const Format format = FormatOf(dtype_);
  if (2 * magnitude_ > format.greatest) return Interval::Anything();
  if (non_finite_ != 0) return Interval::Exactly(non_finite_);
  const bool is_exact =
      exact_ && std::ldexp(magnitude_, -lowest_bit_) <= std::ldexp(1.0L, format.digits);
  const long double error = is_exact ? 0 : (count_ - 1) * format.epsilon * magnitude_;
  const Interval sum = Between(low_ - error, high_ + error, dtype_);
  // Terms that are all -0 add up to +0 from a start of +0, and to -0 from the first. Both are
  // right.
  return count_ > 0 && may_all_be_negative_zero_ ? Hull(sum, Interval::Exactly(-0.0)) : sum;
}

Interval Fold::FloatProduct() const {
  const Format format = FormatOf(dtype_);
  if (!exact_ || non_finite_ != 0 || 2 * greatest_ > format.greatest ||
      least_ < 2 * format.least_normal) {
    return Interval::Anything();
  }
  if (low_ == 0 || digits_ <= format.digits) return Between(low_, low_, dtype_);
  const long double error = (count_ - 1) * format.epsilon * std::abs(low_);
  return Between(low_ - error, low_ + error, dtype_);
}

}  // namespace fusegraph::test
