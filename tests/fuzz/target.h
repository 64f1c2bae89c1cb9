#ifndef FUSEGRAPH_TESTS_FUZZ_TARGET_H_
#define FUSEGRAPH_TESTS_FUZZ_TARGET_H_

// A reader of untrusted bytes, as both libFuzzer and the seeded test drive it.

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "fusegraph/tests/support/dice.h"

namespace fusegraph::fuzz {

using test::Dice;

enum class Verdict : uint8_t { kRefused, kAccepted };

class FuzzTarget {
 public:
  virtual ~FuzzTarget() = default;

  // Inputs that the reader accepts.
  virtual std::vector<std::string> Seeds() const = 0;

  // A change that respects the format, so that the reader gets past its first checks.
  virtual std::string Mutate(std::string input, Dice& dice) const = 0;

  // What the reader makes of `input`. An error is a fault of the reader's.
  virtual absl::StatusOr<Verdict> Check(std::string_view input) const = 0;
};

std::unique_ptr<FuzzTarget> NewNpyTarget();
std::unique_ptr<FuzzTarget> NewSafetensorsTarget();
std::unique_ptr<FuzzTarget> NewOnnxTarget();
std::unique_ptr<FuzzTarget> NewSavedTarget();

// Cache entries, tuning records, and the GPT-2 example's configuration and tokenizer.
std::unique_ptr<FuzzTarget> NewOthersTarget();

absl::Status Fault(const auto&... parts) { return absl::InternalError(absl::StrCat(parts...)); }

// A refusal must blame the input, in one line of text that is not far longer than the input.
absl::StatusOr<Verdict> JudgeRefusal(const absl::Status& refusal, std::string_view input);

// An empty temporary folder, removed with the object.
class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  std::filesystem::path operator/(const std::filesystem::path& name) const { return root_ / name; }

  // Makes the folders on the way, and gives the whole path.
  std::filesystem::path Write(const std::filesystem::path& name, std::string_view bytes) const;
  std::string Read(const std::filesystem::path& name) const;

  // Whether `name`, taken from a folder within a scratch folder, stays in the latter. Readers get
  // no other names, so that one whose own guard fails still opens nothing else.
  static bool Confines(std::string_view name);

 private:
  std::filesystem::path root_;
};

}  // namespace fusegraph::fuzz

#endif  // FUSEGRAPH_TESTS_FUZZ_TARGET_H_
