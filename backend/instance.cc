#include "fusegraph/backend/instance.h"

#include <new>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "fusegraph/backend/host_run.h"
#include "fusegraph/backend/state.h"
#include "fusegraph/base/host_memory.h"
#include "fusegraph/planner/program/program.h"

namespace fusegraph {

Instance::Instance(std::unique_ptr<State> state) : state_(std::move(state)) {}
Instance::Instance(Instance&&) noexcept = default;
Instance& Instance::operator=(Instance&&) noexcept = default;
Instance::~Instance() = default;

absl::Status Instance::Launch(absl::Span<const Binding> bindings, Stream stream) {
  ABSL_RETURN_IF_ERROR(state_->watch->Take()) << "that was in an earlier launch";
  ABSL_RETURN_IF_ERROR(state_->bindings.Resolve(bindings, absl::MakeSpan(state_->addresses)));
  state_->watch->NoteLaunch(stream);
  ABSL_RETURN_IF_ERROR(state_->runner->Launch(state_->addresses, stream));
  if (state_->backend.target().kind == DeviceKind::kCpu) return state_->watch->Take();
  if (!state_->waits_for_checks) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const bool is_capturing, state_->backend.IsCapturing(stream));
  return is_capturing ? absl::OkStatus() : Wait(stream);
}

absl::Status Instance::Wait(Stream stream) {
  ABSL_RETURN_IF_ERROR(state_->backend.Synchronize(stream));
  return state_->watch->Take();
}

absl::StatusOr<Dims> Instance::DimsOf(std::string_view output, Stream stream) {
  ABSL_ASSIGN_OR_RETURN(const Slot slot, state_->executable.FindSlot(output));
  Dims dims = state_->arguments[static_cast<int>(slot)].dims;
  const auto* reported = static_cast<const int64_t*>(state_->report.data());
  for (const int argument : planner::ProgramOf(state_->executable.plan()).reported) {
    if (Slot{argument} != slot) {
      reported += state_->arguments[argument].dims.size();
      continue;
    }
    ABSL_RETURN_IF_ERROR(
        state_->backend.Copy(reported, dims.data(), std::ssize(dims) * sizeof(int64_t), stream));
    ABSL_RETURN_IF_ERROR(Wait(stream));
    break;
  }
  return dims;
}

absl::StatusOr<NamedArrays> Instance::Run(const NamedArrays& inputs) {
  backend::HostRun run(state_->executable.state_->device, state_->arguments);
  ABSL_RETURN_IF_ERROR(run.Upload(inputs));
  ABSL_RETURN_IF_ERROR(run.AllocateOutputs());
  ABSL_RETURN_IF_ERROR(Launch(run.bindings()));
  ABSL_RETURN_IF_ERROR(Wait());
  return run.Download([&](std::string_view name) { return DimsOf(name); });
}

absl::StatusOr<RandomState> backend::ReadRandomState(Backend& backend, const void* state,
                                                     Stream stream) {
  RandomState copy;
  ABSL_RETURN_IF_ERROR(backend.Copy(state, &copy, sizeof(copy), stream));
  ABSL_RETURN_IF_ERROR(backend.Synchronize(stream));
  return copy;
}

absl::StatusOr<RandomState> Instance::random_state(Stream stream) const {
  return backend::ReadRandomState(state_->backend, state_->random_state, stream);
}

absl::Status Instance::set_random_state(RandomState state, Stream stream) {
  return state_->backend.WriteWords({state.seed, state.step}, state_->random_state, stream);
}

const Executable& Instance::executable() const { return state_->executable; }

absl::StatusOr<std::vector<double>> backend::Internals::TimeSteps(
    Instance& instance, absl::Span<const Binding> bindings, int repeats) {
  if (repeats < 1) return absl::InvalidArgumentError("a step must be timed at least once");
  Instance::State& state = *instance.state_;
  ABSL_RETURN_IF_ERROR(state.bindings.Resolve(bindings, absl::MakeSpan(state.addresses)));
  ABSL_ASSIGN_OR_RETURN(const RandomState random, instance.random_state());
  absl::StatusOr<std::vector<double>> seconds = state.runner->TimeSteps(state.addresses, repeats);
  ABSL_RETURN_IF_ERROR(instance.set_random_state(random));
  ABSL_RETURN_IF_ERROR(state.backend.Synchronize({}));
  state.watch->Take().IgnoreError();  // Repeats move a position on, and past its cache.
  return seconds;
}

}  // namespace fusegraph
