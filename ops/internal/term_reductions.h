#ifndef FUSEGRAPH_OPS_INTERNAL_TERM_REDUCTIONS_H_
#define FUSEGRAPH_OPS_INTERNAL_TERM_REDUCTIONS_H_

// Reductions of terms, shared by the reduction ops, the norms and cuDNN's reduce.

#include <cstdint>
#include <vector>

#include "fusegraph/ops/internal/formula.h"
#include "fusegraph/ops/tensor_ops.h"

namespace fusegraph::compose {

// How many elements go into each result of reducing `axes`.
Dim CountAlong(const Shape& shape, const std::vector<int>& axes);

// `x` reduced over the ascending `axes`, which stay with size 1.
Term Reduce(ReduceTensorMode mode, const Term& x, const std::vector<int>& axes,
            bool propagate_nan = true);

// The same with one primitive, and with no rounding to a narrow compute type.
Tensor Fold(ir::OpScope& op, ir::ScalarOp combiner, const Tensor& x, const std::vector<int>& axes);

}  // namespace fusegraph::compose

#endif  // FUSEGRAPH_OPS_INTERNAL_TERM_REDUCTIONS_H_
