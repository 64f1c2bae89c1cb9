#ifndef FUSEGRAPH_OPS_VISION_UPSAMPLING_H_
#define FUSEGRAPH_OPS_VISION_UPSAMPLING_H_

// The transposes of the ops on windows. Their lists are as in convolution.h, and describe the op
// that they undo.

#include <cstdint>
#include <optional>
#include <vector>

#include "fusegraph/graph/tensor.h"
#include "fusegraph/ops/convolution.h"

namespace fusegraph {

struct ConvTransposeOptions {
  // [O], of the operands' dtype.
  std::optional<Tensor> bias;
  Dims strides;
  Dims dilations;
  // Is cut off the ends of the result. If negative, it is added.
  std::vector<Padding> padding;
  int64_t groups = 1;
  bool allow_tf32 = false;
};

// Element i of `x` [N, C, spatial...] adds tap t of `filters` [C, O / groups, taps...] to output
// i * stride + t * dilation - padding.before. The dtypes are those of `Conv`.
Tensor ConvTranspose(const Operand& x, const Operand& filters,
                     const ConvTransposeOptions& options = {});

// Adds up `columns` [N, C * taps, windows] where each tap of each window lies, as [N, C, size...].
// Strides are 1 by default.
Tensor Col2Im(const Operand& columns, const Shape& size, const Dims& window,
              const PoolOptions& options = {});

// [N, C, size...] with each element of `x` at the place that `MaxPoolIndices` gave, and 0
// elsewhere.
Tensor MaxUnpool(const Operand& x, const Operand& indices, const Shape& size);

}  // namespace fusegraph

#endif  // FUSEGRAPH_OPS_VISION_UPSAMPLING_H_
