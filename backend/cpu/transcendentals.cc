// The transcendental ops: vectorised in f32, and through libm in f64.
//
// Highway's own functions cover limited ranges, and leave out special values and subnormal results.
// The polynomials here are minimax fits, weighted for relative error, on the intervals named.

#include <cmath>
#include <limits>
#include <numbers>

#include "fusegraph/backend/cpu/lanes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/transcendentals.cc"
#include "fusegraph/backend/cpu/simd_targets.h"
#include "hwy/foreach_target.h"
// Once for each target:
#include "fusegraph/backend/cpu/lanes-inl.h"
#include "hwy/contrib/math/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace fusegraph::cpu::HWY_NAMESPACE {
namespace {

using ir::ScalarOp;
using D = hn::ScalableTag<float>;
using DI = hn::RebindToSigned<D>;
using V = hn::Vec<D>;
using VI = hn::Vec<DI>;

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kLog2E = std::numbers::log2e_v<float>;

// Adding this rounds a small number to an integer, which is then the sum's low bits.
constexpr float kRounder = 0x1.8p23f;

HWY_INLINE V Splat(float value) { return hn::Set(D(), value); }

// Coefficients go from the constant upwards.
template <typename... Higher>
HWY_INLINE V Polynomial(V x, float lowest, Higher... higher) {
  if constexpr (sizeof...(Higher) == 0) {
    return Splat(lowest);
  } else {
    return hn::MulAdd(Polynomial(x, higher...), x, Splat(lowest));
  }
}

// These two keep a NaN `x`: x86 gives its second operand if either is one.
HWY_INLINE V AtMost(V x, float limit) {
  return HWY_ARCH_X86 ? hn::Min(Splat(limit), x)
                      : hn::IfThenElse(x > Splat(limit), Splat(limit), x);
}
HWY_INLINE V AtLeast(V x, float limit) {
  return HWY_ARCH_X86 ? hn::Max(Splat(limit), x)
                      : hn::IfThenElse(x < Splat(limit), Splat(limit), x);
}

// ln 2 in two parts, of which the first times a small integer is exact (Cody and Waite).
constexpr float kLn2High = 0x1.62e4p-1f;
constexpr auto kLn2Low = static_cast<float>(std::numbers::ln2 - kLn2High);

// e^x times 2^bias, as scale (1 + fraction).
struct Exponential {
  V Value() const { return hn::MulAdd(fraction, scale, scale); }

