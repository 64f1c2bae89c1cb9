#ifndef FUSEGRAPH_CLI_CONSOLE_H_
#define FUSEGRAPH_CLI_CONSOLE_H_

#include <mutex>
#include <ostream>
#include <stop_token>
#include <string>
#include <string_view>
#include <thread>

namespace fusegraph::cli {

// `text` with control characters and bytes that are not UTF-8 spelled as \x1b and so on, so that a
// name from a file cannot steer a terminal.
std::string Printable(std::string_view text);

// All that a command says: results on standard output; notes, errors and progress on standard
// error. Every message is made printable and ends a line.
class Console {
 public:
  Console();
  ~Console();

  void Result(std::string_view line);
  void Note(std::string_view line);

  // Keeps the message's line breaks, and ends the progress line.
  void Error(std::string_view message);

  // Names the work now under way; nothing, if empty. A terminal shows it with the time so far,
  // once the command has taken a second.
  void Working(std::string_view activity);

 private:
  void Write(std::ostream& out, std::string_view line);
  void ShowProgress(const std::stop_token& stop);
  void EraseProgress();

  std::mutex mutex_;
  std::string activity_;
  bool progress_shown_ = false;
  std::jthread ticker_;
};

}  // namespace fusegraph::cli

#endif  // FUSEGRAPH_CLI_CONSOLE_H_
