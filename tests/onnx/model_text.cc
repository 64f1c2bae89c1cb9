#include "fusegraph/tests/onnx/model_text.h"

#include "absl/strings/str_cat.h"
#include "google/protobuf/text_format.h"
#include "gtest/gtest.h"
#include "onnx/defs/parser.h"

namespace fusegraph::test {

std::string ModelBytes(std::string_view text, int opset, std::string_view patch) {
  const std::string whole =
      absl::StrCat(R"(<ir_version: 10, opset_import: ["": )", opset, "]> g ", text);
  onnx::ModelProto model;
  const onnx::Common::Status status = onnx::OnnxParser::Parse(model, whole.c_str());
  EXPECT_TRUE(status.IsOK()) << status.ErrorMessage();
  EXPECT_TRUE(google::protobuf::TextFormat::MergeFromString(patch, model.mutable_graph()));
  return model.SerializeAsString();
}

}  // namespace fusegraph::test
