#ifndef FUSEGRAPH_PLANNER_PROGRAM_POLICY_H_
#define FUSEGRAPH_PLANNER_PROGRAM_POLICY_H_

#include "absl/algorithm/container.h"
#include "fusegraph/planner/plan.h"
#include "fusegraph/planner/program/refusals.h"

namespace fusegraph::planner {

// What a plan is for, and what the planner may do to get there.
struct Policy {
  bool Allows(PlanFeature feature) const {
    return !absl::c_linear_search(options.disabled, feature);
  }

  // For features that reach across declared ops.
  bool AllowsAcrossOps(PlanFeature feature) const {
    return options.fusion == Fusion::kFull && Allows(feature);
  }

  bool on_gpu() const { return target.kind == DeviceKind::kCuda; }

  const Target& target;
  const PlanOptions& options;
  const Refusals& refusals;
  bool crops = false;  // See `ir::Crop`.
};

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_PLANNER_PROGRAM_POLICY_H_
