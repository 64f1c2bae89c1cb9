#include "fusegraph/backend/cuda/libraries/cudnn.h"

#include <algorithm>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/log/log.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "fusegraph/backend/cuda/libraries/cudnn_operations.h"
#include "fusegraph/backend/cuda/libraries/errata.h"

namespace fusegraph::cuda {
namespace {

using cudnn::Descriptor;
using cudnn::Handle;
using cudnn::Operations;

constexpr int kMaxConfigurations = 64;

// An engine may have this much workspace, or room for two copies of its operands.
constexpr int64_t kFreeWorkspaceBytes = 32 << 20;

// Lends handles, which are never destroyed, since that synchronises the whole device.
class Handles {
 public:
  // It comes back when its last copy goes.
  absl::StatusOr<Handle> Borrow() {
    ABSL_ASSIGN_OR_RETURN(const Handle handle, Take());
    return Handle(handle.get(), [this, handle](cudnnHandle_t) {
      const std::scoped_lock lock(mutex_);
      idle_.push_back(handle);
    });
  }

 private:
  absl::StatusOr<Handle> Take() {
    std::unique_lock lock(mutex_);
    if (idle_.empty()) {
      lock.unlock();
      return cudnn::NewHandle();
    }
    Handle handle = std::move(idle_.back());
    idle_.pop_back();
    return handle;
  }

  std::mutex mutex_;
  std::vector<Handle> idle_;
};

class ExecutionPlan final : public Routine {
 public:
  ExecutionPlan(Needs needs, Handles& handles, Descriptor plan,
                std::vector<Operations::Operand> operands, DeviceMemory zero_bias)
      : Routine(std::move(needs)),
        handles_(handles),
        plan_(std::move(plan)),
        operands_(std::move(operands)),
        zero_bias_(std::move(zero_bias)) {}

  // Each has a handle to itself: a handle's own streams join a capture, and would meanwhile draw
  // other threads' work into it.
  absl::StatusOr<Caller> NewCaller() const override {
    ABSL_ASSIGN_OR_RETURN(Handle handle, handles_.Borrow());
    return std::bind_front(&ExecutionPlan::Enqueue, this, std::move(handle));
  }

 private:
  absl::Status Enqueue(const Handle& handle, const ByRole<void*>& tensors, CUstream stream) const {
    std::vector<int64_t> ids;
    std::vector<void*> addresses;
    for (const auto& [id, role, bits] : operands_) {
      ids.push_back(id);
      addresses.push_back(role == kNumRoles ? const_cast<uint32_t*>(&bits) : tensors[role]);
      if (role == kBias && zero_bias_ != nullptr) addresses.back() = zero_bias_.get();
    }
    Descriptor pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    pack.Set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
        .Set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, addresses)
        .Set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, tensors[kWorkspace])
        .Finalize();
    return plan_.Execute(handle, pack, stream);
  }

  Handles& handles_;
  const Descriptor plan_;
  const std::vector<Operations::Operand> operands_;
  const DeviceMemory zero_bias_;
};

// An engine with its knobs set.
struct Configuration {
  static absl::StatusOr<Configuration> Of(const Descriptor& descriptor) {
    ABSL_ASSIGN_OR_RETURN(
        const std::vector<Descriptor> engines,
        descriptor.GetParts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR));
    const Descriptor& engine = engines.front();
    ABSL_ASSIGN_OR_RETURN(const auto index, engine.Get<int64_t>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX));
    ABSL_ASSIGN_OR_RETURN(auto numerics,
                          engine.Get<cudnnBackendNumericalNote_t>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                                                  CUDNN_NUMERICAL_NOTE_TYPE_COUNT));
    ABSL_ASSIGN_OR_RETURN(const auto behavior,
                          engine.Get<cudnnBackendBehaviorNote_t>(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE,
                                                                 CUDNN_BEHAVIOR_NOTE_TYPE_COUNT));
    return Configuration{descriptor, index.front(), std::move(numerics),
                         absl::c_linear_search(behavior, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION)};
  }

  // Winograd's transforms and FFTs lose digits, and spread a NaN to results that never read it.
  bool IsFaithfulTo(const Operations& operations) const {
    return absl::c_all_of(numerics, [&](cudnnBackendNumericalNote_t note) {
      return note == CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP ||
             (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && operations.allow_tensor_cores);
    });
  }

  Descriptor descriptor;
  int64_t engine;
  std::vector<cudnnBackendNumericalNote_t> numerics;
  bool is_compiled_at_run_time;
};

