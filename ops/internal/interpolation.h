#ifndef FUSEGRAPH_OPS_INTERNAL_INTERPOLATION_H_
#define FUSEGRAPH_OPS_INTERNAL_INTERPOLATION_H_

// Reading a tensor between its elements.

#include <optional>
#include <variant>
#include <vector>

#include "absl/types/span.h"
#include "fusegraph/graph/ir/op_scope.h"

namespace fusegraph::compose {

// One of the elements along an axis that go into a sample. The tensors broadcast to the result.
struct Tap {
  Tensor index;
  std::optional<Tensor> weight;     // By default 1.
  std::optional<Tensor> is_inside;  // Where it is false, the element counts as 0.
};
using Taps = std::vector<Tap>;

// The two or four elements around `at`, which is floats, with their indices in i32. `a` is the
// coefficient of Keys' cubic convolution.
Taps LinearTaps(const Tensor& at);
Taps CubicTaps(const Tensor& at, double a);
Tensor CubicWeight(const Tensor& distance, double a);

// Marks the taps that lie within an axis of `size`.
Taps WithinAxis(ir::OpScope& op, Taps taps, const Dim& size);

// For an axis of the source: the result's axis that it follows, or its taps.
using Sampling = std::variant<int, Taps>;

// The weighted elements of `x`, in `dtype`: one for each choice of a tap along each axis.
std::vector<Tensor> WeightedTaps(ir::OpScope& op, const Tensor& x, absl::Span<const Sampling> axes,
                                 const Shape& shape, DType dtype);

// Their sum.
Tensor Interpolate(ir::OpScope& op, const Tensor& x, absl::Span<const Sampling> axes,
                   const Shape& shape, DType dtype);

}  // namespace fusegraph::compose

#endif  // FUSEGRAPH_OPS_INTERNAL_INTERPOLATION_H_
