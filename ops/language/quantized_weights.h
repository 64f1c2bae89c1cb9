#ifndef FUSEGRAPH_OPS_LANGUAGE_QUANTIZED_WEIGHTS_H_
#define FUSEGRAPH_OPS_LANGUAGE_QUANTIZED_WEIGHTS_H_

// Weights of 8 and 4 bits. A matmul decodes them as it reads them, so that they stay small:
//
//   auto [codes, scales] = QuantizeWeights(b.Constant(weights), {.format = WeightFormat::kInt4});
//   Tensor y = Linear(x, DequantizeWeights(codes, scales));

#include <cstdint>
#include <optional>

#include "fusegraph/graph/dtype.h"
#include "fusegraph/graph/tensor.h"

namespace fusegraph {

// Numbers from -8 to 7 or from 0 to 15, two to a u8 along the last axis, the first in the low bits.
// It takes the low four bits of any integers, and the axis must be even.
Tensor PackInt4(const Operand& x);

// The reverse, as i8 or u8.
Tensor UnpackInt4(const Operand& packed, DType dtype);

enum class WeightFormat : uint8_t { kInt8, kInt4, kFp8 };

struct QuantizeWeightsOptions {
  // The codes are i8, packed signed int4, or e4m3.
  WeightFormat format = WeightFormat::kInt8;
  // So many weights of a row share a scale. It must divide the row. By default a whole row does, or
  // 32 in int4.
  std::optional<int64_t> group_size;
  // By default that of the weights.
  std::optional<DType> scale_dtype;
};

struct WeightsResult {
  Tensor codes;
  Tensor scales;  // [..., groups].
};

// Rounds each row of `weights` [..., K] to its nearest codes. A scale makes its group's largest
// weight the largest code; in int4 it is the one near that with the least squared error. Of
// constant weights, `Device::Compile` does this once and keeps the result alone.
WeightsResult QuantizeWeights(const Operand& weights, const QuantizeWeightsOptions& options = {});

struct DequantizeWeightsOptions {
  // By default that of the scales.
  std::optional<DType> output_dtype;
};

// The floats that the results of `QuantizeWeights` stand for.
Tensor DequantizeWeights(const Operand& codes, const Operand& scales,
                         const DequantizeWeightsOptions& options = {});

struct QuantizedLinearOptions {
  // As in `MatmulOptions`. Without it, e4m3 is no faster than 16 bits.
  bool fast_accumulation = false;
};

// `Linear` in 8 bits throughout, for many rows on tensor cores. It quantises each row of `x` to the
// format of `codes` [N, K], whose `scales` must be [N, 1], and scales the sums in f32. The result
// has the dtype of `x`.
Tensor QuantizedLinear(const Operand& x, const Operand& codes, const Operand& scales,
                       const QuantizedLinearOptions& options = {});

}  // namespace fusegraph

#endif  // FUSEGRAPH_OPS_LANGUAGE_QUANTIZED_WEIGHTS_H_
