// The one file that includes CLI11, which is slow to compile.

#include "fusegraph/cli/flags.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <sstream>
#include <string_view>
#include <utility>
#include <vector>

#include "CLI/CLI.hpp"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "fusegraph/bench/tune.h"
#include "fusegraph/version.h"

namespace fusegraph::cli {
namespace {

template <typename Value>
using Choices = std::vector<std::pair<std::string_view, Value>>;

template <typename Value>
Choices<Value> ByName(absl::Span<const Value> values) {
  Choices<Value> choices;
  for (const Value value : values) choices.emplace_back(NameOf(value), value);
  return choices;
}

Choices<Fusion> FusionLevels() {
  return ByName<Fusion>({Fusion::kNone, Fusion::kPointwise, Fusion::kFull});
}

template <typename Value>
std::string NamesOf(const Choices<Value>& choices, std::string_view separator) {
  return absl::StrJoin(choices, separator,
                       [](std::string* out, const auto& choice) { out->append(choice.first); });
}

// Adds to `values` each that a list with commas names.
template <typename Value>
void TakeList(const std::string& flag, const std::string& list, const Choices<Value>& choices,
              std::vector<Value>& values) {
  for (const std::string_view name : absl::StrSplit(list, ',')) {
    const auto chosen = std::ranges::find(choices, name, [](const auto& c) { return c.first; });
    if (chosen == choices.end()) {
      throw CLI::ValidationError(
          flag, absl::StrCat("'", name, "' is not one of ", NamesOf(choices, ", ")));
    }
    values.push_back(chosen->second);
  }
}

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
Integer CountIn(const std::string& flag, std::string_view text, Integer least = 0) {
  Integer count = 0;
  if (absl::SimpleAtoi(text, &count) && count >= least) return count;
  throw CLI::ValidationError(flag,
                             absl::StrCat("'", text, "' is not an integer of ", least, " or more"));
}

template <typename Integer>
CLI::Option* AddCount(CLI::App& command, const std::string& flag, const std::string& help,
                      auto& count, Integer least) {
  const auto take = [=, &count](const std::string& text) { count = CountIn(flag, text, least); };
  return AddText(command, flag, help, take)->type_name("N");
}

template <typename Number>
CLI::Option* AddNumber(CLI::App& command, const std::string& flag, const std::string& help,
                       Number& number) {
  const auto take = [flag, &number](const std::string& text) {
    double value = 0;
    if (!absl::SimpleAtod(text, &value) || !std::isfinite(value) || value < 0) {
      throw CLI::ValidationError(flag, absl::StrCat("'", text, "' is not a number of 0 or more"));
    }
    number = value;
  };
  return AddText(command, flag, help, take);
}

// A flag NAME=VALUE that may be given once for each name. The name may hold '='.
void AddNamed(
    CLI::App& command, const std::string& flag, const std::string& form, const std::string& help,
    const std::function<void(const std::string& name, std::string_view value)>& take_value) {
  const auto take = [=, seen = std::make_shared<std::set<std::string>>()](const std::string& text) {
    const size_t equals = text.rfind('=');
    if (equals == std::string::npos) {
      throw CLI::ValidationError(flag, absl::StrCat("'", text, "' is not ", form));
    }
    const std::string name = text.substr(0, equals);
    if (!seen->insert(name).second) {
      throw CLI::ValidationError(flag, absl::StrCat("'", name, "' is given twice"));
    }
    take_value(name, text.substr(equals + 1));
  };
  AddText(command, flag, help, take)->trigger_on_parse()->type_name(form);
}

int64_t SizeIn(const std::string& flag, std::string_view text) {
  return CountIn<int64_t>(flag, text);
}

Dims DimsIn(const std::string& flag, std::string_view text) {
  Dims dims;
  if (text.empty()) return dims;
  for (const std::string_view size : absl::StrSplit(text, ',')) dims.push_back(SizeIn(flag, size));
  return dims;
}

template <typename Value>
CLI::Option* AddChoice(CLI::App& command, const std::string& flag, const std::string& help,
                       const Choices<Value>& choices, Value& value) {
  const std::string names = NamesOf(choices, "|");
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
  const Choices<PlanFeature> features = ByName(AllPlanFeatures());
  AddText(command, "--disable", "Switch off features of the planner: " + NamesOf(features, ", "),
          [features, &options](const std::string& list) {
            TakeList("--disable", list, features, options.disabled);
          })
      ->trigger_on_parse()
      ->type_name("FEATURE,...");
}

void AddFusionFlag(CLI::App& command, Fusion& fusion) {
  AddChoice(command, "--fusion", "How much may share a kernel. By default full", FusionLevels(),
            fusion);
}

void AddDimFlags(CLI::App& command, OnnxOptions& options) {
  const bool takes_bounds = command.get_name() == "compile";
  const auto take_dim = [takes_bounds, &options](const std::string& name, std::string_view text) {
    const std::pair<std::string_view, std::string_view> ends =
        absl::StrSplit(text, absl::MaxSplits("..", 1));
    if (takes_bounds && ends.first != text) {
      options.dim_bounds[name] = {SizeIn("--dim", ends.first), SizeIn("--dim", ends.second)};
    } else {
      options.dims[name] = SizeIn("--dim", text);
    }
  };
  AddNamed(command, "--dim", takes_bounds ? "NAME=N|NAME=MIN..MAX" : "NAME=N",
           takes_bounds ? "The size or the bounds of a symbolic dim. May be repeated"
                        : "The size of a symbolic dim that no input gives. May be repeated",
           take_dim);
  AddNamed(command, "--input-dims", "NAME=N,...", "The whole shape of an input. May be repeated",
           [&options](const std::string& name, std::string_view text) {
             options.input_dims[name] = DimsIn("--input-dims", text);
           });
}

void AddImportFlags(CLI::App& command, OnnxOptions& options) {
  AddDimFlags(command, options);
  CLI::Option* precision =
      AddChoice(command, "--precision", "Run an f32 model in 16 bits. Inputs and outputs stay f32",
                {{"f16", DType::kF16}, {"bf16", DType::kBF16}}, options.precision);
  command
      .add_flag_callback(
          "--narrow-arguments", [&options] { options.narrow_arguments = true; },
          "Give f32 inputs and outputs the dtype of --precision too")
      ->needs(precision);
  command.add_flag_callback(
      "--allow-tf32", [&options] { options.allow_tf32 = true; },
      "Let f32 matmuls, convolutions and attention use TF32 on a GPU");
  command.add_flag_callback(
      "--clamp-indices", [&options] { options.clamp_indices = true; },
      "Let an index that is out of range pick the nearest element, and be no error");
  AddCount(command, "--max-iterations",
           "For loops with no count that collect results. By default 4096", options.max_iterations,
           int64_t{1});
  AddText(command, "--prefix",
          "Put this before each of the model's names in the graph and its plan",
          [&options](const std::string& text) { options.prefix = text; })
      ->type_name("TEXT");
}

void AddModelFlags(CLI::App& command, ModelOptions& options) {
  AddPath(command, "model", "An ONNX model or, to run or time it, what `compile` saved",
          options.model)
      ->type_name("MODEL.onnx")
      ->required();
  AddPath(command, "--inputs", "Inputs by name. With no inputs at all, they are generated",
          options.inputs)
      ->type_name("IN.safetensors");
  AddRepeated(command, "--input", "One input, in place of any in --inputs. May be repeated",
              options.npy_inputs)
      ->type_name("NAME=FILE.npy");
  AddRepeated(command, "--fixed-input",
              "Make an input a constant, of its given value or the file's. May be repeated",
              options.fixed_inputs)
      ->type_name("NAME[=FILE.npy]");
  AddImportFlags(command, options.import);
  AddSteeringFlags(command, options);
  command.add_flag_function(
      "-v", [&options](int64_t count) { options.log_level = static_cast<int>(count); },
      "Log the library's calls on standard error; with -vv, the planner's decisions too");
}

void AddThreadsFlag(CLI::App& command, int& threads) {
  AddCount(command, "--threads", "Threads on the CPU. By default, or if 0, one for each core",
           threads, 0);
}

void AddDeviceFlags(CLI::App& command, DeviceOptions& options) {
  const auto take_device = [&options](const std::string& text) {
    std::string_view ordinal = text;
    if (absl::ConsumePrefix(&ordinal, "cuda:")) {
      options.ordinal = CountIn<int>("--device", ordinal);
    } else if (text != "cpu" && text != "cuda") {
      throw CLI::ValidationError("--device",
                                 absl::StrCat("'", text, "' is not one of cpu|cuda|cuda:N"));
    }
    options.kind = text == "cpu" ? DeviceKind::kCpu : DeviceKind::kCuda;
  };
  AddText(command, "--device", "By default the first GPU if there is one, else the CPU",
          take_device)
      ->type_name("cpu|cuda|cuda:N");
  AddThreadsFlag(command, options.threads);
  const auto take_cache = [&cache = options.cache](const std::string& text) {
    if (text.empty()) throw CLI::ValidationError("--kernel-cache", "the path is empty");
    cache.enabled = text != "off";
    if (cache.enabled) cache.directory = text;
  };
  AddText(command, "--kernel-cache", "Where compiled kernels and tuned plans are kept", take_cache)
      ->type_name("FOLDER|off");
  AddCount(command, "--kernel-cache-bytes", "The most that it may hold. By default 1 GiB",
           options.cache.max_bytes, int64_t{0});
}

template <typename Destination>
CLI::Option* AddTargetFlag(CLI::App& command, const std::string& help, Destination& destination) {
  const auto take = [&destination](const std::string& text) {
    const absl::StatusOr<Target> target = Target::Parse(text);
    if (!target.ok())
      throw CLI::ValidationError("--target", std::string(target.status().message()));
    destination = *target;
  };
  return AddText(command, "--target", help, take)->type_name("cpu|sm_80|sm_90");
}

void AddTargetFlags(CLI::App& command, InspectOptions& options) {
  AddTargetFlag(command, "The device to plan for, which need not be there. By default sm_90",
                options.target);
  AddThreadsFlag(command, options.threads);
  AddCount(command, "--processors", "The target's multiprocessors, or threads", options.processors,
           1);
  AddNumber(command, "--bytes-per-second", "Its memory's bandwidth", options.bytes_per_second)
      ->type_name("NUMBER");
  AddCount(command, "--cache-bytes", "The size of its last-level cache", options.cache_bytes,
           int64_t{0});
}

// For the commands that launch a model.
template <typename Options>
void AddLaunchFlags(CLI::App& command, Options& options) {
  AddDeviceFlags(command, options.device);
  AddCount(command, "--seed", "For generated inputs and dropout. By default 0", options.seed,
           uint64_t{0});
  const double usual = TuneOptions().time.count();
  command.add_flag_callback(
      "--tune", [&options, usual] { options.tune_seconds = options.tune_seconds.value_or(usual); },
      "Search for a faster plan on this device, or take what an earlier search found");
  AddNumber(command, "--tune-seconds",
            absl::StrCat("--tune, with this much time to search. By default ", usual),
            options.tune_seconds)
      ->type_name("SECONDS");
}

void AddRunFlags(CLI::App& command, RunOptions& options) {
  AddModelFlags(command, options.model);
  AddPath(command, "--outputs", "The file to write the outputs to", options.outputs)
      ->type_name("OUT.safetensors");
  AddFusionFlag(command, options.fusion);
  AddLaunchFlags(command, options);
  command.add_flag_callback(
      "--no-cuda-graph", [&options] { options.use_cuda_graph = false; },
      "Launch kernels one by one, which is easier to debug");
}

void AddCompileFlags(CLI::App& command, CompileOptions& options) {
  AddModelFlags(command, options.model);
  AddPath(command, "--output", "The file to write", options.output)->type_name("FILE")->required();
  AddFusionFlag(command, options.fusion);
  AddLaunchFlags(command, options);
  CLI::Option* target =
      AddTargetFlag(command,
                    "A device to compile for that need not be there. By default the one that is",
                    options.target)
          ->excludes("--device", "--tune", "--tune-seconds");
  AddCount(command, "--processors", "The target's multiprocessors", options.processors, 1)
      ->needs(target);
}

// Notes which of the flags that decide what is compiled were given.
template <typename Options>
Options WithCompileFlags(const CLI::App& command, Options options) {
  for (const char* flag : {"--fixed-input", "--precision", "--allow-tf32", "--clamp-indices",
                           "--max-iterations", "--prefix", "--cut", "--disable", "--fusion",
                           "--tune", "--tune-seconds", "--try-without", "--try-cut"}) {
    const CLI::Option* option = command.get_option_no_throw(flag);
    if (option != nullptr && option->count() > 0) options.model.compile_flags.emplace_back(flag);
  }
  return options;
}

void AddInspectFlags(CLI::App& command, InspectOptions& options) {
  using enum InspectOptions::Format;
  AddModelFlags(command, options.model);
  AddTargetFlags(command, options);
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

void AddTimingFlags(CLI::App& command, TimingOptions& options) {
  using enum TimingOptions::Format;
  AddModelFlags(command, options.model);
  AddLaunchFlags(command, options);
  AddNumber(command, "--seconds", "The least time to measure for. By default 1", options.seconds)
      ->type_name("SECONDS");
  AddChoice(command, "--format", "By default text",
            {{"text", kText}, {"json", kJson}, {"html", kHtml}}, options.format);
  AddPath(command, "--output", "The file to write, in place of standard output", options.output)
      ->type_name("FILE");
}

void AddBenchFlags(CLI::App& command, BenchOptions& options) {
  AddTimingFlags(command, options);
  const auto take_levels = [&options](const std::string& list) {
    options.levels.clear();
    TakeList("--fusion", list, FusionLevels(), options.levels);
  };
  AddText(command, "--fusion", "The levels to compare. By default none,pointwise,full", take_levels)
      ->type_name("LEVEL,...");
  const auto take_features = [&options](const std::string& list) {
    const auto all = AllPlanFeatures();
    if (list == "each") return options.try_without.assign(all.begin(), all.end());
    TakeList("--try-without", list, ByName(all), options.try_without);
  };
  AddText(command, "--try-without", "For each feature, add the last level without it",
          take_features)
      ->trigger_on_parse()
      ->type_name("each|FEATURE,...");
  AddRepeated(command, "--try-cut", "Add the last level with a cut here. May be repeated",
              options.try_cuts)
      ->type_name("NAME");
  command.add_flag_callback(
      "--cold-cache", [&options] { options.cold_cache = true; },
      "Empty the device's caches before each launch");
}

void AddProfilerFlags(CLI::App& command, ProfilerOptions& options) {
  AddTimingFlags(command, options);
  AddFusionFlag(command, options.fusion);
  AddPath(command, "--trace", "Also write a trace that Perfetto opens", options.trace)
      ->type_name("TRACE.json");
}

}  // namespace

absl::StatusOr<Command> ParseFlags(int argc, const char* const* argv) {
  CLI::App app("Fuses an ONNX model into few kernels, and runs it on a GPU or the CPU.",
               "fusegraph");
  app.set_version_flag("--version", absl::StrCat("fusegraph ", kVersion));
  app.require_subcommand(0, 1);
  app.get_formatter()->column_width(34);

  RunOptions run;
  AddRunFlags(*app.add_subcommand("run", "Run a model once and summarise its outputs"), run);
  CompileOptions compile;
  AddCompileFlags(*app.add_subcommand("compile", "Save a model as a file that loads at once"),
                  compile);
  InspectOptions inspect;
  AddInspectFlags(*app.add_subcommand("plan", "Show what is fused, and why the rest is not"),
                  inspect);
  BenchOptions bench;
  AddBenchFlags(*app.add_subcommand("bench", "Time plans of a model side by side"), bench);
  ProfilerOptions profile;
  AddProfilerFlags(*app.add_subcommand("profile", "Time each step of a plan"), profile);

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    std::ostringstream text;
    app.exit(request, text);
    return ShowText{text.str()};
  } catch (const CLI::ParseError& error) {
    return absl::InvalidArgumentError(error.what());
  }
  if (app.got_subcommand("run")) return WithCompileFlags(*app.get_subcommand("run"), run);
  if (app.got_subcommand("compile")) return compile;
  if (app.got_subcommand("plan")) return inspect;
  if (app.got_subcommand("bench")) return WithCompileFlags(*app.get_subcommand("bench"), bench);
  if (app.got_subcommand("profile"))
    return WithCompileFlags(*app.get_subcommand("profile"), profile);
  return absl::InvalidArgumentError("name a command, as in `fusegraph run MODEL.onnx`");
}

}  // namespace fusegraph::cli
