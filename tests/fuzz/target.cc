#include "fusegraph/tests/fuzz/target.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <system_error>

#include "absl/strings/escaping.h"

namespace fusegraph::fuzz {

namespace fs = std::filesystem;

absl::StatusOr<Verdict> JudgeRefusal(const absl::Status& refusal, std::string_view input) {
  const std::string_view message = refusal.message();
  const std::string start = absl::CHexEscape(message.substr(0, 1000));
  if (absl::IsInternal(refusal) || absl::IsUnknown(refusal)) return Fault("it blames us: ", start);
  if (message.empty() || message.ends_with(": ")) return Fault("no cause is named: ", start);
  if (std::ranges::any_of(message, [](uint8_t byte) { return byte < ' '; })) {
    return Fault("the message has a control character: ", start);
  }
  if (message.size() > 4096 + 100 * input.size()) {
    return Fault("the message takes ", message.size(), " bytes: ", start);
  }
  return Verdict::kRefused;
}

Scratch::Scratch() {
  std::string name = fs::temp_directory_path() / "fusegraph-fuzz-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) {
    std::perror(name.c_str());
    std::abort();
  }
  root_ = name;
}

Scratch::~Scratch() {
  std::error_code ignored;
  fs::remove_all(root_, ignored);
}

fs::path Scratch::Write(const fs::path& name, std::string_view bytes) const {
  fs::path path = root_ / name;
  // Truncating instead makes ext4 wait for the disk.
  if (!fs::remove(path)) fs::create_directories(path.parent_path());
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

std::string Scratch::Read(const fs::path& name) const {
  std::string bytes(fs::file_size(root_ / name), '\0');
  std::ifstream(root_ / name, std::ios::binary).read(bytes.data(), std::ssize(bytes));
  return bytes;
}

bool Scratch::Confines(std::string_view name) {
  return !name.starts_with('/') && name.find("..") == name.rfind("..");
}

}  // namespace fusegraph::fuzz
