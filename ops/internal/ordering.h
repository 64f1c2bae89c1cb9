#ifndef FUSEGRAPH_OPS_INTERNAL_ORDERING_H_
#define FUSEGRAPH_OPS_INTERNAL_ORDERING_H_

// Sorting and compaction, which the selection ops share.

#include "fusegraph/graph/ir/op_scope.h"

namespace fusegraph::compose {

// An i32 or i64 that orders as `x` does. Equal values, such as -0 and +0, get equal keys.
Tensor OrderKey(ir::OpScope& op, const Tensor& x, bool nan_is_greatest = true);

// The i32 positions of the `count` least `keys` along their last axis, in order. It is stable.
Tensor Order(ir::OpScope& op, const Tensor& keys, const Dim& count);

// The vector of `size` that has values[i] at places[i]. Those reach each of its elements once, and
// any others are negative.
Tensor Placed(ir::OpScope& op, const Tensor& places, const Tensor& values, const Dim& size);

// Where a vector of bools is true, in order. Their count is a data dim unless it is known.
Tensor TruePositions(ir::OpScope& op, const Tensor& mask);

}  // namespace fusegraph::compose

#endif  // FUSEGRAPH_OPS_INTERNAL_ORDERING_H_
