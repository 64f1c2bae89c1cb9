#ifndef FUSEGRAPH_IO_ONNX_OPERATORS_HEADS_H_
#define FUSEGRAPH_IO_ONNX_OPERATORS_HEADS_H_

// What the operators of attention share.

#include <limits>
#include <optional>

#include "fusegraph/io/onnx/call.h"
#include "fusegraph/ops/ops.h"

namespace fusegraph::onnx_import {

inline constexpr double kMasked = -std::numeric_limits<double>::infinity();

// [B, S, H * D] as [B, S, H, D].
inline Tensor SplitHeads(Call& call, const Tensor& x, int64_t heads) {
  const Shape dims = x.shape();
  if (dims.size() != 3) return call.Fail("an operand must be [batch, sequence, features]");
  if (!call.op().RequireEqual(heads < 1 ? 1 : dims[2] % heads, 0, dims[2],
                              " features do not divide into ", heads, " heads")) {
    return call.op().Invalid();
  }
  return Reshape(x, {dims[0], dims[1], heads, dims[2] / heads});
}

// [B, H, S, D] as [B, S, H * D].
inline Tensor JoinHeads(const Tensor& x) {
  const Shape dims = x.shape();
  return x.valid() ? Reshape(SwapAxes(x, 1, 2), {dims[0], dims[2], dims[1] * dims[3]}) : x;
}

// A mask of bools or floats that also hides what is not `allowed`.
inline Tensor Restricted(const std::optional<Tensor>& mask, const Tensor& allowed) {
  if (!mask) return allowed;
  return IsFloat(mask->dtype()) ? Where(allowed, *mask, kMasked) : LogicalAnd(*mask, allowed);
}

}  // namespace fusegraph::onnx_import

#endif  // FUSEGRAPH_IO_ONNX_OPERATORS_HEADS_H_
