#ifndef FUSEGRAPH_PLANNER_REWRITE_REWRITE_H_
#define FUSEGRAPH_PLANNER_REWRITE_REWRITE_H_

#include "absl/status/statusor.h"
#include "fusegraph/graph/ir/dag.h"
#include "fusegraph/planner/program/policy.h"
#include "fusegraph/planner/rewrite/rewritten.h"

namespace fusegraph::planner {

// Makes a graph ready for passes. Fails only for a cut at a name that it does not have.
absl::StatusOr<Rewritten> Adopt(const ir::Dag& dag, absl::Span<const std::string> cuts);

// The planner's only patterns, which all concern contractions and constants.
void Rewrite(Rewritten& graph, const Policy& policy);

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_PLANNER_REWRITE_REWRITE_H_
