#include "fusegraph/backend/cuda/runner.h"

#include <vector>

#include "absl/status/status_macros.h"

namespace fusegraph::cuda {
namespace {

using backend::Addresses;

class StreamRunner final : public backend::Runner {
 public:
  StreamRunner(const Gpu& gpu, const Kernels& kernels, int num_steps)
      : gpu_(gpu), kernels_(kernels), num_steps_(num_steps) {}

  absl::Status Launch(Addresses addresses, Stream stream) override {
    const ContextScope scope(gpu_.context);
    for (int step = 0; step < num_steps_; ++step) {
      const CUDA_KERNEL_NODE_PARAMS launch = kernels_.Bind(step, addresses, pointers_);
      ABSL_RETURN_IF_ERROR(Check(Cu().LaunchKernel(
          launch.func, launch.gridDimX, 1, 1, launch.blockDimX, 1, 1, launch.sharedMemBytes,
          gpu_.Resolve(stream), launch.kernelParams, nullptr)));
    }
    return absl::OkStatus();
  }

 private:
  const Gpu& gpu_;
  const Kernels& kernels_;
  const int num_steps_;
  std::vector<void*> pointers_;
};

class GraphRunner final : public backend::Runner {
 public:
  GraphRunner(const Gpu& gpu, const planner::Program& program, const Kernels& kernels,
              int num_steps)
      : gpu_(gpu),
        steps_(absl::MakeSpan(program.steps).first(num_steps)),
        kernels_(kernels),
        users_(program.arguments.size()),
        patched_(program.arguments.size()),
        is_stale_(num_steps) {
    for (int step = 0; step < num_steps; ++step) {
      for (const auto* buffers : {&steps_[step].reads, &steps_[step].writes}) {
        for (const planner::BufferId buffer : *buffers) {
          if (buffer < std::ssize(users_)) users_[buffer].push_back(step);
        }
      }
    }
    stale_.reserve(num_steps);
  }

  GraphRunner(const GraphRunner&) = delete;
  GraphRunner& operator=(const GraphRunner&) = delete;

  ~GraphRunner() override {
    const ContextScope scope(gpu_.context);
    if (executable_ != nullptr) Cu().GraphExecDestroy(executable_);
    if (graph_ != nullptr) Cu().GraphDestroy(graph_);
  }

  absl::Status Instantiate(Addresses addresses) {
    const ContextScope scope(gpu_.context);
    ABSL_RETURN_IF_ERROR(Check(Cu().GraphCreate(&graph_, 0)));
    ABSL_ASSIGN_OR_RETURN(nodes_, AddNodes(graph_, addresses, {}));
    ABSL_RETURN_IF_ERROR(Check(Cu().GraphInstantiateWithFlags(&executable_, graph_, 0)));
    return Check(Cu().GraphUpload(executable_, gpu_.own_stream));
  }

  absl::Status Launch(Addresses addresses, Stream stream) override {
    const ContextScope scope(gpu_.context);
    CUstream queue = gpu_.Resolve(stream);
    if (stream.handle()) {
      CUstreamCaptureStatus status{};
      CUgraph capture = nullptr;
      const CUgraphNode* latest = nullptr;
      const CUgraphEdgeData* edges = nullptr;
      size_t count = 0;
      ABSL_RETURN_IF_ERROR(Check(
          Cu().StreamGetCaptureInfo(queue, &status, nullptr, &capture, &latest, &edges, &count)));
      if (status == CU_STREAM_CAPTURE_STATUS_ACTIVE)
        return Record(queue, capture, {latest, latest + count}, addresses);
    }
    ABSL_RETURN_IF_ERROR(Patch(addresses));
    return Check(Cu().GraphLaunch(executable_, queue));
  }

 private:
  // Steps that wait for no other wait for `first`.
  absl::StatusOr<std::vector<CUgraphNode>> AddNodes(CUgraph graph, Addresses addresses,
                                                    absl::Span<const CUgraphNode> first) {
    // From sm_90 on a kernel may start while those before it drain; it waits for them itself.
    CUgraphEdgeData edge{};
    if (gpu_.compute_capability >= 90) {
      edge = {.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
              .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
    }
    std::vector<CUgraphNode> nodes(steps_.size());
    for (int step = 0; step < std::ssize(steps_); ++step) {
      const CUDA_KERNEL_NODE_PARAMS launch = kernels_.Bind(step, addresses, pointers_);
      const size_t waits = steps_[step].after.empty() ? first.size() : 0;
      ABSL_RETURN_IF_ERROR(Check(Cu().GraphAddKernelNode(
          &nodes[step], graph, waits > 0 ? first.data() : nullptr, waits, &launch)));
      for (const int earlier : steps_[step].after) {
        ABSL_RETURN_IF_ERROR(
            Check(Cu().GraphAddDependencies(graph, &nodes[earlier], &nodes[step], &edge, 1)));
      }
    }
    return nodes;
  }

  absl::Status Record(CUstream stream, CUgraph capture, const std::vector<CUgraphNode>& latest,
                      Addresses addresses) {
    ABSL_ASSIGN_OR_RETURN(std::vector<CUgraphNode> last, AddNodes(capture, addresses, latest));
    for (const planner::Step& step : steps_) {
      for (const int earlier : step.after) last[earlier] = nullptr;
    }
    std::erase(last, nullptr);
    return Check(Cu().StreamUpdateCaptureDependencies(stream, last.data(), nullptr, last.size(),
                                                      CU_STREAM_SET_CAPTURE_DEPENDENCIES));
  }

  // Points the nodes whose arguments have moved at their new places. Launches already enqueued keep
  // the old ones.
  absl::Status Patch(Addresses addresses) {
    for (size_t argument = 0; argument < patched_.size(); ++argument) {
      if (patched_[argument] == addresses[argument]) continue;
      patched_[argument] = addresses[argument];
      for (const int step : users_[argument]) {
        if (!is_stale_[step]) stale_.push_back(step);
        is_stale_[step] = true;
      }
    }
    for (; !stale_.empty(); stale_.pop_back()) {
      const int step = stale_.back();
      const CUDA_KERNEL_NODE_PARAMS launch = kernels_.Bind(step, addresses, pointers_);
      ABSL_RETURN_IF_ERROR(
          Check(Cu().GraphExecKernelNodeSetParams(executable_, nodes_[step], &launch)));
      is_stale_[step] = false;
    }
    return absl::OkStatus();
  }

  const Gpu& gpu_;
  const absl::Span<const planner::Step> steps_;
  const Kernels& kernels_;
  CUgraph graph_ = nullptr;
  CUgraphExec executable_ = nullptr;
  std::vector<CUgraphNode> nodes_;
  std::vector<std::vector<int>> users_;  // The steps that use each argument.
  std::vector<void*> patched_;           // Each argument's address in all nodes but the stale.
  std::vector<int> stale_;
  std::vector<bool> is_stale_;
  std::vector<void*> pointers_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<backend::Runner>> NewRunner(const Gpu& gpu,
                                                           const planner::Program& program,
                                                           const Kernels& kernels,
                                                           Addresses addresses,
                                                           const backend::RunnerOptions& options) {
  if (!options.use_cuda_graph || options.num_steps == 0) {
    return std::make_unique<StreamRunner>(gpu, kernels, options.num_steps);
  }
  auto runner = std::make_unique<GraphRunner>(gpu, program, kernels, options.num_steps);
  ABSL_RETURN_IF_ERROR(runner->Instantiate(addresses));
  return runner;
}

}  // namespace fusegraph::cuda
