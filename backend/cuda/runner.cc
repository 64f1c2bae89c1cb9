#include "fusegraph/backend/cuda/runner.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "fusegraph/backend/cuda/nvtx.h"
#include "fusegraph/backend/cuda/timing.h"

namespace fusegraph::cuda {
namespace {

using backend::Addresses;

// "step 3: Add, Gelu".
std::string Label(const planner::Program& program, int step) {
  constexpr size_t kMostOps = 8;
  const std::vector<ir::OpId>& ops = program.steps[step].ops;
  std::string label = absl::StrCat("step ", step);
  for (size_t i = 0; i < std::min(ops.size(), kMostOps); ++i) {
    absl::StrAppend(&label, i == 0 ? ": " : ", ", program.ops[ops[i]].type);
  }
  return ops.size() > kMostOps ? label + ", ..." : label;
}

class CudaRunner final : public backend::Runner {
 public:
  CudaRunner(const Gpu& gpu, const planner::Program& program,
             absl::Span<const std::unique_ptr<Launcher>> launchers)
      : gpu_(gpu),
        steps_(absl::MakeSpan(program.steps).first(launchers.size())),
        launchers_(launchers),
        users_(program.arguments.size()),
        patched_(program.arguments.size()),
        is_stale_(steps_.size()) {
    for (int step = 0; step < std::ssize(steps_); ++step) {
      labels_.push_back(Label(program, step));
      for (const auto* buffers : {&steps_[step].reads, &steps_[step].writes}) {
        for (const planner::BufferId buffer : *buffers) {
          if (buffer < std::ssize(users_)) users_[buffer].push_back(step);
        }
      }
    }
    stale_.reserve(steps_.size());
  }

  CudaRunner(const CudaRunner&) = delete;
  CudaRunner& operator=(const CudaRunner&) = delete;

  ~CudaRunner() override {
    const ContextScope scope(gpu_.context);
    executable_.reset();
    graph_.reset();
    recorder_.reset();
  }

  absl::Status Instantiate(Addresses addresses, bool use_cuda_graph) {
    const ContextScope scope(gpu_.context);
    if (absl::c_any_of(launchers_, [](const auto& launcher) { return launcher->captures(); })) {
      CUstream stream = nullptr;
      ABSL_RETURN_IF_ERROR(Check(Cu().StreamCreate(&stream, CU_STREAM_NON_BLOCKING)));
      recorder_.reset(stream);
    }
    // Recording makes libraries load their kernels, so it is done for plain launches too.
    if (steps_.empty() || (!use_cuda_graph && recorder_ == nullptr)) return absl::OkStatus();
    ABSL_ASSIGN_OR_RETURN(OwnedGraph graph, NewGraph());
    ABSL_ASSIGN_OR_RETURN(nodes_, AddNodes(graph.get(), addresses, {}));
    if (!use_cuda_graph) return absl::OkStatus();
    graph_ = std::move(graph);
    ABSL_ASSIGN_OR_RETURN(executable_, InstantiateGraph(graph_.get(), gpu_.own_stream));
    return absl::OkStatus();
  }

  absl::Status Launch(Addresses addresses, Stream stream) override {
    const ContextScope scope(gpu_.context);
    CUstream queue = gpu_.Resolve(stream);
    if (stream.handle() && !steps_.empty()) {
      CUstreamCaptureStatus status{};
      CUgraph capture = nullptr;
      const CUgraphNode* latest = nullptr;
      const CUgraphEdgeData* edges = nullptr;
      size_t count = 0;
      ABSL_RETURN_IF_ERROR(Check(
          Cu().StreamGetCaptureInfo(queue, &status, nullptr, &capture, &latest, &edges, &count)));
      if (status == CU_STREAM_CAPTURE_STATUS_ACTIVE) {
        return Record(queue, capture, {latest, latest + count}, addresses);
      }
    }
    if (executable_ == nullptr) return LaunchOneByOne(addresses, queue);
    ABSL_ASSIGN_OR_RETURN(const bool graph_fits, Patch(addresses));
    return graph_fits ? Check(Cu().GraphLaunch(executable_.get(), queue))
                      : LaunchOneByOne(addresses, queue);
  }