  V scale;  // A power of two, and meaningless unless that is a normal number.
  V fraction;
};

// e^r - 1, for |r| <= 0.3475.
HWY_INLINE V Expm1NearZero(V r) {
  return hn::MulAdd(
      r * r, Polynomial(r, 0.49999997f, 0.16666542f, 0.0416672044f, 0.00836669188f, 0.00138824887f),
      r);
}

// The integer n nearest to x / ln 2, and 2^(n + bias).
struct Binade {
  V n;
  V scale;
};

HWY_INLINE Binade BinadeOfExp(V x, float bias) {
  const V rounder = Splat(kRounder + 127 + bias);
  const V rounded = hn::MulAdd(x, Splat(kLog2E), rounder);
  return {rounded - rounder, hn::BitCast(D(), hn::ShiftLeft<23>(hn::BitCast(DI(), rounded)))};
}

HWY_INLINE Exponential SplitExp(V x, float bias) {
  const auto [n, scale] = BinadeOfExp(x, bias);
  const V r = hn::NegMulAdd(n, Splat(kLn2Low), hn::NegMulAdd(n, Splat(kLn2High), x));
  return {scale, Expm1NearZero(r)};
}

// Small results are computed 2^64 times too large and scaled back last, so that a subnormal one is
// rounded only once.
constexpr float kMagnify = 64;
constexpr float kShrink = 0x1p-64f;

// Results that vanish are zeroed rather than left to underflow, which is slow on Intel's cores.
constexpr float kExpVanishes = -104;

HWY_INLINE V Exp(V x) {
  Exponential e = SplitExp(AtMost(x, 89), -kMagnify);
  // Large results go the other way. Adding to the bits multiplies by 2^128.
  const VI small = hn::And(hn::BroadcastSignBit(hn::BitCast(DI(), x)), hn::Set(DI(), 128 << 23));
  e.scale = hn::BitCast(D(), hn::BitCast(DI(), e.scale) + small);
  const V back = hn::BitCast(D(), hn::BitCast(DI(), Splat(1 / kShrink)) - small);
  return hn::IfThenZeroElse(x < Splat(kExpVanishes), e.Value()) * back;
}

HWY_INLINE V Expm1(V x) {
  const auto [half, fraction] = SplitExp(AtLeast(AtMost(x, 89), -20), -1);
  const V result = hn::MulAdd(fraction, half, half - Splat(0.5f)) * Splat(2);
  return hn::IfThenElse(hn::Abs(x) < Splat(0x1p-25f), x, result);
}

HWY_INLINE V Tanh(V x) {
  const V magnitude = AtMost(hn::Abs(x), 10);
  const auto [scale, fraction] = SplitExp(magnitude + magnitude, 0);
  const V expm1 = hn::MulAdd(fraction, scale, scale - Splat(1));
  return hn::CopySignToAbs(expm1 / (expm1 + Splat(2)), x);
}

HWY_INLINE V Sigmoid(V x) {
  const V negative = hn::Or(x, Splat(-0.0f));
  const V one = Splat(1 / kShrink);
  const V e =
      hn::IfThenZeroElse(negative < Splat(kExpVanishes), SplitExp(negative, kMagnify).Value());
  return hn::IfNegativeThenElse(x, e, one) / (one + e);
}

// The standard normal distribution's mass beyond a >= 0: e^(-a²/2) times a ratio fitted on
// [0, 14.5]. Rounding a² would cost up to a hundred units in the last place, so it never is.
HWY_INLINE V NormalTail(V a) {
  const V minus_half = a * Splat(-0.5f);
  const auto [n, scale] = BinadeOfExp(a * minus_half, kMagnify);
#if HWY_NATIVE_FMA
  const V r = hn::MulAdd(a, minus_half, n * Splat(-kLn2High));
#else
  const V high = hn::And(a, hn::BitCast(D(), hn::Set(DI(), -1 << 12)));
  const V r =
      (high * high * Splat(-0.5f) - n * Splat(kLn2High)) + (a - high) * (a + high) * Splat(-0.5f);
#endif
  const Exponential e = {scale, Expm1NearZero(hn::NegMulAdd(n, Splat(kLn2Low), r))};
  const auto shrunk = [&](auto... coefficients)
                          HWY_ATTR { return Polynomial(a, coefficients * kShrink...); };
  const V ratio =
      shrunk(0.5f, 0.437595159f, 0.182690233f, 0.0404418372f, 0.0040856027f) /
      Polynomial(a, 1, 1.67307508f, 1.20029736f, 0.468025208f, 0.101379231f, 0.0102409646f);
  return hn::IfThenZeroElse(a > Splat(14.25f), e.Value() * ratio);
}

HWY_INLINE V NormalCdf(V x) {
  const V tail = NormalTail(hn::Abs(x));
  return hn::IfNegativeThenElse(x, tail, Splat(1) - tail);
}

HWY_INLINE V Erf(V x) {
  const V a = hn::Abs(x);
  // On [0, 1].
  const V near =
      hn::MulAdd(Polynomial(a * a, 0.128379166f, -0.37612626f, 0.112835854f, -0.0268538129f,
                            0.00518832915f, -0.00080102036f, 7.85389129e-05f),
                 a, a);
  const V tail = NormalTail(AtMost(a, 5) * Splat(std::numbers::sqrt2_v<float>));
  return hn::CopySignToAbs(hn::IfThenElse(a < Splat(1), near, Splat(1) - (tail + tail)), x);
}

// Gives `result` where log(x) is finite, and C's special values elsewhere.
HWY_INLINE V WithLogEdges(V x, V result) {
  const V edge = hn::IfThenElse(x == Splat(0), Splat(-kInfinity),
                                hn::IfThenElse(x < Splat(0), hn::NaN(D()), x));
  return hn::IfThenElse(hn::And(x > Splat(0), x < Splat(kInfinity)), result, edge);
}

HWY_INLINE V Log(V x) { return WithLogEdges(x, hn::Log(D(), x)); }

// The second term makes up for the rounding of 1 + x.
HWY_INLINE V Log1p(V x) {
  const V u = Splat(1) + x;
  const V result = hn::Log(D(), u) + (x - (u - Splat(1))) / u;
  return hn::IfThenElse(u == Splat(1), x, WithLogEdges(u, result));
}

// An angle a >= 0 as quadrant π/2 + r.
struct Angle {
  VI quadrant;
  V sine;  // Of r.
  V cosine;
};

constexpr float kLargestReducedAngle = 32768;

// In f64, since some angles are within 2^-28 of a multiple of π/2.
template <typename HalfVector>
HWY_INLINE HalfVector Remainder(HalfVector a, HalfVector quadrant) {
  const TagLike<double, HalfVector> d;
  const auto n = hn::PromoteTo(d, quadrant);
  const auto rough = hn::NegMulAdd(n, hn::Set(d, 0x1.921fb544p0), hn::PromoteTo(d, a));
  return hn::DemoteTo(TagOf<HalfVector>(),
                      hn::NegMulAdd(n, hn::Set(d, 0x1.0b4611a626331p-34), rough));
}

HWY_INLINE Angle SplitAngle(V a) {
  const V rounded = hn::MulAdd(a, Splat(2 * std::numbers::inv_pi_v<float>), Splat(kRounder));
  const V n = rounded - Splat(kRounder);
  const hn::Half<D> dh;
  const V r = hn::Combine(D(), Remainder(hn::UpperHalf(dh, a), hn::UpperHalf(dh, n)),
                          Remainder(hn::LowerHalf(dh, a), hn::LowerHalf(dh, n)));
  // For |r| <= 0.79.
  const V s = r * r;
  return {hn::BitCast(DI(), rounded),
          hn::MulAdd(r * s, Polynomial(s, -0.166666538f, 0.00833213329f, -0.000195114582f), r),
          Polynomial(s, 1, -0.5f, 0.0416666456f, -0.0013887278f, 2.44287858e-05f)};
}

// The sine of the angle plus so many quarter turns.
HWY_INLINE V Sine(const Angle& angle, int turns) {
  const VI quadrant = angle.quadrant + hn::Set(DI(), turns);
  const V odd = hn::BitCast(D(), hn::ShiftLeft<31>(quadrant));
  const V sign = hn::And(hn::BitCast(D(), hn::ShiftLeft<30>(quadrant)), Splat(-0.0f));
  return hn::Xor(hn::IfNegativeThenElse(odd, angle.cosine, angle.sine), sign);
}

HWY_NOINLINE void PatchLargeAngles(const float* x, float* results, double (*exact)(double)) {
  for (size_t i = 0; i < hn::Lanes(D()); ++i) {
    if (std::abs(x[i]) > kLargestReducedAngle) results[i] = static_cast<float>(exact(x[i]));
  }
}

HWY_INLINE V WithLargeAngles(V x, V result, double (*exact)(double)) {
  if (hn::AllFalse(D(), hn::Abs(x) > Splat(kLargestReducedAngle))) return result;
  float angles[hn::MaxLanes(D())];
  float results[hn::MaxLanes(D())];
  hn::StoreU(x, D(), angles);
  hn::StoreU(result, D(), results);
  PatchLargeAngles(angles, results, exact);
  return hn::LoadU(D(), results);
}

HWY_INLINE V NegateLike(V value, V x) { return hn::Xor(value, hn::And(x, Splat(-0.0f))); }

HWY_INLINE V Sin(V x) {
  return WithLargeAngles(x, NegateLike(Sine(SplitAngle(hn::Abs(x)), 0), x),
                         [](double a) { return std::sin(a); });
}

HWY_INLINE V Cos(V x) {
  return WithLargeAngles(x, Sine(SplitAngle(hn::Abs(x)), 1), [](double a) { return std::cos(a); });
}

HWY_INLINE V Tan(V x) {
  const Angle angle = SplitAngle(hn::Abs(x));
  return WithLargeAngles(x, NegateLike(Sine(angle, 0) / Sine(angle, 1), x),
                         [](double a) { return std::tan(a); });
}

template <V (*kFunction)(V)>
MapFn Unary() {
  return Vectorwise<float, float>([](V x) HWY_ATTR { return kFunction(x); });
}

MapFn FindForF32(ScalarOp op) {
  switch (op) {
    case ScalarOp::kExp:
    case ScalarOp::kFastExp:
      return Unary<Exp>();
    case ScalarOp::kExpm1:
      return Unary<Expm1>();
    case ScalarOp::kLog:
      return Unary<Log>();
    case ScalarOp::kLog1p:
      return Unary<Log1p>();
    case ScalarOp::kSin:
      return Unary<Sin>();
    case ScalarOp::kCos:
      return Unary<Cos>();
    case ScalarOp::kTan:
      return Unary<Tan>();
    case ScalarOp::kAtan2:
      return Elementwise<float, float, float>([](float y, float x) { return std::atan2(y, x); });
    case ScalarOp::kTanh:
    case ScalarOp::kFastTanh:
      return Unary<Tanh>();
    case ScalarOp::kErf:
      return Unary<Erf>();
    case ScalarOp::kSigmoid:
    case ScalarOp::kFastSigmoid:
      return Unary<Sigmoid>();
    case ScalarOp::kNormalCdf:
    case ScalarOp::kFastNormalCdf:
      return Unary<NormalCdf>();
    default:
      return nullptr;
  }
}

}  // namespace
}  // namespace fusegraph::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fusegraph::cpu {

