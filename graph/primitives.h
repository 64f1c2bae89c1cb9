#ifndef FUSEGRAPH_GRAPH_PRIMITIVES_H_
#define FUSEGRAPH_GRAPH_PRIMITIVES_H_

// The nodes that nearly every op needs. Each passes a mistake along, as ops do.

#include "absl/types/span.h"
#include "fusegraph/graph/op_scope.h"

namespace fusegraph::ir {

// `x` stretched to `dims` by NumPy's rules; a mistake if it does not stretch.
Tensor AddBroadcast(OpScope& op, const Tensor& x, const Dims& dims);

// `x` as `dtype`. Adds nothing if it is one.
Tensor AddCast(OpScope& op, const Tensor& x, DType dtype);

// One primitive other than kCast, on operands that broadcast together. They share a dtype that it
// accepts, which literals take; the predicate of kSelect is a bool.
Tensor AddMap(OpScope& op, ScalarOp scalar_op, absl::Span<const Operand> operands);

}  // namespace fusegraph::ir

#endif  // FUSEGRAPH_GRAPH_PRIMITIVES_H_
