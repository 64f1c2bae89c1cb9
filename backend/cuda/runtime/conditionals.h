#ifndef FUSEGRAPH_BACKEND_CUDA_RUNTIME_CONDITIONALS_H_
#define FUSEGRAPH_BACKEND_CUDA_RUNTIME_CONDITIONALS_H_

// CUDA Graphs' conditional nodes, whose conditions only a kernel can set.

#include <cuda.h>

#include <memory>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "fusegraph/backend/cuda/driver/cuda_graph.h"
#include "fusegraph/backend/cuda/runtime/kernels.h"
#include "fusegraph/planner/program/control.h"

namespace fusegraph::cuda {

// Thread-safe. All but `Load` and the destructor need the GPU's context to be current.
class Conditionals {
 public:
  // A conditional node, and the graph that it runs.
  struct Block {
    CUgraphConditionalHandle handle = 0;
    CUgraphNode node = nullptr;
    CUgraph body = nullptr;
  };

  static absl::StatusOr<std::unique_ptr<Conditionals>> Load(const Gpu& gpu);

  Conditionals(const Conditionals&) = delete;
  Conditionals& operator=(const Conditionals&) = delete;
  ~Conditionals();

  // For a step that opens a block. Gives the nodes of that and of its test.
  absl::StatusOr<Subgraph> Open(const planner::Control& control, backend::Addresses addresses,
                                CUgraph graph, absl::Span<const Subgraph* const> after,
                                Block& block) const;

  // Adds a kernel that sets the condition of `block`.
  absl::StatusOr<Subgraph> AddTest(const planner::Control& control, backend::Addresses addresses,
                                   CUgraph graph, absl::Span<const Subgraph* const> after,
                                   const Block& block) const;
  absl::Status UpdateTest(const planner::Control& control, backend::Addresses addresses,
                          CUgraphExec graph, const Subgraph& test, const Block& block) const;

 private:
  explicit Conditionals(const Gpu& gpu) : gpu_(gpu) {}

  const Gpu& gpu_;
  CUmodule module_ = nullptr;
  CUfunction test_ = nullptr;
};

}  // namespace fusegraph::cuda

#endif  // FUSEGRAPH_BACKEND_CUDA_RUNTIME_CONDITIONALS_H_
