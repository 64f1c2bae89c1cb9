// ArgMin and ArgMax. Each element gets a priority, highest for the position that should win a tie,
// and an ordinary maximum finds the highest priority among the best elements.

#include <cstdint>
#include <limits>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "fusegraph/graph/ir/primitives.h"
#include "fusegraph/ops/arithmetic.h"
#include "fusegraph/ops/internal/arguments.h"
#include "fusegraph/ops/internal/ordering.h"
#include "fusegraph/ops/internal/term_reductions.h"
#include "fusegraph/ops/logic.h"
#include "fusegraph/ops/reductions.h"
#include "fusegraph/ops/views.h"

namespace fusegraph {
namespace {

using compose::Fold;
using ir::OpScope;
using ir::ScalarOp;

// One pass, over an i64 with the key above the priority.
Tensor PackedWinner(OpScope& op, const Tensor& x, const Tensor& priority,
                    const std::vector<int>& axes, bool nan_wins) {
  const Tensor key =
      AddMap(op, ScalarOp::kShiftLeft, {Cast(compose::OrderKey(op, x, nan_wins), DType::kI64), 32});
  const Tensor packed = AddMap(op, ScalarOp::kOr, {key, Cast(priority, DType::kI64)});
  return Cast(Fold(op, ScalarOp::kMax, packed, axes), DType::kI32);
}

// Two passes, where 64 bits do not hold both.
Tensor MatchedWinner(OpScope& op, const Tensor& x, const Tensor& priority,
                     const std::vector<int>& axes, bool nan_wins) {
  const Tensor best = Max(x, axes, {.keep_dims = true, .propagate_nan = nan_wins});
  Tensor is_best = Equal(x, best);
  if (IsFloat(x.dtype())) is_best = LogicalOr(is_best, LogicalAnd(IsNan(x), IsNan(best)));
  return Fold(op, ScalarOp::kMax, Where(is_best, priority, 0), axes);
}

Tensor ArgExtreme(std::string_view type, bool least, const Operand& x, const Axes& axes,
                  const ArgOptions& options) {
  OpScope op(type, {x});
  if (!op.ok()) return op.Invalid();
  const Tensor& source = *x.tensor();
  const Shape dims = source.shape();
  const std::vector<int> resolved = compose::ResolveAxes(op, axes, source.rank());
  const Dim count = compose::CountAlong(dims, resolved);
  if (!op.RequireAtMost(1, count, "there is no element to pick")) return op.Invalid();
  const DType output_dtype = options.output_dtype;
  const int64_t greatest = IsInteger(output_dtype) ? Scalar(0x1p62).As(output_dtype).ToInt64() : -1;
  op.RequireAtMost(count - 1, greatest, output_dtype,
                   " is not an integer dtype that holds position ", count - 1);

  Tensor values =
      Cast(source, source.dtype() == DType::kBool ? DType::kI32 : ir::Widened(source.dtype()));
  // Both reverse the order without overflow.
  if (least) values = IsFloat(values.dtype()) ? -values : -1 - values;

  Shape searched(dims.size(), 1);
  for (const int axis : resolved) searched[axis] = dims[axis];
  const Tensor position =
      Reshape(op.Add(ir::Iota{0}, compose::IndexDType(count), {count}), searched);
  const auto by_tie_rule = [&](const Tensor& t) {
    return options.last ? t : SizeOperand(op, count - 1, position.dtype()) - t;
  };

  const bool packs = SizeOf(values.dtype()) == 4 && position.dtype() == DType::kI32;
  const Tensor winner = (packs ? PackedWinner : MatchedWinner)(op, values, by_tie_rule(position),
                                                               resolved, options.propagate_nan);
  Tensor result = Cast(by_tie_rule(winner), output_dtype);
  return options.keep_dims ? result : Squeeze(result, resolved);
}

}  // namespace

Tensor ArgMin(const Operand& x, const Axes& axes, const ArgOptions& options) {
  return ArgExtreme("ArgMin", /*least=*/true, x, axes, options);
}

Tensor ArgMax(const Operand& x, const Axes& axes, const ArgOptions& options) {
  return ArgExtreme("ArgMax", /*least=*/false, x, axes, options);
}

}  // namespace fusegraph
