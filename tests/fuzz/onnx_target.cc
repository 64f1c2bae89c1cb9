#include "fusegraph/tests/fuzz/onnx_target.h"

#include <algorithm>
#include <filesystem>
#include <memory>
#include <optional>
#include <utility>
#include <variant>

#include "absl/status/status_macros.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/io/onnx/model.h"
#include "fusegraph/planner/program/program.h"
#include "fusegraph/tests/fuzz/onnx_mutator.h"
#include "fusegraph/tests/fuzz/onnx_seeds.h"
#include "fusegraph/tests/fuzz/onnx_writer.h"

namespace fusegraph::fuzz {
namespace {

// Whether the model has external data, and all of it within the scratch folder.
bool HasConfinedData(std::string_view input) {
  if (input.find("location") == std::string_view::npos) return false;
  const absl::StatusOr<onnx_import::File> file = Parsed(input);
  const auto confined = [](const onnx_import::StoredTensor& tensor) {
    return !tensor.external || std::ranges::all_of(*tensor.external, [](const auto& entry) {
      return Scratch::Confines(entry.second);
    });
  };
  return file.ok() && std::ranges::all_of(file->initializers, confined) &&
         std::ranges::all_of(file->nodes, [&](const onnx_import::StoredNode& node) {
           return !node.value || confined(*node.value);
         });
}

OnnxOptions OptionsFor(const OnnxModel& model, Dice& dice) {
  OnnxOptions options;
  if (dice.OneIn(3)) {
    options.precision = dice.Of({DType::kF16, DType::kBF16});
    options.narrow_arguments = dice.OneIn(2);
  }
  const int64_t open_size = dice.Of({1, 3});
  for (const OnnxArgument& input : model.inputs()) {
    Dims dims;
    for (const OnnxDim& dim : input.dims.value_or(std::vector<OnnxDim>())) {
      dims.push_back(dim.size.value_or(open_size));
    }
    options.input_dims[input.name] = dims;
    if (input.decides_shape && ir::CheckShape(input.dtype, dims).ok() &&
        ir::NumElements(dims) <= 64) {
      const std::vector<Scalar> ones(ir::NumElements(dims), 1);
      options.fixed_inputs[input.name] = *Array::FromScalars(input.dtype, dims, ones);
    }
  }
  return options;
}

}  // namespace

OnnxTarget::OnnxTarget() : seeds_(OnnxSeeds()) {
  for (const std::string& seed : seeds_) donors_.push_back(Parsed(seed).value());
  scratch_.Write("model/data.bin", "sixteen bytes...");
  std::filesystem::create_symlink(scratch_.Write("outside", "not the model's."),
                                  scratch_ / "model/link");
}

std::string OnnxTarget::Mutate(std::string input, Dice& dice) const {
  absl::StatusOr<onnx_import::File> model = Parsed(input);
  if (!model.ok()) return dice.Of(seeds_);
  MutateModel(*model, donors_, dice);
  return Serialize(*model);
}

absl::StatusOr<Graph> OnnxTarget::Import(std::string_view input) const {
  ABSL_ASSIGN_OR_RETURN(const OnnxModel model,
                        HasConfinedData(input) ? OnnxModel::Load(scratch_.Write("model/m", input))
                                               : OnnxModel::Parse(input));
  for (const std::filesystem::path& file : model.data_files()) {
    if (file.parent_path().filename() != "model") return Fault("it read ", file.native());
  }
  Dice dice(input.size());
  return model.ToGraph(OptionsFor(model, dice));
}

absl::StatusOr<Verdict> OnnxTarget::Check(std::string_view input) const {
  const absl::StatusOr<Graph> graph = Import(input);
  if (!graph.ok()) return JudgeRefusal(graph.status(), input);
  Dice dice(~input.size());
  const Target target = dice.Of({Target::Cpu(4), Target::Cuda(90)});
  const Fusion fusion = dice.OneIn(4) ? Fusion::kNone : Fusion::kFull;
  ABSL_RETURN_IF_ERROR(CheckPlan(*graph, target, fusion));
  return Verdict::kAccepted;
}

absl::Status CheckPlan(const Graph& graph, const Target& target, Fusion fusion) {
  ABSL_ASSIGN_OR_RETURN(const Plan plan, MakePlan(graph, target, {.fusion = fusion}));
  bool fits = plan.bytes_moved() >= 0 && plan.workspace_bytes() >= 0;
  for (const planner::Step& step : planner::ProgramOf(plan).steps) {
    const auto* kernel = std::get_if<planner::Kernel>(&step.work);
    if (kernel == nullptr) continue;
    for (const planner::Kernel::Part& part : kernel->parts) {
      part.nest.ForEachExpr(
          [&](const planner::IndexExpr& index) { fits &= index.magnitude() >> 59 == 0; });
    }
  }
  return fits ? absl::OkStatus() : Fault("a number is too large in\n", plan.ToString());
}

std::unique_ptr<FuzzTarget> NewOnnxTarget() { return std::make_unique<OnnxTarget>(); }

}  // namespace fusegraph::fuzz
