#include "fusegraph/cli/workload.h"

#include <cstddef>
#include <functional>
#include <set>
#include <string_view>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "fusegraph/cli/generated_input.h"
#include "fusegraph/graph/dag.h"
#include "fusegraph/graph/shape.h"
#include "fusegraph/io/npy.h"
#include "fusegraph/io/safetensors.h"

namespace fusegraph::cli {
namespace {

using Arrays = std::map<std::string, Array>;

template <typename... Parts>
absl::Status Refuse(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

// "a, b, c and 7 more".
std::string Listed(absl::Span<const std::string> items) {
  constexpr size_t kShown = 12;
  if (items.empty()) return "none";
  std::string text = absl::StrJoin(items.subspan(0, kShown), ", ");
  if (items.size() > kShown) absl::StrAppend(&text, " and ", items.size() - kShown, " more");
  return text;
}

absl::StatusOr<std::map<std::string, int64_t>> ParseDims(const std::vector<std::string>& flags) {
  std::map<std::string, int64_t> dims;
  for (const std::string& flag : flags) {
    const size_t equals = flag.rfind('=');
    int64_t size = 0;
    if (equals == std::string::npos || !absl::SimpleAtoi(flag.substr(equals + 1), &size) ||
        size < 0) {
      return Refuse("--dim takes NAME=N with N of 0 or more, not '", flag, "'");
    }
    const std::string name = flag.substr(0, equals);
    if (!dims.emplace(name, size).second) return Refuse("--dim gives '", name, "' twice");
  }
  return dims;
}

// Reads the inputs that the flags give, and holds them against what a model declares.
class InputReader {
 public:
  explicit InputReader(const OnnxModel& model) : required_(model.inputs()) {
    for (const auto inputs : {model.inputs(), model.optional_inputs()}) {
      for (const OnnxArgument& input : inputs) declared_[input.name] = &input;
    }
  }

  absl::Status ReadNpyFlag(const std::string& flag) {
    // Both a name and a path may hold '='.
    size_t equals = flag.rfind('=');
    if (equals == std::string::npos) return Refuse("--input takes NAME=FILE.npy, not '", flag, "'");
    while (!declared_.contains(flag.substr(0, equals)) && equals != flag.find('=')) {
      equals = flag.rfind('=', equals - 1);
    }
    const std::string name = flag.substr(0, equals);
    if (!declared_.contains(name)) {
      return Refuse("the model has no input '", name, "'; it takes ", Listed(Missing({})));
    }
    if (values_.contains(name)) return Refuse("--input gives '", name, "' twice");
    ABSL_ASSIGN_OR_RETURN(values_[name], ReadNpy(flag.substr(equals + 1)));
    return absl::OkStatus();
  }

  // Takes only what the model declares and no earlier flag gave.
  absl::Status ReadFile(const std::filesystem::path& path) {
    const auto wanted = [&](std::string_view name) {
      if (!declared_.contains(name)) strangers_.push_back(absl::StrCat("'", name, "'"));
      return declared_.contains(name) && !values_.contains(std::string(name));
    };
    ABSL_ASSIGN_OR_RETURN(Safetensors file, ReadSafetensors(path, {.select = wanted}));
    values_.merge(file.tensors);
    return absl::OkStatus();
  }

  // Checks the whole set, and tells `import` of it. Returns those that are bound at launch.
  absl::StatusOr<Arrays> Finish(OnnxOptions& import, Console& console) const {
    const std::string strangers = "--inputs has tensors that the model does not take: ";
    if (const std::vector<std::string> missing = Missing(values_); !missing.empty()) {
      return Refuse("no value for the model's input ", Listed(missing),
                    strangers_.empty() ? "" : "\n" + strangers + Listed(strangers_));
    }
    if (!strangers_.empty()) console.Note(strangers + Listed(strangers_) + ". Ignoring them.");

    Arrays bound;
    for (const auto& [name, value] : values_) {
      const OnnxArgument& input = *declared_.at(name);
      if (value.dtype() != input.dtype) {
        return Refuse("input '", name, "' is ", ir::Describe(value.dtype(), value.dims()),
                      ", but the model takes ", input.ToString());
      }
      (input.decides_shape ? import.fixed_inputs : bound)[name] = value;
      if (!input.decides_shape) import.input_dims[name] = value.dims();
    }
    return bound;
  }

 private:
  std::vector<std::string> Missing(const Arrays& values) const {
    std::vector<std::string> missing;
    for (const OnnxArgument& input : required_) {
      if (!values.contains(input.name)) missing.push_back(input.ToString());
    }
    return missing;
  }

  absl::Span<const OnnxArgument> required_;
  std::map<std::string, const OnnxArgument*, std::less<>> declared_;
  Arrays values_;
  std::vector<std::string> strangers_;
};

absl::StatusOr<Arrays> ReadInputs(const OnnxModel& model, const ModelOptions& options,
                                  OnnxOptions& import, Console& console) {
  InputReader reader(model);
  for (const std::string& flag : options.npy_inputs) ABSL_RETURN_IF_ERROR(reader.ReadNpyFlag(flag));
  if (options.inputs) {
    ABSL_RETURN_IF_ERROR(reader.ReadFile(*options.inputs));
  }
  return reader.Finish(import, console);
}

// Gives `import` a shape for each input, taking 1 for any size that nothing decides.
absl::Status AssumeShapes(const OnnxModel& model, OnnxOptions& import, Console& console) {
  std::set<std::string> symbols;
  std::vector<std::string> assumed;
  for (const OnnxArgument& input : model.inputs()) {
    if (input.decides_shape || !input.dims) {
      return Refuse("input ", input.ToString(), " cannot be generated, because ",
                    input.decides_shape ? "its values decide a shape" : "its rank is unknown",
                    "; give the inputs with --inputs or --input");
    }
    Dims& dims = import.input_dims[input.name];
    for (const OnnxDim& dim : *input.dims) {
      const auto bound = import.dims.find(dim.symbol);
      if (dim.size || bound != import.dims.end()) {
        dims.push_back(dim.size ? *dim.size : bound->second);
        continue;
      }
      if (dim.symbol.empty()) {
        assumed.push_back(absl::StrCat("axis ", dims.size(), " of ", input.name));
      } else if (symbols.insert(dim.symbol).second) {
        assumed.push_back(dim.symbol);
      }
      dims.push_back(1);
    }
  }
  if (!assumed.empty()) {
    console.Note(absl::StrCat("Taking a size of 1 for ", Listed(assumed),
                              symbols.empty() ? "." : "; --dim NAME=N sets another."));
  }
  return absl::OkStatus();
}

absl::Status CheckSourcesSurvive(const OnnxModel& model, const ModelOptions& options,
                                 const std::filesystem::path& destination) {
  const auto is_destination = [&](const std::filesystem::path& source) {
    std::error_code absent;
    return std::filesystem::equivalent(source, destination, absent);
  };
  if (is_destination(options.model) || absl::c_any_of(model.data_files(), is_destination)) {
    return Refuse("writing ", destination.string(), " would overwrite the model");
  }
  const auto names_destination = [&](std::string_view flag) {
    return is_destination(flag.substr(flag.find('=') + 1));
  };
  if ((options.inputs && is_destination(*options.inputs)) ||
      absl::c_any_of(options.npy_inputs, names_destination)) {
    return Refuse("writing ", destination.string(), " would overwrite the inputs");
  }
  return absl::OkStatus();
}

void NoteUnusedPrecision(const Graph& graph, DType precision, Console& console) {
  const auto has_it = [&](const ir::Node& node) { return node.dtype == precision; };
  if (absl::c_any_of(ir::DagOf(graph).nodes, has_it)) return;
  console.Note("--precision changes nothing here: the model has no matmul or convolution in f32.");
}

}  // namespace

absl::StatusOr<Workload> LoadWorkload(
    const ModelOptions& options,
    absl::Span<const std::optional<std::filesystem::path>> destinations, Console& console) {
  OnnxOptions import = {.precision = options.precision};
  ABSL_ASSIGN_OR_RETURN(import.dims, ParseDims(options.dims));

  console.Working("Loading the model");
  ABSL_ASSIGN_OR_RETURN(const OnnxModel model, OnnxModel::Load(options.model));
  for (const std::optional<std::filesystem::path>& destination : destinations) {
    if (!destination) continue;
    ABSL_RETURN_IF_ERROR(CheckSourcesSurvive(model, options, *destination));
  }
  Arrays given;
  if (options.inputs || !options.npy_inputs.empty()) {
    ABSL_ASSIGN_OR_RETURN(given, ReadInputs(model, options, import, console));
  } else {
    ABSL_RETURN_IF_ERROR(AssumeShapes(model, import, console));
  }
  ABSL_ASSIGN_OR_RETURN(Graph graph, model.ToGraph(import));
  if (options.precision) NoteUnusedPrecision(graph, *options.precision, console);
  return Workload{
      std::move(graph), std::move(given), {model.outputs().begin(), model.outputs().end()}};
}

absl::StatusOr<Arrays> InputsOf(const Workload& workload, uint64_t seed, Console& console) {
  Arrays inputs = workload.given;
  bool announced = false;
  for (const Argument& input : workload.graph.arguments()) {
    if (input.access == Access::kWrite || inputs.contains(input.name)) continue;
    if (!std::exchange(announced, true)) {
      console.Note(absl::StrCat("No inputs were given, so these are generated (seed ", seed, "):"));
      console.Working("Generating inputs");
    }
    ABSL_ASSIGN_OR_RETURN(GeneratedInput generated, GenerateInput(input, seed));
    console.Note(absl::StrCat("  ", input.name, ": ", ir::Describe(input.dtype, input.dims), ", ",
                              generated.description));
    inputs[input.name] = std::move(generated.value);
  }
  return inputs;
}

}  // namespace fusegraph::cli
