#include "fusegraph/ops/internal/term_reductions.h"

#include <limits>

#include "fusegraph/graph/ir/primitives.h"
#include "fusegraph/ops/internal/term_math.h"

namespace fusegraph::compose {
namespace {

using ir::ScalarOp;

Term Accumulate(ScalarOp combiner, const Term& x, const std::vector<int>& axes) {
  return x.formula().Rounded(Fold(x.formula().op(), combiner, x.tensor(), axes));
}

// One step, since a narrow type that holds the mean may hold neither the sum nor the count.
Term Mean(const Term& x, const std::vector<int>& axes) {
  ir::OpScope& op = x.formula().op();
  Tensor terms = x.tensor();
  if (!IsFloat(terms.dtype())) terms = AddCast(op, terms, DType::kI64);
  const Operand count = SizeOperand(op, CountAlong(terms.shape(), axes), terms.dtype());
  return x.formula().Rounded(
      AddMap(op, ScalarOp::kDiv, {Fold(op, ScalarOp::kAdd, terms, axes), count}));
}

// In f64, so that whether a product overflows on its way hardly depends on the order of its terms.
Term Product(const Term& x, const std::vector<int>& axes) {
  ir::OpScope& op = x.formula().op();
  const DType dtype = x.tensor().dtype();
  if (dtype != DType::kF32) return Accumulate(ScalarOp::kMul, x, axes);
  const Tensor wide = Fold(op, ScalarOp::kMul, AddCast(op, x.tensor(), DType::kF64), axes);
  return x.formula().Rounded(AddCast(op, wide, dtype));
}

// kMin or kMax of one element or more.
Term ExtremeOfSome(ScalarOp combiner, const Term& x, const std::vector<int>& axes,
                   bool propagate_nan) {
  Formula& formula = x.formula();
  ir::OpScope& op = formula.op();
  const Tensor values = x.tensor();
  if (propagate_nan || !IsFloat(values.dtype())) return Accumulate(combiner, x, axes);

  // As with fmin and fmax, NaN remains where there is nothing else.
  const Term is_nan = IsNan(x);
  const Term all_nan =
      formula.Adopt(AddCast(op, Fold(op, ScalarOp::kMin, is_nan.tensor(), axes), DType::kBool));
  const Term numbers = Where(is_nan, ir::IdentityOf(combiner, DType::kF64).ToDouble(), x);
  return Where(all_nan, std::numeric_limits<double>::quiet_NaN(),
               Accumulate(combiner, numbers, axes));
}

Term Extreme(ScalarOp combiner, const Term& x, const std::vector<int>& axes, bool propagate_nan,
             Scalar of_nothing) {
  Formula& formula = x.formula();
  ir::OpScope& op = formula.op();
  const DType dtype = x.tensor().dtype();
  Shape shape = x.tensor().shape();
  const Dim count = CountAlong(shape, axes);
  const bool is_identity = propagate_nan && of_nothing.As(dtype) == ir::IdentityOf(combiner, dtype);
  if (count.min() > 0 || (count != 0 && is_identity))
    return ExtremeOfSome(combiner, x, axes, propagate_nan);
  for (const int axis : axes) shape[axis] = 1;
  const Tensor nothing = op.Add(ir::Literal{of_nothing.As(dtype)}, dtype, shape);
  if (count == 0) return formula.Adopt(nothing);
  const Tensor some = AddCast(op, ExtremeOfSome(combiner, x, axes, propagate_nan).tensor(), dtype);
  return formula.Adopt(
      AddMap(op, ScalarOp::kSelect, {AddSize(op, count, DType::kBool), some, nothing}));
}

// Of the values themselves: the limits of the i32 that narrow integers reduce in would wrap.
Scalar LimitOf(ScalarOp combiner, DType dtype) {
  return dtype == DType::kBool ? Scalar(combiner == ScalarOp::kMin)
                               : ir::IdentityOf(combiner, dtype);
}

}  // namespace

Dim CountAlong(const Shape& shape, const std::vector<int>& axes) {
  Dim count = 1;
  for (const int axis : axes) count = count * shape[axis];
  return count;
}

Term Reduce(ReduceTensorMode mode, const Term& x, const std::vector<int>& axes,
            bool propagate_nan) {
  Formula& formula = x.formula();
  const auto extreme = [&](ScalarOp combiner) {
    return Extreme(combiner, x, axes, propagate_nan, LimitOf(combiner, formula.value_dtype()));
  };
  if (!formula.op().ok()) return x;
  switch (mode) {
    case ReduceTensorMode::kAdd:
      return Accumulate(ScalarOp::kAdd, x, axes);
    case ReduceTensorMode::kMul:
      return Product(x, axes);
    case ReduceTensorMode::kMin:
      return extreme(ScalarOp::kMin);
    case ReduceTensorMode::kMax:
      return extreme(ScalarOp::kMax);
    case ReduceTensorMode::kAmax:
      return Extreme(ScalarOp::kMax, Abs(x), axes, propagate_nan, 0);
    case ReduceTensorMode::kAvg:
      return Mean(x, axes);
    case ReduceTensorMode::kNorm1:
      return Accumulate(ScalarOp::kAdd, Abs(x), axes);
    case ReduceTensorMode::kNorm2:
      return Sqrt(Accumulate(ScalarOp::kAdd, x * x, axes));
    case ReduceTensorMode::kMulNoZeros:
      return Product(Where(x == 0, 1, x), axes);
  }
  return formula.Adopt(formula.op().Fail("the mode is unknown"));
}

Tensor Fold(ir::OpScope& op, ScalarOp combiner, const Tensor& x, const std::vector<int>& axes) {
  Tensor terms = x.dtype() == DType::kBool ? AddCast(op, x, DType::kI32) : x;
  if (!op.ok()) return op.Invalid();
  if (axes.empty()) return terms;
  Shape dims = terms.shape();
  for (const int axis : axes) dims[axis] = 1;
  return op.Add(ir::Reduce{combiner, axes}, terms.dtype(), dims, {terms});
}

}  // namespace fusegraph::compose
