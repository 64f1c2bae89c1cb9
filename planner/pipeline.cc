#include "fusegraph/planner/pipeline.h"

#include <algorithm>
#include <optional>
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
#include "fusegraph/graph/ir/polynomial.h"
#include "fusegraph/planner/control/outline.h"
#include "fusegraph/planner/control/splice.h"
#include "fusegraph/planner/dataflow/anchors.h"
#include "fusegraph/planner/dataflow/layouts.h"
#include "fusegraph/planner/dataflow/operands.h"
#include "fusegraph/planner/dataflow/simplify.h"
#include "fusegraph/planner/fusion/buffer_assignment.h"
#include "fusegraph/planner/fusion/fusion.h"
#include "fusegraph/planner/fusion/link.h"
#include "fusegraph/planner/fusion/steps.h"
#include "fusegraph/planner/legalize/legalize.h"
#include "fusegraph/planner/pad/pad.h"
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

// Plans a graph and the bodies within it.
class Planner {
 public:
  Planner(const Graph& graph, const Target& target, const PlanOptions& options,
          const Refusals& refusals)
      : graph_(graph), target_(target), options_(options), refusals_(refusals) {}

  absl::StatusOr<Program> PlanWhole(const ir::Dag& dag) const {
    if (!HasControlFlow(dag)) return PlanStraight(dag, options_.cuts);
    ABSL_ASSIGN_OR_RETURN(const Outlined outlined, Outline(dag));
    return PlanNested(outlined);
  }

 private:
  absl::StatusOr<Program> PlanNested(const Outlined& outlined) const {
    const auto has = [](const ir::Dag& dag, const std::string& name) {
      return std::ranges::count(dag.names, name, &ir::NamedTensor::name) > 0;
    };
    std::vector<std::string> cuts = options_.cuts;
    std::erase_if(cuts, [&](const std::string& name) {
      return has(ir::DagOf(graph_), name) && !has(outlined.dag, name);
    });
    ABSL_ASSIGN_OR_RETURN(Program program, PlanStraight(outlined.dag, cuts));
    std::vector<PlannedConstruct> constructs;
    for (const auto& [is_loop, bodies] : outlined.constructs) {
      PlannedConstruct& planned = constructs.emplace_back(PlannedConstruct{is_loop});
      for (const Outlined& body : bodies) {
        ABSL_ASSIGN_OR_RETURN(Program part, PlanNested(body));
        planned.bodies.push_back(std::move(part));
      }
    }
    Splice(std::move(constructs), static_cast<int>(outlined.dag.sizes.size()), program);
    return program;
  }

  absl::StatusOr<Program> PlanStraight(const ir::Dag& dag,
                                       absl::Span<const std::string> cuts) const {
    const Policy policy{target_, options_, refusals_, dag.crop.has_value()};
    ABSL_ASSIGN_OR_RETURN(Rewritten rewritten, Adopt(dag, cuts));
    LegalizeUnsigned(rewritten);
    Rewrite(rewritten, policy);
    LegalizeSorts(rewritten, policy);
    Dataflow flow = Simplify(rewritten, dag, options_.fusion);
    rewritten.nodes = {};
    if (policy.Allows(PlanFeature::kChannelsLast)) SpreadChannelsLast(flow, dag.arguments);
    PlaceOperands(flow, dag.arguments, policy);
    ChooseAnchors(flow, policy);
    AssignBuffers(flow, dag.arguments);
    std::set<CloseCall> close_calls;
    const std::vector<Group> groups = Fuse(flow, policy, close_calls);

    Program program{graph_,    target_,       options_,
                    refusals_, dag.arguments, std::move(rewritten.constants),
                    dag.ops};
    program.close_calls = std::move(close_calls);
    ABSL_RETURN_IF_ERROR(BuildSteps(dag, flow, groups, policy, program));
    for (Step& step : program.steps) CreditAbsorbedOps(rewritten, step);
    for (BufferInfo& buffer : program.buffers) CreditAbsorbedOps(rewritten, buffer);
    if (dag.crop) CropSteps(*dag.crop, program);
    return program;
  }

  const Graph& graph_;
  const Target& target_;
  const PlanOptions& options_;
  const Refusals& refusals_;
};

}  // namespace

absl::StatusOr<Program> MakeProgram(const Graph& graph, const Target& target,
                                    const PlanOptions& options, const Refusals& refusals) {
  const ir::Dag& declared = ir::DagOf(graph);
  ABSL_RETURN_IF_ERROR(ir::VerifyConstants(declared));
  if (VLOG_IS_ON(2)) LogOps(declared);
  std::optional<ir::Dag> padded;
  if (!declared.data_dims.empty() || !declared.checks.empty()) {
    ABSL_ASSIGN_OR_RETURN(padded, PadGraph(declared, ir::DimAlgebra::Named, std::nullopt));
  }
  const ir::Dag& dag = padded ? *padded : declared;
  ABSL_ASSIGN_OR_RETURN(Program program, Planner(graph, target, options, refusals).PlanWhole(dag));
  program.arguments = ir::BoundArguments(declared);
  if (dag.reported) {
    program.reported = *dag.reported;
    program.buffers[program.arguments.size()].kind = BufferInfo::Kind::kReport;
  }
  ABSL_RETURN_IF_ERROR(Link(program));
  AlternateDirections(program);
  VLOG(1) << "planned " << dag.ops.size() << " ops of " << dag.nodes.size() << " nodes for "
          << target.name() << " as " << program.steps.size() << " steps";
  return program;
}

}  // namespace fusegraph::planner
