#ifndef FUSEGRAPH_OPS_QUANTIZATION_H_
#define FUSEGRAPH_OPS_QUANTIZATION_H_

// Linear quantisation, in which an integer or 8-bit float q stands for (q - zero_point) * scale.

#include <cstdint>
#include <optional>

#include "fusegraph/graph/tensor.h"
#include "fusegraph/ops/convolution.h"

namespace fusegraph {

struct QuantizeOptions {
  // Of the codes' dtype and the scale's dims. By default 0.
  std::optional<Tensor> zero_point;
  // A scale has one element, or is a vector along this axis.
  int axis = 1;
  // If above 0, the scale has the operand's rank, and an element for each so many along the axis.
  int64_t block_size = 0;
  // `Quantize` gives the zero point's dtype or u8 by default, and `Dequantize` the scale's.
  std::optional<DType> output_dtype;
};

// x / scale, rounded to nearest even, plus the zero point, and saturated. For 8-bit floats the
// rounding comes last.
Tensor Quantize(const Operand& x, const Operand& scale, const QuantizeOptions& options = {});

// The floats that codes stand for.
Tensor Dequantize(const Operand& x, const Operand& scale, const QuantizeOptions& options = {});

struct QuantizeResult {
  Tensor y;
  Tensor scale;
  Tensor zero_point;
};

// To u8, with the one scale and zero point that span both 0 and all of `x`.
QuantizeResult QuantizeDynamically(const Operand& x);

// `Matmul` of 8-bit integers less their zero points, which broadcast to them, exactly and as i32.
Tensor IntegerMatmul(const Operand& a, const Operand& a_zero_point, const Operand& b,
                     const Operand& b_zero_point);

// The same for `Conv`, whose padding stands for 0 and whose bias is i32.
Tensor IntegerConv(const Operand& x, const Operand& x_zero_point, const Operand& filters,
                   const Operand& filters_zero_point, const ConvOptions& options = {});

}  // namespace fusegraph

#endif  // FUSEGRAPH_OPS_QUANTIZATION_H_
