#ifndef FUSEGRAPH_TESTS_ONNX_ONNX_TEST_H_
#define FUSEGRAPH_TESTS_ONNX_ONNX_TEST_H_

#include <map>
#include <source_location>
#include <string>
#include <string_view>

#include "absl/status/status_macros.h"
#include "fusegraph/io/onnx/model.h"                 // IWYU pragma: export
#include "fusegraph/tests/onnx/model_text.h"         // IWYU pragma: export
#include "fusegraph/tests/support/device_fixture.h"  // IWYU pragma: export

namespace fusegraph::test {

using enum DType;

// Matches an error of any code whose message has all of `parts`.
auto FailsWith(const auto&... parts) {
  return absl_testing::StatusIs(testing::Ne(absl::StatusCode::kOk),
                                testing::AllOf(testing::HasSubstr(std::string(parts))...));
}

inline absl::StatusOr<OnnxModel> ModelOf(std::string_view text, int opset = 21) {
  return OnnxModel::Parse(ModelBytes(text, opset));
}

inline absl::StatusOr<Graph> GraphOf(std::string_view text, const OnnxOptions& options = {},
                                     int opset = 21) {
  ABSL_ASSIGN_OR_RETURN(const OnnxModel model, ModelOf(text, opset));
  return model.ToGraph(options);
}

class OnnxTest : public DeviceTest {
 protected:
  // Imports the model over `values`, and runs it at every fusion level.
  Arrays Run(std::string_view text, const Arrays& values = {}, int opset = 21,
             const OnnxOptions& options = {},
             std::source_location where = std::source_location::current()) {
    Reset();
    std::map<std::string, Tensor> tensors;
    for (const auto& [name, array] : values) tensors[name] = Input(array);
    const absl::StatusOr<OnnxModel> model = ModelOf(text, opset);
    const auto outputs = model.ok() ? model->Import(builder(), tensors, options) : model.status();
    if (!outputs.ok()) {
      ADD_FAILURE_AT(where.file_name(), static_cast<int>(where.line())) << outputs.status();
      return {};
    }
    for (const auto& [name, tensor] : *outputs) Output(name, tensor);
    const double slack = options.precision ? 1e-2 : 1e-5;
    return RunAtEveryLevel({}, Tolerance{.relative = slack, .absolute = slack}, where);
  }
};

}  // namespace fusegraph::test

#endif  // FUSEGRAPH_TESTS_ONNX_ONNX_TEST_H_
