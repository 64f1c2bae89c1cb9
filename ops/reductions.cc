#include "fusegraph/ops/reductions.h"

#include <algorithm>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "fusegraph/graph/ir/primitives.h"
#include "fusegraph/ops/arithmetic.h"
#include "fusegraph/ops/concat.h"
#include "fusegraph/ops/control_flow.h"
#include "fusegraph/ops/indexing.h"
#include "fusegraph/ops/internal/arguments.h"
#include "fusegraph/ops/internal/coordinates.h"
#include "fusegraph/ops/internal/term_math.h"
#include "fusegraph/ops/internal/term_reductions.h"
#include "fusegraph/ops/logic.h"
#include "fusegraph/ops/views.h"

namespace fusegraph {
namespace {

using compose::Domain;
using compose::Formula;
using compose::MathOptionsOf;
using compose::Term;
using ir::OpScope;
using ir::ScalarOp;
using Mode = ReduceTensorMode;

// Declares an op that is `body` of the operand and its resolved axes.
Tensor Reduction(std::string_view type, Domain domain, const Operand& x, const Axes& axes,
                 const ReduceOptions& options,
                 absl::FunctionRef<Term(const Term&, const std::vector<int>&)> body) {
  OpScope op(type, {x});
  Formula formula(op, domain, {x}, MathOptionsOf(options));
  if (!op.ok()) return op.Invalid();
  const std::vector<int> resolved = compose::ResolveAxes(op, axes, x.tensor()->rank());
  Tensor result = formula.Finish(body(formula.Read(x), resolved));
  return options.keep_dims ? result : Squeeze(result, resolved);
}

Tensor Reduction(std::string_view type, Domain domain, Mode mode, const Operand& x,
                 const Axes& axes, const ReduceOptions& options) {
  return Reduction(type, domain, x, axes, options,
                   [&](const Term& x, const std::vector<int>& axes) {
                     return Reduce(mode, x, axes, options.propagate_nan);
                   });
}

// Of bools, or of integers that compute in a wider dtype.
bool IsNarrow(const Tensor* x) {
  if (x == nullptr || IsFloat(x->dtype())) return false;
  return x->dtype() == DType::kBool || ir::Widened(x->dtype()) != x->dtype();
}

// Totals of bools and narrow integers stay in their compute type, which by default is `wide`.
template <typename Options>
Options WithRoom(const Operand& x, DType wide, Options options) {
  if (IsNarrow(x.tensor())) {
    options.compute_dtype = options.compute_dtype.value_or(wide);
    if (!options.output_dtype) options.output_dtype = options.compute_dtype;
  }
  return options;
}

// The narrower of i32 and i64 that holds any sum of narrow elements of `x` along `axes`.
DType SumDType(const Operand& x, const Axes& axes) {
  const Tensor* tensor = x.tensor();
  if (!IsNarrow(tensor) || tensor->dtype() == DType::kU32) return DType::kI64;
  const Shape dims = tensor->shape();
  Dim count = dims.num_elements();
  if (const auto& list = axes.list()) {
    count = 1;
    for (int axis = 0; axis < tensor->rank(); ++axis) {
      const auto is_axis = [&](int given) {
        return given == axis || given == axis - tensor->rank();
      };
      if (std::ranges::any_of(*list, is_axis)) count = count * dims[axis];
    }
  }
  const int bits = tensor->dtype() == DType::kBool ? 0 : 8 * SizeOf(tensor->dtype());
  return compose::IndexDType(count * (int64_t{1} << bits));
}

DType ProdDType(const Operand& x) {
  return x.tensor() != nullptr && x.tensor()->dtype() == DType::kBool ? DType::kI32 : DType::kI64;
}

// Right for no elements too: the greatest of nothing is negative, and the least positive.
Tensor Quantifier(std::string_view type, ScalarOp combiner, const Operand& x, const Axes& axes,
                  const ReduceOptions& options) {
  return Reduction(type, Domain::kAny, x, axes, options,
                   [&](const Term& x, const std::vector<int>& axes) {
                     OpScope& op = x.formula().op();
                     const Tensor folded =
                         compose::Fold(op, combiner, AddCast(op, x.tensor(), DType::kBool), axes);
                     return x.formula().Adopt(AddMap(op, ScalarOp::kLess, {0, folded}));
                   });
}

// `scan` gives the inclusive results, forwards.
Tensor Cumulative(OpScope& op, const Operand& x, int axis, const CumSumOptions& options,
                  int identity, absl::FunctionRef<Tensor(const Tensor& terms, int axis)> scan) {
  Formula formula(op, Domain::kNumbers, {x}, MathOptionsOf(options));
  if (op.ok()) axis = compose::ResolveAxis(op, axis, x.tensor()->rank());
  if (!op.ok()) return op.Invalid();
  const Shape dims = x.tensor()->shape();
  const auto oriented = [&](const Tensor& t) { return options.reverse ? Flip(t, {axis}) : t; };

  Tensor terms = oriented(formula.Read(x).tensor());
  // A shift, since subtracting each element from its sum would cancel.
  if (options.exclusive) {
    Shape before(dims.size());
    Shape after(dims.size());
    before[axis] = Dim::Min(dims[axis], 1);
    after[axis] = -before[axis];
    terms = PadBy(terms, before, after, {.value = identity});
  }
  return op.ok() ? formula.Finish(formula.Rounded(oriented(scan(terms, axis)))) : op.Invalid();
}

}  // namespace

Tensor Sum(const Operand& x, const Axes& axes, const ReduceOptions& options) {
  return Reduction("Sum", Domain::kNumbers, Mode::kAdd, x, axes,
                   WithRoom(x, SumDType(x, axes), options));
}

Tensor Prod(const Operand& x, const Axes& axes, const ReduceOptions& options) {
  return Reduction("Prod", Domain::kNumbers, Mode::kMul, x, axes,
                   WithRoom(x, ProdDType(x), options));
}

Tensor ProdNoZeros(const Operand& x, const Axes& axes, const ReduceOptions& options) {
  return Reduction("ProdNoZeros", Domain::kNumbers, Mode::kMulNoZeros, x, axes,
                   WithRoom(x, ProdDType(x), options));
}

Tensor Mean(const Operand& x, const Axes& axes, const ReduceOptions& options) {
  return Reduction("Mean", Domain::kNumbers, Mode::kAvg, x, axes, options);
}

Tensor Min(const Operand& x, const Axes& axes, const ReduceOptions& options) {
  return Reduction("Min", Domain::kAny, Mode::kMin, x, axes, options);
}

Tensor Max(const Operand& x, const Axes& axes, const ReduceOptions& options) {
  return Reduction("Max", Domain::kAny, Mode::kMax, x, axes, options);
}

Tensor AbsMax(const Operand& x, const Axes& axes, const ReduceOptions& options) {
  return Reduction("AbsMax", Domain::kNumbers, Mode::kAmax, x, axes, options);
}

Tensor Norm1(const Operand& x, const Axes& axes, const ReduceOptions& options) {
  return Reduction("Norm1", Domain::kNumbers, Mode::kNorm1, x, axes,
                   WithRoom(x, SumDType(x, axes), options));
}

Tensor Norm2(const Operand& x, const Axes& axes, const ReduceOptions& options) {
  return Reduction("Norm2", Domain::kFloats, Mode::kNorm2, x, axes, options);
}

Tensor Any(const Operand& x, const Axes& axes, const ReduceOptions& options) {
  return Quantifier("Any", ScalarOp::kMax, x, axes, options);
}

Tensor All(const Operand& x, const Axes& axes, const ReduceOptions& options) {
  return Quantifier("All", ScalarOp::kMin, x, axes, options);
}

Tensor LogSumExp(const Operand& x, const Axes& axes, const ReduceOptions& options) {
  return Reduction("LogSumExp", Domain::kFloats, x, axes, options,
                   [](const Term& x, const std::vector<int>& axes) {
                     const Term greatest = Reduce(Mode::kMax, x, axes);
                     const Term shift = Where(IsFinite(greatest), greatest, 0);
                     return Log(Reduce(Mode::kAdd, PreciseExp(x - shift), axes)) + shift;
                   });
}

Tensor CumSum(const Operand& x, int axis, const CumSumOptions& options) {
  OpScope op("CumSum", {x});
  return Cumulative(op, x, axis, WithRoom(x, SumDType(x, {axis}), options), 0,
                    [&](const Tensor& terms, int along) {
                      return op.Add(ir::Scan{along}, terms.dtype(), terms.shape(), {terms});
                    });
}

// By Hillis and Steele's scan, and in f64 as `Prod` is.
Tensor CumProd(const Operand& x, int axis, const CumSumOptions& options) {
  OpScope op("CumProd", {x});
  return Cumulative(
      op, x, axis, WithRoom(x, DType::kI64, options), 1, [&](const Tensor& terms, int along) {
        const Dim length = terms.shape()[along];
        const Tensor at = compose::Coordinates(op, length, DType::kI64);
        const auto double_reach = [&](const Tensor&, const Tensors& carried) -> Iteration {
          const Tensor &products = carried[0], &reach = carried[1];
          const Tensor earlier = Gather(products, Maximum(at - reach, 0), along, {.clamp = true});
          return {.carried = {Where(compose::Along(Less(at, reach), along, terms.rank()), products,
                                    earlier * products),
                              reach * 2},
                  .go_on = Less(reach * 2, SizeOperand(op, length, DType::kI64))};
        };
        GraphBuilder builder = *GraphBuilder::Of(terms);
        const Tensor wide = IsFloat(terms.dtype()) ? Cast(terms, DType::kF64) : terms;
        return Loop(builder, {wide, AddSize(op, 1, DType::kI64)}, double_reach, {}).carried[0];
      });
}

}  // namespace fusegraph
