#ifndef FUSEGRAPH_PLANNER_DATAFLOW_SIMPLIFY_H_
#define FUSEGRAPH_PLANNER_DATAFLOW_SIMPLIFY_H_

#include <cstddef>

#include "fusegraph/graph/ir/dag.h"
#include "fusegraph/planner/dataflow/dataflow.h"
#include "fusegraph/planner/plan.h"
#include "fusegraph/planner/rewrite/rewritten.h"

namespace fusegraph::planner {

// A concatenation is a chain of selects, so a wider one becomes a tree.
inline constexpr size_t kMaxConcatOperands = 16;

// Removes dead, repeated and empty work, and views and reductions that change nothing. It does no
// algebra, since nearly every identity fails for some float. Draws the regions of `fusion` and
// anchors the values that cross from one to another.
Dataflow Simplify(const Rewritten& graph, const ir::Dag& declared, Fusion fusion);

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_PLANNER_DATAFLOW_SIMPLIFY_H_
