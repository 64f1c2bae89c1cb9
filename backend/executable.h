#ifndef FUSEGRAPH_BACKEND_EXECUTABLE_H_
#define FUSEGRAPH_BACKEND_EXECUTABLE_H_

#include <memory>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "fusegraph/backend/instance.h"
#include "fusegraph/planner/plan.h"

namespace fusegraph {

// A plan's kernels and constants, loaded on a device. Immutable, cheap to copy and safe to share
// between threads; each thread launches its own `Instance`.
class Executable {
 public:
  const Plan& plan() const;

  absl::StatusOr<Slot> FindSlot(std::string_view name) const;

  // Does all the allocating and uploading that launches will need.
  absl::StatusOr<Instance> Instantiate(const InstanceOptions& options = {}) const;

 private:
  friend class Device;
  struct State;
  explicit Executable(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

}  // namespace fusegraph

#endif  // FUSEGRAPH_BACKEND_EXECUTABLE_H_
