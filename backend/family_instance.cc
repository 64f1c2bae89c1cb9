#include <algorithm>
#include <map>
#include <new>
#include <optional>
#include <ranges>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "fusegraph/backend/family.h"
#include "fusegraph/backend/family_state.h"
#include "fusegraph/backend/host_run.h"
#include "fusegraph/backend/staged_run.h"
#include "fusegraph/backend/state.h"
#include "fusegraph/base/host_memory.h"
#include "fusegraph/graph/ir/specialize.h"

namespace fusegraph {

using backend::Internals;

// An instance for each bucket that has been run, all on one workspace and one random state.
class FamilyInstance::State {
 public:
  State(Family family, InstanceOptions options, Buffer generator)
      : family(std::move(family)),
        generator(std::move(generator)),
        options_(std::move(options)),
        owns_workspace_(!options_.workspace) {}

  // The instance for `sizes`, set to them.
  absl::StatusOr<Instance*> Select(const Sizes& sizes) try {
    if (const uint64_t evictions = shared.evictions();
        std::exchange(evictions_seen_, evictions) != evictions) {
      RetireIf([](const Held& held) { return held.member->is_evicted.load(); });
    }
    if (selected_ == nullptr || sizes != sizes_) {
      selected_ = nullptr;
      ABSL_ASSIGN_OR_RETURN(const planner::Bucket bucket, shared.BucketOf(sizes));
      ABSL_ASSIGN_OR_RETURN(Held * held, Hold(bucket));
      ABSL_ASSIGN_OR_RETURN(backend::SizedArguments sized,
                            shared.ArgumentsAt(sizes, held->instance->executable()));
      auto& state = Internals::StateOf(*held->instance);
      std::ranges::move(sized.arguments, state.arguments.begin());
      std::ranges::copy(sized.scalars, state.scalars.begin());
      state.bindings.Resize();
      sizes_ = sizes;
      selected_ = held;
    }
    shared.NoteUse(*selected_->member);
    return &*selected_->instance;
  } catch (const std::bad_alloc&) {
    return base::OutOfHostMemory("an instance");
  }

  // As `Select`, and in order after the last launch, whose workspace it shares.
  absl::StatusOr<Instance*> SelectToLaunch(const Sizes& sizes, Stream stream) {
    ABSL_ASSIGN_OR_RETURN(Instance * instance, Select(sizes));
    ABSL_RETURN_IF_ERROR(TakeErrors()) << "that was in an earlier launch";
    if (launched_ != nullptr && launched_ != instance) {
      ABSL_RETURN_IF_ERROR(Internals::StateOf(*launched_).runner->Precede(stream));
    }
    return instance;
  }

  void NoteLaunch(Instance* instance) { launched_ = instance; }
  Instance* launched() const { return launched_; }
  const Sizes& sizes() const { return staged ? staged_sizes : sizes_; }

  absl::Status TakeErrors() {
    absl::Status first = std::exchange(untold_, absl::OkStatus());
    for (const auto& [bucket, held] : held_) {
      if (held.instance) first.Update(Internals::StateOf(*held.instance).watch->Take());
    }
    for (const Instance& instance : captured_)
      first.Update(Internals::StateOf(instance).watch->Take());
    return first;
  }

  const Family family;
  backend::FamilyState& shared = backend::FamilyInternals::StateOf(family);
  const Buffer generator;
  std::optional<backend::StagedRun> staged;  // If there is one, it does all the launching.
  Sizes staged_sizes;

 private:
  struct Held {
    std::shared_ptr<backend::FamilyState::Member> member;
    std::optional<Instance> instance;
  };

  absl::StatusOr<Held*> Hold(const planner::Bucket& bucket) {
    auto found = held_.find(bucket);
    if (found != held_.end() && found->second.instance) return &found->second;
    if (found == held_.end()) {
      ABSL_ASSIGN_OR_RETURN(auto member, shared.Acquire(bucket));
      found = held_.emplace(bucket, Held{std::move(member)}).first;
    }
    absl::Status status = MakeRoomFor(found->second);
    if (status.ok()) return &found->second;
    Retire(found->second);
    held_.erase(found);
    return status;
  }

