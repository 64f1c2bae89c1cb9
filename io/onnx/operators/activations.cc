#include "fusegraph/io/onnx/operators/activations.h"

#include <string_view>
#include <utility>

#include "absl/strings/match.h"
#include "fusegraph/ops/activations.h"
#include "fusegraph/ops/arithmetic.h"
#include "fusegraph/ops/logic.h"

namespace fusegraph::onnx_import {

compose::Activation ActivationNamed(Call& call, std::string_view name,
                                    std::span<const double>& alphas,
                                    std::span<const double>& betas) {
  const auto is = [&](std::string_view known) { return absl::EqualsIgnoreCase(name, known); };
  const auto take = [](std::span<const double>& values, double absent) {
    return values.empty() ? absent : std::exchange(values, values.subspan(1)).front();
  };
  using X = const Tensor&;
  if (is("Relu")) return [](X x) { return Relu(x); };
  if (is("Tanh")) return [](X x) { return Tanh(x); };
  if (is("Sigmoid")) return [](X x) { return Sigmoid(x); };
  if (is("Softplus")) return [](X x) { return Softplus(x); };
  if (is("Softsign")) return [](X x) { return x / (1 + Abs(x)); };
  if (is("Elu")) return [a = take(alphas, 1)](X x) { return Elu(x, {.alpha = a}); };
  if (is("LeakyRelu"))
    return [a = take(alphas, 0.01f)](X x) { return Relu(x, {.lower_clip_slope = a}); };
  if (is("ThresholdedRelu"))
    return [a = take(alphas, 1)](X x) { return Where(Greater(x, a), x, 0); };
  if (is("Affine")) return [a = take(alphas, 1), b = take(betas, 0)](X x) { return x * a + b; };
  if (is("ScaledTanh"))
    return [a = take(alphas, 1), b = take(betas, 1)](X x) { return Tanh(x * b) * a; };
  if (is("HardSigmoid"))
    return [a = take(alphas, 0.2f), b = take(betas, 0.5)](X x) { return Clip(x * a + b, 0, 1); };
  if (is("Clip")) return [a = take(alphas, 0), b = take(betas, 0)](X x) { return Clip(x, a, b); };
  call.Fail("the activation ", Quoted(name), " is unknown");
  return [](X x) { return x; };
}

}  // namespace fusegraph::onnx_import
