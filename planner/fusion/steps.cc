#include "fusegraph/planner/fusion/steps.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status_macros.h"
#include "fusegraph/base/sort_unique.h"
#include "fusegraph/graph/ir/dag.h"
#include "fusegraph/planner/fusion/link.h"
#include "fusegraph/planner/lower/contraction_step.h"
#include "fusegraph/planner/lower/lower.h"
#include "fusegraph/planner/lower/opaque_step.h"
#include "fusegraph/planner/schedule/cost.h"
#include "fusegraph/planner/schedule/schedule.h"

namespace fusegraph::planner {
namespace {

using Kind = Instruction::Kind;

// Views, widenings and casts of sizes end up in their users' kernels, which does not make their ops
// run there.
bool IsIncidental(const ir::Node& node, absl::Span<const ir::Node> nodes) {
  const bool casts_size = node.operands.size() == 1 && nodes[node.operands[0]].Is<ir::Size>();
  return node.is_view() || IsWidening(node, nodes) || casts_size;
}

std::vector<bool> OpsWithRealWork(const ir::Dag& dag) {
  std::vector<bool> has_work(dag.ops.size());
  for (const ir::Node& node : dag.nodes) {
    if (!node.operands.empty() && !IsIncidental(node, dag.nodes)) has_work[node.op] = true;
  }
  return has_work;
}

std::vector<ir::OpId> OpsOf(const Group& group, const Dataflow& flow,
                            const std::vector<bool>& has_work) {
  std::vector<ir::OpId> ops;
  for (const NodeId id : ComputedNodes(flow, group.members)) {
    const ir::Node& node = flow.nodes[id];
    if (Dataflow::IsFree(node) || (IsIncidental(node, flow.nodes) && has_work[node.op])) continue;
    ops.push_back(node.op);
  }
  if (ops.empty()) ops.push_back(flow.nodes[group.members[0]].op);
  base::SortUnique(ops);
  return ops;
}

absl::StatusOr<Step::Work> OpaqueWork(const Group& group, const Dataflow& flow, Program& program) {
  ABSL_ASSIGN_OR_RETURN(OpaqueStep step, LowerOpaque(flow, group.members));
  const auto add = [&](const BufferInfo& buffer) {
    program.buffers.push_back(buffer);
    return static_cast<BufferId>(program.buffers.size() - 1);
  };
  for (const int64_t value : step.call.scalars) {
    const int index = static_cast<int>(program.scalars.size());
    step.scalars.push_back(add({BufferInfo::Kind::kScalar, DType::kI64, sizeof(value), index}));
    program.scalars.push_back(value);
  }
  auto rank = step.call.scalars.begin();
  for (size_t i = 0; i < step.results.size() && !step.call.dtypes.empty(); ++i, rank += *rank + 1) {
    if (step.results[i]) continue;
    const DType dtype = ir::Signed(step.call.dtypes[step.operands.size() + i]);
    const Dims dims(rank + 1, rank + 1 + *rank);
    const BufferId unread =
        add({BufferInfo::Kind::kWorkspace, dtype, ir::NumElements(dims) * SizeOf(dtype)});
    step.results[i] = {unread, dtype, 0, dims, RowMajorStrides(dims)};
  }
  if (step.call.scratch_bytes > 0) {
    step.scratch = add({BufferInfo::Kind::kWorkspace, DType::kU8, step.call.scratch_bytes});
  }
  return step;
}

absl::Status AddStepsOf(const Group& group, Step step, const Dataflow& flow, const Policy& policy,
                        Program& program) {
  const bool is_opaque = HasOpaque(flow, group.members);
  if (is_opaque || HasContraction(flow, group.members)) {
    ABSL_ASSIGN_OR_RETURN(step.work,
                          is_opaque ? OpaqueWork(group, flow, program)
                                    : LowerContraction(flow, group.members, group.stored, policy));
    step.cost = EstimateCost(step.work, program.buffers, program.target);
    program.steps.push_back(std::move(step));
    return absl::OkStatus();
  }
  ABSL_ASSIGN_OR_RETURN(std::vector<LoopNest> nests, Lower(flow, group.members, group.stored));
  ABSL_ASSIGN_OR_RETURN(std::vector<Kernel> kernels,
                        Schedule(std::move(nests), program.target, program.buffers));
  for (Kernel& kernel : kernels) {
    step.cost = EstimateCost(kernel, program.buffers, program.target);
    program.steps.emplace_back(step).work = std::move(kernel);
    step.cuts.push_back({static_cast<int>(program.steps.size() - 1),
                         "a long reduction is split, and its partial results meet here"});
  }
  return absl::OkStatus();
}

// The step counter lives on the device, so that replays of a captured launch advance it too.
void AddGeneratorStep(Program& program) {
  const auto generator =
      std::ranges::find(program.buffers, BufferInfo::Kind::kGenerator, &BufferInfo::kind);
  if (generator == program.buffers.end()) return;
  const Address counter{static_cast<BufferId>(generator - program.buffers.begin()), 1};
  Kernel::Part part{.nest = {.extents = {1}, .num_parallel = 1}, .shape = {.threads_x = 1}};
  part.nest.instructions = {{.kind = Kind::kLoad, .dtype = DType::kI64, .address = counter},
                            {.kind = Kind::kLiteral, .dtype = DType::kI64, .literal = 1},
                            {Kind::kCompute, DType::kI64, ir::ScalarOp::kAdd, {0, 1}}};
  part.nest.stores = {{counter, 2}};
  program.steps.push_back(
      {.work = Kernel{{std::move(part)}}, .cost = {.seconds = LaunchSeconds(program.target)}});
}

}  // namespace

absl::Status BuildSteps(const ir::Dag& dag, const Dataflow& flow, absl::Span<const Group> groups,
                        const Policy& policy, Program& program) {
  program.buffers = flow.buffers;
  program.checks = flow.checks;
  for (const Dim& size : dag.sizes) program.scalars.push_back(size.max());
  const std::vector<bool> has_work = OpsWithRealWork(dag);
  std::vector<int> first_steps;
  for (const Group& group : groups) {
    first_steps.push_back(static_cast<int>(program.steps.size()));
    Step step{.ops = OpsOf(group, flow, has_work)};
    for (const auto& [from, reason] : group.cuts) {
      for (int stage = first_steps[from]; stage < first_steps[from + 1]; ++stage) {
        step.cuts.push_back({stage, reason});
      }
    }
    ABSL_RETURN_IF_ERROR(AddStepsOf(group, std::move(step), flow, policy, program));
  }
  DropUnusedBuffers(program);
  AddGeneratorStep(program);
  return absl::OkStatus();
}

}  // namespace fusegraph::planner
