#include "fusegraph/c/graph.h"

#include <algorithm>
#include <array>
#include <tuple>

#include "fusegraph/c/internal/handles.h"
#include "fusegraph/graph/ir/polynomial.h"
#include "fusegraph/io/onnx/model.h"
#include "fusegraph/io/report/report.h"
#include "fusegraph/io/saved/saved.h"

fgGraph::fgGraph(fusegraph::Graph built) : graph(std::move(built)) {
  for (const auto& [name, bounds] : graph.named_dims()) {
    named_dims.push_back({name.c_str(), bounds.min, bounds.max});
  }
  for (const fusegraph::Argument& argument : graph.arguments()) {
    const fusegraph::Shape shape = graph.ShapeOf(argument.name).value();
    std::vector<std::string>& names = dim_names.emplace_back();
    for (const fusegraph::Dim& dim : shape) {
      const fusegraph::NamedDim* named = fusegraph::ir::DimAlgebra::AsName(dim);
      names.push_back(named != nullptr ? named->name : dim.known() ? "" : dim.ToString());
    }
  }
}

namespace fusegraph::c {
namespace {

OnnxOptions OnnxOptionsFrom(const fgOnnxOptions_t* given) {
  const auto from = Complete<fgOnnxOptions_t>(given, FG_ONNX_OPTIONS_INIT);
  OnnxOptions options{.precision = OptionalDTypeFrom(from.precision, "precision"),
                      .narrow_arguments = from.narrow_arguments,
                      .allow_tf32 = from.allow_tf32,
                      .clamp_indices = from.clamp_indices,
                      .cache_length = from.cache_length,
                      .max_iterations = from.max_iterations};
  for (const auto& [name, min, max] : SpanOf(from.dims, from.dim_count, "dims")) {
    if (min == max) {
      options.dims[NotNull(name, "a dim's name")] = min;
    } else {
      options.dim_bounds[NotNull(name, "a dim's name")] = {min, max};
    }
  }
  return options;
}

fgArgument_t ArgumentFor(const Argument& declared, const TensorSpec& spec, bool is_known) {
  fgArgument_t argument = FG_ARGUMENT_INIT;
  argument.name = declared.name.c_str();
  argument.access = declared.access == Access::kRead    ? FG_ACCESS_READ
                    : declared.access == Access::kWrite ? FG_ACCESS_WRITE
                                                        : FG_ACCESS_READ_WRITE;
  argument.dtype = DataTypeOf(spec.dtype);
  argument.rank = static_cast<int32_t>(spec.dims.size());
  std::ranges::copy(spec.dims, argument.dims);
  if (is_known) {
    std::ranges::copy(spec.strides, argument.strides);
    argument.size_bytes = spec.size_bytes();
    argument.origin_bytes = spec.origin_bytes();
  }
  return argument;
}

using Reporter = absl::StatusOr<std::string> (*)(const PlanDescription&);
constexpr std::array<Reporter, 4> kReporters = {
    [](const PlanDescription& plan) { return ToText(plan); }, ToJson, ToDot,
    [](const PlanDescription& plan) { return ToHtml(plan); }};

}  // namespace

PlanOptions PlanOptionsFrom(const fgPlanOptions_t* given) {
  const auto from = Complete<fgPlanOptions_t>(given, FG_PLAN_OPTIONS_INIT);
  constexpr std::array kLevels = {Fusion::kNone, Fusion::kPointwise, Fusion::kFull};
  PlanOptions options{.fusion = Choose(kLevels, from.fusion, "fusion")};
  for (const char* cut : SpanOf(from.cuts, from.cut_count, "cuts")) {
    options.cuts.emplace_back(NotNull(cut, "a cut"));
  }
  for (const char* name : SpanOf(from.disabled, from.disabled_count, "disabled")) {
    const std::optional<PlanFeature> feature = ParsePlanFeature(NotNull(name, "a feature"));
    if (!feature) Refuse("the planner has no feature '", name, "'");
    options.disabled.push_back(*feature);
  }
  return options;
}

extern "C" {

fgStatus_t fgDestroyGraph(fgGraph_t graph) { return Destroy(__func__, graph); }

fgStatus_t fgImportOnnx(const char* path, const fgOnnxOptions_t* options, fgGraph_t* graph) {
  return Create(__func__, graph, [&] {
    const OnnxOptions import = OnnxOptionsFrom(options);
    return OnnxModel::Load(NotNull(path, "path")).value().ToGraph(import).value();
  });
}

fgStatus_t fgImportOnnxBytes(const void* data, size_t size_bytes, const fgOnnxOptions_t* options,
                             fgGraph_t* graph) {
  return Create(__func__, graph, [&] {
    const OnnxOptions import = OnnxOptionsFrom(options);
    const auto bytes = SpanOf(static_cast<const char*>(data), size_bytes, "data");
    return OnnxModel::Parse({bytes.data(), bytes.size()}).value().ToGraph(import).value();
  });
}

fgStatus_t fgIsSavedExecutable(const char* path, bool* is_saved) {
  return Guard(__func__,
               [&] { *NotNull(is_saved, "is_saved") = IsSavedExecutable(NotNull(path, "path")); });
}

fgStatus_t fgLoadGraph(const char* path, fgGraph_t* graph) {
  return Create(__func__, graph,
                [&] { return SavedFile::Open(NotNull(path, "path")).value().graph(); });
}

fgStatus_t fgGetNamedDims(fgGraph_t graph, const fgNamedDim_t** dims, size_t* count) {
  return Guard(__func__, [&] {
    const std::vector<fgNamedDim_t>& all = Open(graph, "graph").named_dims;
    std::tie(*NotNull(dims, "dims"), *NotNull(count, "count")) = std::pair(all.data(), all.size());
  });
}

fgStatus_t fgGetArgumentCount(fgGraph_t graph, int32_t* count) {
  return Guard(__func__, [&] {
    *NotNull(count, "count") = static_cast<int32_t>(Open(graph, "graph").graph.arguments().size());
  });
}

fgStatus_t fgFindSlot(fgGraph_t graph, const char* name, int32_t* slot) {
  return Guard(__func__, [&] {
    const absl::Span<const Argument> all = Open(graph, "graph").graph.arguments();
    const auto* found = std::ranges::find(all, NotNull(name, "name"), &Argument::name);
    if (found == all.end()) Refuse("the graph has no input or output named '", name, "'");
    *NotNull(slot, "slot") = static_cast<int32_t>(found - all.begin());
  });
}

fgStatus_t fgGetArgument(fgGraph_t graph, int32_t slot, fgSizes_t sizes, fgArgument_t* argument) {
  return Guard(__func__, [&] {
    const Graph& from = Open(graph, "graph").graph;
    if (slot < 0 || slot >= std::ssize(from.arguments())) Refuse("the graph has no slot ", slot);
    const Argument& declared = from.arguments()[slot];
    const TensorSpec spec = sizes.count == 0 ? TensorSpec(declared)
                                             : from.SpecOf(declared.name, SizesFrom(sizes)).value();
    const bool is_known = std::ranges::count(spec.dims, Argument::kNamed) == 0;
    fgArgument_t whole = ArgumentFor(declared, spec, is_known);
    std::ranges::transform(graph->dim_names[slot], whole.dim_names, [](const std::string& name) {
      return name.empty() ? nullptr : name.c_str();
    });
    whole.size = KnownBytes(NotNull(argument, "argument")->size, whole.size);
    std::memcpy(argument, &whole, whole.size);
  });
}

fgStatus_t fgCheckBatchable(fgGraph_t graph) {
  return Guard(__func__, [&] { Check(Open(graph, "graph").graph.CheckBatchable()); });
}

fgStatus_t fgMakePlan(fgGraph_t graph, const char* target, fgSizes_t sizes,
                      const fgPlanOptions_t* options, fgPlan_t* plan) {
  return Create(__func__, plan, [&] {
    const Graph exact = Open(graph, "graph").graph.Specialize(SizesFrom(sizes)).value();
    return MakePlan(exact, Target::Parse(NotNull(target, "target")).value(),
                    PlanOptionsFrom(options))
        .value();
  });
}

fgStatus_t fgDestroyPlan(fgPlan_t plan) { return Destroy(__func__, plan); }

fgStatus_t fgGetPlanCosts(fgPlan_t plan, int32_t* kernels, int64_t* bytes_moved,
                          int64_t* workspace_bytes) {
  return Guard(__func__, [&] {
    const Plan& made = Open(plan, "plan").plan;
    if (kernels != nullptr) *kernels = made.num_kernels();
    if (bytes_moved != nullptr) *bytes_moved = made.bytes_moved();
    if (workspace_bytes != nullptr) *workspace_bytes = made.workspace_bytes();
  });
}

fgStatus_t fgGetPlanReport(fgPlan_t plan, fgReportFormat_t format, const char** report) {
  return Guard(__func__, [&] {
    const Reporter write = Choose(kReporters, format, "format");
    const std::scoped_lock lock(Open(plan, "plan").mutex);
    std::optional<std::string>& kept = plan->reports[format - 1];
    if (!kept) kept = write(Describe(plan->plan)).value();
    *NotNull(report, "report") = kept->c_str();
  });
}
}
}  // namespace fusegraph::c
