#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tests/ops/op_test.h"

namespace fusegraph::test {
namespace {

using Real = long double;

// The textbook's formulas. The range of a long double stands in for care about overflow, and a
// clamp for the limit at infinity.
Real Finite(Real x) { return std::clamp<Real>(x, -1e309L, 1e309L); }
Real Logistic(Real x) { return 1 / (1 + std::exp(-x)); }
Real Cdf(Real x) { return std::erfc(-x / std::numbers::sqrt2_v<Real>) / 2; }
Real Pdf(Real x) { return std::exp(-x * x / 2) / std::sqrt(2 * std::numbers::pi_v<Real>); }
Real Sech2(Real x) { return 1 / (std::cosh(x) * std::cosh(x)); }
Real GeluScale() { return std::sqrt(2 / std::numbers::pi_v<Real>); }
Real GeluInner(Real x) { return GeluScale() * (x + 0.044715L * x * x * x); }
Real SoftplusOf(Real x) { return x > 1000 ? x : std::log1p(std::exp(x)); }
Real SwishSlope(Real z) { return Logistic(z) * (1 + Finite(z) * Logistic(-z)); }

constexpr double kDy = -96;

struct Function {
  std::string name;
  Tensor (*declare)(const Tensor& x);
  Real (*formula)(Real x);
};

std::vector<Function> Activations() {
  using T = const Tensor&;
  return {
      {"exp", [](T x) { return Exp(x); }, [](Real x) { return std::exp(x); }},
      {"tanh", [](T x) { return Tanh(x); }, [](Real x) { return std::tanh(x); }},
      {"tanh'", [](T x) { return TanhBackward(kDy, x); }, [](Real x) { return kDy * Sech2(x); }},
      {"sigmoid", [](T x) { return Sigmoid(x); }, Logistic},
      {"sigmoid'", [](T x) { return SigmoidBackward(kDy, x); },
       [](Real x) { return kDy * Logistic(x) * Logistic(-x); }},
      {"elu", [](T x) { return Elu(x, {.alpha = -2}); },
       [](Real x) { return x > 0 ? x : -2 * std::expm1(x); }},
      {"elu'", [](T x) { return EluBackward(kDy, x, {.alpha = 0.5}); },
       [](Real x) { return x > 0 ? kDy : kDy * std::exp(x) / 2; }},
      {"gelu", [](T x) { return Gelu(x); },
       [](Real x) { return x > 1e308 ? x : Finite(x) * Cdf(x); }},
      {"gelu'", [](T x) { return GeluBackward(kDy, x); },
       [](Real x) { return kDy * (Cdf(x) + Finite(x) * Pdf(x)); }},
      {"gelu_tanh", [](T x) { return GeluTanh(x); },
       [](Real x) { return Finite(x) * Logistic(2 * GeluInner(x)); }},
      {"softplus", [](T x) { return Softplus(x); }, SoftplusOf},
      {"softplus(-2)", [](T x) { return Softplus(x, {.beta = -2}); },
       [](Real x) { return SoftplusOf(-2 * x) / -2; }},
      {"softplus'", [](T x) { return SoftplusBackward(kDy, x, {.beta = 2}); },
       [](Real x) { return kDy * Logistic(2 * x); }},
      {"swish", [](T x) { return Swish(x); }, [](Real x) { return Finite(x) * Logistic(x); }},
      {"swish(-0.5)", [](T x) { return Swish(x, {.beta = -0.5}); },
       [](Real x) { return Finite(x) * Logistic(-x / 2); }},
  };
}

// These compute the same for every dtype, and cross zero.
std::vector<Function> GateGradients() {
  using T = const Tensor&;
  return {
      {"gelu_tanh'", [](T x) { return GeluTanhBackward(kDy, x); },
       [](Real x) {
         x = Finite(x);
         const Real inner_slope = GeluScale() * (1 + 0.134145L * x * x);
         return kDy * (Logistic(2 * GeluInner(x)) + x / 2 * Sech2(GeluInner(x)) * inner_slope);
       }},
      {"swish'", [](T x) { return SwishBackward(kDy, x, {.beta = 2}); },
       [](Real x) { return kDy * SwishSlope(2 * x); }},
  };
}

std::vector<Function> ElementaryFunctions() {
  using T = const Tensor&;
  return {
      {"reciprocal", [](T x) { return Reciprocal(x); }, [](Real x) { return 1 / x; }},
      {"sqrt", [](T x) { return Sqrt(x); }, [](Real x) { return std::sqrt(x); }},
      {"rsqrt", [](T x) { return Rsqrt(x); }, [](Real x) { return 1 / std::sqrt(x); }},
      {"expm1", [](T x) { return Expm1(x); }, [](Real x) { return std::expm1(x); }},
      {"log", [](T x) { return Log(x); }, [](Real x) { return std::log(x); }},
      {"log1p", [](T x) { return Log1p(x); }, [](Real x) { return std::log1p(x); }},
      {"erf", [](T x) { return Erf(x); }, [](Real x) { return std::erf(x); }},
      {"sin", [](T x) { return Sin(x); }, [](Real x) { return std::sin(x); }},
      {"cos", [](T x) { return Cos(x); }, [](Real x) { return std::cos(x); }},
      {"tan", [](T x) { return Tan(x); }, [](Real x) { return std::tan(x); }},
      {"atan", [](T x) { return Atan(x); }, [](Real x) { return std::atan(x); }},
      {"atan2", [](T x) { return Atan2(x, -3); }, [](Real x) { return std::atan2(x, -3.0L); }},
      {"square", [](T x) { return Pow(x, 2); }, [](Real x) { return x * x; }},
      {"cube", [](T x) { return Pow(x, 3); }, [](Real x) { return x * x * x; }},
      {"x^2.5", [](T x) { return Pow(x, 2.5); }, [](Real x) { return std::pow(x, 2.5L); }},
      {"2^x", [](T x) { return Pow(2, x); }, [](Real x) { return std::exp2(x); }},
  };
}

Array EveryValueOf(DType half) {
  std::vector<std::byte> bytes;
  for (int bits = 0; bits < 1 << 16; ++bits) {
    bytes.push_back(static_cast<std::byte>(bits));
    bytes.push_back(static_cast<std::byte>(bits >> 8));
  }
  return Array::FromBytes(half, {1 << 16}, std::move(bytes)).value();
}

Array EdgesAndAGrid(DType dtype) {
  std::vector<Scalar> values = {kNan};
  for (const double x : {0.0, 1e-30, 1e-6, 1e-3, 1.0, 20.0, 50.0, 100.0, 1e4, 1e20, 3e38, kInf}) {
    values.insert(values.end(), {x, -x});
  }
  for (int i = -200; i <= 200; ++i) values.emplace_back(i * 0.0437);
  return MakeVector(dtype, values);
}

class PointwiseTest : public OpTest {
 protected:
  // Each result must be the formula's, rounded, or lie within one of the two tolerances.
  void Sweep(const std::vector<Function>& functions, const Array& x, const Tolerance& relative,
             const Tolerance& absolute) {
    Reset();
    const Tensor input = Input(x);
    for (const Function& function : functions) Output(function.name, function.declare(input));
    Arrays out = RunAtEveryLevel();
    const std::vector<double> at = x.ToDoubles();
    for (const Function& function : functions) {
      const Array& y = out[function.name];
      ASSERT_THAT(y, HasShape(x.dtype(), x.dims()));
      const auto exact = [&](int64_t i) { return static_cast<double>(function.formula(at[i])); };
      const auto is_right = [&](int64_t i) {
        const double actual = y[i].ToDouble();
        const double expected = exact(i);
        return relative.Allows(x.dtype(), actual, expected) ||
               absolute.Allows(x.dtype(), actual, expected) ||
               actual == Scalar(expected).As(x.dtype()).ToDouble();
      };
      const auto describe = [&](int64_t i) { return absl::StrCat(exact(i), " at x = ", at[i]); };
      EXPECT_EQ(DescribeMismatches(y, is_right, describe), "")
          << function.name << " of " << x.dtype();
    }
  }
};
FG_TEST_ON_EVERY_DEVICE(PointwiseTest);

TEST_P(PointwiseTest, EveryF16IsWithinAUnitInTheLastPlace) {
  Sweep(Activations(), EveryValueOf(kF16), {.ulps = 1}, {.absolute = 1e-6});
}

TEST_P(PointwiseTest, EveryBF16IsWithinAUnitInTheLastPlace) {
  Sweep(Activations(), EveryValueOf(kBF16), {.ulps = 1}, {.absolute = 1e-6});
}

// The absolute parts are a few roundings of dy, for where a gradient crosses zero.
TEST_P(PointwiseTest, ActivationsFollowTheirFormulas) {
  for (const std::vector<Function>& functions : {Activations(), GateGradients()}) {
    Sweep(functions, EdgesAndAGrid(kF32), {.ulps = 8}, {.absolute = 2e-5});
    Sweep(functions, EdgesAndAGrid(kF64), {.ulps = 8}, {.absolute = 4e-14});
  }
  Sweep(GateGradients(), EveryValueOf(kF16), {.ulps = 1}, {.absolute = 2e-5});
  Sweep(GateGradients(), EveryValueOf(kBF16), {.ulps = 1}, {.absolute = 2e-5});
}

TEST_P(PointwiseTest, ElementaryFunctionsFollowTheCLibrary) {
  for (const DType dtype : {kF16, kF32, kF64}) {
    Sweep(ElementaryFunctions(), EdgesAndAGrid(dtype), {.ulps = dtype == kF16 ? 1.0 : 5.0}, {});
  }
}

TEST_P(PointwiseTest, TailsKeepTheirRelativeAccuracy) {
  const Tensor x = In(kF32, {-10});
  const Tolerance close{.relative = 3e-5};
  Expect(Gelu(x), ValuesNear({-7.619853024e-23}, close));
  Expect(GeluBackward(1, x), ValuesNear({-7.618400096e-22}, close));
  Expect(TanhBackward(1, x), ValuesNear({8.244614456e-9}, close));
  Expect(SigmoidBackward(1, -3 * x), ValuesNear({9.357622969e-14}, close));
  Expect(Softplus(3 * x), ValuesNear({9.357622969e-14}, close));
  Expect(Elu(x * 1e-10), ValuesNear({-1e-9}, close));
}

TEST_P(PointwiseTest, ArithmeticOnEveryNumericDType) {
  for (const DType dtype : {kI8, kU8, kI32, kI64, kF16, kBF16, kF32, kF64}) {
    const Tensor a = In(dtype, {2, 1}, {6, 12});
    const Tensor b = In(dtype, {2, 3});
    Expect(a + b, dtype, {2, 2}, {8, 9, 14, 15});
    Expect(20 - a * 1 - b, dtype, {2, 2}, {12, 11, 6, 5});
    Expect(a * b, dtype, {2, 2}, {12, 18, 24, 36});
    Expect(a / b, dtype, {2, 2}, {3, 2, 6, 4});
    Expect(AddSquare(a, b), dtype, {2, 2}, {10, 15, 16, 21});
    Expect(Clip(a, 7, b + 8), dtype, {2, 2}, {7, 7, 10, 11});
    Expect(Square(b), dtype, {4, 9});
    Expect(Less(b, 3), kBool, {1, 0});
  }
}

TEST_P(PointwiseTest, IntegersWrapAndNeverTrap) {
  constexpr int32_t kLeast = std::numeric_limits<int32_t>::min();
  const Tensor a = In(kI32, {-7, 7, -7, 6, 5, kLeast});
  const Tensor b = In(kI32, {2, -2, -2, -3, 0, -1});
  Expect(a / b, kI32, {-3, -3, 3, -2, 0, kLeast});
  Expect(Mod(a, b), kI32, {1, -1, -1, 0, 0, 0});
  Expect(Fmod(a, b), kI32, {-1, 1, -1, 0, 0, 0});
  Expect(Pow(a, b), kI32, {49, 0, 0, 0, 1, 0});
  Expect(Abs(a), kI32, {7, 7, 7, 6, 5, kLeast});
  Expect(Sign(b), kI32, {1, -1, -1, -1, 0, -1});
  Expect(Relu(Round(b)), kI32, {2, 0, 0, 0, 0, 0});
  Expect(In(kI8, {127, -128}) + 1, kI8, {-128, -127});
  Expect(-In(kU8, {0, 1}), kU8, {0, 255});
  Expect(Mod(In(kU8, {250}), 7), kU8, {5});
  Expect(In(kI64, {(int64_t{1} << 53) + 1}) + 2, kI64, {(int64_t{1} << 53) + 3});
}

TEST_P(PointwiseTest, FloatEdges) {
  const Tensor x = In(kF32, {-2.5, -0.5, -0.0, 0.5, 3.5, kInf, kNan});
  Expect(Round(x), kF32, {-2, -0.0, -0.0, 0, 4, kInf, kNan});
  Expect(Floor(x), kF32, {-3, -1, -0.0, 0, 3, kInf, kNan});
  Expect(Ceil(x), kF32, {-2, -0.0, -0.0, 1, 4, kInf, kNan});
  Expect(Sign(x), kF32, {-1, -1, -0.0, 1, 1, 1, kNan});
  Expect(Fmod(x, 2), kF32, {-0.5, -0.5, -0.0, 0.5, 1.5, kNan, kNan});
  Expect(Mod(x, 2), kF32, {1.5, 1.5, 0, 0.5, 1.5, kNan, kNan});
  Expect(Mod(x, -0.5), kF32, {-0.0, -0.0, -0.0, -0.0, -0.0, kNan, kNan});
  Expect(Maximum(x, 0), kF32, {0, 0, 0, 0.5, 3.5, kInf, kNan});
  Expect(Minimum(x, 0), kF32, {-2.5, -0.5, -0.0, 0, 0, 0, kNan});
  Expect(Maximum(1, x, {.propagate_nan = false}), kF32, {1, 1, 1, 1, 3.5, kInf, 1});
  Expect(Minimum(x, -1, {.propagate_nan = false}), kF32, {-2.5, -1, -1, -1, -1, -1, -1});
  Expect(Clip(x, -1, kInf), kF32, {-1, -0.5, -0.0, 0.5, 3.5, kInf, kNan});
  Expect(IsNan(x), kBool, {0, 0, 0, 0, 0, 0, 1});
  Expect(IsInf(-x), kBool, {0, 0, 0, 0, 0, 1, 0});
  Expect(IsFinite(x), kBool, {1, 1, 1, 1, 1, 0, 0});
}

TEST_P(PointwiseTest, ReluIsPiecewise) {
  const Tensor x = In(kF32, {-kInf, -5, -1, 2, 6, 100, kInf, kNan});
  ReluOptions options{.lower_clip = -1, .upper_clip = 6, .lower_clip_slope = 0.25};
  Expect(Relu(x), kF32, {0, 0, 0, 2, 6, 100, kInf, kNan});
  Expect(Relu(x, {.upper_clip = 6, .propagate_nan = false}), kF32, {0, 0, 0, 2, 6, 6, 6, 0});
  Expect(Relu(x, {.upper_clip = std::numeric_limits<float>::max(), .lower_clip_slope = 2}), kF32,
         {-kInf, -10, -2, 2, 6, 100, kInf, kNan});
  Expect(Relu(x, options), kF32, {-kInf, -2, -1, 2, 6, 6, 6, kNan});
  Expect(ReluBackward(8, x, options), kF32, {2, 2, 2, 8, 0, 0, 0, 8});
  Expect(ReluBackward(kInf, x, {.upper_clip = 6}), kF32, {0, 0, 0, kInf, 0, 0, 0, kInf});
  Expect(ReluBackward(3, x, {.lower_clip = -kInf}), kF32, {3, 3, 3, 3, 3, 3, 3, 3});
  options.propagate_nan = false;
  Expect(Relu(x, options), kF32, {-kInf, -2, -1, 2, 6, 6, 6, -1});
  Expect(ReluBackward(8, x, options), kF32, {2, 2, 2, 8, 0, 0, 0, 2});
}

TEST_P(PointwiseTest, ComparisonsAndLogic) {
  const Tensor a = In(kF16, {1, 2, 3, -0.0, kNan});
  const Tensor b = In(kF16, {2, 2, 2, 0, kNan});
  Expect(Equal(a, b), kBool, {0, 1, 0, 1, 0});
  Expect(NotEqual(a, b), kBool, {1, 0, 1, 0, 1});
  Expect(Less(a, b), kBool, {1, 0, 0, 0, 0});
  Expect(LessEqual(a, b), kBool, {1, 1, 0, 1, 0});
  Expect(Greater(a, b), kBool, {0, 0, 1, 0, 0});
  Expect(GreaterEqual(a, b, {.output_dtype = kF32}), kF32, {0, 1, 1, 1, 0});
  Expect(Greater(In(kU8, {0, 255}), -1), kBool, {1, 1});

  const Tensor p = In(kBool, {0, 0, 1, 1});
  const Tensor q = In(kBool, {0, 1, 0, 1});
  Expect(LogicalNot(p), kBool, {1, 1, 0, 0});
  Expect(LogicalAnd(p, q), kBool, {0, 0, 0, 1});
  Expect(LogicalOr(p, q), kBool, {0, 1, 1, 1});
  Expect(LogicalXor(p, q), kBool, {0, 1, 1, 0});
  Expect(Equal(p, q), kBool, {1, 0, 0, 1});
  Expect(Where(p, q, true), kBool, {1, 1, 0, 1});
  Expect(Where(p, In(kF16, {kNan, kNan, 1, 2}), -kInf), kF16, {-kInf, -kInf, 1, 2});
  Expect(Where(q, 2, 0.5, {.output_dtype = kBF16}), kBF16, {0.5, 2, 0.5, 2});
  Expect(Where(false, In(kI8, {1, 2}), 9), kI8, {9, 9});
  Expect(BinarySelect(In(kI64, {7}), 0, In(kF32, {0.25, -0.0, kNan})), kI64, {7, 0, 7});
}

TEST_P(PointwiseTest, ComputeAndOutputDTypes) {
  const Tensor x = In(kF32, {-1.5, 2.5, 2.7, 300, kNan});
  Expect(Cast(x, kI8), kI8, {-1, 2, 2, 127, 0});
  Expect(Identity(x, {.output_dtype = kI8}), kI8, {-2, 2, 3, 127, 0});
  Expect(Cast(x, kBool), kBool, {1, 1, 1, 1, 1});

  // 33 * 63 = 2079 lies halfway between two f16s.
  const Tensor half = In(kF16, {33});
  Expect(Mul(half, 63, {.output_dtype = kF32}), kF32, {2079});
  Expect(Mul(half, 63, {.compute_dtype = kF16, .output_dtype = kF32}), kF32, {2080});
  Expect(AddSquare(-2200, half + 14), kF16, {9});
  Expect(AddSquare(-2200, half + 14, {.compute_dtype = kF16}), kF16, {8});

  const Tensor whole = In(kI32, {7, 5});
  Expect(Div(whole, 2, {.compute_dtype = kF32}), kI32, {4, 2});
  Expect(Add(whole, half, {.compute_dtype = kF64}), kF64, {40, 38});
  Expect(Mul(In(kI8, {100}), 2, {.output_dtype = kI32}), kI32, {200});
  Expect(Mul(In(kI8, {100}), 2, {.compute_dtype = kF32}), kI8, {127});
}

TEST_P(PointwiseTest, SmallIntegersRoundOnceToHalves) {
  const auto through = [](const Tensor& x, DType half) { return Cast(Cast(x, half), kF32); };
  Expect(through(In(kU8, {0, 129, 255}), kBF16), kF32, {0, 129, 255});
  Expect(through(In(kI8, {-128, -127, 127}), kF16), kF32, {-128, -127, 127});
  Expect(through(In(DType::kI16, {257, 259, -2049}), kBF16), kF32, {256, 260, -2048});
}

TEST_P(PointwiseTest, AModeGetsItsParameters) {
  using enum PointwiseMode;
  const Tensor x = In(kF32, {-4, kNan});
  PointwiseOp op{.lower_clip = -2,
                 .upper_clip = 3,
                 .lower_clip_slope = 0.5,
                 .elu_alpha = 2,
                 .softplus_beta = -1,
                 .swish_beta = 0.25,
                 .axis = -1,
                 .propagate_nan = false,
                 .output_dtype = kF64};
  const auto declare = [&](PointwiseMode mode, const std::vector<Operand>& operands) {
    op.mode = mode;
    return Pointwise(op, operands);
  };
  Expect(declare(kReluFwd, {x}), kF64, {-3, -2});
  Expect(declare(kMax, {x, 1}), kF64, {1, 1});
  Expect(declare(kMod, {x, 3}), kF64, {-1, kNan});
  Expect(declare(kGenIndex, {x}), kF64, {0, 1});
  Expect(declare(kEluFwd, {x}), ValuesNear({-1.9633687, kNan}, {.relative = 1e-6}));
  Expect(declare(kSoftplusFwd, {x}), ValuesNear({-4.0181499, kNan}, {.relative = 1e-6}));
  Expect(declare(kSwishFwd, {x}), ValuesNear({-1.0757657, kNan}, {.relative = 1e-6}));
}

}  // namespace
}  // namespace fusegraph::test
