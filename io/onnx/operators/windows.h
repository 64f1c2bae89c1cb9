#ifndef FUSEGRAPH_IO_ONNX_OPERATORS_WINDOWS_H_
#define FUSEGRAPH_IO_ONNX_OPERATORS_WINDOWS_H_

// The attributes that convolutions and pools share.

#include <string_view>
#include <utility>

#include "fusegraph/io/onnx/call.h"
#include "fusegraph/ops/convolution.h"

namespace fusegraph::onnx_import {

// A list of sizes with one for each of `count` spatial axes, all small enough to multiply.
Dims SizesPerAxis(Call& call, std::string_view name, size_t count, Dims absent);

struct Window {
  Dims taps;
  PoolOptions options;

  // Automatic padding, where it depends on a named dim and so is not among the options.
  Shape before;
  Shape after;
};

// Over an operand of `dims`. `taps` are those of a convolution's filters.
Window WindowOf(Call& call, const Shape& dims, const Dims& taps = {});

Tensor PaddedFor(const Window& window, const Tensor& x, const Operand& fill);

// The operand for `Conv`, which may have been padded with `zero`, and all options but the bias.
std::pair<Tensor, ConvOptions> ConvolutionOf(Call& call, const Tensor& x, const Tensor& filters,
                                             const Operand& zero);

Tensor AveragePoolOf(Call& call, const Tensor& x);

}  // namespace fusegraph::onnx_import

#endif  // FUSEGRAPH_IO_ONNX_OPERATORS_WINDOWS_H_
