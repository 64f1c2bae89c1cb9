#ifndef FUSEGRAPH_BENCH_PROFILE_H_
#define FUSEGRAPH_BENCH_PROFILE_H_

// Where a plan's time goes. See docs/tuning.md.

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "fusegraph/backend/device.h"
#include "fusegraph/bench/compare.h"
#include "fusegraph/bench/inputs.h"
#include "fusegraph/io/report/report.h"
#include "fusegraph/planner/inspect/description.h"
#include "fusegraph/planner/plan.h"

namespace fusegraph {

struct ProfileOptions {
  BenchInputs inputs;

  // Each step is timed at least three times, however long that takes.
  std::chrono::duration<double> time = std::chrono::seconds(1);
};

// What `ProfilePlan` measured.
struct Profile {
  // Steps that do the same work on different tensors, as in repeated layers, and their sums.
  struct Group {
    std::vector<int> steps;
    double seconds = 0;
    double estimated_seconds = 0;
    int64_t bytes = 0;  // Read plus written.
  };

  // The least time in which the device could do a step: the greater of its bytes over the copy
  // rate, and its FLOPs over the rate of a large GEMM.
  struct Roofline {
    enum class Bound : uint8_t { kMemory, kArithmetic };

    double flops = 0;  // Two for each multiply-add of a matmul, convolution or attention.
    Bound bound = Bound::kMemory;
    double seconds = 0;
    double share = 0;  // `seconds` over the step's time. Data that fits in a cache can exceed 1.
  };

  std::string device;
  double copy_bytes_per_second = 0;

  // As compiled.
  PlanDescription plan;

  // The median for each of the plan's steps, run alone with its data as warm as it can be.
  std::vector<double> step_seconds;

  // Slowest first.
  std::vector<Group> groups;

  // Of a whole launch, in which steps overlap, find colder caches and have to be launched.
  Latency latency;

  // One for each of the plan's steps. Reports leave them out if there are none.
  std::vector<Roofline> rooflines;
};

// Compiles `plan`, then times a whole launch and each step alone.
absl::StatusOr<Profile> ProfilePlan(const Device& device, const Plan& plan,
                                    const ProfileOptions& options = {});

// The same for a plan that `device` has compiled or loaded.
absl::StatusOr<Profile> ProfileExecutable(const Device& device, const Executable& executable,
                                          const ProfileOptions& options = {});

// The rest refuse a profile that was edited so that its indices are out of range.

// A table for people, whose wording may change.
absl::StatusOr<std::string> ToText(const Profile& profile);

// In a layout that carries its version, and to which later releases only add.
absl::StatusOr<std::string> ToJson(const Profile& profile);

// The steps end to end, in Chrome's JSON trace format, which Perfetto opens.
absl::StatusOr<std::string> ToTrace(const Profile& profile);

// One page with the plan drawn, and each step's time beside its estimate.
absl::StatusOr<std::string> ToHtml(const Profile& profile, const HtmlOptions& options = {});

}  // namespace fusegraph

#endif  // FUSEGRAPH_BENCH_PROFILE_H_
