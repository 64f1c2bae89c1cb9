#ifndef FUSEGRAPH_PLANNER_STEPS_H_
#define FUSEGRAPH_PLANNER_STEPS_H_

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "fusegraph/planner/dataflow.h"
#include "fusegraph/planner/fusion.h"
#include "fusegraph/planner/program.h"

namespace fusegraph::planner {

// Fills in `program`'s steps from the groups, and its buffers with those that the steps use. Each
// step comes after the steps whose results it reads, and whose operands it overwrites.
absl::Status BuildSteps(const Dataflow& flow, absl::Span<const Group> groups, Program& program);

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_PLANNER_STEPS_H_
