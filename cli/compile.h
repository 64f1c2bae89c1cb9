#ifndef FUSEGRAPH_CLI_COMPILE_H_
#define FUSEGRAPH_CLI_COMPILE_H_

#include "absl/status/status.h"
#include "fusegraph/cli/console.h"
#include "fusegraph/cli/options.h"

namespace fusegraph::cli {

// `fusegraph compile`.
absl::Status Execute(const CompileOptions& options, Console& console);

}  // namespace fusegraph::cli

#endif  // FUSEGRAPH_CLI_COMPILE_H_
