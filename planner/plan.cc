#include "fusegraph/planner/plan.h"

#include <ostream>

#include "absl/algorithm/container.h"
#include "absl/status/status_macros.h"
#include "fusegraph/planner/anchors.h"
#include "fusegraph/planner/arena.h"
#include "fusegraph/planner/fusion.h"
#include "fusegraph/planner/homes.h"
#include "fusegraph/planner/plan_text.h"
#include "fusegraph/planner/program.h"
#include "fusegraph/planner/simplify.h"
#include "fusegraph/planner/steps.h"
#include "fusegraph/planner/verify.h"

namespace fusegraph {

std::string_view NameOf(Fusion fusion) {
  if (fusion == Fusion::kNone) return "none";
  return fusion == Fusion::kPointwise ? "pointwise" : "full";
}

absl::StatusOr<Plan> MakePlan(const Graph& graph, const Target& target,
                              const PlanOptions& options) {
  if (target.processors < 1 || !(target.bytes_per_second > 0)) {
    return absl::InvalidArgumentError(
        "a target needs a positive count of processors and memory rate");
  }
  const ir::Dag& dag = graph.dag();
  planner::Dataflow flow = planner::Simplify(dag, options.fusion);
  planner::ChooseAnchors(flow);
  planner::AssignHomes(flow, dag.arguments);
  const std::vector<planner::Group> groups = planner::Fuse(flow, target, options.fusion);

  planner::Program program{target, options, dag.arguments, dag.constants, dag.ops};
  ABSL_RETURN_IF_ERROR(planner::BuildSteps(flow, groups, program));
  planner::LayOutArena(program);
  ABSL_RETURN_IF_ERROR(planner::Verify(program));
  return Plan(std::make_shared<const planner::Program>(std::move(program)));
}

const Target& Plan::target() const { return program_->target; }

absl::Span<const Argument> Plan::arguments() const { return program_->arguments; }

int Plan::num_kernels() const {
  return static_cast<int>(absl::c_count_if(
      program_->steps, [](const planner::Step& step) { return !step.advances_generator(); }));
}

int64_t Plan::bytes_moved() const {
  int64_t bytes = 0;
  for (const planner::Step& step : program_->steps)
    bytes += step.cost.bytes_read + step.cost.bytes_written;
  return bytes;
}

int64_t Plan::workspace_bytes() const { return program_->workspace_bytes; }

std::string Plan::ToString() const { return planner::DescribePlan(*this); }

std::ostream& operator<<(std::ostream& out, const Plan& plan) { return out << plan.ToString(); }

}  // namespace fusegraph
