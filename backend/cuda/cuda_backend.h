#ifndef FUSEGRAPH_BACKEND_CUDA_CUDA_BACKEND_H_
#define FUSEGRAPH_BACKEND_CUDA_CUDA_BACKEND_H_

#include <memory>

#include "absl/status/statusor.h"
#include "fusegraph/backend/runtime/backend.h"
#include "fusegraph/base/disk_cache.h"
#include "fusegraph/planner/plan.h"

namespace fusegraph::cuda {

// kUnavailable, with the reason, if this build or this machine cannot use the GPU.
absl::StatusOr<std::shared_ptr<backend::Backend>> NewBackend(int ordinal,
                                                             const base::DiskCache& cache,
                                                             bool needs_compiler);

// That of the calling thread's context, or 0 if it has none.
int CurrentOrdinal();

// Compiles every kernel of a plan for a CUDA target, which needs NVRTC but no GPU. kUnavailable
// without NVRTC.
absl::StatusOr<backend::LaunchPlan> CompileWithoutGpu(const Plan& plan,
                                                      const base::DiskCache& cache = {});

}  // namespace fusegraph::cuda

#endif  // FUSEGRAPH_BACKEND_CUDA_CUDA_BACKEND_H_
