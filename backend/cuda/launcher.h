#ifndef FUSEGRAPH_BACKEND_CUDA_LAUNCHER_H_
#define FUSEGRAPH_BACKEND_CUDA_LAUNCHER_H_

#include <memory>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "fusegraph/backend/backend.h"
#include "fusegraph/backend/cuda/cuda_graph.h"
#include "fusegraph/backend/cuda/kernels.h"
#include "fusegraph/backend/cuda/libraries/staged_call.h"

namespace fusegraph::cuda {

// Puts one step on a stream or into a graph. Thread-safe. The GPU's context is current.
class Launcher {
 public:
  virtual ~Launcher() = default;

  // Whether the last two functions need an `idle` stream, to capture on.
  virtual bool captures() const = 0;

  // `stream` is not capturing.
  virtual absl::Status Enqueue(backend::Addresses addresses, CUstream stream) const = 0;

  virtual absl::StatusOr<CUgraphNode> AddNode(CUgraph graph, absl::Span<const CUgraphNode> after,
                                              backend::Addresses addresses,
                                              CUstream idle) const = 0;

  // Points its node in `graph` at `addresses`, for later launches. False if the step would need
  // a node of another form there.
  virtual absl::StatusOr<bool> Update(CUgraphExec graph, CUgraphNode node,
                                      backend::Addresses addresses, CUstream idle) const = 0;
};

// The arguments outlive the result.
std::unique_ptr<Launcher> NewKernelLauncher(const Gpu& gpu, const Kernels& kernels, int step);
std::unique_ptr<Launcher> NewLibraryLauncher(const StagedCall& prepared,
                                             const planner::LibraryCall& call);

}  // namespace fusegraph::cuda

#endif  // FUSEGRAPH_BACKEND_CUDA_LAUNCHER_H_
