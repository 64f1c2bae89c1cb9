#ifndef FUSEGRAPH_OPS_REDUCTIONS_H_
#define FUSEGRAPH_OPS_REDUCTIONS_H_

// Reductions over any axes, and cumulative sums. A plan may take the elements in any order, but
// always in the same one.

#include <optional>

#include "fusegraph/graph/dtype.h"
#include "fusegraph/graph/tensor.h"
#include "fusegraph/ops/axes.h"

namespace fusegraph {

struct ReduceOptions {
  // Keeps the reduced axes, with size 1.
  bool keep_dims = false;
  // For `Min`, `Max` and `AbsMax`. If false, NaNs are skipped unless there is nothing else.
  bool propagate_nan = true;
  // Terms are rounded to it, but accumulate in 32 bits or more.
  std::optional<DType> compute_dtype;
  std::optional<DType> output_dtype;
};

// The sum of bools or of integers under 32 bits is an i32, or an i64 if so many terms could
// overflow that. So it is for `Norm1` and `CumSum`. A product of such integers is an i64.
Tensor Sum(const Operand& x, const Axes& axes = Axes::All(), const ReduceOptions& options = {});
Tensor Prod(const Operand& x, const Axes& axes = Axes::All(), const ReduceOptions& options = {});

// The product of the elements that are not zero.
Tensor ProdNoZeros(const Operand& x, const Axes& axes = Axes::All(),
                   const ReduceOptions& options = {});

// The sum divided by the count. Integers sum in i64, and their mean is truncated.
Tensor Mean(const Operand& x, const Axes& axes = Axes::All(), const ReduceOptions& options = {});

// Of no elements: infinity, minus infinity (or the dtype's limits), and 0.
Tensor Min(const Operand& x, const Axes& axes = Axes::All(), const ReduceOptions& options = {});
Tensor Max(const Operand& x, const Axes& axes = Axes::All(), const ReduceOptions& options = {});
Tensor AbsMax(const Operand& x, const Axes& axes = Axes::All(), const ReduceOptions& options = {});

// The sum of magnitudes, and the root of the sum of squares, which computes in floats.
Tensor Norm1(const Operand& x, const Axes& axes = Axes::All(), const ReduceOptions& options = {});
Tensor Norm2(const Operand& x, const Axes& axes = Axes::All(), const ReduceOptions& options = {});

// Whether any, or every, element is not zero.
Tensor Any(const Operand& x, const Axes& axes = Axes::All(), const ReduceOptions& options = {});
Tensor All(const Operand& x, const Axes& axes = Axes::All(), const ReduceOptions& options = {});

// log(sum(exp(x))) of floats, without overflow.
Tensor LogSumExp(const Operand& x, const Axes& axes = Axes::All(),
                 const ReduceOptions& options = {});

struct ArgOptions {
  bool keep_dims = false;
  // Of equal elements, picks the last instead of the first.
  bool last = false;
  // If true a NaN beats every number; if false it loses to every number.
  bool propagate_nan = true;
  // An integer dtype that holds every position.
  DType output_dtype = DType::kI64;
};

// The row-major position, among `axes` alone, of the least or greatest element. -0 equals +0.
// Searching no elements is an error.
Tensor ArgMin(const Operand& x, const Axes& axes = Axes::All(), const ArgOptions& options = {});
Tensor ArgMax(const Operand& x, const Axes& axes = Axes::All(), const ArgOptions& options = {});

struct CumSumOptions {
  // Leaves each element out of its own sum.
  bool exclusive = false;
  // Sums from the end of the axis.
  bool reverse = false;
  std::optional<DType> compute_dtype;
  std::optional<DType> output_dtype;
};

// Running sums along `axis`, with the dtypes of `Sum`.
Tensor CumSum(const Operand& x, int axis, const CumSumOptions& options = {});

// Running products along `axis`, with the dtypes of `Prod`. It takes a pass for each doubling of
// the axis.
Tensor CumProd(const Operand& x, int axis, const CumSumOptions& options = {});

}  // namespace fusegraph

#endif  // FUSEGRAPH_OPS_REDUCTIONS_H_
