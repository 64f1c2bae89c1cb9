#ifndef FUSEGRAPH_PLANNER_FUSION_STEPS_H_
#define FUSEGRAPH_PLANNER_FUSION_STEPS_H_

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "fusegraph/planner/dataflow/dataflow.h"
#include "fusegraph/planner/fusion/fusion.h"
#include "fusegraph/planner/program/program.h"

namespace fusegraph::planner {

// Turns the groups of `dag` into `program`'s steps and buffers.
absl::Status BuildSteps(const ir::Dag& dag, const Dataflow& flow, absl::Span<const Group> groups,
                        const Policy& policy, Program& program);

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_PLANNER_FUSION_STEPS_H_
