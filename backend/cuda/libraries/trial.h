#ifndef FUSEGRAPH_BACKEND_CUDA_LIBRARIES_TRIAL_H_
#define FUSEGRAPH_BACKEND_CUDA_LIBRARIES_TRIAL_H_

// Neither library says what its kernels make of NaN and infinities, and they differ. On an H100,
// some of cuBLASLt's TF32 kernels give 0 for relu(NaN); cuDNN's f16 kernels for few channels give 0
// for minus infinity even with no relu; and its kernels for narrow groups turn an infinity into
// NaN. So a routine that could go wrong is tried first.

#include "absl/status/statusor.h"
#include "fusegraph/backend/cuda/libraries/routine.h"

namespace fusegraph::cuda {

bool NeedsTrial(const planner::LibraryCall& call);

// Whether inputs of NaNs and of minus infinities give what they should. Takes device memory for the
// call's tensors, and waits for `stream`.
absl::StatusOr<bool> PassesTrial(const Routine& routine, const planner::LibraryCall& call,
                                 CUstream stream);

}  // namespace fusegraph::cuda

#endif  // FUSEGRAPH_BACKEND_CUDA_LIBRARIES_TRIAL_H_
