#ifndef FUSEGRAPH_CLI_FLAGS_H_
#define FUSEGRAPH_CLI_FLAGS_H_

#include <string>
#include <variant>

#include "absl/status/statusor.h"
#include "fusegraph/cli/options.h"

namespace fusegraph::cli {

// What --help or --version asks for.
struct ShowText {
  std::string text;
};

using Command = std::variant<ShowText, RunOptions, CompileOptions, InspectOptions, BenchOptions,
                             ProfilerOptions>;

// Prints nothing and touches no file.
absl::StatusOr<Command> ParseFlags(int argc, const char* const* argv);

}  // namespace fusegraph::cli

#endif  // FUSEGRAPH_CLI_FLAGS_H_
