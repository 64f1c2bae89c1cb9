#ifndef FUSEGRAPH_IO_ONNX_INPUT_DIMS_H_
#define FUSEGRAPH_IO_ONNX_INPUT_DIMS_H_

#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "fusegraph/graph/tensor.h"
#include "fusegraph/io/onnx/linked_model.h"
#include "fusegraph/io/onnx/model.h"

namespace fusegraph::onnx_import {

// Checks all that the caller gives against the model's inputs, and returns the dims of those that
// are left for the import to declare. A dim that nothing gives a size becomes a named one of
// `builder`.
absl::StatusOr<std::map<std::string, Shape>> ShapesOfInputsToDeclare(
    const Model& model, const std::map<std::string, Tensor>& tensors, const OnnxOptions& options,
    GraphBuilder& builder);

}  // namespace fusegraph::onnx_import

#endif  // FUSEGRAPH_IO_ONNX_INPUT_DIMS_H_
