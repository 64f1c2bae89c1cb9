#ifndef FUSEGRAPH_CLI_GENERATED_INPUT_H_
#define FUSEGRAPH_CLI_GENERATED_INPUT_H_

#include <cstdint>
#include <string_view>

#include "absl/status/statusor.h"
#include "fusegraph/graph/array.h"
#include "fusegraph/graph/tensor_spec.h"

namespace fusegraph::cli {

struct GeneratedInput {
  Array value;
  std::string_view description;
};

// Values that a model is likely to take for an input of this name and dtype. They depend on `spec`
// and `seed` alone.
absl::StatusOr<GeneratedInput> GenerateInput(const TensorSpec& spec, uint64_t seed);

}  // namespace fusegraph::cli

#endif  // FUSEGRAPH_CLI_GENERATED_INPUT_H_
