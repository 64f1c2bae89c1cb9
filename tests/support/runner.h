#ifndef FUSEGRAPH_TESTS_SUPPORT_RUNNER_H_
#define FUSEGRAPH_TESTS_SUPPORT_RUNNER_H_

// Runs graphs on `GuardedTensor`s, with a poisoned and guarded workspace.

#include <vector>

#include "absl/status/statusor.h"
#include "fusegraph/backend/device.h"
#include "fusegraph/graph/graph.h"
#include "fusegraph/planner/plan.h"
#include "fusegraph/tests/support/arrays.h"
#include "fusegraph/tests/support/guarded_tensor.h"

namespace fusegraph::test {

inline constexpr Fusion kAllFusions[] = {Fusion::kNone, Fusion::kPointwise, Fusion::kFull};

// Which arguments lie one element past an aligned address.
enum class Misalign : uint8_t { kNone, kAll, kEveryOther };

struct RunOptions {
  Fusion fusion = Fusion::kFull;
  Misalign misalign = Misalign::kNone;
  RandomState random;
  bool use_cuda_graph = true;
};

// One instance and its memory, for tests that launch more than once.
class Runner {
 public:
  // `inputs` has an array for each argument that is read.
  static absl::StatusOr<Runner> Create(const Device& device, const Graph& graph,
                                       const Arrays& inputs, const RunOptions& options = {});
  static absl::StatusOr<Runner> Create(const Device& device, const Plan& plan, const Arrays& inputs,
                                       const RunOptions& options = {});
  static absl::StatusOr<Runner> Create(const Device& device, const Executable& executable,
                                       const Arrays& inputs, const RunOptions& options = {});

  // Moves every argument to new memory, which holds `inputs` and poison.
  absl::Status Rebind(const Arrays& inputs, Misalign misalign = Misalign::kNone);

  // Launches, waits and checks every guard. Gives the outputs and the inputs assigned to, which
  // keep their new values for the next launch.
  absl::StatusOr<Arrays> Launch();

  Instance& instance() { return instance_; }
  const Plan& plan() const { return instance_.executable().plan(); }

 private:
  Runner(Device device, Buffer workspace, Instance instance);

  Device device_;
  Buffer workspace_;
  std::vector<GuardedTensor> tensors_;
  Instance instance_;
};

// One launch. A failure's message includes the plan.
absl::StatusOr<Arrays> RunGraph(const Device& device, const Graph& graph, const Arrays& inputs,
                                const RunOptions& options = {});

}  // namespace fusegraph::test

#endif  // FUSEGRAPH_TESTS_SUPPORT_RUNNER_H_
