#ifndef FUSEGRAPH_PLANNER_PAD_PAD_H_
#define FUSEGRAPH_PLANNER_PAD_PAD_H_

// Dynamic padding: one static graph for a range of sizes.
//
// Each tensor gets the dims that it has at the top of the range, and the true sizes are given at
// launch. Padding holds anything, and is hidden only where it could reach a true element: in
// reductions, contractions and index checks. Arguments have none. They are *ragged*: the graph
// declares them as rows at their greatest count, gathers an input's true rows, and scatters an
// output's by an update in place. No other row is touched.

#include <optional>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "fusegraph/graph/ir/dag.h"
#include "fusegraph/graph/ir/data_dims.h"

namespace fusegraph::planner {

// Data dims are padded in the same way, but nodes compute their sizes. None is read back.
//
// `narrow` gives each named dim in terms of names with the range's bounds. After that no input is
// empty at only some sizes, and nothing that `ForEachExactDim` visits has a name. A launch may
// leave undone what lies past the true size of `outer`.
absl::StatusOr<ir::Dag> PadGraph(const ir::Dag& dag, ir::Substitution::Replace narrow,
                                 const std::optional<Dim>& outer);

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_PLANNER_PAD_PAD_H_
