#ifndef FUSEGRAPH_GRAPH_IR_SPECIALIZE_H_
#define FUSEGRAPH_GRAPH_IR_SPECIALIZE_H_

// A graph with named dims, at given sizes.

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "fusegraph/graph/ir/dag.h"

namespace fusegraph::ir {

absl::StatusOr<int> FindArgument(const Dag& dag, std::string_view name);

// Refuses sizes that are missing, unknown or out of bounds, or that fail a requirement. Those that
// are read back may be missing.
absl::Status CheckSizes(const Dag& dag, const Sizes& sizes);

// The next two take sizes that have been checked.
absl::StatusOr<Argument> ArgumentAt(const Dag& dag, int index, const Sizes& sizes);
absl::StatusOr<Dag> Specialize(const Dag& dag, const Sizes& sizes);

// The dims that an argument turns out to have.
struct SeenDims {
  int argument;
  absl::Span<const int64_t> dims;
};

// Adds to `sizes` those that follow from `seen`. Refuses two for one name.
absl::StatusOr<Sizes> InferSizes(const Dag& dag, absl::Span<const SeenDims> seen, Sizes sizes);

// "batch = 3, length = 77".
std::string Describe(const Sizes& sizes);

}  // namespace fusegraph::ir

#endif  // FUSEGRAPH_GRAPH_IR_SPECIALIZE_H_
