#ifndef FUSEGRAPH_PLANNER_INSPECT_TEXT_H_
#define FUSEGRAPH_PLANNER_INSPECT_TEXT_H_

#include <string>

#include "fusegraph/planner/inspect/description.h"

namespace fusegraph::planner {

// Every index in both arguments must be in range.
std::string TextOf(const PlanDescription& plan, const PlanTextOptions& options);

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_PLANNER_INSPECT_TEXT_H_
