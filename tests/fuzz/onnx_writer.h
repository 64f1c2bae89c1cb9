#ifndef FUSEGRAPH_TESTS_FUZZ_ONNX_WRITER_H_
#define FUSEGRAPH_TESTS_FUZZ_ONNX_WRITER_H_

#include <string>
#include <string_view>

#include "fusegraph/io/onnx/file.h"

namespace fusegraph::fuzz {

// As it is stored, with no function inlined.
inline absl::StatusOr<onnx_import::File> Parsed(std::string_view bytes) {
  return onnx_import::ParseFile(bytes, [](std::string_view) { return true; });
}

// The bytes that `Parsed` reads as `file`, whether or not that is a sound model.
std::string Serialize(const onnx_import::File& file);

}  // namespace fusegraph::fuzz

#endif  // FUSEGRAPH_TESTS_FUZZ_ONNX_WRITER_H_
