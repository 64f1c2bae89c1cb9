#ifndef FUSEGRAPH_PLANNER_PROGRAM_KERNEL_H_
#define FUSEGRAPH_PLANNER_PROGRAM_KERNEL_H_

#include <vector>

#include "fusegraph/planner/program/gpu_shape.h"
#include "fusegraph/planner/program/loop_nest.h"

namespace fusegraph::planner {

// Loop nests that run in one launch. None touches what another stores.
struct Kernel {
  struct Part {
    LoopNest nest;
    GpuShape shape;  // For CUDA targets. All parts have the same number of threads.
  };
  std::vector<Part> parts;
  bool backwards = false;  // A GPU starts with the last block. Not for a step that is cropped.
};

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_PLANNER_PROGRAM_KERNEL_H_
