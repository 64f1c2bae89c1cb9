#ifndef FUSEGRAPH_OPS_VIEWS_H_
#define FUSEGRAPH_OPS_VIEWS_H_

// The same elements under other coordinates. Views move no data: the kernel that uses one reads
// through it.

#include <cstdint>
#include <optional>
#include <vector>

#include "fusegraph/graph/dim.h"
#include "fusegraph/graph/tensor.h"
#include "fusegraph/ops/axes.h"

namespace fusegraph {

// The elements in row-major order under `shape`, one of whose dims may be -1 for whatever is left.
Tensor Reshape(const Operand& x, const Shape& shape);

// Removes axes of size 1: those given, or all that there are.
Tensor Squeeze(const Operand& x, const Axes& axes = Axes::All());

// Inserts axes of size 1, at these places in the result.
Tensor Unsqueeze(const Operand& x, const Axes& axes);

// Axis i of the result is axis permutation[i] of `x`. With no permutation, reverses the axes.
Tensor Transpose(const Operand& x, const std::vector<int>& permutation);
Tensor Transpose(const Operand& x);

// Exchanges axes `a` and `b`.
Tensor SwapAxes(const Operand& x, int a, int b);

// Stretches `x` to `shape` by NumPy's rules.
Tensor BroadcastTo(const Operand& x, const Shape& shape);

// Lays repeats[i] copies of `x` end to end along each axis i.
Tensor Tile(const Operand& x, const Shape& repeats);

// Python's start:stop:step. Negative bounds count from the end, and bounds are clamped to the axis.
struct SliceRange {
  std::optional<Dim> start;
  std::optional<Dim> stop;
  int64_t step = 1;
};

// Slices the leading axes: x[:, 1:9:2] is Slice(x, {{}, {1, 9, 2}}).
Tensor Slice(const Operand& x, const std::vector<SliceRange>& ranges);

// Slices one axis: x[..., :4] is Slice(x, -1, {.stop = 4}).
Tensor Slice(const Operand& x, int axis, const SliceRange& range);

// Reverses the order along `axes`.
Tensor Flip(const Operand& x, const Axes& axes = Axes::All());

// Cuts `axis` into parts of `sizes`, which add up to it. Even an error gives that many tensors.
std::vector<Tensor> Split(const Operand& x, int axis, const Shape& sizes);

// The same for `count` equal parts, from 1 to a million of them.
std::vector<Tensor> SplitEvenly(const Operand& x, int axis, int count);

}  // namespace fusegraph

#endif  // FUSEGRAPH_OPS_VIEWS_H_
