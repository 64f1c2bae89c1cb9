#ifndef FUSEGRAPH_BACKEND_CUDA_LAUNCHER_H_
#define FUSEGRAPH_BACKEND_CUDA_LAUNCHER_H_

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "fusegraph/backend/backend.h"
#include "fusegraph/backend/cuda/cuda_graph.h"
#include "fusegraph/backend/cuda/kernels.h"
#include "fusegraph/backend/cuda/libraries/staged_call.h"

namespace fusegraph::cuda {

// What a step became in a graph.
struct StepNodes {
  std::vector<CUgraphNode> all;
  std::vector<CUgraphNode> last;  // What later steps wait for.
};

// Puts one step on a stream or into a graph. Thread-safe. The GPU's context is current.
class Launcher {
 public:
  virtual ~Launcher() = default;

  // Whether the last two functions need a stream to capture on.
  virtual bool captures() const = 0;

  virtual absl::Status Enqueue(backend::Addresses addresses, CUstream stream) const = 0;

  virtual absl::StatusOr<StepNodes> AddNodes(const Draft& draft, backend::Addresses addresses,
                                             absl::Span<const CUgraphNode> after) const = 0;

  // Points its nodes in `graph` at `addresses`, for later launches. False if the step would need
  // other nodes there.
  virtual absl::StatusOr<bool> Update(CUgraphExec graph, const StepNodes& nodes,
                                      backend::Addresses addresses, CUstream idle) const = 0;
};

// The arguments outlive the result.
std::unique_ptr<Launcher> NewKernelLauncher(const Gpu& gpu, const Kernels& kernels, int step);
std::unique_ptr<Launcher> NewLibraryLauncher(const StagedCall& prepared,
                                             const planner::LibraryCall& call);

}  // namespace fusegraph::cuda

#endif  // FUSEGRAPH_BACKEND_CUDA_LAUNCHER_H_
