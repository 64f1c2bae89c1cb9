// Stands in for cuDNN in a build without its headers.

#include "fusegraph/backend/cuda/libraries/cudnn.h"

namespace fusegraph::cuda {

absl::StatusOr<std::unique_ptr<Cudnn>> Cudnn::Open() {
  return absl::UnavailableError(
      "this plan needs cuDNN, but fusegraph was built without its headers. Build again with "
      "CUDNN_HOME set, or plan with PlanFeature::kLibraries disabled, which uses generated kernels "
      "instead");
}

}  // namespace fusegraph::cuda
