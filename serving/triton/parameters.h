#ifndef FUSEGRAPH_SERVING_TRITON_PARAMETERS_H_
#define FUSEGRAPH_SERVING_TRITON_PARAMETERS_H_

// The `parameters` of a model's configuration, which docs/serving.md lists.

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "fusegraph/fusegraph_c.h"

namespace fusegraph::triton {

struct Parameters {
  static absl::StatusOr<Parameters> Parse(const std::map<std::string, std::string>& given);

  // For an ONNX model. `onnx` has no dims.
  std::map<std::string, std::pair<int64_t, int64_t>> dims;
  fgOnnxOptions_t onnx = FG_ONNX_OPTIONS_INIT;
  std::string one_for_onnx;  // The name of one such that was given, if any.

  std::vector<std::string> padded_dims;
  int32_t threads = 0;
};

}  // namespace fusegraph::triton

#endif  // FUSEGRAPH_SERVING_TRITON_PARAMETERS_H_
