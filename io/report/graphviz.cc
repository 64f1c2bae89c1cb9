#include "fusegraph/io/report/graphviz.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <system_error>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace fusegraph::report {
namespace {

template <typename... Parts>
absl::Status Failure(const Parts&... parts) {
  return absl::UnavailableError(absl::StrCat("Graphviz ", parts...));
}

absl::Status CannotStart(int error) {
  return Failure("could not be started: ", std::generic_category().message(error));
}

// The child's streams are files in memory. Unlike pipes they never fill, and never raise SIGPIPE.
class Stream {
 public:
  Stream() : descriptor_(memfd_create("fusegraph-graphviz", MFD_CLOEXEC)) {}
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream() { close(descriptor_); }

  int descriptor() const { return descriptor_; }

  bool Fill(std::string_view text) const {
    return pwrite(descriptor_, text.data(), text.size(), 0) == std::ssize(text);
  }

  std::string Contents() const {
    std::string text;
    std::array<char, 1 << 14> block;
    for (ssize_t size; (size = pread(descriptor_, block.data(), block.size(), text.size())) > 0;) {
      text.append(block.data(), size);
    }
    return text;
  }

 private:
  const int descriptor_;
};

using Streams = std::array<Stream, 3>;  // By the child's descriptors.

absl::StatusOr<pid_t> Start(std::string program, const Streams& streams) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  const absl::Cleanup destroy = [&] { posix_spawn_file_actions_destroy(&actions); };
  for (int number = 0; number < std::ssize(streams); ++number) {
    const int error =
        posix_spawn_file_actions_adddup2(&actions, streams[number].descriptor(), number);
    if (error != 0) return CannotStart(error);
  }
  std::string format = "-Tsvg";
  char* const arguments[] = {program.data(), format.data(), nullptr};
  pid_t child = 0;
  const int error = posix_spawnp(&child, program.c_str(), &actions, nullptr, arguments, environ);
  if (error == ENOENT) return Failure("is not installed: there is no program '", program, "'");
  if (error != 0) return CannotStart(error);
  return child;
}

// Gives the wait status, which stays 0 in a process that ignores SIGCHLD.
absl::StatusOr<int> Await(pid_t child, std::chrono::duration<double> time_limit) {
  const auto start = std::chrono::steady_clock::now();
  int status = 0;
  while (waitpid(child, &status, WNOHANG) == 0) {
    if (std::chrono::steady_clock::now() - start > time_limit) {
      kill(child, SIGKILL);
      TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0));
      return Failure("did not finish within ", time_limit.count(), " s");
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return status;
}

}  // namespace

absl::StatusOr<std::string> LayOut(std::string_view dot, const std::string& program,
                                   std::chrono::duration<double> time_limit) {
  const Streams streams;
  if (!streams[STDIN_FILENO].Fill(dot)) return CannotStart(errno);
  ABSL_ASSIGN_OR_RETURN(const pid_t child, Start(program, streams));
  ABSL_ASSIGN_OR_RETURN(const int status, Await(child, time_limit));

  const std::string svg = streams[STDOUT_FILENO].Contents();
  const size_t start = svg.find("<svg");
  if (status == 0 && start != std::string::npos && svg.find("</svg>", start) != std::string::npos) {
    return svg.substr(start);
  }
  constexpr size_t kMostQuoted = 300;
  const std::string complaint = streams[STDERR_FILENO].Contents().substr(0, kMostQuoted);
  return Failure("failed", complaint.empty() ? "" : ": ", absl::StripAsciiWhitespace(complaint));
}

}  // namespace fusegraph::report
