#ifndef FUSEGRAPH_OPS_CONVOLUTION_H_
#define FUSEGRAPH_OPS_CONVOLUTION_H_

// Convolution and pooling of [N, C, spatial...], with 1 to 3 spatial axes and any strides in
// memory.
//
// Each list below has one entry for each spatial axis, one for them all, or none for the default.
// Along an axis, tap t of output i is the element at i * stride + t * dilation - padding.before.
// There are as many outputs as windows fit the padded axis; unless it is empty, one must fit.

#include <cstdint>
#include <optional>
#include <vector>

#include "fusegraph/graph/dtype.h"
#include "fusegraph/graph/tensor.h"
#include "fusegraph/graph/tensor_spec.h"
#include "fusegraph/ops/concat.h"

namespace fusegraph {

struct ConvOptions {
  // [O], of the operands' dtype. It is added before the result is rounded.
  std::optional<Tensor> bias;
  // 1 by default.
  Dims strides;
  Dims dilations;
  // Zeros; none by default, and never negative.
  std::vector<Padding> padding;
  // Channels and filters are cut into this many runs, and each run of filters sees its own
  // channels.
  int64_t groups = 1;
  // As in `MatmulOptions`.
  bool allow_tf32 = false;
  std::optional<DType> output_dtype;
};

// The cross-correlation of `x` with `filters` [O, C / groups, taps...], as [N, O, outputs...]. Its
// dtypes and rounding are those of `Matmul`.
Tensor Conv(const Operand& x, const Operand& filters, const ConvOptions& options = {});

struct PoolOptions {
  // By default the window, as in PyTorch.
  Dims strides;
  // 1 by default.
  Dims dilations;
  // None by default, and never negative.
  std::vector<Padding> padding;
  // Keeps a last window that reaches past the padding, unless it starts after the last element.
  bool ceil_mode = false;
  // For `AveragePool`: whether the padding counts as zeros. What lies past it never counts.
  bool count_padding = false;
};

// The greatest integer or float of each window of `window` taps. NaN propagates. A window with no
// element gives minus infinity, or the least integer.
Tensor MaxPool(const Operand& x, const Dims& window, const PoolOptions& options = {});

// Where `MaxPool` finds each result: its row-major position among the spatial axes, as an i64. The
// first of equals wins, and a window with no element gives -1.
Tensor MaxPoolIndices(const Operand& x, const Dims& window, const PoolOptions& options = {});

// The mean of each window of floats; NaN where nothing counts.
Tensor AveragePool(const Operand& x, const Dims& window, const PoolOptions& options = {});

// The `p`-norm of each window of floats.
Tensor LpPool(const Operand& x, const Dims& window, double p, const PoolOptions& options = {});

}  // namespace fusegraph

#endif  // FUSEGRAPH_OPS_CONVOLUTION_H_
