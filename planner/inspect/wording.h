#ifndef FUSEGRAPH_PLANNER_INSPECT_WORDING_H_
#define FUSEGRAPH_PLANNER_INSPECT_WORDING_H_

// What the formats say alike.

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "fusegraph/planner/inspect/description.h"

namespace fusegraph::planner {

// "loops", "in-place" and so on. JSON readers rely on these.
std::string_view KindName(PlanDescription::Step::Kind kind);
std::string_view KindName(PlanDescription::Tensor::Kind kind);

std::string BytesText(int64_t count);     // "1.5 MiB".
std::string SecondsText(double seconds);  // "12.3 us".

// The step's op types in order of first use: "Add x2", "Gelu".
std::vector<std::string> OpTypesOf(const PlanDescription::Step& step, const PlanDescription& plan);

// A copy in which all text is `Printable`, but for the line breaks in sources.
PlanDescription WithPrintableText(PlanDescription plan);

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_PLANNER_INSPECT_WORDING_H_
