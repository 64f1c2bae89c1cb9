#include "fusegraph/cli/input_reader.h"

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/io/npy.h"
#include "fusegraph/io/safetensors.h"
#include "fusegraph/io/safetensors_files.h"

namespace fusegraph::cli {

std::string Listed(absl::Span<const std::string> items) {
  constexpr size_t kShown = 12;
  if (items.empty()) return "none";
  std::string text = absl::StrJoin(items.subspan(0, kShown), ", ");
  if (items.size() > kShown) absl::StrAppend(&text, " and ", items.size() - kShown, " more");
  return text;
}

InputReader::InputReader(absl::Span<const OnnxArgument> required,
                         absl::Span<const OnnxArgument> optional)
    : required_(required) {
  for (const auto inputs : {required, optional}) {
    for (const OnnxArgument& input : inputs) declared_[input.name] = &input;
  }
}

absl::Status InputReader::Read(const ModelOptions& options) {
  for (const std::string& flag : options.npy_inputs) {
    ABSL_RETURN_IF_ERROR(ReadNpyFlag("--input", flag).status());
  }
  for (const std::string& flag : options.fixed_inputs) {
    const bool is_name = declared_.contains(flag) || !absl::StrContains(flag, '=');
    if (is_name && !declared_.contains(flag)) return NoSuchInput(flag);
    ABSL_ASSIGN_OR_RETURN(const std::string name,
                          is_name ? flag : ReadNpyFlag("--fixed-input", flag));
    fixed_.insert(name);
  }
  return options.inputs ? ReadFile(*options.inputs) : absl::OkStatus();
}

absl::Status InputReader::CheckComplete(Console& console) const {
  const std::string strangers = "--inputs has tensors that the model does not take: ";
  std::vector<std::string> missing;
  for (const OnnxArgument& input : required_) {
    if (!input.is_unused && !values_.contains(input.name)) missing.push_back(input.ToString());
  }
  if (!missing.empty()) {
    return Refuse("no value for the model's input ", Listed(missing),
                  strangers_.empty() ? "" : "\n" + strangers + Listed(strangers_));
  }
  if (!strangers_.empty()) console.Note(strangers + Listed(strangers_) + ". Ignoring them.");
  return absl::OkStatus();
}

absl::StatusOr<NamedArrays> InputReader::Finish(OnnxOptions& import) const {
  for (const std::string& name : fixed_) {
    if (!values_.contains(name)) return Refuse("--fixed-input has no value for '", name, "'");
  }
  NamedArrays bound;
  for (const auto& [name, value] : values_) {
    const OnnxArgument& input = *declared_.at(name);
    const std::string given =
        absl::StrCat("input '", name, "' is ", ir::Describe(value.dtype(), value.dims()));
    const bool is_fixed = input.decides_shape || fixed_.contains(name);
    if (import.narrow_arguments && input.dtype == DType::kF32 && !is_fixed) {
      if (value.dtype() != import.precision) {
        return Refuse(given, ", but with --narrow-arguments it must be ", *import.precision);
      }
    } else if (value.dtype() != input.dtype) {
      return Refuse(given, ", but the model takes ", input.ToString());
    }
    if (import.input_dims.emplace(name, value.dims()).first->second != value.dims()) {
      return Refuse(given, ", but --input-dims gives it another shape");
    }
    (is_fixed ? import.fixed_inputs[name] : bound[import.prefix + name]) = value;
  }
  return bound;
}

absl::Status InputReader::NoSuchInput(std::string_view name) const {
  std::vector<std::string> inputs;
  for (const OnnxArgument& input : required_) inputs.push_back(input.ToString());
  return Refuse("the model has no input '", name, "'; it takes ", Listed(inputs));
}

absl::StatusOr<std::string> InputReader::ReadNpyFlag(std::string_view flag,
                                                     const std::string& text) {
  // Both a name and a path may hold '='.
  size_t equals = text.rfind('=');
  if (equals == std::string::npos) return Refuse(flag, " takes NAME=FILE.npy, not '", text, "'");
  while (!declared_.contains(text.substr(0, equals)) && equals != text.find('=')) {
    equals = text.rfind('=', equals - 1);
  }
  std::string name = text.substr(0, equals);
  if (!declared_.contains(name)) return NoSuchInput(name);
  if (values_.contains(name)) return Refuse(flag, " gives '", name, "' twice");
  ABSL_ASSIGN_OR_RETURN(values_[name], ReadNpy(files_.emplace_back(text.substr(equals + 1))));
  return name;
}

absl::Status InputReader::ReadFile(const std::filesystem::path& path) {
  const auto wanted = [&](std::string_view name) {
    if (!declared_.contains(name)) strangers_.push_back(absl::StrCat("'", name, "'"));
    return declared_.contains(name) && !values_.contains(std::string(name));
  };
  ABSL_ASSIGN_OR_RETURN(Safetensors file, ReadSafetensors(path, {.select = wanted}));
  values_.merge(file.tensors);
  ABSL_ASSIGN_OR_RETURN(const auto files, io::SafetensorsFiles(path));
  files_.insert(files_.end(), files.begin(), files.end());
  return absl::OkStatus();
}

}  // namespace fusegraph::cli
