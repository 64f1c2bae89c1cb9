#include "fusegraph/backend/runtime/from_program.h"

#include <algorithm>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"

namespace fusegraph::backend {
namespace {

std::string Label(const planner::Program& program, int step) {
  constexpr size_t kMostOps = 8;
  const std::vector<ir::OpId>& ops = program.steps[step].ops;
  std::string label = absl::StrCat("step ", step);
  for (size_t i = 0; i < std::min(ops.size(), kMostOps); ++i) {
    absl::StrAppend(&label, i == 0 ? ": " : ", ", program.ops[ops[i]].type);
  }
  return ops.size() > kMostOps ? label + ", ..." : label;
}

}  // namespace

absl::StatusOr<LaunchPlan> FromProgram(
    const planner::Program& program,
    absl::FunctionRef<absl::StatusOr<LaunchStep::Work>(const planner::Step&)> compile) {
  LaunchPlan plan{.buffers = program.buffers,
                  .arguments = program.arguments,
                  .constants = program.constants,
                  .checks = program.checks,
                  .workspace_bytes = program.workspace_bytes};
  plan.steps.reserve(program.steps.size());
  for (const planner::Step& step : program.steps) {
    std::string label = Label(program, static_cast<int>(plan.steps.size()));
    plan.steps.push_back({{}, std::move(label), step.reads, step.writes, step.after, step.crop});
    if (const auto* call = std::get_if<planner::LibraryCall>(&step.work)) {
      plan.steps.back().work = *call;
    } else if (const auto* control = std::get_if<planner::Control>(&step.work)) {
      plan.steps.back().work = *control;
    } else {
      ABSL_ASSIGN_OR_RETURN(plan.steps.back().work, compile(step));
    }
    plan.advances_generator = step.advances_generator();
  }
  return plan;
}

}  // namespace fusegraph::backend