  // An instance's addresses are fixed, so a larger workspace takes new ones for all buckets.
  absl::Status MakeRoomFor(Held& wanted) {
    const auto needs = [](const Held& held) { return held.member->executable->workspace_bytes(); };
    if (owns_workspace_ &&
        (!options_.workspace || options_.workspace->size_bytes() < needs(wanted))) {
      int64_t most = 0;
      for (auto& [bucket, held] : held_) {
        Retire(held);
        most = std::max(most, needs(held));
      }
      options_.workspace.reset();
      ABSL_ASSIGN_OR_RETURN(options_.workspace, shared.device.Allocate(most),
                            _ << "that was for an instance's workspace");
    }
    for (auto& [bucket, held] : held_) {
      if (held.instance) continue;
      ABSL_ASSIGN_OR_RETURN(held.instance, Internals::Instantiate(*held.member->executable,
                                                                  options_, generator.data()));
    }
    return absl::OkStatus();
  }

  void Retire(Held& held) {
    if (!held.instance) return;
    if (selected_ == &held) selected_ = nullptr;
    if (launched_ == &*held.instance) launched_ = nullptr;
    auto& state = Internals::StateOf(*held.instance);
    state.generator = Buffer();  // That waits for its work.
    untold_.Update(state.watch->Take());
    if (state.runner->was_captured()) captured_.push_back(*std::move(held.instance));
    held.instance.reset();
  }

  void RetireIf(const auto& is_due) {
    for (auto next = held_.begin(); next != held_.end();) {
      const auto entry = next++;
      if (!is_due(entry->second)) continue;
      Retire(entry->second);
      held_.erase(entry);
    }
  }

  InstanceOptions options_;
  const bool owns_workspace_;
  std::map<planner::Bucket, Held> held_;
  std::vector<Instance> captured_;  // Retired, but a graph of the caller's may still use them.
  uint64_t evictions_seen_ = 0;
  absl::Status untold_;

