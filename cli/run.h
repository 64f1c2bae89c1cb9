#ifndef FUSEGRAPH_CLI_RUN_H_
#define FUSEGRAPH_CLI_RUN_H_

#include "absl/status/status.h"
#include "fusegraph/cli/console.h"
#include "fusegraph/cli/options.h"

namespace fusegraph::cli {

// `fusegraph run`: launches a model once, and summarises and saves its outputs.
absl::Status Execute(const RunOptions& options, Console& console);

}  // namespace fusegraph::cli

#endif  // FUSEGRAPH_CLI_RUN_H_
