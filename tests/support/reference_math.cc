#include "fusegraph/tests/support/reference_math.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstdlib>

namespace fusegraph::test {
namespace {

using enum ir::ScalarOp;

uint64_t IntegerPower(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  uint64_t power = 1;
  for (int bit = 63; bit >= 0; --bit) {
    power *= power;
    if ((exponent >> bit & 1) != 0) power *= base;
  }
  return power;
}

// Wraps at 64 bits; the caller narrows.
uint64_t OnIntegers(ir::ScalarOp op, int width, int64_t a, int64_t b) {
  const auto x = static_cast<uint64_t>(a);
  const auto y = static_cast<uint64_t>(b);
  switch (op) {
    case kNeg:
      return -x;
    case kAbs:
      return a < 0 ? -x : x;
    case kAdd:
      return x + y;
    case kSub:
      return x - y;
    case kMul:
      return x * y;
    case kDiv:
      if (b == -1) return -x;
      return b == 0 ? 0 : a / b;
    case kRem:
      return b == 0 || b == -1 ? 0 : a % b;
    case kPow:
      return IntegerPower(a, b);
    case kMin:
      return std::min(a, b);
    case kMax:
      return std::max(a, b);
    case kEqual:
      return a == b;
    case kNotEqual:
      return a != b;
    case kLess:
      return a < b;
    case kLessEqual:
      return a <= b;
    case kAnd:
      return x & y;
    case kOr:
      return x | y;
    case kXor:
      return x ^ y;
    case kShiftLeft:
      return x << y % width;
    case kShiftRight:
      return a >> y % width;
    default:
      std::abort();
  }
}

// A double has more than twice the digits of an f32, so rounding to it first changes no result.
double OnFloats(ir::ScalarOp op, double a, double b) {
  switch (op) {
    case kNeg:
      return -a;
    case kAbs:
      return std::abs(a);
    case kAdd:
      return a + b;
    case kSub:
      return a - b;
    case kMul:
      return a * b;
    case kDiv:
      return a / b;
    case kRem:
      return std::fmod(a, b);
    case kMin:
    case kMax:
      if (std::isnan(a) || std::isnan(b)) return a + b;
      return IsBelow(a, b) == (op == kMin) ? a : b;
    case kMinNumber:
    case kMaxNumber:
      if (std::isnan(a) || std::isnan(b)) return std::isnan(a) ? b : a;
      return IsBelow(a, b) == (op == kMinNumber) ? a : b;
    case kFloor:
      return std::floor(a);
    case kCeil:
      return std::ceil(a);
    case kRound:
      return std::nearbyint(a);
    case kSqrt:
      return std::sqrt(a);
    case kEqual:
      return a == b;
    case kNotEqual:
      return a != b;
    case kLess:
      return a < b;
    case kLessEqual:
      return a <= b;
    default:
      std::abort();
  }
}

}  // namespace

bool IsApproximate(ir::ScalarOp op) { return op == kPow || (op >= kExp && op <= kFastNormalCdf); }

long double PreciseValue(ir::ScalarOp op, long double a, long double b) {
  switch (op) {
    case kPow:
      // For (-inf, -2^63) glibc's x87 powl gives inf, where C says 0.
      if (std::isinf(a)) return std::pow(static_cast<double>(a), static_cast<double>(b));
      return std::pow(a, b);
    case kExp:
    case kFastExp:
      return std::exp(a);
    case kExpm1:
      return std::expm1(a);
    case kLog:
      return std::log(a);
    case kLog1p:
      return std::log1p(a);
    case kSin:
      return std::sin(a);
    case kCos:
      return std::cos(a);
    case kTan:
      return std::tan(a);
    case kAtan2:
      return std::atan2(a, b);
    case kTanh:
    case kFastTanh:
      return std::tanh(a);
    case kErf:
      return std::erf(a);
    case kSigmoid:
    case kFastSigmoid:
      return 1 / (1 + std::exp(-a));
    case kNormalCdf:
    case kFastNormalCdf:
      return std::erfc(-a / std::sqrt(2.0L)) / 2;
    default:
      std::abort();
  }
}

Scalar ExactValue(ir::ScalarOp op, DType dtype, Scalar a, Scalar b) {
  if (op == kCast) return a.As(dtype);
  if (op == kBitcast && dtype == DType::kF32)
    return std::bit_cast<float>(static_cast<int32_t>(a.ToInt64()));
  if (op == kBitcast && dtype == DType::kF64) return std::bit_cast<double>(a.ToInt64());
  if (op == kBitcast && dtype == DType::kI64) return std::bit_cast<int64_t>(a.ToDouble());
  if (op == kBitcast) return std::bit_cast<int32_t>(static_cast<float>(a.ToDouble()));
  const Scalar wide = a.is_integer()
                          ? Scalar(OnIntegers(op, 8 * SizeOf(dtype), a.ToInt64(), b.ToInt64()))
                          : Scalar(OnFloats(op, a.ToDouble(), b.ToDouble()));
  return wide.As(dtype);
}

bool IsBelow(Scalar a, Scalar b) {
  if (a.is_integer()) return a.ToInt64() < b.ToInt64();
  const double x = a.ToDouble();
  const double y = b.ToDouble();
  return x < y || (x == y && std::signbit(x) && !std::signbit(y));
}

}  // namespace fusegraph::test
