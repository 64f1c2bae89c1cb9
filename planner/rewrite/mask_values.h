#ifndef FUSEGRAPH_PLANNER_REWRITE_MASK_VALUES_H_
#define FUSEGRAPH_PLANNER_REWRITE_MASK_VALUES_H_

// What can be told, without computing it, of the values in an additive mask. Unlike a range, this
// tells minus infinity from the least finite number.

#include <optional>
#include <vector>

#include "fusegraph/planner/rewrite/rewritten.h"

namespace fusegraph::planner {

// Every value that the elements of `mask` may have, if they are few. No constant may be a derived
// one yet, here and below.
std::optional<std::vector<double>> FewValuesOf(const Rewritten& graph, ir::NodeId mask);

// Whether `mask` is made from floats that the caller gives, a logarithm, or numbers of at least
// `magnitude`. Otherwise it is taken for a bias that hides nothing.
bool MayHoldFill(const Rewritten& graph, ir::NodeId mask, double magnitude);

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_PLANNER_REWRITE_MASK_VALUES_H_
