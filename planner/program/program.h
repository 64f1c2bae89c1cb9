#ifndef FUSEGRAPH_PLANNER_PROGRAM_PROGRAM_H_
#define FUSEGRAPH_PLANNER_PROGRAM_PROGRAM_H_

// What a `Plan` is made of: buffers, and steps that read and write them.

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "fusegraph/graph/ir/dag.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/planner/plan.h"
#include "fusegraph/planner/program/buffer_info.h"
#include "fusegraph/planner/program/constant.h"
#include "fusegraph/planner/program/control.h"
#include "fusegraph/planner/program/gpu_shape.h"
#include "fusegraph/planner/program/kernel.h"
#include "fusegraph/planner/program/library_call.h"
#include "fusegraph/planner/program/loop_nest.h"
#include "fusegraph/planner/program/opaque_step.h"
#include "fusegraph/planner/program/refusals.h"
#include "fusegraph/planner/program/step_crop.h"
#include "fusegraph/planner/program/tensor_core.h"

namespace fusegraph::planner {

struct Cost {
  int64_t bytes_read = 0;
  int64_t bytes_written = 0;
  double seconds = 0;
};

// Why something is not one with `from`, which it must follow.
struct Cut {
  int from;
  std::string reason;
};

struct Step {
  // Such a step is a program's last.
  bool advances_generator() const { return ops.empty(); }

  using Work = std::variant<Kernel, OpaqueStep, LibraryCall, FlashAttention, GemmKernel, Control>;
  Work work;

  // Sorted. An update in place is in both.
  std::vector<BufferId> reads;
  std::vector<BufferId> writes;

  // Earlier steps that must finish first. Steps that this does not order may run concurrently.
  std::vector<int> after;

  // The declared ops that it does work of. None for the step that advances the generator.
  std::vector<ir::OpId> ops;

  // One for each step whose results it reads, and maybe for other stages of a split reduction.
  std::vector<Cut> cuts;

  Cost cost;
  std::optional<StepCrop> crop;
};

struct Program {
  // What it was planned from.
  Graph graph;
  Target target;
  PlanOptions options;
  Refusals refusals;

  std::vector<Argument> arguments;  // As launches bind them.
  std::vector<Constant> constants;  // Sources come before what is derived from them.
  std::vector<ir::DeclaredOp> ops;

  // The first ones are the arguments, in their order.
  std::vector<BufferInfo> buffers;
  std::vector<Step> steps;
  int64_t workspace_bytes = 0;

  std::vector<ir::BoundsCheck> checks;
  std::vector<int64_t> scalars;  // The values that launches start with.

  std::vector<int> reported;  // See `ir::Dag`.
  std::set<CloseCall> close_calls;
};

struct PlanInternals {
  static const Program& ProgramOf(const Plan& plan) { return *plan.program_; }
  static Plan AsPlan(std::shared_ptr<const Program> program) { return Plan(std::move(program)); }
};

inline const Program& ProgramOf(const Plan& plan) { return PlanInternals::ProgramOf(plan); }

// Checks nothing.
Plan AsPlan(Program program);

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_PLANNER_PROGRAM_PROGRAM_H_
