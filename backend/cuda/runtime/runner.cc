#include "fusegraph/backend/cuda/runtime/runner.h"

#include <cstdint>
#include <iterator>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status_macros.h"
#include "fusegraph/backend/cuda/driver/nvtx.h"
#include "fusegraph/backend/cuda/runtime/timing.h"

namespace fusegraph::cuda {
namespace {

using backend::Addresses;

class CudaRunner final : public backend::Runner {
 public:
  CudaRunner(const Gpu& gpu, const backend::LaunchPlan& plan,
             absl::Span<const std::unique_ptr<Launcher>> launchers,
             const Conditionals* conditionals)
      : gpu_(gpu),
        steps_(absl::MakeSpan(plan.steps).first(launchers.size())),
        launchers_(launchers),
        conditionals_(conditionals),
        is_stale_(steps_.size()) {
    using Kind = planner::BufferInfo::Kind;
    std::vector<std::vector<int>> users(plan.buffers.size());
    for (int step = 0; step < std::ssize(steps_); ++step) {
      for (const planner::BufferId buffer : steps_[step].reads) users[buffer].push_back(step);
      for (const planner::BufferId buffer : steps_[step].writes) users[buffer].push_back(step);
    }
    for (planner::BufferId id = 0; id < std::ssize(users); ++id) {
      const Kind kind = plan.buffers[id].kind;
      if (kind != Kind::kArgument && kind != Kind::kScalar) continue;
      variables_.push_back({id, kind == Kind::kScalar, std::move(users[id])});
    }
    stale_.reserve(steps_.size());
  }

  CudaRunner(const CudaRunner&) = delete;
  CudaRunner& operator=(const CudaRunner&) = delete;

  ~CudaRunner() override {
    const ContextScope scope(gpu_.context);
    executable_.reset();
    graph_.reset();
    plain_launch_done_.reset();
  }

  absl::Status Instantiate(Addresses addresses, bool use_cuda_graph) {
    const ContextScope scope(gpu_.context);
    CUevent event = nullptr;
    ABSL_RETURN_IF_ERROR(Check(Cu().EventCreate(&event, CU_EVENT_DISABLE_TIMING)));
    plain_launch_done_.reset(event);
    if (steps_.empty() || !use_cuda_graph || !FitsGraph(addresses)) return absl::OkStatus();
    for (Variable& variable : variables_) variable.patched = variable.ValueIn(addresses);
    ABSL_ASSIGN_OR_RETURN(graph_, NewGraph());
    ABSL_ASSIGN_OR_RETURN(added_, AddSteps(graph_.get(), addresses, {}));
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
        if (conditionals_ != nullptr && !FitsGraph(addresses)) {
          return absl::UnimplementedError(
              "a branch or a loop can be captured only if its library calls' arguments are aligned "
              "to 256 bytes");
        }
        was_captured_ = true;
        return FitsGraph(addresses) ? Record(queue, capture, {latest, latest + count}, addresses)
                                    : LaunchOneByOne(addresses, queue);
      }
    }
    ABSL_ASSIGN_OR_RETURN(const bool as_graph, executable_ != nullptr ? Patch(addresses) : false);
    ABSL_RETURN_IF_ERROR(FollowLastLaunch(queue, as_graph));
    if (as_graph) return Check(Cu().GraphLaunch(executable_.get(), queue));
    ABSL_RETURN_IF_ERROR(LaunchOneByOne(addresses, queue));
    return Check(Cu().EventRecord(plain_launch_done_.get(), queue));
  }

  absl::StatusOr<std::vector<double>> TimeSteps(Addresses addresses, int repeats) override {
    const ContextScope scope(gpu_.context);
    std::vector<double> seconds;
    for (size_t step = 0; step < steps_.size(); ++step) {
      const NvtxRange range(steps_[step].label.c_str());
      ABSL_ASSIGN_OR_RETURN(seconds.emplace_back(),
                            ControlAt(step) != nullptr
                                ? 0.0
                                : TimeStep(*launchers_[step], addresses, repeats, gpu_.own_stream));
    }
    return seconds;
  }

