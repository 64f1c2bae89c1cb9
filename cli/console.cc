#include "fusegraph/cli/console.h"

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"

namespace fusegraph::cli {
namespace {

// The bytes in the character that starts `text`, or 0 if it is a control character or not UTF-8.
size_t PrintableLength(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7f ? 1 : 0;
  const size_t length = std::countl_one(lead);
  if (length < 2 || length > 4 || length > text.size()) return 0;
  char32_t code = lead & (0x7f >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if ((byte & 0xc0) != 0x80) return 0;
    code = code << 6 | (byte & 0x3f);
  }
  // Below these lie the C1 controls, and forms that are longer than they need be.
  constexpr char32_t kFirstOfLength[] = {0, 0, 0xa0, 0x800, 0x10000};
  const bool surrogate = code >= 0xd800 && code <= 0xdfff;
  const bool reorders = (code >= 0x202a && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  return code >= kFirstOfLength[length] && code <= 0x10ffff && !surrogate && !reorders ? length : 0;
}

bool CanRedrawALine() {
  const char* terminal = std::getenv("TERM");
  return isatty(STDERR_FILENO) != 0 &&
         (terminal == nullptr || std::string_view(terminal) != "dumb");
}

}  // namespace

std::string Printable(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const size_t length = PrintableLength(text);
    if (length == 0) absl::StrAppendFormat(&shown, "\\x%02x", static_cast<uint8_t>(text[0]));
    shown += text.substr(0, length);
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return shown;
}

Console::Console() {
  if (!CanRedrawALine()) return;
  ticker_ = std::jthread([this](const std::stop_token& stop) { ShowProgress(stop); });
}

Console::~Console() { Working(""); }

void Console::Result(std::string_view line) { Write(std::cout, line); }

void Console::Note(std::string_view line) { Write(std::cerr, line); }

void Console::Error(std::string_view message) {
  Working("");
  std::string_view prefix = "fusegraph: ";
  for (const std::string_view line : absl::StrSplit(message, '\n')) {
    Write(std::cerr, absl::StrCat(std::exchange(prefix, ""), line));
  }
}

void Console::Working(std::string_view activity) {
  const std::scoped_lock lock(mutex_);
  activity_ = activity;
  if (activity.empty()) EraseProgress();
}

void Console::Write(std::ostream& out, std::string_view line) {
  const std::scoped_lock lock(mutex_);
  EraseProgress();
  out << Printable(line) + "\n" << std::flush;
}

void Console::ShowProgress(const std::stop_token& stop) {
  using std::chrono::steady_clock;
  const steady_clock::time_point start = steady_clock::now();
  std::condition_variable_any sleeper;
  std::unique_lock lock(mutex_);
  while (!sleeper.wait_for(lock, stop, std::chrono::milliseconds(200),
                           [&] { return stop.stop_requested(); })) {
    const int64_t seconds = (steady_clock::now() - start) / std::chrono::seconds(1);
    if (seconds < 1 || activity_.empty()) continue;
    std::cerr << absl::StrFormat("\r%s... %d s\x1b[K", activity_, seconds);
    progress_shown_ = true;
  }
}

void Console::EraseProgress() {
  if (std::exchange(progress_shown_, false)) std::cerr << "\r\x1b[K";
}

}  // namespace fusegraph::cli
