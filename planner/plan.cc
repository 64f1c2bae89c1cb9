#include "fusegraph/planner/plan.h"

#include <memory>
#include <new>
#include <ostream>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "fusegraph/base/host_memory.h"
#include "fusegraph/graph/ir/polynomial.h"
#include "fusegraph/planner/inspect/describe.h"
#include "fusegraph/planner/inspect/text.h"
#include "fusegraph/planner/pipeline.h"
#include "fusegraph/planner/program/program.h"
#include "fusegraph/planner/schedule/cost.h"

namespace fusegraph {

namespace {

using enum PlanFeature;
constexpr PlanFeature kFeatures[] = {kRecompute,    kSiblings,    kPacking,      kMemoryReuse,
                                     kSetUp,        kLibraries,   kTensorCores,  kFewRows,
                                     kEpilogues,    kFoldWeights, kMergeMatmuls, kFindAttention,
                                     kChannelsLast, kStencils,    kOperands,     kPushSlices};
constexpr std::string_view kFeatureNames[] = {
    "recompute",     "siblings", "packing",   "memory-reuse", "set-up",        "libraries",
    "tensor-cores",  "few-rows", "epilogues", "fold-weights", "merge-matmuls", "find-attention",
    "channels-last", "stencils", "operands",  "push-slices"};
static_assert(std::size(kFeatures) == std::size(kFeatureNames));

}  // namespace

std::string_view NameOf(Fusion fusion) {
  if (fusion == Fusion::kNone) return "none";
  return fusion == Fusion::kPointwise ? "pointwise" : "full";
}

std::string_view NameOf(PlanFeature feature) {
  const auto* found = absl::c_find(kFeatures, feature);
  return found == std::end(kFeatures) ? "unknown" : kFeatureNames[found - kFeatures];
}

std::optional<PlanFeature> ParsePlanFeature(std::string_view name) {
  for (const PlanFeature feature : kFeatures) {
    if (NameOf(feature) == name) return feature;
  }
  return std::nullopt;
}

absl::Span<const PlanFeature> AllPlanFeatures() { return kFeatures; }

absl::StatusOr<Plan> MakePlan(const Graph& graph, const Target& target,
                              const PlanOptions& options) try {
  if (target.processors < 1 || !(target.bytes_per_second > 0)) {
    return absl::InvalidArgumentError(
        "a target needs a positive count of processors and memory rate");
  }
  if (!graph.named_dims().empty()) {
    const auto append = [](std::string* out, const NamedDim& dim) {
      absl::StrAppend(out, ir::DimAlgebra::Spelled(dim.name));
    };
    return absl::InvalidArgumentError(
        absl::StrCat("a plan is for one size, and these dims need one: ",
                     absl::StrJoin(graph.named_dims(), ", ", append),
                     "; use Graph::Specialize, or Device::CompileFamily to run any"));
  }
  if (const std::vector<NamedDim> dims = graph.read_back_dims(); !dims.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat("a plan is for one size, and ", ir::DimAlgebra::Spelled(dims[0].name),
                     " depends on data and has no bound; use Device::CompileFamily, or fix the "
                     "inputs that decide it"));
  }
  ABSL_ASSIGN_OR_RETURN(planner::Program program, planner::MakeProgram(graph, target, options, {}));
  return planner::AsPlan(std::move(program));
} catch (const std::bad_alloc&) {
  return base::OutOfHostMemory("planning the graph");
}

Plan planner::AsPlan(Program program) {
  return PlanInternals::AsPlan(std::make_shared<const Program>(std::move(program)));
}

const Target& Plan::target() const { return program_->target; }

absl::Span<const Argument> Plan::arguments() const { return program_->arguments; }

int Plan::num_kernels() const {
  return static_cast<int>(absl::c_count_if(program_->steps, [](const planner::Step& step) {
    return !step.advances_generator() && !std::holds_alternative<planner::Control>(step.work);
  }));
}

int64_t Plan::bytes_moved() const { return planner::BytesMoved(program_->steps); }

int64_t Plan::workspace_bytes() const { return program_->workspace_bytes; }

std::string Plan::ToString() const {
  return planner::TextOf(planner::DescribeProgram(*program_), {});
}

std::ostream& operator<<(std::ostream& out, const Plan& plan) { return out << plan.ToString(); }

}  // namespace fusegraph
