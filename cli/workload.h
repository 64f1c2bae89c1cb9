#ifndef FUSEGRAPH_CLI_WORKLOAD_H_
#define FUSEGRAPH_CLI_WORKLOAD_H_

// From the flags that name a model and its inputs to a graph and its data.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "fusegraph/backend/device.h"
#include "fusegraph/backend/family.h"
#include "fusegraph/cli/console.h"
#include "fusegraph/cli/options.h"
#include "fusegraph/graph/array.h"
#include "fusegraph/graph/graph.h"
#include "fusegraph/io/onnx/model.h"

namespace fusegraph::cli {

struct Workload {
  Graph graph;

  // What goes before the model's names in the graph.
  std::string prefix;

  // If the flags gave inputs, a value for each that an output depends on, by its name in the graph.
  std::optional<std::map<std::string, Array>> given;

  // In the model's order.
  std::vector<OnnxArgument> outputs;

  // What runs the graph, if the file was a saved executable.
  std::optional<Executable> saved;
  // In its place if the graph reads sizes back, with the sizes of its named dims.
  std::optional<Family> saved_stages;
  Sizes sizes;
};

// The files that a command will write.
using Destinations = absl::Span<const std::optional<std::filesystem::path>>;

enum class OpenDims : uint8_t { kAssumeOne, kKeepNamed };

// Dims come from the flags and from the inputs; with no inputs, the rest are 1. Inputs that decide
// a shape become constants. A note tells of each thing assumed or ignored. No file that is read may
// be among the `destinations` that the command will write.
absl::StatusOr<Workload> LoadWorkload(const ModelOptions& options, Destinations destinations,
                                      Console& console, OpenDims open_dims = OpenDims::kAssumeOne);

// The same for a file that may also be a saved executable.
absl::StatusOr<Workload> LoadWorkload(const Device& device, const ModelOptions& options,
                                      Destinations destinations, Console& console);

// Runs a graph that reads sizes back, and gives the graph for those sizes, which has one plan. A
// note tells of them. Any other graph is given as it is.
absl::StatusOr<Graph> AtSizesReadBack(const Device& device, const Graph& graph,
                                      const NamedArrays& inputs, uint64_t seed, Console& console);

// A value for each input of the graph: the one given, or else a generated one, with a note.
absl::StatusOr<std::map<std::string, Array>> InputsOf(const Workload& workload, uint64_t seed,
                                                      Console& console);

}  // namespace fusegraph::cli

#endif  // FUSEGRAPH_CLI_WORKLOAD_H_
