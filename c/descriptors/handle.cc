#include "fusegraph/c/descriptors/call.h"
#include "fusegraph/c/internal/handles.h"

namespace fusegraph::c {
extern "C" {

fgStatus_t fgCreate(fgHandle_t* handle) {
  return Create(__func__, handle,
                [] { return fgHandle{{}, Device::Cuda(Device::CurrentCudaOrdinal()).value()}; });
}

fgStatus_t fgCreateOnDevice(fgHandle_t* handle, fgDevice_t device) {
  return Create(__func__, handle, [&] { return fgHandle{{}, Open(device, "device").device}; });
}

fgStatus_t fgDestroy(fgHandle_t handle) { return Destroy(__func__, handle); }

fgStatus_t fgSetStream(fgHandle_t handle, void* stream) {
  return Guard(__func__, [&] { Open(handle, "handle").stream = stream; });
}

fgStatus_t fgGetStream(fgHandle_t handle, void** stream) {
  return Guard(__func__, [&] { *NotNull(stream, "stream") = Open(handle, "handle").stream; });
}
}
}  // namespace fusegraph::c
