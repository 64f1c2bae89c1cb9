#ifndef FUSEGRAPH_TESTS_FUZZ_ONNX_MUTATOR_H_
#define FUSEGRAPH_TESTS_FUZZ_ONNX_MUTATOR_H_

#include "absl/types/span.h"
#include "fusegraph/io/onnx/file.h"
#include "fusegraph/tests/fuzz/target.h"

namespace fusegraph::fuzz {

// Changes an attribute, a dim, a dtype, an element, the wiring or the like. New operators and
// attributes come from `donors`, each of which has nodes and outputs.
void MutateModel(onnx_import::File& model, absl::Span<const onnx_import::File> donors, Dice& dice);

}  // namespace fusegraph::fuzz

#endif  // FUSEGRAPH_TESTS_FUZZ_ONNX_MUTATOR_H_
