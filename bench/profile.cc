#include "fusegraph/bench/profile.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "absl/status/status_macros.h"
#include "fusegraph/bench/measure/interleaved.h"
#include "fusegraph/bench/on_harness.h"
#include "fusegraph/io/report/report.h"

namespace fusegraph {
namespace bench {
namespace {

constexpr int kLeastRounds = 3;

// Of the time, for whole launches. They come first, and are the steps' warm-up.
constexpr double kLatencyShare = 0.25;

std::vector<Profile::Group> GroupsOf(const PlanDescription& plan,
                                     absl::Span<const double> step_seconds) {
  std::vector<Profile::Group> groups(plan.steps.size());
  for (int id = 0; id < std::ssize(plan.steps); ++id) {
    const PlanDescription::Step& step = plan.steps[id];
    Profile::Group& group = groups[step.same_as];
    group.steps.push_back(id);
    group.seconds += step_seconds[id];
    group.estimated_seconds += step.estimated_seconds;
    group.bytes += step.bytes_read + step.bytes_written;
  }
  std::erase_if(groups, [](const Profile::Group& group) { return group.steps.empty(); });
  std::ranges::stable_sort(groups, std::greater(), &Profile::Group::seconds);
  return groups;
}

}  // namespace

absl::StatusOr<Profile> ProfileOn(Harness& harness, Trial& trial, const Peaks& peaks,
                                  double seconds) {
  Profile profile{.device = harness.device().description(),
                  .copy_bytes_per_second = peaks.bytes_per_second,
                  .plan = Describe(trial.plan())};
  ABSL_ASSIGN_OR_RETURN(const std::vector<Series> whole,
                        TimeInterleaved(harness, {&trial}, kLeastRounds, kLatencyShare * seconds));
  profile.latency = whole[0].Summary();
  ABSL_ASSIGN_OR_RETURN(profile.step_seconds, MedianStepSeconds(harness, trial, kLeastRounds,
                                                                (1 - kLatencyShare) * seconds));
  profile.groups = GroupsOf(profile.plan, profile.step_seconds);
  profile.rooflines = RooflinesOf(trial.plan(), peaks, profile.step_seconds);
  return profile;
}

absl::StatusOr<Profile> ProfileOn(Harness& harness, const Executable& executable, double seconds) {
  ABSL_ASSIGN_OR_RETURN(Trial trial, harness.Mount(executable));
  ABSL_ASSIGN_OR_RETURN(const Peaks peaks, MeasurePeaks(harness));
  return ProfileOn(harness, trial, peaks, seconds);
}

}  // namespace bench

absl::StatusOr<Profile> ProfilePlan(const Device& device, const Plan& plan,
                                    const ProfileOptions& options) {
  ABSL_ASSIGN_OR_RETURN(const Executable executable, device.Compile(plan));
  return ProfileExecutable(device, executable, options);
}

absl::StatusOr<Profile> ProfileExecutable(const Device& device, const Executable& executable,
                                          const ProfileOptions& options) {
  ABSL_RETURN_IF_ERROR(bench::CheckTime(options.time));
  ABSL_ASSIGN_OR_RETURN(
      bench::Harness harness,
      bench::Harness::Create(device, executable.plan().arguments(), options.inputs));
  return ProfileOn(harness, executable, options.time.count());
}

}  // namespace fusegraph
