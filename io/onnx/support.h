#ifndef FUSEGRAPH_IO_ONNX_SUPPORT_H_
#define FUSEGRAPH_IO_ONNX_SUPPORT_H_

#include <string>

#include "absl/status/status.h"
#include "fusegraph/io/onnx/file.h"
#include "fusegraph/io/onnx/pruning.h"

namespace fusegraph::onnx_import {

// Constant nodes become constant values, so no table has the operator.
inline bool IsConstant(const StoredNode& node) {
  return node.domain.empty() && node.type == "Constant";
}

// For messages: "node 'fc1'".
std::string LabelOf(const StoredNode& node);

// One error for all that a pruned file needs and fusegraph lacks: opset, operators and types.
absl::Status CheckSupport(const File& file, const Pruned& pruned, const OnnxOperators& operators);

}  // namespace fusegraph::onnx_import

#endif  // FUSEGRAPH_IO_ONNX_SUPPORT_H_
