#include "fusegraph/cli/workload.h"

#include <algorithm>
#include <cstddef>
#include <functional>
#include <set>
#include <string_view>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "fusegraph/cli/generated_input.h"
#include "fusegraph/cli/input_reader.h"
#include "fusegraph/graph/ir/dag.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/graph/ir/specialize.h"
#include "fusegraph/io/saved/saved.h"

namespace fusegraph::cli {
namespace {

using Arrays = std::map<std::string, Array>;

// The sizes that `import` gives to symbols, by name or through an input's shape.
std::map<std::string, int64_t> SizesOfSymbols(const OnnxModel& model, const OnnxOptions& import) {
  std::map<std::string, int64_t> sizes = import.dims;
  for (const auto inputs : {model.inputs(), model.optional_inputs()}) {
    for (const OnnxArgument& input : inputs) {
      const auto given = import.input_dims.find(input.name);
      if (given == import.input_dims.end() || !input.dims) continue;
      for (size_t axis = 0; axis < std::min(input.dims->size(), given->second.size()); ++axis) {
        const std::string& symbol = (*input.dims)[axis].symbol;
        if (!symbol.empty()) sizes.emplace(symbol, given->second[axis]);
      }
    }
  }
  return sizes;
}

// Gives `import` a shape for each input, taking 1 for any size that nothing decides.
absl::Status AssumeShapes(const OnnxModel& model, OnnxOptions& import, Console& console) {
  const std::map<std::string, int64_t> sizes = SizesOfSymbols(model, import);
  std::set<std::string> symbols;
  std::vector<std::string> assumed;
  for (const OnnxArgument& input : model.inputs()) {
    if (input.is_unused || import.fixed_inputs.contains(input.name)) continue;
    if (input.decides_shape) {
      return Refuse("input ", input.ToString(),
                    " cannot be generated, because its values decide a "
                    "shape; give it with --fixed-input, or all inputs with --inputs or --input");
    }
    if (import.input_dims.contains(input.name)) continue;
    if (!input.dims) {
      return Refuse("input ", input.ToString(),
                    " cannot be generated, because its rank is "
                    "unknown; give its shape with --input-dims");
    }
    Dims& dims = import.input_dims[input.name];
    for (const OnnxDim& dim : *input.dims) {
      const auto bound = sizes.find(dim.symbol);
      if (dim.size || bound != sizes.end()) {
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
    console.Note(absl::StrCat("Taking a size of 1 for ", Listed(assumed), "; ",
                              symbols.empty() ? "--input-dims NAME=N,..." : "--dim NAME=N",
                              " sets another."));
  }
  return absl::OkStatus();
}

absl::Status CheckSurvive(absl::Span<const std::filesystem::path> sources, std::string_view what,
                          Destinations destinations) {
  for (const std::optional<std::filesystem::path>& destination : destinations) {
    const auto is_destination = [&](const std::filesystem::path& source) {
      std::error_code absent;
      return destination && std::filesystem::equivalent(source, *destination, absent);
    };
    if (absl::c_any_of(sources, is_destination)) {
      return Refuse("writing ", destination->string(), " would overwrite ", what);
    }
  }
  return absl::OkStatus();
}

void NoteUnusedPrecision(const Graph& graph, DType precision, Console& console) {
  const auto has_it = [&](const ir::Node& node) { return node.dtype == precision; };
  if (absl::c_any_of(ir::DagOf(graph).nodes, has_it)) return;
  console.Note("--precision changes nothing here: the model has no matmul or convolution in f32.");
}

// Gives whether the flags give any inputs.
absl::StatusOr<bool> ReadInputs(InputReader& reader, const ModelOptions& options,
                                Destinations destinations, Console& console) {
  ABSL_RETURN_IF_ERROR(CheckSurvive({options.model}, "the model", destinations));
  ABSL_RETURN_IF_ERROR(reader.Read(options));
  ABSL_RETURN_IF_ERROR(CheckSurvive(reader.files(), "the inputs", destinations));
  if (!options.inputs && options.npy_inputs.empty()) return false;
  ABSL_RETURN_IF_ERROR(reader.CheckComplete(console));
  return true;
}

// A saved graph's inputs or outputs, as a model would declare them.
std::vector<OnnxArgument> Declared(const Graph& graph, bool outputs) {
  std::vector<OnnxArgument> declared;
  for (const Argument& argument : graph.arguments()) {
    if (argument.access == (outputs ? Access::kRead : Access::kWrite)) continue;
    std::vector<OnnxDim> dims;
    for (const Shape shape = *graph.ShapeOf(argument.name); const Dim& dim : shape) {
      dims.push_back({dim.known(), dim.known() ? "" : dim.ToString()});
    }
    declared.push_back({argument.name, argument.name, argument.dtype, std::move(dims)});
  }
  return declared;
}

// From --dim and the inputs' dims; or else the least, but not 0.
absl::StatusOr<Sizes> SizesFor(const Graph& graph, const OnnxOptions& flags, Console& console) {
  const ir::Dag& dag = ir::DagOf(graph);
  std::vector<ir::SeenDims> seen;
  for (const auto& [name, dims] : flags.input_dims) {
    ABSL_ASSIGN_OR_RETURN(const int argument, ir::FindArgument(dag, name));
    seen.push_back({argument, dims});
  }
  ABSL_ASSIGN_OR_RETURN(Sizes sizes,
                        ir::InferSizes(dag, seen, {flags.dims.begin(), flags.dims.end()}));
  Sizes assumed;
  for (const auto& [name, bounds] : graph.named_dims()) {
    if (!sizes.contains(name)) assumed[name] = std::clamp<int64_t>(1, bounds.min, bounds.max);
  }
  if (!assumed.empty())
    console.Note(absl::StrCat("Taking ", ir::Describe(assumed), "; --dim NAME=N sets another."));
  sizes.merge(assumed);
  return sizes;
}

}  // namespace

absl::StatusOr<Workload> LoadWorkload(const ModelOptions& options, Destinations destinations,
                                      Console& console, OpenDims open_dims) {
  if (IsSavedExecutable(options.model)) {
    return Refuse(options.model.string(),
                  " is a saved executable, and this command takes an ONNX model");
  }
  console.Working("Loading the model");
  ABSL_ASSIGN_OR_RETURN(const OnnxModel model, OnnxModel::Load(options.model));
  ABSL_RETURN_IF_ERROR(CheckSurvive(model.data_files(), "the model", destinations));
  InputReader reader(model.inputs(), model.optional_inputs());
  ABSL_ASSIGN_OR_RETURN(const bool has_inputs, ReadInputs(reader, options, destinations, console));

  OnnxOptions import = options.import;
  ABSL_ASSIGN_OR_RETURN(std::optional<Arrays> given, reader.Finish(import));
  if (!has_inputs) given.reset();
  if (!has_inputs && open_dims == OpenDims::kAssumeOne) {
    ABSL_RETURN_IF_ERROR(AssumeShapes(model, import, console));
  }
  ABSL_ASSIGN_OR_RETURN(Graph graph, model.ToGraph(import));
  if (import.precision) NoteUnusedPrecision(graph, *import.precision, console);
  return Workload{std::move(graph),
                  import.prefix,
                  std::move(given),
                  {model.outputs().begin(), model.outputs().end()}};
}

absl::StatusOr<Workload> LoadWorkload(const Device& device, const ModelOptions& options,
                                      Destinations destinations, Console& console) {
  if (!IsSavedExecutable(options.model)) return LoadWorkload(options, destinations, console);
  if (!options.compile_flags.empty()) {
    return Refuse(options.model.string(), " is compiled already, so it takes no ",
                  options.compile_flags.front());
  }
  console.Working("Loading the executable");
  const auto tell = [&](std::string_view why) { console.Note(absl::StrCat(why, ".")); };
  ABSL_ASSIGN_OR_RETURN(const Family family,
                        LoadFamily(device, options.model, {.on_replan = tell}));
  const std::vector<OnnxArgument> inputs = Declared(family.graph(), /*outputs=*/false);
  InputReader reader(inputs, {});
  ABSL_ASSIGN_OR_RETURN(const bool has_inputs, ReadInputs(reader, options, destinations, console));

  OnnxOptions flags = options.import;
  ABSL_ASSIGN_OR_RETURN(std::optional<Arrays> given, reader.Finish(flags));
  if (!has_inputs) given.reset();
  ABSL_ASSIGN_OR_RETURN(const Sizes sizes, SizesFor(family.graph(), flags, console));
  ABSL_ASSIGN_OR_RETURN(Graph graph, family.graph().Specialize(sizes));
  Workload workload{std::move(graph), "", std::move(given),
                    Declared(family.graph(), /*outputs=*/true)};
  if (workload.graph.read_back_dims().empty()) {
    ABSL_ASSIGN_OR_RETURN(workload.saved, family.ExecutableFor(sizes));
  } else {
    workload.saved_stages = family;
    workload.sizes = sizes;
  }
  return workload;
}

absl::StatusOr<Graph> AtSizesReadBack(const Device& device, const Graph& graph,
                                      const NamedArrays& inputs, uint64_t seed, Console& console) {
  if (graph.read_back_dims().empty()) return graph;
  console.Working("Finding the sizes that depend on data");
  ABSL_ASSIGN_OR_RETURN(const Family family, device.CompileFamily(graph));
  ABSL_ASSIGN_OR_RETURN(FamilyInstance instance, family.Instantiate({.seed = seed}));
  ABSL_RETURN_IF_ERROR(instance.Run(inputs).status());
  console.Note(absl::StrCat("Taking ", ir::Describe(instance.sizes()),
                            ", as these inputs give; a run is split to read that back."));
  return graph.Specialize(instance.sizes());
}

absl::StatusOr<Arrays> InputsOf(const Workload& workload, uint64_t seed, Console& console) {
  Arrays inputs = workload.given.value_or(Arrays());
  const std::map<std::string, int64_t> rows = RowsIndexedByInputs(workload.graph);
  bool announced = false;
  for (const Argument& argument : workload.graph.arguments()) {
    if (argument.access == Access::kWrite || inputs.contains(argument.name)) continue;
    console.Working("Generating inputs");
    const TensorSpec input{argument.name.substr(workload.prefix.size()), argument.dtype,
                           argument.dims};
    const auto found = rows.find(argument.name);
    ABSL_ASSIGN_OR_RETURN(
        GeneratedInput generated,
        GenerateInput(input, seed,
                      found == rows.end() ? std::nullopt : std::optional(found->second)));
    inputs[argument.name] = std::move(generated.value);
    if (workload.given) continue;  // Then nothing depends on this one.
    if (!std::exchange(announced, true)) {
      console.Note(absl::StrCat("No inputs were given, so these are generated (seed ", seed, "):"));
    }
    console.Note(absl::StrCat("  ", input.name, ": ", ir::Describe(input.dtype, input.dims), ", ",
                              generated.description));
  }
  return inputs;
}

}  // namespace fusegraph::cli
