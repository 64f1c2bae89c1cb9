#include "fusegraph/planner/fusion/link.h"

#include <utility>
#include <variant>

#include "absl/status/status_macros.h"
#include "fusegraph/base/sort_unique.h"
#include "fusegraph/planner/memory/arena.h"
#include "fusegraph/planner/memory/verify.h"

namespace fusegraph::planner {
namespace {

void ForEachBuffer(LoopNest& nest, BufferVisitor visit) {
  for (Instruction& instruction : nest.instructions) {
    if (instruction.kind == Instruction::Kind::kLoad &&
        instruction.address.buffer != GemmKernel::kSums) {
      visit(instruction.address.buffer, false);
    }
  }
  for (Store& store : nest.stores) {
    if (store.address.buffer != GemmKernel::kRows) visit(store.address.buffer, true);
  }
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

// Pairs the control steps, and makes each a barrier.
void FenceBlocks(Program& program) {
  std::vector<int> openers;
  int barrier = -1;
  for (int id = 0; id < std::ssize(program.steps); ++id) {
    Step& step = program.steps[id];
    if (barrier >= 0) step.after.push_back(barrier);
    auto* control = std::get_if<Control>(&step.work);
    if (control == nullptr) continue;
    while (++barrier < id) step.after.push_back(barrier);
    if (control->opens()) {
      openers.push_back(id);
    } else {
      control->partner = openers.back();
      std::get<Control>(program.steps[openers.back()].work).partner = id;
      openers.pop_back();
    }
  }
}

}  // namespace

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
                 [&](Control& control) {
                   visit(control.condition, false);
                   for (BufferId& kept : control.kept) visit(kept, false);
                 },
                 [&](FlashAttention& attention) { ForEachTensor(attention.call, visit_tensor); },
                 [&](GemmKernel& gemm) {
                   gemm.prologue ? ForEachBuffer(*gemm.prologue, visit)
                                 : visit(gemm.a.buffer, false);
                   visit(gemm.b.buffer, false);
                   if (gemm.decoding) ForEachTensor(*gemm.decoding, visit_tensor);
                   ForEachBuffer(gemm.epilogue, visit);
                 },
             },
             step.work);
  if (step.crop) visit(step.crop->size, false);
}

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

std::vector<BufferId> BuffersOf(Step step) {
  std::vector<BufferId> buffers;
  ForEachBuffer(step, [&](BufferId buffer, bool) { buffers.push_back(buffer); });
  return buffers;
}

absl::Status Link(Program& program) {
  DropUnusedBuffers(program);
  AddDependencies(program);
  FenceBlocks(program);
  ABSL_RETURN_IF_ERROR(LayOutArena(program));
  return Verify(program);
}

}  // namespace fusegraph::planner
