#ifndef FUSEGRAPH_GRAPH_GRAPH_H_
#define FUSEGRAPH_GRAPH_GRAPH_H_

#include <cstdint>
#include <memory>
#include <utility>

#include "absl/types/span.h"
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
  Access access = Access::kRead;
};

// A finished, checked computation, from `GraphBuilder::Build`. Immutable, cheap to copy and safe to
// share between threads.
class Graph {
 public:
  // Inputs and outputs, in the order declared.
  absl::Span<const Argument> arguments() const;

 private:
  friend struct ir::GraphInternals;
  explicit Graph(std::shared_ptr<const ir::Dag> dag) : dag_(std::move(dag)) {}

  std::shared_ptr<const ir::Dag> dag_;
};

}  // namespace fusegraph

#endif  // FUSEGRAPH_GRAPH_GRAPH_H_
