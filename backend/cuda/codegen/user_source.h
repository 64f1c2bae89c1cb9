#ifndef FUSEGRAPH_BACKEND_CUDA_CODEGEN_USER_SOURCE_H_
#define FUSEGRAPH_BACKEND_CUDA_CODEGEN_USER_SOURCE_H_

// The CUDA code that users have registered.

#include <optional>
#include <string>

#include "fusegraph/backend/cuda/codegen/codegen.h"

namespace fusegraph::cuda {

// The scalar functions that `step` calls, in the namespace `user`.
std::string UserDefinitions(const planner::Step& step);

// Nothing unless the step is a user's kernel that has CUDA code.
std::optional<KernelSource> UserKernel(const planner::Step& step);

}  // namespace fusegraph::cuda

#endif  // FUSEGRAPH_BACKEND_CUDA_CODEGEN_USER_SOURCE_H_
