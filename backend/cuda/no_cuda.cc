// Stands in for the CUDA back end in a build without the toolkit.

#include "fusegraph/backend/cuda/cuda_backend.h"

namespace fusegraph::cuda {
namespace {

absl::Status Absent() { return absl::UnavailableError("built without the CUDA Toolkit"); }

}  // namespace

absl::StatusOr<std::shared_ptr<backend::Backend>> NewBackend(int, const base::DiskCache&, bool) {
  return Absent();
}

int CurrentOrdinal() { return 0; }

absl::StatusOr<backend::LaunchPlan> CompileWithoutGpu(const Plan&, const base::DiskCache&) {
  return Absent();
}

}  // namespace fusegraph::cuda