namespace {

using HWY_NAMESPACE::Elementwise;
using ir::ScalarOp;

double Sigmoid(double x) {
  const double e = std::exp(-std::abs(x));
  return (x < 0 ? e : 1) / (1 + e);
}

// Far down the tail erfc magnifies the rounding of x / √2, so that is made up for by a linear term.
double NormalCdf(double x) {
  constexpr double kScale = -std::numbers::sqrt2 / 2;
  constexpr double kScaleError = 4.833646656726457e-17;
  const double t = x * kScale;
  const double result = std::erfc(t) / 2;
  if (!(t > 1 && t < 30)) return result;
  const double lost = std::fma(x, kScale, -t) + x * kScaleError;
  return result - result * (2 * t * lost);
}

MapFn FindForF64(ScalarOp op) {
  switch (op) {
    case ScalarOp::kExp:
      return Elementwise<double, double>([](double x) { return std::exp(x); });
    case ScalarOp::kExpm1:
      return Elementwise<double, double>([](double x) { return std::expm1(x); });
    case ScalarOp::kLog:
      return Elementwise<double, double>([](double x) { return std::log(x); });
    case ScalarOp::kLog1p:
      return Elementwise<double, double>([](double x) { return std::log1p(x); });
    case ScalarOp::kSin:
      return Elementwise<double, double>([](double x) { return std::sin(x); });
    case ScalarOp::kCos:
      return Elementwise<double, double>([](double x) { return std::cos(x); });
    case ScalarOp::kTan:
      return Elementwise<double, double>([](double x) { return std::tan(x); });
    case ScalarOp::kAtan2:
      return Elementwise<double, double, double>(
          [](double y, double x) { return std::atan2(y, x); });
    case ScalarOp::kTanh:
      return Elementwise<double, double>([](double x) { return std::tanh(x); });
    case ScalarOp::kErf:
      return Elementwise<double, double>([](double x) { return std::erf(x); });
    case ScalarOp::kSigmoid:
      return Elementwise<double, double>([](double x) { return Sigmoid(x); });
    case ScalarOp::kNormalCdf:
      return Elementwise<double, double>([](double x) { return NormalCdf(x); });
    default:
      return nullptr;
  }
}

}  // namespace

HWY_EXPORT(FindForF32);

MapFn FindTranscendental(ScalarOp op, DType lane) {
  return lane == DType::kF64 ? FindForF64(op) : HWY_DYNAMIC_DISPATCH(FindForF32)(op);
}

}  // namespace fusegraph::cpu
#endif  // HWY_ONCE
