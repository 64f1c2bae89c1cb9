#ifndef FUSEGRAPH_GRAPH_GRAPH_H_
#define FUSEGRAPH_GRAPH_GRAPH_H_

#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "fusegraph/graph/array.h"
#include "fusegraph/graph/dim.h"
#include "fusegraph/graph/tensor_spec.h"

namespace fusegraph {
namespace ir {
struct Dag;
struct GraphInternals;
}  // namespace ir

// What a launch does with an argument's memory.
enum class Access : uint8_t {
  kRead,       // An input.
  kWrite,      // An output.
  kReadWrite,  // An input that `Assign` updates in place.
};

// A tensor that the caller binds to memory at each launch.
struct Argument : TensorSpec {
  // Among the dims, one that depends on named dims. There are then strides only if they were
  // declared, and `Graph::SpecOf` gives the whole for given sizes.
  //
  // A dim that depends on data is given as its bound. A launch writes the output densely, at the
  // true dims that `Instance::DimsOf` tells.
  static constexpr int64_t kNamed = -1;

  Access access = Access::kRead;
};

// A finished, checked computation, from `GraphBuilder::Build`. Immutable, cheap to copy and safe to
// share between threads.
class Graph {
 public:
  // Inputs and outputs, in the order declared.
  absl::Span<const Argument> arguments() const;

  // In the order declared. A graph that has any runs as a `Family`, or is specialised first.
  absl::Span<const NamedDim> named_dims() const;

  // The dims that depend on data and have no bound. The plan is split where each is read back, so a
  // graph that has any runs as a `Family`. The functions below take sizes for them too.
  std::vector<NamedDim> read_back_dims() const;

  absl::StatusOr<Shape> ShapeOf(std::string_view argument) const;

  // OK if requests may be stacked along every argument's first axis: that is a named dim, and each
  // row of the outputs provably depends on the same row of the inputs alone. Otherwise
  // kUnimplemented, which names the argument or op that stands in the way.
  absl::Status CheckBatchable() const;

  // This and the next two refuse sizes that are out of bounds, or that an op cannot take.
  absl::StatusOr<TensorSpec> SpecOf(std::string_view argument, const Sizes& sizes) const;

  // The graph for these sizes alone, with the same constants.
  absl::StatusOr<Graph> Specialize(const Sizes& sizes) const;

  // The sizes at which the inputs have these arrays' dims, with any others from `given`.
  absl::StatusOr<Sizes> SizesOf(const NamedArrays& inputs, const Sizes& given = {}) const;

 private:
  friend struct ir::GraphInternals;
  explicit Graph(std::shared_ptr<const ir::Dag> dag) : dag_(std::move(dag)) {}

  std::shared_ptr<const ir::Dag> dag_;
};

}  // namespace fusegraph

#endif  // FUSEGRAPH_GRAPH_GRAPH_H_
