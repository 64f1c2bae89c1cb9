#include "fusegraph/serving/triton/parameters.h"

#include <string_view>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "fusegraph/serving/triton/status.h"

namespace fusegraph::triton {
namespace {

std::vector<std::string> Items(std::string_view list) {
  std::vector<std::string> items = absl::StrSplit(list, ',', absl::SkipWhitespace());
  for (std::string& item : items) absl::StripAsciiWhitespace(&item);
  return items;
}

absl::Status Read(std::string_view text, bool& flag) {
  return absl::SimpleAtob(text, &flag) ? absl::OkStatus() : Refusal("it must be true or false");
}

template <typename Integer>
absl::Status Read(std::string_view text, Integer& count) {
  return absl::SimpleAtoi(text, &count) && count >= 0 ? absl::OkStatus()
                                                      : Refusal("'", text, "' is no count");
}

absl::Status ReadDims(std::string_view list, Parameters& parameters) {
  for (const std::string_view item : Items(list)) {
    const size_t equals = item.rfind('=');
    if (equals == std::string_view::npos) return Refusal("it must list NAME=SIZE or NAME=MIN..MAX");
    const std::vector<std::string_view> ends =
        absl::StrSplit(item.substr(equals + 1), absl::MaxSplits("..", 1));
    auto& [min, max] =
        parameters.dims[std::string(absl::StripAsciiWhitespace(item.substr(0, equals)))];
    ABSL_RETURN_IF_ERROR(Read(ends.front(), min));
    ABSL_RETURN_IF_ERROR(Read(ends.back(), max));
  }
  return absl::OkStatus();
}

absl::Status ReadPrecision(std::string_view text, fgDataType_t& precision) {
  if (text != "f16" && text != "bf16") return Refusal("it must be f16 or bf16");
  precision = text == "f16" ? FG_DATA_HALF : FG_DATA_BFLOAT16;
  return absl::OkStatus();
}

absl::Status Set(const std::string& name, std::string_view text, Parameters& parameters) {
  if (name == "threads") return Read(text, parameters.threads);
  if (name == "padded_dims") {
    parameters.padded_dims = Items(text);
    return absl::OkStatus();
  }
  parameters.one_for_onnx = name;
  if (name == "dims") return ReadDims(text, parameters);
  if (name == "precision") return ReadPrecision(text, parameters.onnx.precision);
  if (name == "narrow_arguments") return Read(text, parameters.onnx.narrow_arguments);
  if (name == "allow_tf32") return Read(text, parameters.onnx.allow_tf32);
  if (name == "clamp_indices") return Read(text, parameters.onnx.clamp_indices);
  if (name == "max_iterations") return Read(text, parameters.onnx.max_iterations);
  return Refusal(
      "there are only allow_tf32, clamp_indices, dims, max_iterations, narrow_arguments, "
      "padded_dims, precision and threads");
}

}  // namespace

absl::StatusOr<Parameters> Parameters::Parse(const std::map<std::string, std::string>& given) {
  Parameters parameters;
  for (const auto& [name, text] : given) {
    const absl::Status status = Set(name, text, parameters);
    if (!status.ok())
      return Refusal("the parameter ", name, " cannot be '", text, "': ", status.message());
  }
  return parameters;
}

}  // namespace fusegraph::triton
