#include "fusegraph/ops/arithmetic.h"

#include <limits>
#include <string_view>

#include "fusegraph/graph/ir/primitives.h"
#include "fusegraph/ops/internal/term_math.h"

namespace fusegraph {
namespace {

using compose::Domain;
using compose::Elementwise;
using compose::MathOptionsOf;
using compose::Term;
using ir::ScalarOp;
using Role = compose::Formula::Role;

Term Held(const Term& term, Role role = Role::kValue) { return term.formula().Held(term, role); }

Tensor ToWhole(std::string_view type, ScalarOp rounding, const Operand& x,
               const MathOptions& options) {
  return Elementwise(type, Domain::kNumbers, options, x, [&](const Term& x) {
    return IsFloat(x.formula().compute_dtype()) ? Term::Apply(rounding, {x}) : x;
  });
}

}  // namespace

Tensor Cast(const Operand& x, DType dtype) {
  ir::OpScope op("Cast", {x});
  return op.ok() ? AddCast(op, *x.tensor(), dtype) : op.Invalid();
}

Tensor Identity(const Operand& x, const MathOptions& options) {
  return Elementwise("Identity", Domain::kAny, options, x, [](const Term& x) { return x; });
}

Tensor Neg(const Operand& x, const MathOptions& options) {
  return Elementwise("Neg", Domain::kNumbers, options, {x}, ScalarOp::kNeg);
}

Tensor Abs(const Operand& x, const MathOptions& options) {
  return Elementwise("Abs", Domain::kNumbers, options, {x}, ScalarOp::kAbs);
}

Tensor Square(const Operand& x, const MathOptions& options) {
  return Elementwise("Square", Domain::kNumbers, options, x, [](const Term& x) { return x * x; });
}

Tensor Sign(const Operand& x, const MathOptions& options) {
  return Elementwise("Sign", Domain::kNumbers, options, x,
                     [](const Term& x) { return Where(x > 0, 1, Where(x < 0, -1, x)); });
}

Tensor Floor(const Operand& x, const MathOptions& options) {
  return ToWhole("Floor", ScalarOp::kFloor, x, options);
}

Tensor Ceil(const Operand& x, const MathOptions& options) {
  return ToWhole("Ceil", ScalarOp::kCeil, x, options);
}

Tensor Round(const Operand& x, const MathOptions& options) {
  return ToWhole("Round", ScalarOp::kRound, x, options);
}

Tensor Add(const Operand& a, const Operand& b, const MathOptions& options) {
  return Elementwise("Add", Domain::kWrapping, options, a, b, [](const Term& a, const Term& b) {
    return Term::Apply(ScalarOp::kAdd, {Held(a), Held(b)});
  });
}

Tensor Sub(const Operand& a, const Operand& b, const MathOptions& options) {
  return Elementwise("Sub", Domain::kWrapping, options, a, b, [](const Term& a, const Term& b) {
    return Term::Apply(ScalarOp::kSub, {Held(a), Held(b)});
  });
}

Tensor Mul(const Operand& a, const Operand& b, const MathOptions& options) {
  return Elementwise("Mul", Domain::kWrapping, options, a, b, [](const Term& a, const Term& b) {
    return Term::Apply(ScalarOp::kMul, {Held(a, Role::kFactor), Held(b, Role::kFactor)});
  });
}

Tensor AddSquare(const Operand& a, const Operand& b, const MathOptions& options) {
  return Elementwise("AddSquare", Domain::kWrapping, options, a, b,
                     [](const Term& a, const Term& b) { return Held(a) + b * b; });
}

Tensor Div(const Operand& a, const Operand& b, const MathOptions& options) {
  return Elementwise("Div", Domain::kTruncating, options, {a, b}, ScalarOp::kDiv);
}

Tensor Mod(const Operand& a, const Operand& b, const MathOptions& options) {
  return Elementwise("Mod", Domain::kNumbers, options, a, b, [](const Term& a, const Term& b) {
    const Term rest = Term::Apply(ScalarOp::kRem, {a, b});
    const Term zero = IsFloat(a.formula().compute_dtype()) ? Where(b < 0, -0.0, 0.0) : Term(0);
    return Where(rest == 0, zero, Where((rest < 0) ^ (b < 0), rest + b, rest));
  });
}

Tensor Fmod(const Operand& a, const Operand& b, const MathOptions& options) {
  return Elementwise("Fmod", Domain::kNumbers, options, {a, b}, ScalarOp::kRem);
}

Tensor Pow(const Operand& base, const Operand& exponent, const MathOptions& options) {
  return Elementwise("Pow", Domain::kTruncating, options, base, exponent,
                     [](const Term& x, const Term& exponent) {
                       // As accurate as the primitive, at a small part of its cost.
                       if (IsLiteral(exponent, 2)) return x * x;
                       if (IsLiteral(exponent, 3)) return x * x * x;
                       return Term::Apply(ScalarOp::kPow, {x, exponent});
                     });
}

Tensor Minimum(const Operand& a, const Operand& b, const MinMaxOptions& options) {
  return Elementwise("Minimum", Domain::kNumbers, MathOptionsOf(options), a, b,
                     [&](const Term& a, const Term& b) {
                       return Minimum(Held(a, Role::kUpperBound), Held(b, Role::kUpperBound),
                                      options.propagate_nan);
                     });
}

Tensor Maximum(const Operand& a, const Operand& b, const MinMaxOptions& options) {
  return Elementwise("Maximum", Domain::kNumbers, MathOptionsOf(options), a, b,
                     [&](const Term& a, const Term& b) {
                       return Maximum(Held(a, Role::kLowerBound), Held(b, Role::kLowerBound),
                                      options.propagate_nan);
                     });
}

Tensor Clip(const Operand& x, const Operand& lower, const Operand& upper,
            const MinMaxOptions& options) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  ir::OpScope op("Clip", {x, lower, upper});
  const Shape dims = compose::CommonShape(op, {x, lower, upper});
  compose::Formula formula(op, Domain::kNumbers, {x, lower, upper}, MathOptionsOf(options));
  const bool propagate = options.propagate_nan;
  const Term low = Held(formula.Read(lower), Role::kLowerBound);
  const Term high = Held(formula.Read(upper), Role::kUpperBound);
  Term y = formula.Read(x);
  if (!propagate || !IsLiteral(low, -kInfinity)) y = Maximum(y, low, propagate);
  if (!propagate || !IsLiteral(high, kInfinity)) y = Minimum(y, high, propagate);
  return formula.Finish(y, dims);
}

Tensor operator-(const Operand& x) { return Neg(x); }
Tensor operator+(const Operand& a, const Operand& b) { return Add(a, b); }
Tensor operator-(const Operand& a, const Operand& b) { return Sub(a, b); }
Tensor operator*(const Operand& a, const Operand& b) { return Mul(a, b); }
Tensor operator/(const Operand& a, const Operand& b) { return Div(a, b); }

}  // namespace fusegraph
