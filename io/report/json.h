#ifndef FUSEGRAPH_IO_REPORT_JSON_H_
#define FUSEGRAPH_IO_REPORT_JSON_H_

#include <string>
#include <string_view>

#include "fusegraph/io/report/measured.h"
#include "fusegraph/io/report/report.h"

namespace fusegraph::report {

// Both are ASCII.

// As docs/json.md lays it out.
std::string JsonOf(const PlanDescription& plan);

// What page.js reads. It holds no '<', so it cannot end the element that it stands in.
std::string PageData(const PlanDescription& plan, const HtmlOptions& options,
                     const Measurements& measured, std::string_view why_no_drawing);

}  // namespace fusegraph::report

#endif  // FUSEGRAPH_IO_REPORT_JSON_H_