// Those that compute the right function, best first.
absl::StatusOr<std::vector<Configuration>> Candidates(const Operations& operations,
                                                      const Descriptor& graph,
                                                      cudnnBackendHeurMode_t mode) {
  const absl::StatusOr<std::vector<Descriptor>> found =
      Descriptor(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
          .Set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
          .Set(CUDNN_ATTR_ENGINEHEUR_MODE, mode)
          .Finalize()
          .GetParts(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                    kMaxConfigurations);
  std::vector<Configuration> candidates;
  if (absl::IsUnimplemented(found.status())) return candidates;
  ABSL_RETURN_IF_ERROR(found.status());
  for (const Descriptor& descriptor : *found) {
    ABSL_ASSIGN_OR_RETURN(Configuration candidate, Configuration::Of(descriptor));
    if (candidate.IsFaithfulTo(operations)) candidates.push_back(std::move(candidate));
  }
  return candidates;
}

struct Choice {
  std::string engine;
  Descriptor plan;
  bool was_compiled = false;
};

absl::StatusOr<int64_t> WorkspaceOf(const Descriptor& plan) {
  ABSL_ASSIGN_OR_RETURN(const auto bytes,
                        plan.Get<int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE));
  return bytes.front();
}

Descriptor NewPlan(const Handle& handle) {
  return Descriptor(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
      .Set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, handle.get());
}

absl::StatusOr<Choice> Choose(const Operations& operations, Descriptor graph, int algorithm,
                              const Handle& handle) {
  ABSL_RETURN_IF_ERROR(
      graph.Set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, handle.get()).Finalize().status());
  const int64_t room = std::max(kFreeWorkspaceBytes, 2 * operations.operand_bytes);
  absl::Status refusal = absl::UnimplementedError("cuDNN has no exact engine for it");
  int usable = 0;
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    ABSL_ASSIGN_OR_RETURN(const auto candidates, Candidates(operations, graph, mode));
    for (const Configuration& candidate : candidates) {
      // Only building a plan shows whether the engine takes the problem.
      const Descriptor plan =
          NewPlan(handle)
              .Set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, candidate.descriptor)
              .Finalize();
      const absl::StatusOr<int64_t> workspace = WorkspaceOf(plan);
      if (absl::IsResourceExhausted(workspace.status())) return workspace.status();
      if (absl::IsUnavailable(workspace.status())) refusal = workspace.status();
      if (workspace.ok() && *workspace <= room && usable++ == algorithm) {
        return Choice{absl::StrCat("cuDNN ", cudnn::Version(), " engine ", candidate.engine), plan,
                      candidate.is_compiled_at_run_time};
      }
    }
  }
  if (usable == 0) return refusal;
  return absl::OutOfRangeError(absl::StrCat("cuDNN has ", usable, " algorithms"));
}

// The engine's name on one line, then the plan with its machine code.
absl::StatusOr<std::string> Serialize(const Choice& choice) {
  constexpr auto kName = CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION;
  ABSL_ASSIGN_OR_RETURN(const int64_t size, choice.plan.Count<char>(kName));
  ABSL_ASSIGN_OR_RETURN(const std::vector<char> json, choice.plan.Get<char>(kName, size));
  return absl::StrCat(choice.engine, "\n", std::string_view(json.data(), json.size()));
}

