#ifndef FUSEGRAPH_BACKEND_EXECUTABLE_H_
#define FUSEGRAPH_BACKEND_EXECUTABLE_H_

#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "fusegraph/backend/binding.h"
#include "fusegraph/backend/instance.h"
#include "fusegraph/planner/plan.h"

namespace fusegraph {

// A plan's kernels and constants, loaded on a device. Immutable, cheap to copy and safe to share
// between threads; each thread launches its own `Instance`.
class Executable {
 public:
  // What will run, with the libraries' choices in it.
  const Plan& plan() const;

  // The least size of `InstanceOptions::workspace`, with what the libraries need.
  int64_t workspace_bytes() const { return plan().workspace_bytes(); }

  // Refuses a name that is no input or output. A slot suits every executable of the same graph.
  absl::StatusOr<Slot> FindSlot(std::string_view name) const;

  // Does all the allocating and uploading that launches will need.
  absl::StatusOr<Instance> Instantiate(const InstanceOptions& options = {}) const;

 private:
  friend class Device;
  friend class Instance;
  friend struct backend::Internals;
  struct State;
  explicit Executable(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

}  // namespace fusegraph

#endif  // FUSEGRAPH_BACKEND_EXECUTABLE_H_
