#ifndef FUSEGRAPH_PLANNER_PAD_EXACT_DIMS_H_
#define FUSEGRAPH_PLANNER_PAD_EXACT_DIMS_H_

#include "absl/functional/function_ref.h"
#include "fusegraph/graph/ir/dag.h"

namespace fusegraph::planner {

// Visits the dims that cannot be padded: those of most opaque calls, and of arguments that have
// strides of their own or are updated in place.
void ForEachExactDim(const ir::Dag& dag, absl::FunctionRef<void(const Dim&)> visit);

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_PLANNER_PAD_EXACT_DIMS_H_
