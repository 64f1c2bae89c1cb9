#ifndef FUSEGRAPH_IO_ONNX_FUNCTIONS_H_
#define FUSEGRAPH_IO_ONNX_FUNCTIONS_H_

// ONNX's functions: a model's own, and those by which the standard defines many operators.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "fusegraph/io/onnx/file.h"
#include "onnx/onnx_pb.h"

namespace fusegraph::onnx_import {

// Empty for ONNX's own, however the file spells it.
inline std::string DomainOf(std::string_view domain) {
  return std::string(domain == "ai.onnx" ? "" : domain);
}

// Replaces the calls of the model's own functions by their bodies, in all its graphs.
absl::Status InlineFunctions(onnx::ModelProto& model, IsKnown is_known);

// Training and classical machine learning do not count.
bool IsStandardFunction(const onnx::NodeProto& node, int64_t opset);

// Whether no operator of the graph changed from opset `from` to `to`.
bool MeansTheSame(const onnx::GraphProto& graph, int64_t from, int64_t to);

// A model of that one node, which has the standard's function for it as its own.
absl::StatusOr<onnx::ModelProto> ModelOfStandardCall(const onnx::NodeProto& node, int opset,
                                                     const std::vector<onnx::TypeProto>& inputs);

}  // namespace fusegraph::onnx_import

#endif  // FUSEGRAPH_IO_ONNX_FUNCTIONS_H_
