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
#include "absl/strings/str_split.h"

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

void AddSteeringFlags(CLI::App& command, ModelOptions& options) {
  AddRepeated(command, "--cut", "Store this tensor, and fuse nothing across it. May be repeated",
              options.cuts)
      ->type_name("NAME");
  const std::string names =
      absl::StrJoin(AllPlanFeatures(), ", ",
                    [](std::string* out, PlanFeature feature) { out->append(NameOf(feature)); });
  const auto take = [names, &options](const std::string& list) {
    for (const std::string_view name : absl::StrSplit(list, ',')) {
      const auto all = AllPlanFeatures();
      const auto* feature = std::ranges::find(all, name, [](PlanFeature f) { return NameOf(f); });
      if (feature == all.end()) {
        throw CLI::ValidationError("--disable", absl::StrCat("'", name, "' is not one of ", names));
      }
      options.disabled.push_back(*feature);
    }
  };
  AddText(command, "--disable", "Switch off features of the planner: " + names, take)
      ->trigger_on_parse()
      ->type_name("FEATURE,...");
}

void AddFusionFlag(CLI::App& command, Fusion& fusion) {
  AddChoice(command, "--fusion", "How much may share a kernel. By default full",
            {{"none", Fusion::kNone}, {"pointwise", Fusion::kPointwise}, {"full", Fusion::kFull}},
            fusion);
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
  AddSteeringFlags(command, options);
}

void AddRunFlags(CLI::App& command, RunOptions& options) {
  AddModelFlags(command, options.model);
  AddPath(command, "--outputs", "The file to write the outputs to", options.outputs)
      ->type_name("OUT.safetensors");
  AddChoice(command, "--device", "By default the GPU if there is one, else the CPU",
            {{"cpu", DeviceKind::kCpu}, {"cuda", DeviceKind::kCuda}}, options.device);
  AddFusionFlag(command, options.fusion);
  AddCount(command, "--seed", "For generated inputs and dropout. By default 0", options.seed);
}

void AddInspectFlags(CLI::App& command, InspectOptions& options) {
  using enum InspectOptions::Format;
  AddModelFlags(command, options.model);
  AddText(command, "--target", "The device to plan for, which need not be there. By default sm_90",
          [&options](const std::string& text) { options.target = text; })
      ->type_name("cpu|sm_80|sm_90");
  AddFusionFlag(command, options.fusion);
  AddChoice(command, "--format", "By default text",
            {{"text", kText}, {"json", kJson}, {"dot", kDot}, {"html", kHtml}}, options.format);
  AddPath(command, "--output", "The file to write, in place of standard output", options.output)
      ->type_name("FILE");
  command.add_flag_callback(
      "--verbose", [&options] { options.text.verbose = true; },
      "Every step in full, with no repeats folded");
  command.add_flag_callback(
      "--source", [&options] { options.text.source = true; }, "Every step, with its source");
  const auto take_step = [&options](const std::string& text) {
    if (absl::SimpleAtoi(text, &options.text.steps.emplace_back())) return;
    throw CLI::ValidationError("--step", absl::StrCat("'", text, "' is not a step's number"));
  };
  AddText(command, "--step", "Only this step, with its source. May be repeated", take_step)
      ->trigger_on_parse()
      ->type_name("N");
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
  InspectOptions inspect;
  AddInspectFlags(*app.add_subcommand("plan", "Show what is fused, and why the rest is not"),
                  inspect);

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
  if (app.got_subcommand("plan")) return inspect;
  return absl::InvalidArgumentError("name a command, as in `fusegraph run MODEL.onnx`");
}

}  // namespace fusegraph::cli
