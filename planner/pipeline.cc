#include "fusegraph/planner/pipeline.h"

#include "absl/status/status_macros.h"
#include "fusegraph/planner/anchors.h"
#include "fusegraph/planner/fusion.h"
#include "fusegraph/planner/homes.h"
#include "fusegraph/planner/simplify.h"
#include "fusegraph/planner/steps.h"

namespace fusegraph::planner {

absl::StatusOr<Program> MakeProgram(const Graph& graph, const Target& target,
                                    const PlanOptions& options, const Refusals& refusals) {
  const ir::Dag& dag = graph.dag();
  Dataflow flow = Simplify(dag, options.fusion);
  ChooseAnchors(flow);
  AssignHomes(flow, dag.arguments);
  const std::vector<Group> groups = Fuse(flow, target, options.fusion);

  Program program{graph, target, options, refusals, dag.arguments, {}, dag.ops};
  for (const Array& array : dag.constants) {
    program.constants.push_back({array, Constant::KeyOf(array), std::ssize(array.bytes())});
  }
  ABSL_RETURN_IF_ERROR(BuildSteps(flow, groups, program));
  ABSL_RETURN_IF_ERROR(Link(program));
  return program;
}

}  // namespace fusegraph::planner
