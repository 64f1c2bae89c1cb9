// The `fusegraph` command. See docs/onnx.md.

#include <iostream>
#include <new>
#include <variant>

#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "fusegraph/cli/console.h"
#include "fusegraph/cli/flags.h"
#include "fusegraph/cli/plan.h"
#include "fusegraph/cli/run.h"
#include "fusegraph/cli/timing.h"

namespace fusegraph::cli {
namespace {

constexpr int kFailed = 1;
constexpr int kMisused = 2;

absl::Status Execute(const ShowText& show, Console&) {
  std::cout << show.text;
  return absl::OkStatus();
}

void StartLogging(const ShowText&) {}

void StartLogging(const auto& options) {
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kInfo);
  absl::SetGlobalVLogLevel(options.model.log_level);
}

absl::Status Dispatch(const Command& command, Console& console) try {
  std::visit([](const auto& c) { StartLogging(c); }, command);
  absl::Status status = std::visit([&](const auto& c) { return Execute(c, console); }, command);
  if (!std::cout.flush()) status.Update(absl::UnavailableError("cannot write to standard output"));
  return status;
} catch (const std::bad_alloc&) {
  return absl::ResourceExhaustedError("not enough memory");
}

int Main(int argc, const char* const* argv) {
  Console console;
  const absl::StatusOr<Command> command = ParseFlags(argc, argv);
  if (!command.ok()) {
    console.Error(absl::StrCat(command.status().message(), "\nSee `fusegraph --help`."));
    return kMisused;
  }
  const absl::Status status = Dispatch(*command, console);
  if (!status.ok()) console.Error(status.message());
  return status.ok() ? 0 : kFailed;
}

}  // namespace
}  // namespace fusegraph::cli

int main(int argc, char** argv) { return fusegraph::cli::Main(argc, argv); }
