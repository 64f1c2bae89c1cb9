#ifndef FUSEGRAPH_IO_ONNX_OPERATORS_ACTIVATIONS_H_
#define FUSEGRAPH_IO_ONNX_OPERATORS_ACTIVATIONS_H_

#include <span>
#include <string_view>

#include "fusegraph/io/onnx/call.h"
#include "fusegraph/ops/internal/recurrence.h"

namespace fusegraph::onnx_import {

// An activation that an attribute names. It takes the parameters that it has off the front of
// `alphas` and `betas`, or else has its operator's defaults.
compose::Activation ActivationNamed(Call& call, std::string_view name,
                                    std::span<const double>& alphas,
                                    std::span<const double>& betas);

}  // namespace fusegraph::onnx_import

#endif  // FUSEGRAPH_IO_ONNX_OPERATORS_ACTIVATIONS_H_
