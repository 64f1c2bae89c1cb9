#include "fusegraph/backend/cuda/launcher.h"

#include <mutex>

#include "absl/status/status_macros.h"

namespace fusegraph::cuda {
namespace {

using backend::Addresses;

bool IsKernel(CUgraphNode node) {
  CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
  Cu().GraphNodeGetType(node, &type);
  return type == CU_GRAPH_NODE_TYPE_KERNEL;
}

class KernelLauncher final : public Launcher {
 public:
  KernelLauncher(const Gpu& gpu, const Kernels& kernels, int step)
      : gpu_(gpu), kernels_(kernels), step_(step) {}

  bool captures() const override { return false; }

  absl::Status Enqueue(Addresses addresses, CUstream stream) const override {
    Kernels::Pointers pointers;
    const CUDA_KERNEL_NODE_PARAMS launch = kernels_.Bind(step_, addresses, pointers);
    return Check(Cu().LaunchKernel(launch.func, launch.gridDimX, launch.gridDimY, 1,
                                   launch.blockDimX, 1, 1, launch.sharedMemBytes, stream,
                                   launch.kernelParams, nullptr));
  }

  absl::StatusOr<CUgraphNode> AddNode(CUgraph graph, absl::Span<const CUgraphNode> after,
                                      Addresses addresses, CUstream) const override {
    Kernels::Pointers pointers;
    const CUDA_KERNEL_NODE_PARAMS launch = kernels_.Bind(step_, addresses, pointers);
    CUgraphNode node = nullptr;
    ABSL_RETURN_IF_ERROR(Check(Cu().GraphAddKernelNode(&node, graph, nullptr, 0, &launch)));
    for (const CUgraphNode& earlier : after) {
      // From sm_90 on our kernels may start while those before them drain, and wait by themselves.
      CUgraphEdgeData edge{};
      if (gpu_.compute_capability >= 90 && IsKernel(earlier)) {
        edge = {.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
                .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
      }
      ABSL_RETURN_IF_ERROR(Check(Cu().GraphAddDependencies(graph, &earlier, &node, &edge, 1)));
    }
    return node;
  }

  absl::StatusOr<bool> Update(CUgraphExec graph, CUgraphNode node, Addresses addresses,
                              CUstream) const override {
    Kernels::Pointers pointers;
    const CUDA_KERNEL_NODE_PARAMS launch = kernels_.Bind(step_, addresses, pointers);
    ABSL_RETURN_IF_ERROR(Check(Cu().GraphExecKernelNodeSetParams(graph, node, &launch)));
    return true;
  }

 private:
  const Gpu& gpu_;
  const Kernels& kernels_;
  const int step_;
};

// A child graph. On an H100, inlining its kernels gains at most 0.4 us on the edge out and nothing
// on the edge in, since the libraries launch their first kernel without a programmatic dependency.
class LibraryLauncher final : public Launcher {
 public:
  LibraryLauncher(const StagedCall& prepared, const planner::LibraryCall& call)
      : prepared_(prepared), call_(call) {}

  bool captures() const override { return true; }

  absl::Status Enqueue(Addresses addresses, CUstream stream) const override {
    const std::unique_lock turn = prepared_.routine().TakeTurn();
    return prepared_.Enqueue(call_, addresses, stream);
  }

  absl::StatusOr<CUgraphNode> AddNode(CUgraph graph, absl::Span<const CUgraphNode> after,
                                      Addresses addresses, CUstream idle) const override {
    ABSL_ASSIGN_OR_RETURN(const OwnedGraph child, Capture(addresses, idle));
    CUgraphNode node = nullptr;
    ABSL_RETURN_IF_ERROR(Check(Cu().GraphAddChildGraphNode(
        &node, graph, after.empty() ? nullptr : after.data(), after.size(), child.get())));
    return node;
  }

  absl::StatusOr<bool> Update(CUgraphExec graph, CUgraphNode node, Addresses addresses,
                              CUstream idle) const override {
    if (prepared_.MustStage(call_, addresses)) return false;
    ABSL_ASSIGN_OR_RETURN(const OwnedGraph child, Capture(addresses, idle));
    return Cu().GraphExecChildGraphNodeSetParams(graph, node, child.get()) == CUDA_SUCCESS;
  }

 private:
  absl::StatusOr<OwnedGraph> Capture(Addresses addresses, CUstream idle) const {
    const std::unique_lock turn = prepared_.routine().TakeTurn();
    return CaptureGraph(idle, [&] { return prepared_.Enqueue(call_, addresses, idle); });
  }

  const StagedCall& prepared_;
  const planner::LibraryCall& call_;
};

}  // namespace

std::unique_ptr<Launcher> NewKernelLauncher(const Gpu& gpu, const Kernels& kernels, int step) {
  return std::make_unique<KernelLauncher>(gpu, kernels, step);
}

std::unique_ptr<Launcher> NewLibraryLauncher(const StagedCall& prepared,
                                             const planner::LibraryCall& call) {
  return std::make_unique<LibraryLauncher>(prepared, call);
}

}  // namespace fusegraph::cuda