  Sizes sizes_;
  Held* selected_ = nullptr;  // For those.
  Instance* launched_ = nullptr;
};

absl::StatusOr<FamilyInstance> Family::Instantiate(const InstanceOptions& options) const try {
  ABSL_ASSIGN_OR_RETURN(Buffer generator, state_->device.Allocate(sizeof(RandomState)));
  FamilyInstance instance(std::make_unique<FamilyInstance::State>(*this, options, generator));
  std::vector<FamilyInstance> stages;
  InstanceOptions of_stage = options;
  // All stages draw from one step, which the last to draw advances.
  for (const auto& [stage, found_dims] : std::views::reverse(state_->stages)) {
    stages.insert(stages.begin(), FamilyInstance(std::make_unique<FamilyInstance::State>(
                                      stage, of_stage, generator)));
    const auto draws = [](const ir::Node& node) { return node.Is<ir::Generator>(); };
    of_stage.advance_step &= std::ranges::none_of(ir::DagOf(stage.graph()).nodes, draws);
  }
  if (!stages.empty()) instance.state_->staged.emplace(*state_, std::move(stages));
  ABSL_RETURN_IF_ERROR(instance.set_random_state({.seed = options.seed}));
  // The first launch may be on any stream.
  ABSL_RETURN_IF_ERROR(Internals::BackendOf(state_->device).Synchronize({}));
  return instance;
} catch (const std::bad_alloc&) {
  return base::OutOfHostMemory("an instance");
}

FamilyInstance::FamilyInstance(std::unique_ptr<State> state) : state_(std::move(state)) {}
FamilyInstance::FamilyInstance(FamilyInstance&&) noexcept = default;
FamilyInstance& FamilyInstance::operator=(FamilyInstance&&) noexcept = default;
FamilyInstance::~FamilyInstance() = default;

const Family& FamilyInstance::family() const { return state_->family; }

const Sizes& FamilyInstance::sizes() const { return state_->sizes(); }

absl::Status FamilyInstance::Prepare(const Sizes& sizes) {
  return state_->staged ? state_->staged->Prepare(sizes) : state_->Select(sizes).status();
}

absl::Status FamilyInstance::Precede(Stream stream) {
  const Instance* launched = state_->launched();
  return launched != nullptr ? Internals::StateOf(*launched).runner->Precede(stream)
                             : absl::OkStatus();
}

absl::Status FamilyInstance::Launch(const Sizes& sizes, absl::Span<const Binding> bindings,
                                    const Allocate& allocate, Stream stream) {
  if (state_->staged)
    return state_->staged->Launch(state_->staged_sizes = sizes, bindings, &allocate, stream);
  std::vector<Binding> all(bindings.begin(), bindings.end());
  for (int slot = 0; const Argument& argument : family().graph().arguments()) {
    const auto binds = [&, own = Slot{slot++}](const Binding& binding) {
      const auto* name = std::get_if<std::string_view>(&binding.argument);
      return name != nullptr ? *name == argument.name : std::get<Slot>(binding.argument) == own;
    };
    if (argument.access != Access::kWrite || std::ranges::any_of(bindings, binds)) continue;
    ABSL_ASSIGN_OR_RETURN(const TensorSpec spec, family().SpecOf(argument.name, sizes));
    ABSL_ASSIGN_OR_RETURN(const Memory memory, allocate(spec));
    all.push_back({argument.name, memory});
  }
  return Launch(sizes, all, stream);
}

absl::StatusOr<Dims> FamilyInstance::DimsOf(std::string_view output, Stream stream) {
  if (state_->staged) return state_->staged->last().DimsOf(output, stream);
  if (state_->launched() == nullptr)
    return absl::FailedPreconditionError("nothing has been launched");
  return state_->launched()->DimsOf(output, stream);
}

absl::Status FamilyInstance::Launch(const Sizes& sizes, absl::Span<const Binding> bindings,
                                    Stream stream) {
  if (state_->staged)
    return state_->staged->Launch(state_->staged_sizes = sizes, bindings, nullptr, stream);
  ABSL_ASSIGN_OR_RETURN(Instance * instance, state_->SelectToLaunch(sizes, stream));
  ABSL_RETURN_IF_ERROR(instance->Launch(bindings, stream));
  state_->NoteLaunch(instance);
  return absl::OkStatus();
}

absl::Status FamilyInstance::Launch(absl::Span<const Binding> bindings, Stream stream) {
  const ir::Dag& dag = ir::DagOf(family().graph());
  std::vector<ir::SeenDims> seen;
  for (const auto& [argument, memory] : bindings) {
    const auto* name = std::get_if<std::string_view>(&argument);
    ABSL_ASSIGN_OR_RETURN(const Slot slot,
                          name ? family().FindSlot(*name) : std::get<Slot>(argument));
    const auto index = static_cast<size_t>(slot);
    if (index >= dag.arguments.size() || dag.arguments[index].access == Access::kWrite) continue;
    if (const auto dims = backend::BindingTable::DimsOf(memory))
      seen.push_back({static_cast<int>(index), *dims});
  }
  ABSL_ASSIGN_OR_RETURN(const Sizes sizes, ir::InferSizes(dag, seen, {}));
  return Launch(sizes, bindings, stream);
}

absl::Status FamilyInstance::Wait(Stream stream) {
  if (state_->staged) return state_->staged->last().Wait(stream);
  ABSL_RETURN_IF_ERROR(Internals::BackendOf(state_->shared.device).Synchronize(stream));
  return state_->TakeErrors();
}

absl::StatusOr<NamedArrays> FamilyInstance::Run(const NamedArrays& inputs, const Sizes& sizes) {
  ABSL_ASSIGN_OR_RETURN(const Sizes all, family().graph().SizesOf(inputs, sizes));
  std::vector<Argument> arguments(family().graph().arguments().begin(),
                                  family().graph().arguments().end());
  for (int index = 0; index < std::ssize(arguments); ++index) {
    if (arguments[index].access == Access::kWrite) continue;
    ABSL_ASSIGN_OR_RETURN(arguments[index],
                          ir::ArgumentAt(ir::DagOf(family().graph()), index, all));
  }
  backend::HostRun run(state_->shared.device, arguments);
  ABSL_RETURN_IF_ERROR(run.Upload(inputs));
  ABSL_RETURN_IF_ERROR(
      Launch(all, run.bindings(), [&](const TensorSpec& spec) { return run.Allocate(spec); }));
  ABSL_RETURN_IF_ERROR(Wait());
  return run.Download([&](std::string_view name) { return DimsOf(name); });
}

absl::StatusOr<RandomState> FamilyInstance::random_state(Stream stream) const {
  return backend::ReadRandomState(Internals::BackendOf(state_->shared.device),
                                  state_->generator.data(), stream);
}

absl::Status FamilyInstance::set_random_state(RandomState state, Stream stream) {
  return Internals::BackendOf(state_->shared.device)
      .WriteWords({state.seed, state.step}, state_->generator.data(), stream);
}

}  // namespace fusegraph
