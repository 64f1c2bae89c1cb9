#include "fusegraph/planner/shed_libraries.h"

#include <cstdint>
#include <new>
#include <utility>
#include <variant>

#include "absl/algorithm/container.h"
#include "absl/log/log.h"
#include "fusegraph/base/host_memory.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/planner/gpu_traits.h"
#include "fusegraph/planner/pipeline.h"
#include "fusegraph/planner/program/program.h"
#include "fusegraph/planner/schedule/tensor_core_tiles.h"

namespace fusegraph::planner {
namespace {

// Of a plan's time. Loading cuBLASLt takes about 120 ms and 280 MB.
constexpr double kLeastLibraryGain = 0.03;

// A library's kernel takes no part in programmatic dependent launch, which the estimate of a lone
// call leaves out. On an H200, each of BERT-base's calls at 8 x 128 gains this much less than that.
constexpr double kBrokenChainSeconds = 3e-6;

template <typename Work>
int64_t CountSteps(const Program& program) {
  return absl::c_count_if(program.steps,
                          [](const Step& step) { return std::holds_alternative<Work>(step.work); });
}

int64_t CountContractions(const Program& program) {
  return CountSteps<LibraryCall>(program) + CountSteps<GemmKernel>(program) +
         CountSteps<FlashAttention>(program);
}

// Of a call on 16-bit floats. A step's own estimate is that of a usual call, which a large GEMM
// beats by a fifth.
double SecondsOfCall(const Step& step, const Target& target) {
  const auto as_gemm = [&](Rival rival, const Strided& out, int64_t columns, int64_t depth,
                           int64_t groups) {
    const double bytes = ir::Real(step.cost.bytes_read + step.cost.bytes_written);
    const GemmSizes sizes{ir::NumElements(out.dims) / columns, columns, depth, bytes, groups};
    return EstimateSeconds(sizes, rival, target);
  };
  return std::visit(ir::Overloaded{[&](const MatmulCall& call) {
                                     return as_gemm(Rival::kCublas, call.out, call.out.dims.back(),
                                                    call.a.dims.back(), 1);
                                   },
                                   [&](const ConvCall& call) {
                                     const Dims& filters = call.filters.dims;
                                     return as_gemm(Rival::kCudnn, call.out, filters[0],
                                                    ir::NumElements(filters) / filters[0],
                                                    call.conv.groups);
                                   },
                                   [&](const AttentionCall&) { return step.cost.seconds; }},
                    std::get<LibraryCall>(step.work).call);
}

double SecondsOfPlan(const Program& program) {
  const bool has_pdl = GpuTraits::Of(program.target).has_pdl;
  double seconds = 0;
  for (const Step& step : program.steps) {
    const bool is_call = std::holds_alternative<LibraryCall>(step.work);
    seconds += is_call ? SecondsOfCall(step, program.target) : step.cost.seconds;
    if (is_call && has_pdl && !step.after.empty()) seconds += kBrokenChainSeconds;
  }
  return seconds;
}

}  // namespace

absl::StatusOr<Plan> ShedLibraries(const Plan& plan) try {
  const Program& with = ProgramOf(plan);
  if (with.target.kind != DeviceKind::kCuda || CountSteps<LibraryCall>(with) == 0) return plan;
  PlanOptions options = with.options;
  options.disabled.push_back(PlanFeature::kLibraries);
  absl::StatusOr<Program> without = MakeProgram(with.graph, with.target, options, with.refusals);
  // A contraction that no engine takes is spelled out, in tensors that may be too large to plan.
  if (!without.ok() || CountContractions(*without) != CountContractions(with)) return plan;

  const double gain = 1 - SecondsOfPlan(with) / SecondsOfPlan(*without);
  VLOG(1) << "libraries gain " << gain << " of the time";
  return gain < kLeastLibraryGain ? AsPlan(*std::move(without)) : plan;
} catch (const std::bad_alloc&) {
  return base::OutOfHostMemory("planning the graph");
}

}  // namespace fusegraph::planner
