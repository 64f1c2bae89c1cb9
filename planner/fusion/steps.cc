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
#include "fusegraph/planner/lower/contraction_step.h"
#include "fusegraph/planner/lower/lower.h"
#include "fusegraph/planner/lower/opaque_step.h"
#include "fusegraph/planner/memory/arena.h"
#include "fusegraph/planner/memory/verify.h"
#include "fusegraph/planner/schedule/cost.h"
#include "fusegraph/planner/schedule/schedule.h"

namespace fusegraph::planner {
namespace {

using Kind = Instruction::Kind;

using BufferVisitor = absl::FunctionRef<void(BufferId&, bool written)>;

void ForEachBuffer(LoopNest& nest, BufferVisitor visit) {
  for (Instruction& instruction : nest.instructions) {
    if (instruction.kind == Kind::kLoad && instruction.address.buffer != GemmKernel::kSums) {
      visit(instruction.address.buffer, false);
    }
  }
  for (Store& store : nest.stores) visit(store.address.buffer, true);
}

void ForEachBuffer(Step& step, BufferVisitor visit) {
  const auto visit_tensor = [&](Strided& tensor, bool written) { visit(tensor.buffer, written); };
  std::visit(ir::Overloaded{
                 [&](Kernel& kernel) {
                   for (Kernel::Part& part : kernel.parts) ForEachBuffer(part.nest, visit);
                 },
                 [&](OpaqueStep& opaque) {
                   for (Strided& operand : opaque.operands) visit(operand.buffer, false);
                   for (BufferId& scalar : opaque.scalars) visit(scalar, false);
                   for (std::optional<Strided>& result : opaque.results) {
                     if (result) visit(result->buffer, true);
                   }
                   if (opaque.scratch) visit(*opaque.scratch, true);
                 },
                 [&](LibraryCall& call) {
                   ForEachTensor(call, visit_tensor);
                   if (call.scratch) visit(*call.scratch, true);
                 },
                 [&](FlashAttention& attention) { ForEachTensor(attention.call, visit_tensor); },
                 [&](GemmKernel& gemm) {
                   visit(gemm.a.buffer, false);
                   visit(gemm.b.buffer, false);
                   ForEachBuffer(gemm.epilogue, visit);
                 },
             },
             step.work);
  if (step.crop) visit(step.crop->size, false);
}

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

// The arguments keep their ids.
void DropUnusedBuffers(Program& program) {
  const std::vector<BufferInfo> all = program.buffers;
  program.buffers.resize(program.arguments.size());
  std::vector<BufferId> renamed(all.size(), -1);
  for (Step& step : program.steps) {
    ForEachBuffer(step, [&](BufferId& buffer, bool) {
      if (all[buffer].kind == BufferInfo::Kind::kArgument) return;
      if (renamed[buffer] < 0) {
        renamed[buffer] = static_cast<BufferId>(program.buffers.size());
        program.buffers.push_back(all[buffer]);
      }
      buffer = renamed[buffer];
    });
  }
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

void AddDependencies(Program& program) {
  std::vector<int> writers(program.buffers.size(), -1);
  std::vector<std::vector<int>> readers(program.buffers.size());
  for (int id = 0; id < std::ssize(program.steps); ++id) {
    Step& step = program.steps[id];
    step.reads = step.writes = step.after = {};
    ForEachBuffer(step, [&](BufferId buffer, bool written) {
      (written ? step.writes : step.reads).push_back(buffer);
      if (writers[buffer] >= 0) step.after.push_back(writers[buffer]);
    });
    base::SortUnique(step.reads);
    base::SortUnique(step.writes);
    for (const BufferId buffer : step.writes) {
      step.after.insert(step.after.end(), readers[buffer].begin(), readers[buffer].end());
      readers[buffer].clear();
      writers[buffer] = id;
    }
    for (const BufferId buffer : step.reads) readers[buffer].push_back(id);
    base::SortUnique(step.after);
  }
}

}  // namespace

absl::Status BuildSteps(const Dataflow& flow, absl::Span<const Group> groups, const Policy& policy,
                        Program& program) {
  program.buffers = flow.buffers;
  program.checks = flow.checks;
  for (const Dim& size : ir::DagOf(program.graph).sizes) program.scalars.push_back(size.max());
  const std::vector<bool> has_work = OpsWithRealWork(ir::DagOf(program.graph));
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

std::vector<BufferId> BuffersOf(Step step) {
  std::vector<BufferId> buffers;
  ForEachBuffer(step, [&](BufferId buffer, bool) { buffers.push_back(buffer); });
  return buffers;
}

absl::Status Link(Program& program) {
  DropUnusedBuffers(program);
  AddDependencies(program);
  ABSL_RETURN_IF_ERROR(LayOutArena(program));
  return Verify(program);
}

}  // namespace fusegraph::planner
