#ifndef FUSEGRAPH_CLI_TIMING_H_
#define FUSEGRAPH_CLI_TIMING_H_

#include "absl/status/status.h"
#include "fusegraph/cli/console.h"
#include "fusegraph/cli/options.h"

namespace fusegraph::cli {

// `fusegraph bench`: times plans of a model side by side.
absl::Status Execute(const BenchOptions& options, Console& console);

// `fusegraph profile`: times each step of one plan.
absl::Status Execute(const ProfilerOptions& options, Console& console);

}  // namespace fusegraph::cli

#endif  // FUSEGRAPH_CLI_TIMING_H_
