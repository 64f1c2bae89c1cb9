#include "fusegraph/planner/pipeline.h"

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "absl/log/log.h"
#include "absl/log/vlog_is_on.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "fusegraph/base/printable.h"
#include "fusegraph/base/sort_unique.h"
#include "fusegraph/graph/ir/dag.h"
#include "fusegraph/planner/dataflow/anchors.h"
#include "fusegraph/planner/dataflow/layouts.h"
#include "fusegraph/planner/dataflow/operands.h"
#include "fusegraph/planner/dataflow/simplify.h"
#include "fusegraph/planner/fusion/buffer_assignment.h"
#include "fusegraph/planner/fusion/fusion.h"
#include "fusegraph/planner/fusion/steps.h"
#include "fusegraph/planner/program/cropping.h"
#include "fusegraph/planner/rewrite/rewrite.h"
#include "fusegraph/planner/schedule/directions.h"

namespace fusegraph::planner {
namespace {

void CreditAbsorbedOps(const Rewritten& rewritten, Step& step) {
  for (const ir::OpId op : std::vector(step.ops)) {
    const auto found = rewritten.absorbed.find(op);
    if (found == rewritten.absorbed.end()) continue;
    step.ops.insert(step.ops.end(), found->second.begin(), found->second.end());
  }
  base::SortUnique(step.ops);
}

// What a contraction stores is the result of the last op that it absorbed.
void CreditAbsorbedOps(const Rewritten& rewritten, BufferInfo& buffer) {
  const auto found = buffer.op ? rewritten.absorbed.find(*buffer.op) : rewritten.absorbed.end();
  if (found == rewritten.absorbed.end()) return;
  for (const ir::OpId op : found->second) buffer.op = std::max(*buffer.op, op);
}

// The planner's parts know ops by their numbers alone.
void LogOps(const ir::Dag& dag) {
  for (size_t id = 0; id < dag.ops.size(); ++id) {
    const auto& [type, name, file, line] = dag.ops[id];
    VLOG(2) << "op " << id << " is " << base::Printable(type)
            << (name.empty() ? "" : absl::StrCat(" '", base::Printable(name), "'"));
  }
}

}  // namespace

absl::StatusOr<Program> MakeProgram(const Graph& graph, const Target& target,
                                    const PlanOptions& options, const Refusals& refusals) {
  const ir::Dag& dag = ir::DagOf(graph);
  ABSL_RETURN_IF_ERROR(ir::VerifyConstants(dag));
  if (VLOG_IS_ON(2)) LogOps(dag);
  const Policy policy{target, options, refusals, dag.crop.has_value()};
  ABSL_ASSIGN_OR_RETURN(Rewritten rewritten, Rewrite(dag, policy));
  Dataflow flow = Simplify(rewritten, dag, options.fusion);
  rewritten.nodes = {};
  if (policy.Allows(PlanFeature::kChannelsLast)) SpreadChannelsLast(flow, dag.arguments);
  PlaceOperands(flow, dag.arguments, policy);
  ChooseAnchors(flow, policy);
  AssignBuffers(flow, dag.arguments);
  std::set<CloseCall> close_calls;
  const std::vector<Group> groups = Fuse(flow, policy, close_calls);

  Program program{graph,  target, options, refusals, dag.arguments, std::move(rewritten.constants),
                  dag.ops};
  program.close_calls = std::move(close_calls);
  ABSL_RETURN_IF_ERROR(BuildSteps(flow, groups, policy, program));
  for (Step& step : program.steps) CreditAbsorbedOps(rewritten, step);
  for (BufferInfo& buffer : program.buffers) CreditAbsorbedOps(rewritten, buffer);
  if (dag.crop) CropSteps(*dag.crop, program);
  ABSL_RETURN_IF_ERROR(Link(program));
  AlternateDirections(program);
  VLOG(1) << "planned " << dag.ops.size() << " ops of " << dag.nodes.size() << " nodes for "
          << target.name() << " as " << program.steps.size() << " steps";
  return program;
}

}  // namespace fusegraph::planner
