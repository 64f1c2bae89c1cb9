#ifndef FUSEGRAPH_BACKEND_CUDA_RUNTIME_TENSOR_MAPS_H_
#define FUSEGRAPH_BACKEND_CUDA_RUNTIME_TENSOR_MAPS_H_

#include "absl/status/status.h"
#include "fusegraph/backend/cuda/driver/driver.h"
#include "fusegraph/backend/runtime/launch_plan.h"

namespace fusegraph::cuda {

// Fills `encoded` for a buffer at `address`. It leaves it alone if that is misaligned, since the
// kernel's variant for such addresses does without the map.
absl::Status Encode(const backend::TensorMap& map, void* address, CUtensorMap& encoded);

}  // namespace fusegraph::cuda

#endif  // FUSEGRAPH_BACKEND_CUDA_RUNTIME_TENSOR_MAPS_H_
