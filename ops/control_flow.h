#ifndef FUSEGRAPH_OPS_CONTROL_FLOW_H_
#define FUSEGRAPH_OPS_CONTROL_FLOW_H_

// Branches and loops, which run on the device: on CUDA, as conditional nodes of the one CUDA Graph.
//
// Each function that is passed here declares ops, and is called while the graph is built. It may
// use any tensor from outside. Its own may leave it only as its results.

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "fusegraph/graph/builder.h"
#include "fusegraph/graph/tensor.h"

namespace fusegraph {

using Tensors = std::vector<Tensor>;

// What `if_true` gives where `condition`, one bool, holds, and else what `if_false` does. Only that
// branch runs, and only it is declared if the condition is known. Both give tensors of the same
// dtypes and ranks. A dim in which they differ depends on data.
Tensors If(const Operand& condition, const std::function<Tensors()>& if_true,
           const std::function<Tensors()>& if_false);

struct Iteration {
  // For the next iteration, with the dtypes and ranks that this one was given.
  Tensors carried;
  // Of the same shapes in each iteration.
  Tensors stacked;
  // One bool. The loop ends if it is false.
  std::optional<Tensor> go_on;
};

struct LoopOptions {
  // The most iterations. A loop needs this or a `go_on`.
  std::optional<Dim> count;
  // One bool. There is no iteration if it is false.
  std::optional<Tensor> condition;
  // Bounds the memory of a loop without a count, or one that may end long before it, if it stacks
  // tensors or carries ones that grow. A launch that needs more fails.
  int64_t max_iterations = 4096;
};

struct LoopResult {
  Tensors carried;
  // Along a new first axis, which depends on data if the loop may end early.
  Tensors stacked;
};

// Runs `body` on the iteration's number, an i64 of rank 0, and on the tensors that the last one
// carried: at first, `initial`. Those that are updated by `UpdateSlice` are so in place. If their
// dims change, `body` is called again, with dims that depend on data.
using LoopBody = std::function<Iteration(const Tensor& iteration, const Tensors& carried)>;
LoopResult Loop(GraphBuilder& builder, const Tensors& initial, const LoopBody& body,
                const LoopOptions& options, SourceLocation where = std::source_location::current());

}  // namespace fusegraph

#endif  // FUSEGRAPH_OPS_CONTROL_FLOW_H_
