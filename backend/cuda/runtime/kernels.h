#ifndef FUSEGRAPH_BACKEND_CUDA_RUNTIME_KERNELS_H_
#define FUSEGRAPH_BACKEND_CUDA_RUNTIME_KERNELS_H_

#include <memory>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "fusegraph/backend/cuda/driver/driver.h"
#include "fusegraph/backend/runtime/backend.h"

namespace fusegraph::cuda {

// A GPU as its kernels and launches need to know it.
struct Gpu {
  CUstream Resolve(Stream stream) const {
    return static_cast<CUstream>(stream.handle().value_or(own_stream));
  }

  // Needs the context to be current.
  absl::StatusOr<bool> IsCapturing(Stream stream) const;

  CUcontext context = nullptr;
  CUstream own_stream = nullptr;
  int compute_capability = 0;
};

// A plan's kernels, loaded on a GPU.
class Kernels {
 public:
  static absl::StatusOr<std::unique_ptr<Kernels>> Load(const backend::LaunchPlan& plan,
                                                       const Gpu& gpu);

  Kernels(const Kernels&) = delete;
  Kernels& operator=(const Kernels&) = delete;
  ~Kernels();

  // What a launch's parameters point to, besides the addresses.
  struct Arguments {
    absl::InlinedVector<CUtensorMap, 3> tensor_maps;
    absl::InlinedVector<void*, 64> pointers;
  };

  // How to launch `kernel` on `addresses`, with whichever variant their alignment allows. The
  // result points into `addresses` and `arguments`.
  absl::StatusOr<CUDA_KERNEL_NODE_PARAMS> Bind(const backend::CudaKernel& kernel,
                                               backend::Addresses addresses,
                                               Arguments& arguments) const;

 private:
  explicit Kernels(const Gpu& gpu) : gpu_(gpu) {}

  const Gpu& gpu_;
  std::vector<CUmodule> modules_;
  std::vector<CUfunction> functions_;
};

}  // namespace fusegraph::cuda

#endif  // FUSEGRAPH_BACKEND_CUDA_RUNTIME_KERNELS_H_
