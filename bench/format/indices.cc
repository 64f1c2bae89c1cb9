#include "fusegraph/bench/format/indices.h"

#include <algorithm>
#include <iterator>
#include <vector>

#include "absl/strings/str_cat.h"
#include "fusegraph/io/report/measured.h"

namespace fusegraph::bench {
namespace {

bool AllIndex(const std::vector<int>& indices, const auto& list) {
  return std::ranges::all_of(indices, [&](int at) { return at >= 0 && at < std::ssize(list); });
}

}  // namespace

absl::Status CheckIndices(const Comparison& comparison) {
  for (const Comparison::Row& row : comparison.rows) {
    if (AllIndex(row.within_noise_of, comparison.rows)) continue;
    return absl::InvalidArgumentError("the comparison has an index that is out of range");
  }
  return absl::OkStatus();
}

absl::Status CheckIndices(const Profile& profile) {
  const std::vector<PlanDescription::Step>& steps = profile.plan.steps;
  if (profile.step_seconds.size() != steps.size()) {
    return absl::InvalidArgumentError(absl::StrCat("the profile has ", profile.step_seconds.size(),
                                                   " times for ", steps.size(), " steps"));
  }
  if (!profile.rooflines.empty() && profile.rooflines.size() != steps.size()) {
    return absl::InvalidArgumentError(absl::StrCat("the profile has ", profile.rooflines.size(),
                                                   " rooflines for ", steps.size(), " steps"));
  }
  for (const Profile::Group& group : profile.groups) {
    if (!group.steps.empty() && AllIndex(group.steps, steps)) continue;
    return absl::InvalidArgumentError("the profile has a group that is empty or out of range");
  }
  return report::CheckIndices(profile.plan);
}

}  // namespace fusegraph::bench
