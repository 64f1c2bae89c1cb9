// The one file that includes CLI11, which is slow to compile.

#include "fusegraph/cli/flags.h"

#include <algorithm>
#include <functional>
#include <sstream>
#include <string_view>
#include <utility>
#include <vector>

#include "CLI/CLI.hpp"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace fusegraph::cli {
namespace {

constexpr char kVersion[] = "fusegraph 0.1.0";

// Each kind of flag arrives as text, so that CLI11's templates are instantiated once.
CLI::Option* AddText(CLI::App& command, const std::string& flag, const std::string& help,
                     const std::function<void(const std::string&)>& take) {
  return command.add_option_function<std::string>(flag, take, help);
}

template <typename Path>
CLI::Option* AddPath(CLI::App& command, const std::string& flag, const std::string& help,
                     Path& path) {
  return AddText(command, flag, help, [flag, &path](const std::string& text) {
    if (text.empty()) throw CLI::ValidationError(flag, "the path is empty");
    path = text;
  });
}

template <typename Integer>
CLI::Option* AddCount(CLI::App& command, const std::string& flag, const std::string& help,
                      Integer& count) {
  const auto take = [flag, &count](const std::string& text) {
    if (absl::SimpleAtoi(text, &count) && std::cmp_greater_equal(count, 0)) return;
    throw CLI::ValidationError(flag, absl::StrCat("'", text, "' is not an integer of 0 or more"));
  };
  return AddText(command, flag, help, take)->type_name("N");
}

template <typename Value>
CLI::Option* AddChoice(CLI::App& command, const std::string& flag, const std::string& help,
                       const std::vector<std::pair<std::string_view, Value>>& choices,
                       Value& value) {
  const std::string names = absl::StrJoin(
      choices, "|", [](std::string* out, const auto& choice) { out->append(choice.first); });
  const auto take = [=, &value](const std::string& text) {
    const auto chosen = std::ranges::find(choices, text, [](const auto& c) { return c.first; });
    if (chosen == choices.end()) {
      throw CLI::ValidationError(flag, absl::StrCat("'", text, "' is not one of ", names));
    }
    value = chosen->second;
  };
  return AddText(command, flag, help, take)->type_name(names);
}

// A flag that takes one value, and may be given many times.
CLI::Option* AddRepeated(CLI::App& command, const std::string& flag, const std::string& help,
                         std::vector<std::string>& values) {
  return AddText(command, flag, help,
                 [&values](const std::string& text) { values.push_back(text); })
      ->trigger_on_parse();
}

void AddModelFlags(CLI::App& command, ModelOptions& options) {
  AddPath(command, "model", "The model", options.model)->type_name("MODEL.onnx")->required();
  AddPath(command, "--inputs", "Inputs by name. With no inputs at all, they are generated",
          options.inputs)
      ->type_name("IN.safetensors");
  AddRepeated(command, "--input", "One input, in place of any in --inputs. May be repeated",
              options.npy_inputs)
      ->type_name("NAME=FILE.npy");
  AddRepeated(command, "--dim", "The size of a symbolic dim that no input gives. May be repeated",
              options.dims)
      ->type_name("NAME=N");
  AddChoice(command, "--precision", "Run an f32 model in 16 bits. Inputs and outputs stay f32",
            {{"f16", DType::kF16}, {"bf16", DType::kBF16}}, options.precision);
}

void AddRunFlags(CLI::App& command, RunOptions& options) {
  AddModelFlags(command, options.model);
  AddPath(command, "--outputs", "The file to write the outputs to", options.outputs)
      ->type_name("OUT.safetensors");
  AddChoice(command, "--device", "By default the GPU if there is one, else the CPU",
            {{"cpu", DeviceKind::kCpu}, {"cuda", DeviceKind::kCuda}}, options.device);
  AddChoice(command, "--fusion", "How much may share a kernel. By default full",
            {{"none", Fusion::kNone}, {"pointwise", Fusion::kPointwise}, {"full", Fusion::kFull}},
            options.fusion);
  AddCount(command, "--seed", "For generated inputs and dropout. By default 0", options.seed);
}

}  // namespace

absl::StatusOr<Command> ParseFlags(int argc, const char* const* argv) {
  CLI::App app("Fuses an ONNX model into few kernels, and runs it on a GPU or the CPU.",
               "fusegraph");
  app.set_version_flag("--version", kVersion);
  app.require_subcommand(0, 1);
  app.get_formatter()->column_width(34);

  RunOptions run;
  AddRunFlags(*app.add_subcommand("run", "Run a model once and summarise its outputs"), run);

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    std::ostringstream text;
    app.exit(request, text);
    return ShowText{text.str()};
  } catch (const CLI::ParseError& error) {
    return absl::InvalidArgumentError(error.what());
  }
  if (app.got_subcommand("run")) return run;
  return absl::InvalidArgumentError("name a command, as in `fusegraph run MODEL.onnx`");
}

}  // namespace fusegraph::cli