Choice Deserialize(std::string_view text, const Handle& handle) {
  const auto [engine, json] =
      std::pair<std::string, std::string_view>(absl::StrSplit(text, absl::MaxSplits('\n', 1)));
  return {engine, NewPlan(handle)
                      .Set(CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION,
                           std::vector(json.begin(), json.end()))
                      .Finalize()};
}

class CudnnSession final : public Cudnn {
 public:
  absl::Status Start() { return handles_.Borrow().status(); }

  absl::StatusOr<std::unique_ptr<Routine>> Prepare(const planner::ConvCall& call, int algorithm,
                                                   const LibraryHost& host) override {
    const CudnnErrata errata{.version = cudnn::Version()};
    if (const std::string_view fault = errata.FaultOf(call); !fault.empty()) {
      return absl::UnimplementedError(absl::StrCat("cuDNN ", errata.version, " ", fault));
    }
    planner::ConvCall sound = call;
    if (errata.MisusesTf32(call)) sound.conv.allow_tf32 = false;
    return Prepare(cudnn::OperationsOf(sound), algorithm, host);
  }

  absl::StatusOr<std::unique_ptr<Routine>> Prepare(const planner::AttentionCall& call,
                                                   int algorithm,
                                                   const LibraryHost& host) override {
    return Prepare(cudnn::OperationsOf(call), algorithm, host);
  }

 private:
  absl::StatusOr<std::unique_ptr<Routine>> Prepare(const absl::StatusOr<Operations>& operations,
                                                   int algorithm, const LibraryHost& host) {
    ABSL_RETURN_IF_ERROR(operations.status());
    ABSL_ASSIGN_OR_RETURN(const Handle handle, handles_.Borrow());
    ABSL_ASSIGN_OR_RETURN(const Choice choice,
                          RecallOrChoose(*operations, algorithm, host, handle));
    ABSL_ASSIGN_OR_RETURN(const int64_t workspace, WorkspaceOf(choice.plan));
    ABSL_ASSIGN_OR_RETURN(DeviceMemory zero_bias,
                          Filled(operations->zero_bias_bytes, 0, host.stream));
    if (zero_bias != nullptr) {
      ABSL_RETURN_IF_ERROR(Check(Cu().StreamSynchronize(host.stream)));
    }
    return std::make_unique<ExecutionPlan>(
        Routine::Needs{choice.engine, workspace, operations->alignments}, handles_, choice.plan,
        operations->operands, std::move(zero_bias));
  }

  // An engine that compiles its kernel takes about a second, so its plans are kept on disk.
  static absl::StatusOr<Choice> RecallOrChoose(const Operations& operations, int algorithm,
                                               const LibraryHost& host, const Handle& handle) {
    Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    graph.Set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations.list);
    const std::string key =
        absl::StrCat("cuDNN ", cudnn::Version(), " on ", host.gpu, ", algorithm ", algorithm, ", ",
                     operations.allow_tensor_cores, "\n", graph.transcript());
    if (const std::optional<std::string> kept = host.cache.Find(key)) {
      if (Choice choice = Deserialize(*kept, handle); choice.plan.status().ok()) return choice;
    }
    ABSL_ASSIGN_OR_RETURN(Choice choice, Choose(operations, graph, algorithm, handle));
    if (!choice.was_compiled) return choice;
    ABSL_RETURN_IF_ERROR(CheckRoomForKernels());  // Or else a second best could be kept for good.
    const absl::StatusOr<std::string> text = Serialize(choice);
    const absl::Status stored = text.ok() ? host.cache.Store(key, *text) : text.status();
    if (!stored.ok()) VLOG(1) << "a plan of cuDNN's is not kept: " << stored;
    return choice;
  }

  Handles handles_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Cudnn>> Cudnn::Open() {
  ABSL_RETURN_IF_ERROR(cudnn::Load());
  auto session = std::make_unique<CudnnSession>();
  const absl::Status started = session->Start();
  if (absl::IsUnimplemented(started)) {
    return MissingLibrary("a cuDNN for this GPU", started.message());
  }
  ABSL_RETURN_IF_ERROR(started);
  return session;
}

}  // namespace fusegraph::cuda
