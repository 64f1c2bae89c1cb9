#include "fusegraph/backend/cuda/launcher.h"

#include "absl/status/status_macros.h"

namespace fusegraph::cuda {
namespace {

using backend::Addresses;

class KernelLauncher final : public Launcher {
 public:
  KernelLauncher(const Gpu& gpu, const Kernels& kernels, int step)
      : gpu_(gpu), kernels_(kernels), step_(step) {}

  bool captures() const override { return false; }

  absl::Status Enqueue(Addresses addresses, CUstream stream) const override {
    Kernels::Pointers pointers;
    const CUDA_KERNEL_NODE_PARAMS launch = kernels_.Bind(step_, addresses, pointers);
    return Check(Cu().LaunchKernel(launch.func, launch.gridDimX, 1, 1, launch.blockDimX, 1, 1,
                                   launch.sharedMemBytes, stream, launch.kernelParams, nullptr));
  }

  absl::StatusOr<StepNodes> AddNodes(const Draft& draft, Addresses addresses,
                                     absl::Span<const CUgraphNode> after) const override {
    Kernels::Pointers pointers;
    const CUDA_KERNEL_NODE_PARAMS launch = kernels_.Bind(step_, addresses, pointers);
    CUgraphNode node = nullptr;
    ABSL_RETURN_IF_ERROR(Check(Cu().GraphAddKernelNode(&node, draft.graph, nullptr, 0, &launch)));
    for (const CUgraphNode& earlier : after) {
      // From sm_90 on our kernels may start while those before them drain, and wait by themselves.
      CUgraphEdgeData edge{};
      if (gpu_.compute_capability >= 90 && TypeOf(earlier) == CU_GRAPH_NODE_TYPE_KERNEL) {
        edge = {.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
                .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
      }
      ABSL_RETURN_IF_ERROR(
          Check(Cu().GraphAddDependencies(draft.graph, &earlier, &node, &edge, 1)));
    }
    return StepNodes{{node}, {node}};
  }

  absl::StatusOr<bool> Update(CUgraphExec graph, const StepNodes& nodes, Addresses addresses,
                              CUstream) const override {
    Kernels::Pointers pointers;
    const CUDA_KERNEL_NODE_PARAMS launch = kernels_.Bind(step_, addresses, pointers);
    ABSL_RETURN_IF_ERROR(Check(Cu().GraphExecKernelNodeSetParams(graph, nodes.all[0], &launch)));
    return true;
  }

 private:
  const Gpu& gpu_;
  const Kernels& kernels_;
  const int step_;
};

// The call is captured straight into the graph, not as a child graph. So an edge into it is
// programmatic exactly where the library says that its kernel waits by itself.
class LibraryLauncher final : public Launcher {
 public:
  LibraryLauncher(const StagedCall& prepared, const planner::LibraryCall& call)
      : prepared_(prepared), call_(call) {}

  bool captures() const override { return true; }

  absl::Status Enqueue(Addresses addresses, CUstream stream) const override {
    return prepared_.Enqueue(call_, addresses, stream);
  }

  absl::StatusOr<StepNodes> AddNodes(const Draft& draft, Addresses addresses,
                                     absl::Span<const CUgraphNode> after) const override {
    ABSL_RETURN_IF_ERROR(draft.ContinueFrom(after));
    ABSL_RETURN_IF_ERROR(Enqueue(addresses, draft.stream));
    StepNodes nodes;
    ABSL_ASSIGN_OR_RETURN(nodes.last, draft.Latest());
    ABSL_ASSIGN_OR_RETURN(nodes.all, NodesBetween(after, nodes.last));
    return nodes;
  }

  absl::StatusOr<bool> Update(CUgraphExec graph, const StepNodes& nodes, Addresses addresses,
                              CUstream idle) const override {
    if (prepared_.MustStage(call_, addresses)) return false;
    StepNodes fresh;
    const auto record = [&](const Draft& draft) -> absl::Status {
      ABSL_ASSIGN_OR_RETURN(fresh, AddNodes(draft, addresses, {}));
      return absl::OkStatus();
    };
    ABSL_ASSIGN_OR_RETURN(const OwnedGraph model, BuildGraph(idle, record));
    bool alike = fresh.all.size() == nodes.all.size();
    for (size_t i = 0; alike && i < nodes.all.size(); ++i) {
      alike = CopyParameters(fresh.all[i], graph, nodes.all[i]);
    }
    return alike;
  }

 private:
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
