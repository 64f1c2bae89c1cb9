#ifndef FUSEGRAPH_IO_REPORT_PAGE_H_
#define FUSEGRAPH_IO_REPORT_PAGE_H_

// The files in page/, as the build embeds them.

#include <string_view>

namespace fusegraph::report {

extern const std::string_view kPageHtml;
extern const std::string_view kPageCss;
extern const std::string_view kPageJs;  // All the scripts.

}  // namespace fusegraph::report

#endif  // FUSEGRAPH_IO_REPORT_PAGE_H_
