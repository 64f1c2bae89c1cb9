#ifndef FUSEGRAPH_TESTS_FUZZ_ONNX_SEEDS_H_
#define FUSEGRAPH_TESTS_FUZZ_ONNX_SEEDS_H_

#include <string>
#include <vector>

namespace fusegraph::fuzz {

// Small sound models that between them use every supported operator and its attributes. One reads
// 16 bytes of external data from "data.bin".
std::vector<std::string> OnnxSeeds();

}  // namespace fusegraph::fuzz

#endif  // FUSEGRAPH_TESTS_FUZZ_ONNX_SEEDS_H_
