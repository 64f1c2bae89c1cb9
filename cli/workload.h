#ifndef FUSEGRAPH_CLI_WORKLOAD_H_
#define FUSEGRAPH_CLI_WORKLOAD_H_

// From the flags that name a model and its inputs to a graph and its data.

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "fusegraph/cli/console.h"
#include "fusegraph/cli/options.h"
#include "fusegraph/graph/array.h"
#include "fusegraph/graph/graph.h"
#include "fusegraph/io/onnx/model.h"

namespace fusegraph::cli {

struct Workload {
  Graph graph;

  // Values for all of the graph's inputs or, if the flags gave no inputs, for none.
  std::map<std::string, Array> given;

  // In the model's order.
  std::vector<OnnxArgument> outputs;
};

// Dims come from --dim and from the inputs; with no inputs, the rest are 1. Inputs that decide a
// shape become constants. A note tells of each thing assumed or ignored. No file that is read may
// be among the `destinations` that the command will write.
absl::StatusOr<Workload> LoadWorkload(
    const ModelOptions& options,
    absl::Span<const std::optional<std::filesystem::path>> destinations, Console& console);

// A value for each input of the graph: the one given, or else a generated one, with a note.
absl::StatusOr<std::map<std::string, Array>> InputsOf(const Workload& workload, uint64_t seed,
                                                      Console& console);

}  // namespace fusegraph::cli

#endif  // FUSEGRAPH_CLI_WORKLOAD_H_
