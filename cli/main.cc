// The `fusegraph` command. See docs/onnx.md.

#include <csignal>
#include <iostream>
#include <new>
#include <variant>

#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "absl/log/log_entry.h"
#include "absl/log/log_sink.h"
#include "absl/log/log_sink_registry.h"
#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "fusegraph/cli/compile.h"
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

int LogLevel(const ShowText&) { return 0; }
int LogLevel(const auto& options) { return options.model.log_level; }

// Sends the log through the console, where the names in it stay text.
class ConsoleLog final : public absl::LogSink {
 public:
  ConsoleLog(Console& console, int level) : console_(console) {
    absl::InitializeLog();
    absl::SetGlobalVLogLevel(level);
    absl::SetStderrThreshold(absl::LogSeverityAtLeast::kFatal);
    absl::AddLogSink(this);
  }
  ~ConsoleLog() override { absl::RemoveLogSink(this); }

  void Send(const absl::LogEntry& entry) override {
    if (entry.log_severity() == absl::LogSeverity::kFatal) return;
    console_.Note(entry.text_message_with_prefix());
  }

 private:
  Console& console_;
};

// `how` is SIG_BLOCK or SIG_UNBLOCK.
void MaskBrokenPipe(int how) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGPIPE);
  pthread_sigmask(how, &signals, nullptr);
}

absl::Status Dispatch(const Command& command, Console& console) try {
  ConsoleLog log(console, std::visit([](const auto& c) { return LogLevel(c); }, command));
  ABSL_RETURN_IF_ERROR(std::visit([&](const auto& c) { return Execute(c, console); }, command));
  MaskBrokenPipe(SIG_UNBLOCK);
  return std::cout.flush() ? absl::OkStatus()
                           : absl::UnavailableError("cannot write to standard output");
} catch (const std::bad_alloc&) {
  return absl::ResourceExhaustedError("not enough memory");
}

int Main(int argc, const char* const* argv) {
  // A reader that leaves early, such as `head`, ends the command only once its files are saved.
  MaskBrokenPipe(SIG_BLOCK);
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
