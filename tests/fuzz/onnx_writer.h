#ifndef FUSEGRAPH_TESTS_FUZZ_ONNX_WRITER_H_
#define FUSEGRAPH_TESTS_FUZZ_ONNX_WRITER_H_

#include <string>

#include "fusegraph/io/onnx/file.h"

namespace fusegraph::fuzz {

// The bytes that `ParseFile` reads as `file`, whether or not that is a sound model.
std::string Serialize(const onnx_import::File& file);

}  // namespace fusegraph::fuzz

#endif  // FUSEGRAPH_TESTS_FUZZ_ONNX_WRITER_H_
