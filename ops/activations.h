#ifndef FUSEGRAPH_OPS_ACTIVATIONS_H_
#define FUSEGRAPH_OPS_ACTIVATIONS_H_

// Activations and their gradients. They compute in floats, but for `Relu`, which takes integers
// too. A backward op takes the gradient `dy` and the forward op's input `x`, never its output. At
// an infinite `x` each gives its limit.

#include <limits>
#include <optional>

#include "fusegraph/graph/dtype.h"
#include "fusegraph/graph/tensor.h"
#include "fusegraph/ops/math_options.h"

namespace fusegraph {

struct ReluOptions {
  double lower_clip = 0;
  double upper_clip = std::numeric_limits<double>::infinity();
  double lower_clip_slope = 0;
  // If false, a NaN `x` counts as `lower_clip`.
  bool propagate_nan = true;
  std::optional<DType> compute_dtype;
  std::optional<DType> output_dtype;
};

// lower + slope * (x - lower) up to the lower clip, and min(x, upper) above it. Relu6 is
// {.upper_clip = 6}, and a leaky relu {.lower_clip_slope = 0.01}.
Tensor Relu(const Operand& x, const ReluOptions& options = {});

// slope * dy where x <= lower, 0 where x >= upper, else dy.
Tensor ReluBackward(const Operand& dy, const Operand& x, const ReluOptions& options = {});

Tensor Tanh(const Operand& x, const MathOptions& options = {});
Tensor TanhBackward(const Operand& dy, const Operand& x, const MathOptions& options = {});

// 1 / (1 + exp(-x)).
Tensor Sigmoid(const Operand& x, const MathOptions& options = {});
Tensor SigmoidBackward(const Operand& dy, const Operand& x, const MathOptions& options = {});

struct EluOptions {
  double alpha = 1;
  std::optional<DType> compute_dtype;
  std::optional<DType> output_dtype;
};

// x where it is positive, else alpha * (exp(x) - 1).
Tensor Elu(const Operand& x, const EluOptions& options = {});
Tensor EluBackward(const Operand& dy, const Operand& x, const EluOptions& options = {});

// x times the standard normal distribution function of x.
Tensor Gelu(const Operand& x, const MathOptions& options = {});
Tensor GeluBackward(const Operand& dy, const Operand& x, const MathOptions& options = {});

// x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 x^3))).
Tensor GeluTanh(const Operand& x, const MathOptions& options = {});
Tensor GeluTanhBackward(const Operand& dy, const Operand& x, const MathOptions& options = {});

struct SoftplusOptions {
  double beta = 1;
  std::optional<DType> compute_dtype;
  std::optional<DType> output_dtype;
};

// log(1 + exp(beta * x)) / beta, without overflow.
Tensor Softplus(const Operand& x, const SoftplusOptions& options = {});
Tensor SoftplusBackward(const Operand& dy, const Operand& x, const SoftplusOptions& options = {});

struct SwishOptions {
  double beta = 1;
  std::optional<DType> compute_dtype;
  std::optional<DType> output_dtype;
};

// x * sigmoid(beta * x); with the default beta, also known as SiLU.
Tensor Swish(const Operand& x, const SwishOptions& options = {});
Tensor SwishBackward(const Operand& dy, const Operand& x, const SwishOptions& options = {});

}  // namespace fusegraph

#endif  // FUSEGRAPH_OPS_ACTIVATIONS_H_
