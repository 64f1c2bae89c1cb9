#include "fusegraph/backend/cuda/runtime/launcher.h"

#include "absl/status/status_macros.h"
#include "fusegraph/planner/gpu_traits.h"

namespace fusegraph::cuda {
namespace {

using backend::Addresses;

class KernelLauncher final : public Launcher {
 public:
  KernelLauncher(const Gpu& gpu, const Kernels& kernels, const backend::CudaKernel& kernel)
      : gpu_(gpu), kernels_(kernels), kernel_(kernel) {}

  absl::Status Enqueue(Addresses addresses, CUstream stream) const override {
    Kernels::Arguments arguments;
    ABSL_ASSIGN_OR_RETURN(const auto launch, kernels_.Bind(kernel_, addresses, arguments));
    return Check(Cu().LaunchKernel(launch.func, launch.gridDimX, launch.gridDimY, 1,
                                   launch.blockDimX, 1, 1, launch.sharedMemBytes, stream,
                                   launch.kernelParams, nullptr));
  }

  bool FitsGraph(Addresses) const override { return true; }

  absl::StatusOr<Subgraph> AddTo(CUgraph graph, absl::Span<const Subgraph* const> after,
                                 Addresses addresses) const override {
    Kernels::Arguments arguments;
    ABSL_ASSIGN_OR_RETURN(const auto launch, kernels_.Bind(kernel_, addresses, arguments));
    CUgraphNode node = nullptr;
    ABSL_RETURN_IF_ERROR(Check(Cu().GraphAddKernelNode(&node, graph, nullptr, 0, &launch)));
    for (const Subgraph* earlier : after) {
      // With PDL our kernels start while those before them drain, and wait by themselves.
      // After cuBLASLt's kernels that cost twelve f16 MLP layers 2% on an H100.
      CUgraphEdgeData edge{};
      if (planner::GpuTraits::Of(gpu_.compute_capability).has_pdl && earlier->is_generated &&
          !kernel_.is_users) {
        edge = {.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
                .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
      }
      ABSL_RETURN_IF_ERROR(AddEdges(graph, earlier->last, node, edge));
    }
    return Subgraph{.nodes = {node}, .last = {node}, .is_generated = !kernel_.is_users};
  }

  absl::Status Update(CUgraphExec graph, const Subgraph& subgraph,
                      Addresses addresses) const override {
    Kernels::Arguments arguments;
    ABSL_ASSIGN_OR_RETURN(const auto launch, kernels_.Bind(kernel_, addresses, arguments));
    return Check(Cu().GraphExecKernelNodeSetParams(graph, subgraph.nodes.front(), &launch));
  }

 private:
  const Gpu& gpu_;
  const Kernels& kernels_;
  const backend::CudaKernel& kernel_;
};

class LibraryLauncher final : public Launcher {
 public:
  LibraryLauncher(const StagedCall& prepared, const planner::LibraryCall& call)
      : prepared_(prepared), call_(call) {}

  absl::Status Enqueue(Addresses addresses, CUstream stream) const override {
    return prepared_.Enqueue(call_, addresses, stream);
  }

  // Staging takes more nodes. A graph cannot gain any, and idle ones would slow every launch.
  bool FitsGraph(Addresses addresses) const override {
    return recording() && !prepared_.MustStage(call_, addresses);
  }

  absl::StatusOr<Subgraph> AddTo(CUgraph graph, absl::Span<const Subgraph* const> after,
                                 Addresses addresses) const override {
    return recording()->AddTo(graph, after, OperandsOf(call_, addresses));
  }

  absl::Status Update(CUgraphExec graph, const Subgraph& subgraph,
                      Addresses addresses) const override {
    return recording()->Update(graph, subgraph, OperandsOf(call_, addresses));
  }

 private:
  const std::optional<Recording>& recording() const { return prepared_.routine().recording(); }

  const StagedCall& prepared_;
  const planner::LibraryCall& call_;
};

}  // namespace

std::unique_ptr<Launcher> NewKernelLauncher(const Gpu& gpu, const Kernels& kernels,
                                            const backend::CudaKernel& kernel) {
  return std::make_unique<KernelLauncher>(gpu, kernels, kernel);
}

std::unique_ptr<Launcher> NewLibraryLauncher(const StagedCall& prepared,
                                             const planner::LibraryCall& call) {
  return std::make_unique<LibraryLauncher>(prepared, call);
}

}  // namespace fusegraph::cuda
