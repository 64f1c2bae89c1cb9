#ifndef FUSEGRAPH_BACKEND_RUNTIME_LAUNCH_PLAN_H_
#define FUSEGRAPH_BACKEND_RUNTIME_LAUNCH_PLAN_H_

// All that launching needs, as plain data that refers to no graph and no plan. A back end compiles
// a program to one, and loads one whatever it came from.

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "fusegraph/graph/graph.h"
#include "fusegraph/planner/program/buffer_info.h"
#include "fusegraph/planner/program/constant.h"
#include "fusegraph/planner/program/control.h"
#include "fusegraph/planner/program/kernel.h"
#include "fusegraph/planner/program/library_call.h"
#include "fusegraph/planner/program/opaque_step.h"
#include "fusegraph/planner/program/step_crop.h"

namespace fusegraph::backend {

// How the TMA fetches boxes of a tensor of 16-bit floats, into rows of 128 swizzled bytes. Axes
// begin with the innermost, and everything counts elements.
struct TensorMap {
  planner::BufferId buffer;
  int64_t offset;
  Dims dims;
  Dims strides;  // Of all axes but the innermost, which is dense.
  Dims box;      // Along the next axes or, with `windows`, one count through all the others.

  // For im2col, along each spatial axis: where the first window starts, how far the last starts
  // past the last element, and the step between them.
  struct Windows {
    int first;
    int overhang;
    int stride;
  };
  std::vector<Windows> windows;
};

// A GPU's kernel, and how to launch it.
struct CudaKernel {
  struct Parameter {
    planner::BufferId buffer;
    int alignment = 1;  // In bytes, that `cubin` needs of its address.
    bool by_value = false;
  };

  std::string name;
  std::vector<Parameter> parameters;
  std::vector<TensorMap> tensor_maps;  // Further parameters.
  int64_t blocks = 0;
  int64_t rows_of_blocks = 1;  // More, if one axis of a grid cannot hold them all.
  int threads = 0;
  int64_t shared_bytes = 0;

  // Among the plan's. Threads do the same work in both, so results do not depend on addresses.
  int cubin = 0;
  int unaligned_cubin = 0;

  std::optional<planner::StepCrop> crop;
  std::vector<int64_t> cropped_blocks;  // For each of its levels, in place of `blocks`.
  bool is_users = false;                // Then it takes no part in programmatic dependent launch.
};

struct LaunchStep {
  // A GPU takes the first kind, the CPU the next two, and either the last two.
  using Work = std::variant<CudaKernel, planner::Kernel, planner::OpaqueStep, planner::LibraryCall,
                            planner::Control>;

  Work work;
  std::string label;  // For profilers: "step 3: Add, Gelu".
  std::vector<planner::BufferId> reads;
  std::vector<planner::BufferId> writes;
  std::vector<int> after;  // The earlier steps that must finish first.
  std::optional<planner::StepCrop> crop;
};

struct LaunchPlan {
  std::vector<planner::BufferInfo> buffers;  // The arguments come first.

  // What buffers of each kind stand for.
  std::vector<Argument> arguments;
  std::vector<planner::Constant> constants;
  std::vector<ir::BoundsCheck> checks;
  int64_t workspace_bytes = 0;

  std::vector<LaunchStep> steps;
  bool advances_generator = false;  // In its last step, which does nothing else.
  std::vector<std::string> cubins;
};

}  // namespace fusegraph::backend

#endif  // FUSEGRAPH_BACKEND_RUNTIME_LAUNCH_PLAN_H_
