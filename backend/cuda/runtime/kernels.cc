#include "fusegraph/backend/cuda/runtime/kernels.h"

#include <string>
#include <variant>

#include "absl/status/status_macros.h"
#include "fusegraph/backend/cuda/driver/per_gpu.h"
#include "fusegraph/backend/cuda/runtime/tensor_maps.h"

namespace fusegraph::cuda {

absl::StatusOr<bool> Gpu::IsCapturing(Stream stream) const {
  if (!stream.handle()) return false;
  CUstreamCaptureStatus status{};
  ABSL_RETURN_IF_ERROR(Check(Cu().StreamGetCaptureInfo(Resolve(stream), &status, nullptr, nullptr,
                                                       nullptr, nullptr, nullptr)));
  return status == CU_STREAM_CAPTURE_STATUS_ACTIVE;
}

absl::StatusOr<std::unique_ptr<Kernels>> Kernels::Load(const backend::LaunchPlan& plan,
                                                       const Gpu& gpu) {
  const ContextScope scope(gpu.context);
  std::unique_ptr<Kernels> kernels(new Kernels(gpu));
  for (const std::string& cubin : plan.cubins) {
    CUmodule module = nullptr;
    ABSL_RETURN_IF_ERROR(Check(Cu().ModuleLoadData(&module, cubin.data())));
    kernels->modules_.push_back(module);
  }
  kernels->functions_.resize(plan.cubins.size());
  // Steps with one source may ask for different amounts.
  std::vector<int64_t> shared_bytes(plan.cubins.size(), -1);
  for (const backend::LaunchStep& step : plan.steps) {
    if (!std::holds_alternative<backend::CudaKernel>(step.work)) continue;
    const auto& kernel = std::get<backend::CudaKernel>(step.work);
    for (const int cubin : {kernel.cubin, kernel.unaligned_cubin}) {
      if (kernel.shared_bytes <= shared_bytes[cubin]) continue;
      shared_bytes[cubin] = kernel.shared_bytes;
      CUfunction& function = kernels->functions_[cubin];
      ABSL_RETURN_IF_ERROR(
          Check(Cu().ModuleGetFunction(&function, kernels->modules_[cubin], kernel.name.c_str())));
      ABSL_RETURN_IF_ERROR(
          Check(Cu().FuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                      static_cast<int>(kernel.shared_bytes))));
    }
  }
  return kernels;
}

Kernels::~Kernels() {
  if (IsForkedChild()) return;
  const ContextScope scope(gpu_.context);
  const absl::WriterMutexLock no_captures(CaptureMutex());
  for (CUmodule module : modules_) Cu().ModuleUnload(module);
}

absl::StatusOr<CUDA_KERNEL_NODE_PARAMS> Kernels::Bind(const backend::CudaKernel& kernel,
                                                      backend::Addresses addresses,
                                                      Arguments& arguments) const {
  auto& [tensor_maps, pointers] = arguments;
  bool aligned = true;
  for (const auto& [buffer, alignment, by_value] : kernel.parameters) {
    aligned &= (reinterpret_cast<uintptr_t>(addresses[buffer]) & (alignment - 1)) == 0;
    pointers.push_back(by_value ? addresses[buffer]
                                : static_cast<void*>(const_cast<void**>(&addresses[buffer])));
  }
  tensor_maps.resize(kernel.tensor_maps.size());
  for (size_t i = 0; i < tensor_maps.size(); ++i) {
    const backend::TensorMap& map = kernel.tensor_maps[i];
    ABSL_RETURN_IF_ERROR(Encode(map, addresses[map.buffer], tensor_maps[i]));
    pointers.push_back(&tensor_maps[i]);
  }
  const auto& crop = kernel.crop;
  const int64_t blocks =
      crop ? kernel
                 .cropped_blocks[crop->LevelOf(*static_cast<const int64_t*>(addresses[crop->size]))]
           : kernel.blocks;
  return CUDA_KERNEL_NODE_PARAMS{
      .func = functions_[aligned ? kernel.cubin : kernel.unaligned_cubin],
      .gridDimX = static_cast<unsigned>(blocks),
      .gridDimY = static_cast<unsigned>(kernel.rows_of_blocks),
      .gridDimZ = 1,
      .blockDimX = static_cast<unsigned>(kernel.threads),
      .blockDimY = 1,
      .blockDimZ = 1,
      .sharedMemBytes = static_cast<unsigned>(kernel.shared_bytes),
      .kernelParams = pointers.data()};
}

}  // namespace fusegraph::cuda
