#include "fusegraph/backend/instance.h"

#include <new>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "fusegraph/backend/state.h"
#include "fusegraph/base/host_memory.h"

namespace fusegraph {
namespace {

absl::StatusOr<Buffer> BufferFor(const Argument& argument, const NamedArrays& inputs,
                                 const Device& device) {
  if (argument.access == Access::kWrite) return device.Allocate(argument.size_bytes());
  const auto given = inputs.find(argument.name);
  if (given != inputs.end()) return device.Upload(given->second, argument);
  return absl::InvalidArgumentError(absl::StrCat("the input '", argument.name, "' is not given"));
}

}  // namespace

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

absl::StatusOr<NamedArrays> Instance::Run(const NamedArrays& inputs) try {
  const Executable& executable = state_->executable;
  const Device& device = executable.state_->device;
  const absl::Span<const Argument> arguments = state_->arguments;
  for (const auto& [name, array] : inputs) {
    ABSL_ASSIGN_OR_RETURN(const Slot slot, executable.FindSlot(name));
    if (arguments[static_cast<int>(slot)].access == Access::kWrite) {
      return absl::InvalidArgumentError(absl::StrCat("'", name, "' is an output, not an input"));
    }
  }

  std::vector<Buffer> buffers;
  std::vector<Binding> bindings;
  for (const Argument& argument : arguments) {
    ABSL_ASSIGN_OR_RETURN(buffers.emplace_back(), BufferFor(argument, inputs, device));
    bindings.push_back({argument.name, Memory(buffers.back()).At(argument.origin_bytes())});
  }
  ABSL_RETURN_IF_ERROR(Launch(bindings));
  ABSL_RETURN_IF_ERROR(Wait());

  NamedArrays results;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i].access == Access::kRead) continue;
    ABSL_ASSIGN_OR_RETURN(results[arguments[i].name],
                          device.Download(bindings[i].memory, arguments[i]));
  }
  return results;
} catch (const std::bad_alloc&) {
  return base::OutOfHostMemory("the arrays of a run");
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