  absl::Status Precede(Stream stream) override {
    if (!last_launch_) return absl::OkStatus();
    const ContextScope scope(gpu_.context);
    ABSL_ASSIGN_OR_RETURN(const bool is_capturing, gpu_.IsCapturing(stream));
    if (is_capturing) return absl::OkStatus();
    const LastLaunch last = *last_launch_;
    const absl::Status status = FollowLastLaunch(gpu_.Resolve(stream), /*as_graph=*/false);
    last_launch_ = last;
    return status;
  }

  bool was_captured() const override { return was_captured_; }

 private:
  // What may differ between launches: an argument's address, or a scalar.
  struct Variable {
    int64_t ValueIn(Addresses addresses) const {
      return is_scalar ? *static_cast<const int64_t*>(addresses[buffer])
                       : reinterpret_cast<intptr_t>(addresses[buffer]);
    }

    planner::BufferId buffer;
    bool is_scalar;
    std::vector<int> users;
    int64_t patched = 0;  // Its value in all nodes but the stale.
  };

  struct AddedStep {
    Subgraph subgraph;
    Conditionals::Block block;  // That it opens or closes.
  };

  const planner::Control* ControlAt(size_t step) const {
    return std::get_if<planner::Control>(&steps_[step].work);
  }

  struct LastLaunch {
    std::optional<unsigned long long> stream;  // Its id, unless it is the device's own.
    bool as_graph = false;
  };

  bool FitsGraph(Addresses addresses) const {
    return absl::c_all_of(launchers_, [&](const auto& launcher) {
      return !launcher || launcher->FitsGraph(addresses);
    });
  }

  // Launches share the workspace, so each waits for the last, on whichever stream. CUDA sees to
  // that between launches of one graph.
  absl::Status FollowLastLaunch(CUstream stream, bool as_graph) {
    LastLaunch next{.as_graph = as_graph};
    // A caller's stream may be destroyed, and its handle given to another.
    if (stream != gpu_.own_stream) {
      ABSL_RETURN_IF_ERROR(Check(Cu().StreamGetId(stream, &next.stream.emplace())));
    }
    const std::optional<LastLaunch> last = std::exchange(last_launch_, next);
    if (!last || last->stream == next.stream) return absl::OkStatus();
    if (!last->as_graph) return Check(Cu().StreamWaitEvent(stream, plain_launch_done_.get(), 0));
    if (as_graph) return absl::OkStatus();
    // An event after each launch of the graph would slow them all, so it is launched empty.
    absl::Status status = EnableNodes(false);
    if (status.ok()) status = Check(Cu().GraphLaunch(executable_.get(), stream));
    status.Update(EnableNodes(true));
    return status;
  }

  absl::Status EnableNodes(bool enable) {
    for (const AddedStep& step : added_) {
      for (CUgraphNode node : step.subgraph.nodes) {
        ABSL_RETURN_IF_ERROR(Check(Cu().GraphNodeSetEnabled(executable_.get(), node, enable)));
      }
    }
    return absl::OkStatus();
  }

  // Outside a graph, the host waits for each condition.
  absl::Status LaunchOneByOne(Addresses addresses, CUstream stream) const {
    for (int step = 0; step < std::ssize(steps_);) {
      const NvtxRange range(steps_[step].label.c_str());
      const planner::Control* control = ControlAt(step);
      if (control == nullptr) {
        ABSL_RETURN_IF_ERROR(launchers_[step++]->Enqueue(addresses, stream));
        continue;
      }
      uint8_t holds = 0;
      ABSL_RETURN_IF_ERROR(Check(Cu().MemcpyAsync(
          AddressOf(&holds), AddressOf(addresses[control->condition]), 1, stream)));
      ABSL_RETURN_IF_ERROR(Check(Cu().StreamSynchronize(stream)));
      step = control->Next(step, holds != 0);
    }
    return absl::OkStatus();
  }

