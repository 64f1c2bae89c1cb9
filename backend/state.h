#ifndef FUSEGRAPH_BACKEND_STATE_H_
#define FUSEGRAPH_BACKEND_STATE_H_

// What the public handles point to.

#include <memory>
#include <string>
#include <vector>

#include "fusegraph/backend/constant_store.h"
#include "fusegraph/backend/device.h"
#include "fusegraph/backend/negotiation.h"
#include "fusegraph/backend/runtime/backend.h"
#include "fusegraph/backend/runtime/binding_table.h"
#include "fusegraph/backend/runtime/index_errors.h"
#include "fusegraph/base/disk_cache.h"

namespace fusegraph {

struct Device::State {
  std::shared_ptr<backend::Backend> backend;
  std::string description;
  base::DiskCache cache;

  backend::ConstantStore constants;
  backend::IndexErrors index_errors;
};

namespace backend {

struct LoadedPlan {
  LaunchPlan launch_plan;
  SlotsByName slots;
  std::vector<ConstantStore::Resident> constants;  // Of each buffer, or null.
  std::unique_ptr<Module> module;
};

// Waits for `stream`.
absl::StatusOr<RandomState> ReadRandomState(Backend& backend, const void* state, Stream stream);

}  // namespace backend

struct Executable::State {
  Device device;
  Plan plan;  // Of a bucket, its arguments and scalars may be those of one size.
  std::shared_ptr<const backend::LoadedPlan> loaded;
};

struct Instance::State {
  Executable executable;
  backend::Backend& backend;
  std::unique_ptr<backend::IndexErrors::Watch> watch;
  Buffer generator;    // Freeing it waits for the work, as `watch` needs.
  void* random_state;  // In `generator`, unless it is a family's.
  std::vector<Argument> arguments;
  std::vector<int64_t> scalars;
  std::vector<void*> addresses;
  backend::BindingTable bindings;
  std::unique_ptr<backend::Runner> runner;
  bool waits_for_checks;
  Buffer report;
};

// What the library's own parts need of the handles.
struct backend::Internals {
  static Backend& BackendOf(const Device& device) { return *device.state_->backend; }
  static ConstantStore& ConstantsOf(const Device& device) { return device.state_->constants; }
  static const Executable::State& StateOf(const Executable& executable) {
    return *executable.state_;
  }
  static Instance::State& StateOf(const Instance& instance) { return *instance.state_; }

  // The last part of `Device::Compile`: loads `launch_plan`, which is `agreed` compiled.
  static absl::StatusOr<Executable> Load(const Device& device, const Agreement& agreed,
                                         LaunchPlan launch_plan);

  // The same code under another plan, which differs in its arguments and scalars alone.
  static Executable WithPlan(const Executable& executable, Plan plan);

  // With the random state at `random_state`, which is left as it is, unless that is null.
  static absl::StatusOr<Instance> Instantiate(const Executable& executable,
                                              const InstanceOptions& options, void* random_state);

  static const base::DiskCache& CacheOf(const Device& device) { return device.state_->cache; }

  // For timing on generated inputs, whose indices may be anything.
  static void IgnoreIndexErrors(Instance& instance) { instance.state_->watch->Ignore(); }

  // As `Runner::TimeSteps`, for the steps of `instance.executable().plan()`. It leaves the random
  // state as it was, but not what the plan writes.
  static absl::StatusOr<std::vector<double>> TimeSteps(Instance& instance,
                                                       absl::Span<const Binding> bindings,
                                                       int repeats);
};

}  // namespace fusegraph

#endif  // FUSEGRAPH_BACKEND_STATE_H_
