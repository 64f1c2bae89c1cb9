#ifndef FUSEGRAPH_CLI_SUMMARY_H_
#define FUSEGRAPH_CLI_SUMMARY_H_

#include <string>

#include "fusegraph/graph/array.h"

namespace fusegraph::cli {

// "f32[2, 3] = 1, 2, nan, 4, ...; min 1, mean 3.6, max 6; 1 NaN". The figures are of the finite
// elements, and are left out where every element is shown.
std::string Summarize(const Array& array);

}  // namespace fusegraph::cli

#endif  // FUSEGRAPH_CLI_SUMMARY_H_
