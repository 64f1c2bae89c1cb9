#ifndef FUSEGRAPH_PLANNER_INSPECT_REPEATS_H_
#define FUSEGRAPH_PLANNER_INSPECT_REPEATS_H_

#include <vector>

#include "absl/types/span.h"
#include "fusegraph/planner/inspect/description.h"

namespace fusegraph::planner {

// The periodic runs of `kinds` that leave the fewest rows when each is written once, under a
// heading. Takes linear time, as periods are bounded.
std::vector<PlanDescription::Repeat> FindRepeats(absl::Span<const int> kinds);

// For each step, the one that stands for it once repeats are folded.
std::vector<int> RepresentativesOf(const PlanDescription& plan);

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_PLANNER_INSPECT_REPEATS_H_
