#include "fusegraph/ops/internal/formula.h"

#include <cmath>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "fusegraph/graph/ir/element.h"
#include "fusegraph/graph/ir/primitives.h"
#include "fusegraph/graph/ir/shape.h"

namespace fusegraph::compose {
namespace {

using ir::ScalarOp;

// What `domain` asks for, if `dtype` is not in it.
std::optional<std::string_view> UnmetNeed(Domain domain, DType dtype) {
  if (domain == Domain::kBools && dtype != DType::kBool) return "bools";
  if (domain == Domain::kFloats && !IsFloat(dtype)) return "floats";
  const bool is_arithmetic =
      domain == Domain::kNumbers || domain == Domain::kWrapping || domain == Domain::kTruncating;
  if (is_arithmetic && dtype == DType::kBool) return "integers or floats";
  return std::nullopt;
}

bool ReturnsAnOperand(ScalarOp op) {
  return op == ScalarOp::kSelect || op == ScalarOp::kMin || op == ScalarOp::kMax ||
         op == ScalarOp::kMinNumber || op == ScalarOp::kMaxNumber;
}

Tensor DeclareElementwise(std::string_view type, Domain domain, const MathOptions& options,
                          absl::Span<const Operand> operands,
                          absl::FunctionRef<Term(absl::Span<const Term>)> body) {
  ir::OpScope op(type, operands);
  const Shape shape = CommonShape(op, operands);
  Formula formula(op, domain, operands, options);
  std::vector<Term> terms;
  for (const Operand& operand : operands) terms.push_back(formula.Read(operand));
  return formula.Finish(body(terms), shape);
}

}  // namespace

Tensor Term::tensor() const {
  if (!literal_) return tensor_;
  const DType dtype = formula_->compute_dtype();
  return formula_->op().Add(ir::Literal{literal_->As(dtype)}, ir::Widened(dtype), {});
}

Term Term::Apply(ScalarOp scalar_op, absl::Span<const Term> operands) {
  Formula& formula =
      absl::c_find_if(operands, [](const Term& term) { return term.formula_; })->formula();
  ir::OpScope& op = formula.op();

  std::vector<Operand> lowered;
  for (const Term& term : operands) {
    lowered.push_back(term.literal_ ? Operand(term.literal_->As(formula.compute_dtype()))
                                    : Operand(term.tensor_));
  }
  const auto values = absl::MakeSpan(lowered).subspan(scalar_op == ScalarOp::kSelect ? 1 : 0);
  if (absl::c_all_of(values, [](const Operand& value) { return value.literal(); })) {
    values[0] = formula.Read(values[0]).tensor();
  }
  for (Operand& value : values) {
    const bool is_bool = value.tensor() != nullptr && value.tensor()->dtype() == DType::kBool;
    if (is_bool && !InfoOf(scalar_op).accepts(DType::kBool)) {
      value = AddCast(op, *value.tensor(), DType::kI32);
    }
  }
  const Tensor result = AddMap(op, scalar_op, lowered);
  const bool exact = ReturnsAnOperand(scalar_op) || result.dtype() == DType::kBool;
  return exact ? formula.Adopt(result) : formula.Rounded(result);
}

Formula::Formula(ir::OpScope& op, Domain domain, absl::Span<const Operand> operands,
                 const MathOptions& options)
    : op_(op),
      output_dtype_(options.output_dtype),
      has_compute_dtype_(options.compute_dtype.has_value()) {
  std::optional<DType> shared;
  bool mixed = false;
  for (const Operand& operand : operands) {
    if (operand.tensor() == nullptr) continue;
    mixed |= shared && shared != operand.tensor()->dtype();
    shared = operand.tensor()->dtype();
  }
  if (mixed && !options.compute_dtype) {
    op.Fail("the dtypes differ; Cast an operand, or give a compute_dtype");
  }
  if (mixed || !shared) shared = options.compute_dtype ? options.compute_dtype : output_dtype_;
  if (!shared) {
    op.Fail("literals have no dtype; give an output_dtype");
    return;
  }
  const DType compute_dtype = options.compute_dtype.value_or(ir::Widened(*shared));
  for (const DType dtype : {compute_dtype, output_dtype_.value_or(*shared)}) {
    if (!op.Check(ir::CheckShape(dtype, {}))) return;
  }
  if (const auto need = UnmetNeed(domain, compute_dtype)) {
    op.Fail(absl::StrCat("it computes in ", *need, ", not ",
                         options.compute_dtype.value_or(*shared),
                         "; Cast the operands, or give such a compute_dtype"));
  }
  compute_dtype_ = compute_dtype;
  value_dtype_ = options.compute_dtype || domain == Domain::kCompared ? compute_dtype : *shared;
  default_output_dtype_ = *shared;
  refuses_real_literals_ =
      !has_compute_dtype_ && IsInteger(compute_dtype) &&
      (domain == Domain::kTruncating || (domain == Domain::kWrapping && compute_dtype != *shared));
}

bool Formula::fast() const {
  return compute_dtype_ == DType::kF32 && ir::IsHalf(output_dtype_.value_or(default_output_dtype_));
}

Term Formula::Read(const Operand& operand) {
  if (const Tensor* tensor = operand.tensor()) return Rounded(*tensor);
  const Scalar literal = *operand.literal();
  if (!IsFloat(value_dtype_)) CheckLiteralFits(op_, literal, value_dtype_);
  if (refuses_real_literals_ && !literal.is_integer()) {
    op_.Fail(absl::StrCat("the literal is a float, but the op would compute in ", value_dtype_,
                          "; Cast the tensor to a float, or write an integer"));
  }
  Term term = Adopt({});
  term.literal_ = literal.As(compute_dtype_);
  term.as_written_ = literal;
  return term;
}

Term Formula::Held(const Term& term, Role role) {
  const DType dtype = output_dtype_.value_or(default_output_dtype_);
  if (!term.literal_ || has_compute_dtype_ || !IsFloat(dtype)) return term;
  const double value = term.as_written_.ToDouble();
  int exponent = 0;
  // A small factor is applied in the compute type. A power of two is a deliberate change of scale.
  const bool only_scales = std::abs(value) < 1 || std::abs(std::frexp(value, &exponent)) == 0.5;
  const bool is_harmless = (role == Role::kFactor && only_scales) ||
                           (role == Role::kLowerBound && value < -1) ||
                           (role == Role::kUpperBound && value > 1);
  if (!is_harmless) CheckLiteralFits(op_, term.as_written_, dtype);
  return term;
}

Term Formula::Adopt(const Tensor& tensor) {
  Term term;
  term.formula_ = this;
  term.tensor_ = tensor;
  return term;
}

Term Formula::Rounded(const Tensor& tensor) {
  const bool only_widens = ir::Widened(tensor.dtype()) == compute_dtype_;
  const Tensor narrow = only_widens ? tensor : AddCast(op_, tensor, compute_dtype_);
  Term term = Adopt(AddCast(op_, narrow, ir::Widened(compute_dtype_)));
  term.unwidened_ = narrow;
  return term;
}

Tensor Formula::Finish(const Term& result) { return Finish(result, result.tensor_.shape()); }

Tensor Formula::Finish(const Term& result, const Shape& shape) {
  Tensor value = result.tensor_;
  const DType dtype =
      output_dtype_.value_or(value.dtype() == DType::kBool ? DType::kBool : default_output_dtype_);
  if (result.literal_) {
    Scalar literal = result.literal_->As(compute_dtype_);
    if (IsFloat(compute_dtype_) && IsInteger(dtype)) literal = std::nearbyint(literal.ToDouble());
    return op_.Add(ir::Literal{literal.As(dtype)}, dtype, shape);
  }
  if (result.unwidened_.valid() && result.unwidened_.dtype() == dtype) {
    value = result.unwidened_;
  } else if (IsFloat(value.dtype()) && IsInteger(dtype)) {
    value = AddMap(op_, ScalarOp::kRound, {value});
  }
  return AddBroadcast(op_, AddCast(op_, value, dtype), shape);
}

Shape CommonShape(ir::OpScope& op, absl::Span<const Operand> operands) {
  Shape shape;
  for (const Operand& operand : operands) {
    if (const Tensor* tensor = operand.tensor())
      shape = BroadcastShapes(op, shape, tensor->shape());
  }
  return shape;
}

Tensor Elementwise(std::string_view type, Domain domain, const MathOptions& options,
                   const Operand& x, absl::FunctionRef<Term(const Term&)> body) {
  return DeclareElementwise(type, domain, options, {x},
                            [&](absl::Span<const Term> terms) { return body(terms[0]); });
}

Tensor Elementwise(std::string_view type, Domain domain, const MathOptions& options,
                   const Operand& a, const Operand& b,
                   absl::FunctionRef<Term(const Term&, const Term&)> body) {
  return DeclareElementwise(type, domain, options, {a, b},
                            [&](absl::Span<const Term> terms) { return body(terms[0], terms[1]); });
}

Tensor Elementwise(std::string_view type, Domain domain, const MathOptions& options,
                   absl::Span<const Operand> operands, ScalarOp scalar_op) {
  return DeclareElementwise(type, domain, options, operands, [&](absl::Span<const Term> terms) {
    return Term::Apply(scalar_op, terms);
  });
}

}  // namespace fusegraph::compose
