#ifndef FUSEGRAPH_PLANNER_FUSION_STEPS_H_
#define FUSEGRAPH_PLANNER_FUSION_STEPS_H_

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "fusegraph/planner/dataflow/dataflow.h"
#include "fusegraph/planner/fusion/fusion.h"
#include "fusegraph/planner/program/program.h"

namespace fusegraph::planner {

// Turns groups into `program`'s steps and buffers.
absl::Status BuildSteps(const Dataflow& flow, absl::Span<const Group> groups, const Policy& policy,
                        Program& program);

// Derives all that follows from the steps' work: what each reads and writes, which buffers are
// needed, the order among steps and the arena. Call it again after changing any step's buffers.
absl::Status Link(Program& program);

// Each use of a buffer, in an order that `Link` does not change.
std::vector<BufferId> BuffersOf(Step step);

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_PLANNER_FUSION_STEPS_H_