  absl::StatusOr<std::vector<double>> TimeSteps(Addresses addresses, int repeats) override {
    const ContextScope scope(gpu_.context);
    std::vector<double> seconds;
    for (size_t step = 0; step < steps_.size(); ++step) {
      const NvtxRange range(labels_[step].c_str());
      ABSL_ASSIGN_OR_RETURN(seconds.emplace_back(), TimeStep(*launchers_[step], addresses, repeats,
                                                             recorder_.get(), gpu_.own_stream));
    }
    return seconds;
  }

 private:
  absl::Status LaunchOneByOne(Addresses addresses, CUstream stream) const {
    for (size_t step = 0; step < steps_.size(); ++step) {
      const NvtxRange range(labels_[step].c_str());
      ABSL_RETURN_IF_ERROR(launchers_[step]->Enqueue(addresses, stream));
    }
    return absl::OkStatus();
  }

  // Steps that wait for no other wait for `first`.
  absl::StatusOr<std::vector<CUgraphNode>> AddNodes(CUgraph graph, Addresses addresses,
                                                    const std::vector<CUgraphNode>& first) const {
    std::vector<CUgraphNode> nodes(steps_.size());
    for (size_t step = 0; step < steps_.size(); ++step) {
      std::vector<CUgraphNode> after;
      for (const int earlier : steps_[step].after) after.push_back(nodes[earlier]);
      ABSL_ASSIGN_OR_RETURN(
          nodes[step], launchers_[step]->AddNode(graph, after.empty() ? first : after, addresses,
                                                 recorder_.get()));
    }
    return nodes;
  }

  absl::Status Record(CUstream stream, CUgraph capture, const std::vector<CUgraphNode>& latest,
                      Addresses addresses) const {
    // Our kernels may read their arguments before they wait. An empty node lets no programmatic
    // edge reach them from the caller's kernels, which may write those.
    CUgraphNode fence = nullptr;
    ABSL_RETURN_IF_ERROR(
        Check(Cu().GraphAddEmptyNode(&fence, capture, latest.data(), latest.size())));
    ABSL_ASSIGN_OR_RETURN(std::vector<CUgraphNode> last, AddNodes(capture, addresses, {fence}));
    for (const planner::Step& step : steps_) {
      for (const int earlier : step.after) last[earlier] = nullptr;
    }
    std::erase(last, nullptr);
    return Check(Cu().StreamUpdateCaptureDependencies(stream, last.data(), nullptr, last.size(),
                                                      CU_STREAM_SET_CAPTURE_DEPENDENCIES));
  }

  // Points the nodes whose arguments have moved at their new places; launches already enqueued keep
  // the old ones. False if a step needs more nodes there, to stage an argument: a graph cannot gain
  // any, and carrying idle ones would slow every launch.
  absl::StatusOr<bool> Patch(Addresses addresses) {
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
      const absl::StatusOr<bool> fits =
          launchers_[step]->Update(executable_.get(), nodes_[step], addresses, recorder_.get());
      if (!fits.value_or(false)) return fits;
      is_stale_[step] = false;
    }
    return true;
  }

  const Gpu& gpu_;
  const absl::Span<const planner::Step> steps_;
  const absl::Span<const std::unique_ptr<Launcher>> launchers_;
  std::vector<std::string> labels_;
  OwnedStream recorder_;  // For capturing library calls, if there are any. Nothing runs on it.
  OwnedGraph graph_;
  OwnedGraphExec executable_;
  std::vector<CUgraphNode> nodes_;
  std::vector<std::vector<int>> users_;  // The steps that use each argument.
  std::vector<void*> patched_;           // Each argument's address in all nodes but the stale.
  std::vector<int> stale_;
  std::vector<bool> is_stale_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<backend::Runner>> NewRunner(
    const Gpu& gpu, const planner::Program& program,
    absl::Span<const std::unique_ptr<Launcher>> launchers, Addresses addresses,
    const backend::RunnerOptions& options) {
  auto runner = std::make_unique<CudaRunner>(gpu, program, launchers.first(options.num_steps));
  ABSL_RETURN_IF_ERROR(runner->Instantiate(addresses, options.use_cuda_graph));
  return runner;
}

}  // namespace fusegraph::cuda
