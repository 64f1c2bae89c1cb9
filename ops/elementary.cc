#include "fusegraph/ops/elementary.h"

#include <numbers>

#include "fusegraph/ops/internal/term_math.h"

namespace fusegraph {

using compose::Domain;
using compose::Elementwise;
using compose::Term;
using ir::ScalarOp;

namespace {

// From here on x * x + 1 is x * x, even in f64.
constexpr double kLarge = 0x1p28;

// sqrt(1 - x * x), without its cancellation near 1.
Term Cathetus(const Term& x) { return Sqrt((1 - x) * (1 + x)); }

// An odd function, from its values for magnitudes.
Term Odd(const Term& x, absl::FunctionRef<Term(const Term&)> of_magnitude) {
  const Term y = of_magnitude(Abs(x));
  return Where(x > 0, y, Where(x < 0, -y, x));
}

// exp(x) / 2, which is finite a little further than exp(x) is.
Term HalfExp(const Term& x) {
  const Term root = PreciseExp(0.5 * x);
  return 0.5 * root * root;
}

}  // namespace

Tensor Reciprocal(const Operand& x, const MathOptions& options) {
  return Elementwise("Reciprocal", Domain::kFloats, options, x,
                     [](const Term& x) { return 1 / x; });
}

Tensor Sqrt(const Operand& x, const MathOptions& options) {
  return Elementwise("Sqrt", Domain::kFloats, options, {x}, ScalarOp::kSqrt);
}

Tensor Rsqrt(const Operand& x, const MathOptions& options) {
  return Elementwise("Rsqrt", Domain::kFloats, options, x,
                     [](const Term& x) { return 1 / Sqrt(x); });
}

Tensor Exp(const Operand& x, const MathOptions& options) {
  return Elementwise("Exp", Domain::kFloats, options, x, [](const Term& x) { return Exp(x); });
}

Tensor Expm1(const Operand& x, const MathOptions& options) {
  return Elementwise("Expm1", Domain::kFloats, options, {x}, ScalarOp::kExpm1);
}

Tensor Log(const Operand& x, const MathOptions& options) {
  return Elementwise("Log", Domain::kFloats, options, {x}, ScalarOp::kLog);
}

Tensor Log1p(const Operand& x, const MathOptions& options) {
  return Elementwise("Log1p", Domain::kFloats, options, {x}, ScalarOp::kLog1p);
}

Tensor Erf(const Operand& x, const MathOptions& options) {
  return Elementwise("Erf", Domain::kFloats, options, {x}, ScalarOp::kErf);
}

Tensor Sin(const Operand& x, const MathOptions& options) {
  return Elementwise("Sin", Domain::kFloats, options, {x}, ScalarOp::kSin);
}

Tensor Cos(const Operand& x, const MathOptions& options) {
  return Elementwise("Cos", Domain::kFloats, options, {x}, ScalarOp::kCos);
}

Tensor Tan(const Operand& x, const MathOptions& options) {
  return Elementwise("Tan", Domain::kFloats, options, {x}, ScalarOp::kTan);
}

Tensor Atan(const Operand& x, const MathOptions& options) {
  return Elementwise("Atan", Domain::kFloats, options, x,
                     [](const Term& x) { return Term::Apply(ScalarOp::kAtan2, {x, 1}); });
}

Tensor Atan2(const Operand& y, const Operand& x, const MathOptions& options) {
  return Elementwise("Atan2", Domain::kFloats, options, {y, x}, ScalarOp::kAtan2);
}

Tensor Asin(const Operand& x, const MathOptions& options) {
  return Elementwise("Asin", Domain::kFloats, options, x,
                     [](const Term& x) { return Term::Apply(ScalarOp::kAtan2, {x, Cathetus(x)}); });
}

Tensor Acos(const Operand& x, const MathOptions& options) {
  return Elementwise("Acos", Domain::kFloats, options, x,
                     [](const Term& x) { return Term::Apply(ScalarOp::kAtan2, {Cathetus(x), x}); });
}

Tensor Sinh(const Operand& x, const MathOptions& options) {
  return Elementwise("Sinh", Domain::kFloats, options, x, [](const Term& x) {
    return Odd(x, [](const Term& a) {
      const Term t = Expm1(a);
      return Where(a > 20, HalfExp(a), 0.5 * (t + t / (t + 1)));
    });
  });
}

Tensor Cosh(const Operand& x, const MathOptions& options) {
  return Elementwise("Cosh", Domain::kFloats, options, x, [](const Term& x) {
    const Term half = HalfExp(Abs(x));
    return half + 0.25 / half;
  });
}

Tensor Asinh(const Operand& x, const MathOptions& options) {
  return Elementwise("Asinh", Domain::kFloats, options, x, [](const Term& x) {
    return Odd(x, [](const Term& a) {
      return Where(a > kLarge, Log(a) + std::numbers::ln2,
                   Log1p(a + a * a / (1 + Sqrt(1 + a * a))));
    });
  });
}

Tensor Acosh(const Operand& x, const MathOptions& options) {
  return Elementwise("Acosh", Domain::kFloats, options, x, [](const Term& x) {
    const Term t = x - 1;
    return Where(x > kLarge, Log(x) + std::numbers::ln2, Log1p(t + Sqrt(t) * Sqrt(t + 2)));
  });
}

Tensor Atanh(const Operand& x, const MathOptions& options) {
  return Elementwise("Atanh", Domain::kFloats, options, x, [](const Term& x) {
    return Odd(x, [](const Term& a) { return 0.5 * Log1p(2 * a / (1 - a)); });
  });
}

}  // namespace fusegraph
