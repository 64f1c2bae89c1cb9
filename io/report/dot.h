#ifndef FUSEGRAPH_IO_REPORT_DOT_H_
#define FUSEGRAPH_IO_REPORT_DOT_H_

#include <string>

#include "fusegraph/planner/inspect/description.h"

namespace fusegraph::report {

// Each repeat is drawn once. A large plan is simplified to keep the layout to seconds, and its
// caption says how. Users' text goes into labels alone. Step 3, its op 7 and the edges into it
// have the ids "step-3", "step-3-op-7" and "step-3-edge-N".
std::string DotOf(const PlanDescription& plan);

}  // namespace fusegraph::report

#endif  // FUSEGRAPH_IO_REPORT_DOT_H_
