#ifndef FUSEGRAPH_BACKEND_CUDA_RUNTIME_RUNNER_H_
#define FUSEGRAPH_BACKEND_CUDA_RUNTIME_RUNNER_H_

#include <memory>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "fusegraph/backend/cuda/runtime/conditionals.h"
#include "fusegraph/backend/cuda/runtime/launcher.h"
#include "fusegraph/backend/runtime/backend.h"

namespace fusegraph::cuda {

// Builds, instantiates and uploads a CUDA Graph with the steps' nodes and the plan's edges,
// unless `options` asks for plain launches or a step fits no graph. Control steps have no
// launcher, and a plan without any needs no `conditionals`. The first four arguments outlive the
// runner.
absl::StatusOr<std::unique_ptr<backend::Runner>> NewRunner(
    const Gpu& gpu, const backend::LaunchPlan& plan,
    absl::Span<const std::unique_ptr<Launcher>> launchers, const Conditionals* conditionals,
    backend::Addresses addresses, const backend::RunnerOptions& options);

}  // namespace fusegraph::cuda

#endif  // FUSEGRAPH_BACKEND_CUDA_RUNTIME_RUNNER_H_
