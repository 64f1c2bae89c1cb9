#ifndef FUSEGRAPH_OPS_NORMALIZATION_H_
#define FUSEGRAPH_OPS_NORMALIZATION_H_

// Softmax and norms of floats. They are composed of ordinary reductions and pointwise ops, so a
// norm of your own fuses just as they do.

#include <cstdint>
#include <optional>

#include "fusegraph/graph/dtype.h"
#include "fusegraph/graph/tensor.h"
#include "fusegraph/ops/axes.h"
#include "fusegraph/ops/math_options.h"

namespace fusegraph {

// exp(x) / sum(exp(x)) and its logarithm, without overflow. A row that holds NaN or +inf, or only
// -inf, gives NaN.
Tensor Softmax(const Operand& x, const Axes& axes = {-1}, const MathOptions& options = {});
Tensor LogSoftmax(const Operand& x, const Axes& axes = {-1}, const MathOptions& options = {});

struct NormOptions {
  // Each broadcasts to the operand's dims or, for the norms of channels, is [C].
  std::optional<Tensor> scale;
  std::optional<Tensor> bias;
  // Added to the variance, inside the root.
  double epsilon = 1e-5;
  // Give it to use a scale or bias of another dtype than the operand's.
  std::optional<DType> compute_dtype;
  // By default the operand's dtype.
  std::optional<DType> output_dtype;
};

// (x - mean) / sqrt(variance + epsilon) * scale + bias, with the biased variance.
Tensor LayerNorm(const Operand& x, const Axes& axes = {-1}, const NormOptions& options = {});

// x / sqrt(mean(x * x) + epsilon) * scale + bias.
Tensor RmsNorm(const Operand& x, const Axes& axes = {-1}, const NormOptions& options = {});

// The norms of channels take [N, C, spatial...], with any number of spatial axes.

// (x - mean) / sqrt(variance + epsilon) * scale + bias, with given statistics of [C].
Tensor BatchNorm(const Operand& x, const Operand& mean, const Operand& variance,
                 const NormOptions& options = {});

// `LayerNorm` of each sample's `groups` equal runs of channels, over those and the spatial axes.
Tensor GroupNorm(const Operand& x, int64_t groups, const NormOptions& options = {});

// `GroupNorm` with a group for each channel.
Tensor InstanceNorm(const Operand& x, const NormOptions& options = {});

// x / max(norm, epsilon), with the `p`-norm over `axes`. Where both are 0, it is 0.
Tensor LpNormalize(const Operand& x, const Axes& axes = {-1}, double p = 2, double epsilon = 0);

struct LocalResponseOptions {
  double alpha = 1e-4;
  double beta = 0.75;
  double bias = 1;
};

// x / (bias + alpha * mean)^beta, with the mean of the squares in `size` channels around each, of
// which any odd one out comes after it.
Tensor LocalResponseNorm(const Operand& x, int64_t size, const LocalResponseOptions& options = {});

}  // namespace fusegraph

#endif  // FUSEGRAPH_OPS_NORMALIZATION_H_
