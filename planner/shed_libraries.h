#ifndef FUSEGRAPH_PLANNER_SHED_LIBRARIES_H_
#define FUSEGRAPH_PLANNER_SHED_LIBRARIES_H_

#include "absl/status/statusor.h"
#include "fusegraph/planner/plan.h"

namespace fusegraph::planner {

// The plan to save in place of `plan`. cuBLASLt and cuDNN take longer to load than most files do,
// so they stay only if the plan as a whole gains clearly from them, or if no tensor-core kernel
// can stand in for one of their calls. A plan that is not saved waits far longer for NVRTC, and so
// takes even a small gain.
absl::StatusOr<Plan> ShedLibraries(const Plan& plan);

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_PLANNER_SHED_LIBRARIES_H_
