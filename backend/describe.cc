// A plan's description, with the source that its back end would compile.

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "fusegraph/backend/cuda/codegen/codegen.h"
#include "fusegraph/planner/inspect/describe.h"
#include "fusegraph/planner/program/program.h"

namespace fusegraph {
namespace {

void SetCudaSource(const cuda::KernelSource& kernel, PlanDescription::Step& step,
                   std::vector<std::string>& preludes) {
  const std::string_view source = kernel.source;
  const size_t start = source.rfind("\nextern \"C\" __global__") + 1;
  const size_t prelude = std::ranges::find(preludes, source.substr(0, start)) - preludes.begin();
  if (prelude == preludes.size()) preludes.emplace_back(source.substr(0, start));
  step.prelude = static_cast<int>(prelude);
  step.source = source.substr(start);
  step.parameters.clear();
  for (const auto& parameter : kernel.parameters) step.parameters.push_back(parameter.buffer);
}

}  // namespace

PlanDescription Describe(const Plan& plan) {
  const planner::Program& program = planner::ProgramOf(plan);
  PlanDescription description = planner::DescribeProgram(program);
  if (program.target.kind != DeviceKind::kCuda) return description;
  for (size_t id = 0; id < program.steps.size(); ++id) {
    PlanDescription::Step& step = description.steps[id];
    using enum PlanDescription::Step::Kind;
    if (step.kind == kLibrary || step.kind == kControl) continue;
    SetCudaSource(cuda::GenerateKernel(program, program.steps[id]), step, description.preludes);
  }
  return description;
}

}  // namespace fusegraph
