#ifndef FUSEGRAPH_CLI_PLAN_H_
#define FUSEGRAPH_CLI_PLAN_H_

#include "absl/status/status.h"
#include "fusegraph/cli/console.h"
#include "fusegraph/cli/options.h"

namespace fusegraph::cli {

// `fusegraph plan`. Opens no device.
absl::Status Execute(const InspectOptions& options, Console& console);

}  // namespace fusegraph::cli

#endif  // FUSEGRAPH_CLI_PLAN_H_
