#include "fusegraph/ops/selection/sort.h"

#include <optional>

#include "fusegraph/graph/ir/op_scope.h"
#include "fusegraph/ops/arithmetic.h"
#include "fusegraph/ops/bitwise.h"
#include "fusegraph/ops/indexing.h"
#include "fusegraph/ops/internal/arguments.h"
#include "fusegraph/ops/internal/coordinates.h"
#include "fusegraph/ops/internal/ordering.h"

namespace fusegraph {
namespace {

using compose::MoveAxis;
using ir::OpScope;

SortResult FirstInOrder(OpScope& op, const Operand& operand, int axis,
                        const std::optional<Dim>& count, bool descending) {
  const Tensor x = compose::RequireTensor(op, operand, "the operand");
  axis = compose::ResolveAxis(op, axis, x.rank());
  if (!op.ok()) return {op.Invalid(), op.Invalid()};
  const Dim length = x.shape()[axis];
  op.RequireAtMost(count.value_or(length), length, "k is ", count.value_or(0),
                   ", but the axis has ", length, " elements");
  const int last = x.rank() - 1;
  const Tensor keys = compose::OrderKey(op, MoveAxis(x, axis, last));
  const Tensor order = MoveAxis(
      compose::Order(op, descending ? BitwiseNot(keys) : keys, count.value_or(length)), last, axis);
  return {GatherElements(x, order, axis, {.clamp = true}), Cast(order, DType::kI64)};
}

}  // namespace

SortResult Sort(const Operand& x, const SortOptions& options) {
  OpScope op("Sort", {x});
  return FirstInOrder(op, x, options.axis, std::nullopt, options.descending);
}

SortResult TopK(const Operand& x, const Dim& k, const TopKOptions& options) {
  OpScope op("TopK", {x});
  return FirstInOrder(op, x, options.axis, k, options.largest);
}

}  // namespace fusegraph