  // Steps that wait for no other wait for `first`. Control steps are barriers, so an edge from
  // before the last of them is implied.
  absl::StatusOr<std::vector<AddedStep>> AddSteps(CUgraph graph, Addresses addresses,
                                                  const Subgraph& first) const {
    std::vector<AddedStep> added(steps_.size());
    std::vector<CUgraph> graphs = {graph};
    int barrier = 0;
    for (int step = 0; step < std::ssize(steps_); ++step) {
      std::vector<const Subgraph*> after;
      for (const int earlier : steps_[step].after) {
        if (earlier >= barrier) after.push_back(&added[earlier].subgraph);
      }
      if (steps_[step].after.empty()) after.push_back(&first);
      auto& [subgraph, block] = added[step];
      const planner::Control* control = ControlAt(step);
      if (control == nullptr) {
        ABSL_ASSIGN_OR_RETURN(subgraph, launchers_[step]->AddTo(graphs.back(), after, addresses));
        continue;
      }
      barrier = step;
      if (control->opens()) {
        ABSL_ASSIGN_OR_RETURN(
            subgraph, conditionals_->Open(*control, addresses, graphs.back(), after, block));
        graphs.push_back(block.body);
        continue;
      }
      block = added[control->partner].block;
      if (control->kind == planner::Control::Kind::kRepeat) {
        ABSL_ASSIGN_OR_RETURN(
            subgraph, conditionals_->AddTest(*control, addresses, block.body, after, block));
      }
      subgraph.last = {block.node};
      graphs.pop_back();
    }
    return added;
  }

  absl::Status Record(CUstream stream, CUgraph capture, const std::vector<CUgraphNode>& latest,
                      Addresses addresses) const {
    // Our kernels may read their arguments before they wait. An empty node lets no programmatic
    // edge reach them from the caller's kernels, which may write those.
    CUgraphNode fence = nullptr;
    ABSL_RETURN_IF_ERROR(
        Check(Cu().GraphAddEmptyNode(&fence, capture, latest.data(), latest.size())));
    ABSL_ASSIGN_OR_RETURN(std::vector<AddedStep> added,
                          AddSteps(capture, addresses, {.last = {fence}}));
    for (const backend::LaunchStep& step : steps_) {
      for (const int earlier : step.after) added[earlier].subgraph.last.clear();
    }
    std::vector<CUgraphNode> last;
    for (const AddedStep& step : added) absl::c_copy(step.subgraph.last, std::back_inserter(last));
    return Check(Cu().StreamUpdateCaptureDependencies(stream, last.data(), nullptr, last.size(),
                                                      CU_STREAM_SET_CAPTURE_DEPENDENCIES));
  }

  // Updates the nodes that use a variable that has changed; launches already enqueued keep the old
  // values. False if a step does not fit a graph at its new addresses.
  absl::StatusOr<bool> Patch(Addresses addresses) {
    for (Variable& variable : variables_) {
      const int64_t value = variable.ValueIn(addresses);
      if (std::exchange(variable.patched, value) == value) continue;
      for (const int step : variable.users) {
        if (!is_stale_[step]) stale_.push_back(step);
        is_stale_[step] = true;
      }
    }
    for (; !stale_.empty(); stale_.pop_back()) {
      const int step = stale_.back();
      const auto& [subgraph, block] = added_[step];
      const planner::Control* control = ControlAt(step);
      if (control == nullptr && !launchers_[step]->FitsGraph(addresses)) return false;
      ABSL_RETURN_IF_ERROR(
          control != nullptr
              ? conditionals_->UpdateTest(*control, addresses, executable_.get(), subgraph, block)
              : launchers_[step]->Update(executable_.get(), subgraph, addresses));
      is_stale_[step] = false;
    }
    return true;
  }

  const Gpu& gpu_;
  const absl::Span<const backend::LaunchStep> steps_;
  const absl::Span<const std::unique_ptr<Launcher>> launchers_;
  const Conditionals* const conditionals_;
  OwnedGraph graph_;
  OwnedGraphExec executable_;
  std::vector<AddedStep> added_;
  std::vector<Variable> variables_;
  std::vector<int> stale_;
  std::vector<bool> is_stale_;
  std::optional<LastLaunch> last_launch_;
  OwnedEvent plain_launch_done_;
  bool was_captured_ = false;
};

}  // namespace

absl::StatusOr<std::unique_ptr<backend::Runner>> NewRunner(
    const Gpu& gpu, const backend::LaunchPlan& plan,
    absl::Span<const std::unique_ptr<Launcher>> launchers, const Conditionals* conditionals,
    Addresses addresses, const backend::RunnerOptions& options) {
  auto runner =
      std::make_unique<CudaRunner>(gpu, plan, launchers.first(options.num_steps), conditionals);
  ABSL_RETURN_IF_ERROR(runner->Instantiate(addresses, options.use_cuda_graph));
  return runner;
}

}  // namespace fusegraph::cuda
