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
}

enum class Access : uint8_t {
  kRead,       // An input.
  kWrite,      // An output.
  kReadWrite,  // An input that `Assign` updates in place.
};

// A tensor that the caller binds to memory at each launch.
struct Argument : TensorSpec {
  Access access = Access::kRead;
};

// A finished, checked computation. Immutable, cheap to copy and safe to share between threads.
class Graph {
 public:
  // Inputs and outputs, in the order declared.
  absl::Span<const Argument> arguments() const;

  // The representation, for the library's own use.
  explicit Graph(std::shared_ptr<const ir::Dag> dag) : dag_(std::move(dag)) {}
  const ir::Dag& dag() const { return *dag_; }

 private:
  std::shared_ptr<const ir::Dag> dag_;
};

}  // namespace fusegraph

#endif  // FUSEGRAPH_GRAPH_GRAPH_H_
