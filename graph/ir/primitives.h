#ifndef FUSEGRAPH_GRAPH_IR_PRIMITIVES_H_
#define FUSEGRAPH_GRAPH_IR_PRIMITIVES_H_

// The nodes that nearly every op needs. Each passes an error along, as ops do.

#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/types/span.h"
#include "fusegraph/graph/ir/op_scope.h"

namespace fusegraph::ir {

// What `a` and `b` broadcast to by NumPy's rules, in which a named dim is never a 1.
Shape BroadcastShapes(OpScope& op, const Shape& a, const Shape& b,
                      std::string_view why = "the shapes do not broadcast");

// Fails with `why` unless `from` stretches to `to` by those rules. Returns `op.ok()`.
bool RequireBroadcast(OpScope& op, const Shape& from, const Shape& to, const auto&... why) {
  op.RequireAtMost(from.size(), to.size(), why...);
  for (size_t axis = 1; axis <= from.size() && op.ok(); ++axis) {
    const Dim& dim = from[from.size() - axis];
    if (dim != 1) op.RequireEqual(dim, to[to.size() - axis], why...);
  }
  return op.ok();
}

// `x` stretched to `shape`; an error if it does not stretch.
Tensor AddBroadcast(OpScope& op, const Tensor& x, const Shape& shape);

// The `count` elements of `x` along `axis` from `start` on, which the caller knows to be there.
Tensor AddNarrow(OpScope& op, const Tensor& x, int axis, const Dim& start, const Dim& count);

// The size of `dim`, as a `dtype` of rank 0.
Tensor AddSize(OpScope& op, const Dim& dim, DType dtype);

// The same as an operand, which is a literal unless it has a named dim.
Operand SizeOperand(OpScope& op, const Dim& dim, DType dtype);

// The dim whose size is `value`, an integer of rank 0, clamped to [0, bound]. With no bound the
// size is read back, and must be from 0 to 2^24.
Dim AddDataDim(OpScope& op, const Tensor& value, const std::optional<Dim>& bound);

// The {seed, step} that random ops draw from by default.
Tensor AddRandomState(OpScope& op);

// The value of a tensor with one element, if it follows from constants.
std::optional<Scalar> KnownValue(OpScope& op, const Tensor& x);

// `x` as `dtype`. Adds nothing if it is one.
Tensor AddCast(OpScope& op, const Tensor& x, DType dtype);

// One primitive other than kCast, on operands that broadcast together. They share a dtype that it
// accepts, which literals take; the predicate of kSelect is a bool.
Tensor AddMap(OpScope& op, ScalarOp scalar_op, absl::Span<const Operand> operands);

// Integer `indices` that must be from `min` to `max`: an error now if they are known not to be,
// and otherwise a failure of the launch. `role` is such as "index".
Tensor AddBoundsCheck(OpScope& op, const Tensor& indices, const Dim& min, const Dim& max,
                      std::string_view role);

// Refuses a literal that an integer or bool dtype would change. A float dtype may round it, but not
// to infinity or to 0.
void CheckLiteralFits(OpScope& op, Scalar literal, DType dtype);

}  // namespace fusegraph::ir

#endif  // FUSEGRAPH_GRAPH_IR_PRIMITIVES_H_
