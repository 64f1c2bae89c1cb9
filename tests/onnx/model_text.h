#ifndef FUSEGRAPH_TESTS_ONNX_MODEL_TEXT_H_
#define FUSEGRAPH_TESTS_ONNX_MODEL_TEXT_H_

#include <string>
#include <string_view>

namespace fusegraph::test {

// The bytes of a model whose graph is `text` in ONNX's own syntax, without the name:
//
//   (float[batch, 2] x) => (y) <float[2] w = {1, 2}> { [scale] y = Mul(x, w) }
//
// `patch`, a GraphProto in protobuf's text format, is merged in for what that syntax cannot say.
// Bad syntax fails the test.
std::string ModelBytes(std::string_view text, int opset = 21, std::string_view patch = "");

}  // namespace fusegraph::test

#endif  // FUSEGRAPH_TESTS_ONNX_MODEL_TEXT_H_
