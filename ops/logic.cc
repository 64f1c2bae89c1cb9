#include "fusegraph/ops/logic.h"

#include <limits>

#include "fusegraph/graph/ir/primitives.h"
#include "fusegraph/ops/internal/term_math.h"

namespace fusegraph {
namespace {

using compose::Domain;
using compose::Elementwise;
using compose::Term;
using ir::ScalarOp;

// Picks `a` wherever `predicate` is not zero.
Tensor Select(ir::OpScope& op, const Operand& predicate, const Operand& a, const Operand& b,
              const MathOptions& options) {
  const Shape dims = compose::CommonShape(op, {predicate, a, b});
  compose::Formula formula(op, Domain::kAny, {a, b}, options);
  const Term if_true = formula.Held(formula.Read(a));
  const Term if_false = formula.Held(formula.Read(b));
  if (const Scalar* literal = predicate.literal()) {
    return formula.Finish(literal->ToDouble() != 0 ? if_true : if_false, dims);
  }
  const Term holds = formula.Adopt(AddCast(op, *predicate.tensor(), DType::kBool));
  return formula.Finish(Where(holds, if_true, if_false), dims);
}

}  // namespace

Tensor Equal(const Operand& a, const Operand& b, const MathOptions& options) {
  return Elementwise("Equal", Domain::kCompared, options, {a, b}, ScalarOp::kEqual);
}

Tensor NotEqual(const Operand& a, const Operand& b, const MathOptions& options) {
  return Elementwise("NotEqual", Domain::kCompared, options, {a, b}, ScalarOp::kNotEqual);
}

Tensor Less(const Operand& a, const Operand& b, const MathOptions& options) {
  return Elementwise("Less", Domain::kCompared, options, {a, b}, ScalarOp::kLess);
}

Tensor LessEqual(const Operand& a, const Operand& b, const MathOptions& options) {
  return Elementwise("LessEqual", Domain::kCompared, options, {a, b}, ScalarOp::kLessEqual);
}

Tensor Greater(const Operand& a, const Operand& b, const MathOptions& options) {
  return Elementwise("Greater", Domain::kCompared, options, a, b,
                     [](const Term& a, const Term& b) { return a > b; });
}

Tensor GreaterEqual(const Operand& a, const Operand& b, const MathOptions& options) {
  return Elementwise("GreaterEqual", Domain::kCompared, options, a, b,
                     [](const Term& a, const Term& b) { return a >= b; });
}

Tensor IsNan(const Operand& x, const MathOptions& options) {
  return Elementwise("IsNan", Domain::kFloats, options, x, [](const Term& x) { return IsNan(x); });
}

Tensor IsInf(const Operand& x, const MathOptions& options) {
  return Elementwise("IsInf", Domain::kFloats, options, x, [](const Term& x) {
    return Abs(x) == std::numeric_limits<double>::infinity();
  });
}

Tensor IsFinite(const Operand& x, const MathOptions& options) {
  return Elementwise("IsFinite", Domain::kFloats, options, x,
                     [](const Term& x) { return IsFinite(x); });
}

Tensor LogicalNot(const Operand& x, const MathOptions& options) {
  return Elementwise("LogicalNot", Domain::kBools, options, x, [](const Term& x) { return x ^ 1; });
}

Tensor LogicalAnd(const Operand& a, const Operand& b, const MathOptions& options) {
  return Elementwise("LogicalAnd", Domain::kBools, options, {a, b}, ScalarOp::kAnd);
}

Tensor LogicalOr(const Operand& a, const Operand& b, const MathOptions& options) {
  return Elementwise("LogicalOr", Domain::kBools, options, {a, b}, ScalarOp::kOr);
}

Tensor LogicalXor(const Operand& a, const Operand& b, const MathOptions& options) {
  return Elementwise("LogicalXor", Domain::kBools, options, {a, b}, ScalarOp::kXor);
}

Tensor Where(const Operand& condition, const Operand& a, const Operand& b,
             const MathOptions& options) {
  ir::OpScope op("Where", {condition, a, b});
  if (const Scalar* literal = condition.literal()) {
    CheckLiteralFits(op, *literal, DType::kBool);
  } else if (condition.tensor()->dtype() != DType::kBool) {
    return op.Fail("the condition must be a bool");
  }
  return Select(op, condition, a, b, options);
}

Tensor BinarySelect(const Operand& a, const Operand& b, const Operand& predicate,
                    const MathOptions& options) {
  ir::OpScope op("BinarySelect", {a, b, predicate});
  return Select(op, predicate, a, b, options);
}

}  // namespace fusegraph
