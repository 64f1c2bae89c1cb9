#include "fusegraph/backend/instance.h"

#include <utility>

#include "absl/status/status_macros.h"
#include "fusegraph/backend/state.h"

namespace fusegraph {

Instance::Instance(std::unique_ptr<State> state) : state_(std::move(state)) {}
Instance::Instance(Instance&&) noexcept = default;
Instance& Instance::operator=(Instance&&) noexcept = default;
Instance::~Instance() = default;

absl::Status Instance::Launch(absl::Span<const Binding> bindings, Stream stream) {
  ABSL_RETURN_IF_ERROR(state_->bindings.Resolve(bindings, absl::MakeSpan(state_->addresses)));
  return state_->runner->Launch(state_->addresses, stream);
}

absl::StatusOr<RandomState> Instance::random_state(Stream stream) const {
  RandomState state;
  ABSL_RETURN_IF_ERROR(
      state_->backend.Copy(state_->generator.data(), &state, sizeof(state), stream));
  ABSL_RETURN_IF_ERROR(state_->backend.Synchronize(stream));
  return state;
}

absl::Status Instance::set_random_state(RandomState state, Stream stream) {
  return state_->backend.WriteWords({state.seed, state.step}, state_->generator.data(), stream);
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
  return seconds;
}

}  // namespace fusegraph
