#include "fusegraph/backend/executable.h"

#include <cstdint>
#include <new>
#include <utility>
#include <vector>

#include "absl/log/log.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "fusegraph/backend/state.h"
#include "fusegraph/base/host_memory.h"
#include "fusegraph/planner/program/program.h"

namespace fusegraph {

static_assert(kWorkspaceAlignment % planner::kBufferAlignment == 0);

const Plan& Executable::plan() const { return state_->plan; }

absl::StatusOr<Slot> Executable::FindSlot(std::string_view name) const {
  return backend::FindSlot(state_->loaded->slots, name);
}

absl::StatusOr<Instance> Executable::Instantiate(const InstanceOptions& options) const {
  return backend::Internals::Instantiate(*this, options, nullptr);
}

Executable backend::Internals::WithPlan(const Executable& executable, Plan plan) {
  const auto& [device, old_plan, loaded] = *executable.state_;
  return Executable(std::make_shared<Executable::State>(device, std::move(plan), loaded));
}

absl::StatusOr<Instance> backend::Internals::Instantiate(const Executable& executable,
                                                         const InstanceOptions& options,
                                                         void* random_state) try {
  const Device& device = executable.state_->device;
  const LoadedPlan& loaded = *executable.state_->loaded;
  const planner::Program& program = planner::ProgramOf(executable.plan());
  Backend& backend = *device.state_->backend;
  const LaunchPlan& plan = loaded.launch_plan;

  ABSL_ASSIGN_OR_RETURN(
      const Buffer workspace,
      options.workspace ? *options.workspace : device.Allocate(plan.workspace_bytes),
      _ << "that was for an instance's workspace");
  const TensorSpec arena{"workspace", DType::kU8, {plan.workspace_bytes}, {1}};
  ABSL_RETURN_IF_ERROR(
      BindingTable::Locate(Memory(workspace).AsBytes(), arena, true, backend).status());
  if (plan.workspace_bytes > 0 &&
      reinterpret_cast<uintptr_t>(workspace.data()) % kWorkspaceAlignment != 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("the workspace must be aligned to ", kWorkspaceAlignment, " bytes"));
  }
  ABSL_ASSIGN_OR_RETURN(const Buffer generator, device.Allocate(sizeof(RandomState)));
  ABSL_ASSIGN_OR_RETURN(
      auto watch, IndexErrors::Watch::Create(device.state_->index_errors, backend, plan.checks));

  const bool has_own_state = random_state == nullptr;
  if (has_own_state) random_state = generator.data();
  std::vector<Argument> arguments = program.arguments;
  std::vector<int64_t> scalars = program.scalars;
  std::vector<void*> addresses(plan.buffers.size());
  Buffer report;
  for (size_t id = 0; id < addresses.size(); ++id) {
    using enum planner::BufferInfo::Kind;
    const planner::BufferInfo& buffer = plan.buffers[id];
    if (buffer.kind == kReport) {
      ABSL_ASSIGN_OR_RETURN(report, device.Allocate(buffer.size_bytes));
      ABSL_RETURN_IF_ERROR(backend.WriteWords(
          std::vector<uint64_t>(buffer.size_bytes / sizeof(uint64_t)), report.data(), {}));
      addresses[id] = report.data();
    }
    if (buffer.kind == kGenerator) addresses[id] = random_state;
    if (buffer.kind == kConstant) addresses[id] = loaded.constants[id]->data();
    if (buffer.kind == kCheck) addresses[id] = watch->slot(buffer.index);
    if (buffer.kind == kScalar) addresses[id] = &scalars[buffer.index];
    if (buffer.kind == kWorkspace)
      addresses[id] = static_cast<std::byte*>(workspace.data()) + buffer.offset;
  }
  RunnerOptions run{static_cast<int>(plan.steps.size()), options.use_cuda_graph};
  if (!options.advance_step && plan.advances_generator) {
    --run.num_steps;
  }
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Runner> runner, loaded.module->NewRunner(addresses, run));

  BindingTable bindings(arguments, loaded.slots, backend, workspace);
  Instance instance(std::make_unique<Instance::State>(
      executable, backend, std::move(watch), generator, random_state, std::move(arguments),
      std::move(scalars), std::move(addresses), std::move(bindings), std::move(runner),
      options.wait_for_index_checks && !plan.checks.empty(), std::move(report)));
  if (has_own_state) {
    ABSL_RETURN_IF_ERROR(instance.set_random_state({.seed = options.seed}));
  }
  ABSL_RETURN_IF_ERROR(backend.Synchronize({}));  // The first launch may be on any stream.
  VLOG(1) << "instantiated " << run.num_steps << " steps with " << plan.workspace_bytes
          << " bytes of workspace";
  return instance;
} catch (const std::bad_alloc&) {
  return base::OutOfHostMemory("an instance");
}

}  // namespace fusegraph
