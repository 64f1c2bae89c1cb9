#ifndef FUSEGRAPH_PLANNER_PLAN_TEXT_H_
#define FUSEGRAPH_PLANNER_PLAN_TEXT_H_

#include <string>

#include "fusegraph/planner/program.h"

namespace fusegraph::planner {

std::string DescribePlan(const Plan& plan);

// "rows 16384 x 4096; 8 lanes x 2 unrolled, 256 x 1 threads".
std::string DescribePart(const Kernel::Part& part, const Target& target);

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_PLANNER_PLAN_TEXT_H_
