#ifndef FUSEGRAPH_BACKEND_CUDA_CODEGEN_CODEGEN_H_
#define FUSEGRAPH_BACKEND_CUDA_CODEGEN_CODEGEN_H_

#include <optional>
#include <string>

#include "fusegraph/backend/runtime/launch_plan.h"
#include "fusegraph/planner/program/program.h"

namespace fusegraph::cuda {

// One step as CUDA C++, and how to launch it. The source includes nothing and holds no text of the
// user's but registered code, so equal steps of different layers or graphs have equal sources.
struct KernelSource : backend::CudaKernel {
  std::string source;

  // If some parameter needs more than its elements' alignment: the same kernel without that need.
  std::optional<std::string> unaligned_source;
};

KernelSource GenerateKernel(const planner::Program& program, const planner::Step& step);

}  // namespace fusegraph::cuda

#endif  // FUSEGRAPH_BACKEND_CUDA_CODEGEN_CODEGEN_H_
