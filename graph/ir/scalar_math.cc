#include "fusegraph/graph/ir/scalar_math.h"
#include "fusegraph/graph/ir/element.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numbers>

namespace fusegraph::ir {
namespace {

using enum ScalarOp;

uint64_t WrappingPower(uint64_t base, uint64_t exponent) {
  uint64_t power = 1;
  uint64_t square = base;
  for (uint64_t bits = exponent; bits != 0; bits >>= 1, square *= square) {
    if (bits & 1) power *= square;
  }
  return power;
}

// Unsigned, so that it wraps.
std::optional<uint64_t> OnIntegers(ScalarOp op, int bits, int64_t a, int64_t b) {
  const uint64_t u = a;
  const uint64_t v = b;
  // clang-format off
  switch (op) {
    case kNeg: return -u;
    case kAbs: return a < 0 ? -u : u;
    case kAdd: return u + v;
    case kSub: return u - v;
    case kMul: return u * v;
    case kDiv: return b == 0 ? 0 : b == -1 ? -u : a / b;
    case kRem: return b == 0 || b == -1 ? 0 : a % b;
    case kPow: return b < 0 && a != 1 && a != -1 ? 0 : WrappingPower(u, v);
    case kMin: return std::min(a, b);
    case kMax: return std::max(a, b);
    case kAnd: return u & v;
    case kOr: return u | v;
    case kXor: return u ^ v;
    case kShiftLeft: return u << (v % bits);
    case kShiftRight: return a >> (v % bits);
    default: return std::nullopt;
  }
  // clang-format on
}

// The ops on u64 that differ from those on i64.
std::optional<Scalar> OnUnsigned(ScalarOp op, uint64_t a, uint64_t b) {
  // clang-format off
  switch (op) {
    case kAbs: return a;
    case kDiv: return b == 0 ? 0 : a / b;
    case kRem: return b == 0 ? 0 : a % b;
    case kPow: return WrappingPower(a, b);
    case kMin: return std::min(a, b);
    case kMax: return std::max(a, b);
    case kLess: return a < b;
    case kLessEqual: return a <= b;
    case kShiftRight: return a >> (b % 64);
    default: return std::nullopt;
  }
  // clang-format on
}

Scalar Bitcast(DType dtype, Scalar x) {
  std::byte bytes[8];
  WriteElement(dtype, x, bytes);
  return ReadElement(Reinterpreted(dtype), bytes);
}

double Least(double a, double b) { return a < b || (a == b && std::signbit(a)) ? a : b; }

// A double has over twice the digits of an f32, so rounding twice gives the f32 result exactly.
std::optional<double> OnFloats(ScalarOp op, double a, double b) {
  const bool unordered = std::isunordered(a, b);
  // clang-format off
  switch (op) {
    case kNeg: return -a;
    case kAbs: return std::abs(a);
    case kAdd: return a + b;
    case kSub: return a - b;
    case kMul: return a * b;
    case kDiv: return a / b;
    case kRem: return std::fmod(a, b);
    case kPow: return std::pow(a, b);
    case kMin: return unordered ? a + b : Least(a, b);
    case kMax: return unordered ? a + b : -Least(-a, -b);
    case kMinNumber: return unordered ? std::fmin(a, b) : Least(a, b);
    case kMaxNumber: return unordered ? std::fmax(a, b) : -Least(-a, -b);
    case kFloor: return std::floor(a);
    case kCeil: return std::ceil(a);
    case kRound: return std::nearbyint(a);
    case kSqrt: return std::sqrt(a);
    case kExp: case kFastExp: return std::exp(a);
    case kExpm1: return std::expm1(a);
    case kLog: return std::log(a);
    case kLog1p: return std::log1p(a);
    case kSin: return std::sin(a);
    case kCos: return std::cos(a);
    case kTan: return std::tan(a);
    case kAtan2: return std::atan2(a, b);
    case kTanh: case kFastTanh: return std::tanh(a);
    case kErf: return std::erf(a);
    case kSigmoid: case kFastSigmoid: return 1 / (1 + std::exp(-a));
    case kNormalCdf: case kFastNormalCdf: return std::erfc(-a / std::numbers::sqrt2) / 2;
    default: return std::nullopt;
  }
  // clang-format on
}

bool Compare(ScalarOp op, auto a, auto b) {
  return op == kEqual ? a == b : op == kNotEqual ? a != b : op == kLess ? a < b : a <= b;
}

}  // namespace

std::optional<Scalar> Apply(ScalarOp op, DType dtype, absl::Span<const Scalar> operands) {
  const Scalar a = operands.front();
  const Scalar b = operands.back();
  if (op == kCast) return a;
  if (op == kSelect) return operands[a.ToInt64() != 0 ? 1 : 2];
  if (op == kBitcast) return Bitcast(dtype, a);
  if (dtype == DType::kU64) {
    if (const auto result = OnUnsigned(op, a.ToInt64(), b.ToInt64())) return result;
  }
  if (IsComparison(op)) {
    return IsFloat(dtype) ? Compare(op, a.ToDouble(), b.ToDouble())
                          : Compare(op, a.ToInt64(), b.ToInt64());
  }
  const auto held = [&](const auto& result) {
    return result ? std::optional(Scalar(*result).As(dtype)) : std::nullopt;
  };
  return IsFloat(dtype) ? held(OnFloats(op, a.ToDouble(), b.ToDouble()))
                        : held(OnIntegers(op, 8 * SizeOf(dtype), a.ToInt64(), b.ToInt64()));
}

}  // namespace fusegraph::ir
