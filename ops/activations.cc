#include "fusegraph/ops/activations.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "fusegraph/graph/ir/element.h"
#include "fusegraph/graph/ir/gelu.h"
#include "fusegraph/ops/internal/term_math.h"

namespace fusegraph {
namespace {

using compose::Domain;
using compose::Elementwise;
using compose::Formula;
using compose::MathOptionsOf;
using compose::Term;
using ir::kGeluCubic;
using ir::kGeluFlat;
using ir::kGeluLinear;

constexpr double kInverseSqrt2Pi = std::numbers::inv_sqrtpi / std::numbers::sqrt2;

// Beyond this the sigmoid is flat even in f64. Clamping there turns the 0 * inf of a limit into 0.
constexpr double kSigmoidFlat = 1000;

Term Clamp(const Term& x, double bound) { return Minimum(Maximum(x, -bound), bound); }

// `coefficients` start with the highest power's.
Term Horner(const Term& x, absl::Span<const double> coefficients) {
  Term sum = coefficients.front();
  for (const double coefficient : coefficients.subspan(1)) sum = sum * x + coefficient;
  return sum;
}

// Relu's parameters in the compute type. One that has no effect is absent.
struct ReluTerms {
  std::optional<Term> lower;
  std::optional<Term> upper;
  std::optional<Term> slope;
  bool skips_nan = false;
};

ReluTerms ReadRelu(Formula& formula, const ReluOptions& options) {
  if (!(options.lower_clip <= options.upper_clip)) {
    formula.op().Fail(absl::StrCat("lower_clip ", options.lower_clip,
                                   " must be at most upper_clip ", options.upper_clip));
  }
  // As in cuDNN, the largest finite number stands for no clip.
  const double unbounded =
      ir::LargestFinite(formula.compute_dtype() == DType::kF64 ? DType::kF64 : DType::kF32);
  ReluTerms relu{.skips_nan = !options.propagate_nan && IsFloat(formula.compute_dtype())};
  if (options.lower_clip > -unbounded || relu.skips_nan)
    relu.lower = formula.Read(options.lower_clip);
  if (options.upper_clip < unbounded) relu.upper = formula.Read(options.upper_clip);
  if (options.lower_clip > -unbounded && options.lower_clip_slope != 0) {
    relu.slope = formula.Read(options.lower_clip_slope);
  }
  return relu;
}

// sigmoid(z) * sigmoid(-z), written so that neither tail cancels.
Term SigmoidSlope(const Term& z) {
  const Term decay = Exp(-Abs(z));
  const Term sum = 1 + decay;
  return decay / (sum * sum);
}

// The derivative of x * sigmoid(z), given x * dz/dx. It crosses zero, so its exp is precise.
Term GateSlope(const Term& z, const Term& x_dz) {
  const Term decay = PreciseExp(-Abs(z));
  const Term larger = 1 / (1 + decay);
  const Term smaller = decay * larger;
  return Where(z < 0, smaller, larger) + x_dz * (smaller * larger);
}

// GELU's derivative g for a 16-bit result. Its two terms cancel near -kRoot, so that root is
// factored out: g(-a) = exp(-a^2 / 2) * (kRoot - a) * Q(a) for a >= 0, and g(a) = 1 - g(-a). Q is a
// minimax fit, with a relative error of 9.4e-5, up to where g is below 2e-12.
Term FastGeluSlope(const Term& x) {
  constexpr double kRoot = 0.7517915246935647;
  constexpr double kFitEnd = 7.5;
  constexpr double kQ[] = {4.4297793e-07, -1.5521634e-05, 0.00023214358, -0.0019507983, 0.010272466,
                           -0.036238408,  0.091207779,    -0.1751378,    0.66501579};
  const Term a = Minimum(Abs(x), kFitEnd);
  const Term left = Exp(-0.5 * x * x) * ((kRoot - a) * Horner(a, kQ));
  return Where(x < 0, left, 1 - left);
}

}  // namespace

Tensor Relu(const Operand& x, const ReluOptions& options) {
  return Elementwise("Relu", Domain::kNumbers, MathOptionsOf(options), x, [&](const Term& x) {
    const auto [lower, upper, slope, skips_nan] = ReadRelu(x.formula(), options);
    if (!lower || !slope) {
      const Term raised = lower ? Maximum(x, *lower, !skips_nan) : x;
      return upper ? Minimum(raised, *upper) : raised;
    }
    const Term below = IsLiteral(*lower, 0) ? *slope * x : *lower + *slope * (x - *lower);
    const Term y = Where(x <= *lower, below, upper ? Minimum(x, *upper) : x);
    return skips_nan ? Where(IsNan(x), *lower, y) : y;
  });
}

Tensor ReluBackward(const Operand& dy, const Operand& x, const ReluOptions& options) {
  return Elementwise("ReluBackward", Domain::kNumbers, MathOptionsOf(options), dy, x,
                     [&](const Term& dy, const Term& x) {
                       const auto [lower, upper, slope, skips_nan] = ReadRelu(x.formula(), options);
                       Term above = upper ? Where(x >= *upper, 0, dy) : dy;
                       if (!lower) return above;
                       const Term below = slope ? *slope * dy : 0;
                       return skips_nan ? Where(x > *lower, above, below)
                                        : Where(x <= *lower, below, above);
                     });
}

Tensor Tanh(const Operand& x, const MathOptions& options) {
  return Elementwise("Tanh", Domain::kFloats, options, x, [](const Term& x) { return Tanh(x); });
}

Tensor TanhBackward(const Operand& dy, const Operand& x, const MathOptions& options) {
  return Elementwise("TanhBackward", Domain::kFloats, options, dy, x,
                     [](const Term& dy, const Term& x) { return dy * (4 * SigmoidSlope(2 * x)); });
}

Tensor Sigmoid(const Operand& x, const MathOptions& options) {
  return Elementwise("Sigmoid", Domain::kFloats, options, x,
                     [](const Term& x) { return Sigmoid(x); });
}

Tensor SigmoidBackward(const Operand& dy, const Operand& x, const MathOptions& options) {
  return Elementwise("SigmoidBackward", Domain::kFloats, options, dy, x,
                     [](const Term& dy, const Term& x) { return dy * SigmoidSlope(x); });
}

Tensor Elu(const Operand& x, const EluOptions& options) {
  return Elementwise("Elu", Domain::kFloats, MathOptionsOf(options), x,
                     [&](const Term& x) { return Where(x > 0, x, options.alpha * Expm1(x)); });
}

Tensor EluBackward(const Operand& dy, const Operand& x, const EluOptions& options) {
  return Elementwise("EluBackward", Domain::kFloats, MathOptionsOf(options), dy, x,
                     [&](const Term& dy, const Term& x) {
                       return Where(x > 0, dy, dy * (options.alpha * Exp(x)));
                     });
}

Tensor Gelu(const Operand& x, const MathOptions& options) {
  return Elementwise("Gelu", Domain::kFloats, options, x,
                     [](const Term& x) { return Maximum(x, -kGeluFlat) * NormalCdf(x); });
}

Tensor GeluBackward(const Operand& dy, const Operand& x, const MathOptions& options) {
  return Elementwise("GeluBackward", Domain::kFloats, options, dy, x,
                     [](const Term& dy, const Term& x) {
                       if (x.formula().fast()) return dy * FastGeluSlope(x);
                       const Term density = kInverseSqrt2Pi * Exp(-0.5 * x * x);
                       return dy * (NormalCdf(x) + Clamp(x, kGeluFlat) * density);
                     });
}

Tensor GeluTanh(const Operand& x, const MathOptions& options) {
  return Elementwise("GeluTanh", Domain::kFloats, options, x, [](const Term& x) {
    return Maximum(x, -kGeluFlat) * Sigmoid(x * (kGeluLinear + kGeluCubic * (x * x)));
  });
}

Tensor GeluTanhBackward(const Operand& dy, const Operand& x, const MathOptions& options) {
  return Elementwise("GeluTanhBackward", Domain::kFloats, options, dy, x,
                     [](const Term& dy, const Term& unclamped) {
                       const Term x = Clamp(unclamped, kGeluFlat);
                       const Term cubic = x * (kGeluCubic * (x * x));
                       const Term z = kGeluLinear * x + cubic;
                       return dy * GateSlope(z, z + 2 * cubic);
                     });
}

Tensor Softplus(const Operand& x, const SoftplusOptions& options) {
  return Elementwise("Softplus", Domain::kFloats, MathOptionsOf(options), x, [&](const Term& x) {
    const Term ramp = options.beta < 0 ? Minimum(x, 0) : Maximum(x, 0);
    return ramp + Log1p(Exp(-Abs(options.beta * x))) * (1 / options.beta);
  });
}

Tensor SoftplusBackward(const Operand& dy, const Operand& x, const SoftplusOptions& options) {
  return Elementwise("SoftplusBackward", Domain::kFloats, MathOptionsOf(options), dy, x,
                     [&](const Term& dy, const Term& x) { return dy * Sigmoid(options.beta * x); });
}

Tensor Swish(const Operand& x, const SwishOptions& options) {
  return Elementwise("Swish", Domain::kFloats, MathOptionsOf(options), x, [&](const Term& x) {
    // Finite on the side where the sigmoid vanishes.
    const double largest = ir::LargestFinite(x.formula().compute_dtype());
    const Term factor = options.beta < 0 ? Minimum(x, largest) : Maximum(x, -largest);
    return factor * Sigmoid(options.beta * x);
  });
}

Tensor SwishBackward(const Operand& dy, const Operand& x, const SwishOptions& options) {
  return Elementwise("SwishBackward", Domain::kFloats, MathOptionsOf(options), dy, x,
                     [&](const Term& dy, const Term& x) {
                       const Term z = Clamp(options.beta * x, kSigmoidFlat);
                       return dy * GateSlope(z, z);
                     });
}

}  // namespace fusegraph
