#ifndef FUSEGRAPH_PLANNER_LEGALIZE_LEGALIZE_H_
#define FUSEGRAPH_PLANNER_LEGALIZE_LEGALIZE_H_

#include "fusegraph/planner/program/policy.h"
#include "fusegraph/planner/rewrite/rewritten.h"

namespace fusegraph::planner {

// Turns each u64 into the i64 of the same bits, and spells out the arithmetic in which they differ.
void LegalizeUnsigned(Rewritten& graph);

// Turns sorts and scatters into the opaque calls that the target has kernels for.
void LegalizeSorts(Rewritten& graph, const Policy& policy);

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_PLANNER_LEGALIZE_LEGALIZE_H_
