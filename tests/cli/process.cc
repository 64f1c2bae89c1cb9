#include "fusegraph/tests/cli/process.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>

namespace fusegraph::test {
namespace {

std::string ReadAndClose(FILE* file) {
  std::string text(lseek(fileno(file), 0, SEEK_END), '\0');
  EXPECT_EQ(pread(fileno(file), text.data(), text.size(), 0), std::ssize(text));
  std::fclose(file);
  return text;
}

}  // namespace

void PrintTo(const Outcome& outcome, std::ostream* stream) {
  *stream << "exit code " << outcome.exit_code << "\nout: " << outcome.out
          << "\nerr: " << outcome.err;
}

Outcome RunProgram(const std::filesystem::path& program, std::vector<std::string> arguments,
                   const std::filesystem::path& folder) {
  std::string path = std::filesystem::absolute(program);
  std::vector<char*> argv = {path.data()};
  for (std::string& argument : arguments) argv.push_back(argument.data());
  argv.push_back(nullptr);

  FILE* out = std::tmpfile();
  FILE* err = std::tmpfile();
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, fileno(out), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, fileno(err), STDERR_FILENO);

  // The child starts in the folder that this process is in.
  const std::filesystem::path home = std::filesystem::current_path();
  std::filesystem::current_path(folder);
  pid_t child = 0;
  const int error = posix_spawn(&child, path.c_str(), &actions, nullptr, argv.data(), environ);
  std::filesystem::current_path(home);
  posix_spawn_file_actions_destroy(&actions);

  int status = 0;
  const bool exited = error == 0 && waitpid(child, &status, 0) == child && WIFEXITED(status);
  return {exited ? WEXITSTATUS(status) : -1, ReadAndClose(out), ReadAndClose(err)};
}

}  // namespace fusegraph::test
