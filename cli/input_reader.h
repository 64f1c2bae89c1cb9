#ifndef FUSEGRAPH_CLI_INPUT_READER_H_
#define FUSEGRAPH_CLI_INPUT_READER_H_

#include <filesystem>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "fusegraph/cli/console.h"
#include "fusegraph/cli/options.h"
#include "fusegraph/graph/array.h"
#include "fusegraph/io/onnx/model.h"

namespace fusegraph::cli {

absl::Status Refuse(const auto&... why) { return absl::InvalidArgumentError(absl::StrCat(why...)); }

// "a, b, c and 7 more".
std::string Listed(absl::Span<const std::string> items);

// Reads the inputs that the flags give, and holds them against what a model declares.
class InputReader {
 public:
  InputReader(absl::Span<const OnnxArgument> required, absl::Span<const OnnxArgument> optional);

  absl::Status Read(const ModelOptions& options);

  const std::vector<std::filesystem::path>& files() const { return files_; }

  absl::Status CheckComplete(Console& console) const;

  // Tells `import` of the values. Returns those that are bound at launch.
  absl::StatusOr<NamedArrays> Finish(OnnxOptions& import) const;

 private:
  absl::Status NoSuchInput(std::string_view name) const;

  // Returns the name in NAME=FILE.npy.
  absl::StatusOr<std::string> ReadNpyFlag(std::string_view flag, const std::string& text);

  // Takes only what the model declares and no earlier flag gave.
  absl::Status ReadFile(const std::filesystem::path& path);

  absl::Span<const OnnxArgument> required_;
  std::map<std::string, const OnnxArgument*, std::less<>> declared_;
  NamedArrays values_;
  std::set<std::string> fixed_;
  std::vector<std::string> strangers_;
  std::vector<std::filesystem::path> files_;
};

}  // namespace fusegraph::cli

#endif  // FUSEGRAPH_CLI_INPUT_READER_H_
