#ifndef FUSEGRAPH_BACKEND_CUDA_DRIVER_DRIVER_H_
#define FUSEGRAPH_BACKEND_CUDA_DRIVER_DRIVER_H_

// The CUDA driver, which is loaded on first use so that one build also runs where there is none.

#include <cuda.h>
#include <cudaTypedefs.h>

#include <algorithm>
#include <memory>
#include <source_location>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace fusegraph::cuda {

// As 1000 * major + 10 * minor. NVRTC has `--minimal` from 12.4 on, and a driver runs the machine
// code of no later major version than its own.
inline constexpr int kOldestCuda = std::max(12040, CUDA_VERSION / 1000 * 1000);

// "12.4" for 12040.
std::string VersionText(int version);

// Each with the version of its signature, so that newer toolkits and drivers change nothing.
#define FUSEGRAPH_DRIVER_FUNCTIONS(X)       \
  X(CtxGetCurrent, 4000)                    \
  X(CtxGetDevice, 2000)                     \
  X(CtxGetId, 12000)                        \
  X(CtxPopCurrent, 4000)                    \
  X(CtxPushCurrent, 4000)                   \
  X(DeviceGet, 2000)                        \
  X(DeviceGetAttribute, 2000)               \
  X(DeviceGetCount, 2000)                   \
  X(DeviceGetName, 2000)                    \
  X(DevicePrimaryCtxRetain, 7000)           \
  X(EventCreate, 2000)                      \
  X(EventDestroy, 4000)                     \
  X(EventElapsedTime, 2000)                 \
  X(EventRecord, 2000)                      \
  X(FuncGetAttribute, 2020)                 \
  X(FuncGetParamInfo, 12040)                \
  X(FuncSetAttribute, 9000)                 \
  X(GetErrorName, 6000)                     \
  X(GetErrorString, 6000)                   \
  X(GraphAddDependencies, 12030)            \
  X(GraphAddEmptyNode, 10000)               \
  X(GraphAddEventRecordNode, 11010)         \
  X(GraphAddKernelNode, 12000)              \
  X(GraphAddMemsetNode, 10000)              \
  X(GraphAddNode, 12030)                    \
  X(GraphConditionalHandleCreate, 12030)    \
  X(GraphCreate, 10000)                     \
  X(GraphDestroy, 10000)                    \
  X(GraphExecDestroy, 10000)                \
  X(GraphExecKernelNodeSetParams, 12000)    \
  X(GraphGetEdges, 12030)                   \
  X(GraphGetNodes, 10000)                   \
  X(GraphInstantiateWithFlags, 11040)       \
  X(GraphKernelNodeGetAttribute, 11000)     \
  X(GraphKernelNodeGetParams, 12000)        \
  X(GraphKernelNodeSetAttribute, 11000)     \
  X(GraphLaunch, 10000)                     \
  X(GraphMemsetNodeGetParams, 10000)        \
  X(GraphNodeGetType, 10000)                \
  X(GraphNodeSetEnabled, 11060)             \
  X(GraphUpload, 11010)                     \
  X(Init, 2000)                             \
  X(LaunchKernel, 4000)                     \
  X(LaunchKernelEx, 11060)                  \
  X(MemAddressFree, 10020)                  \
  X(MemAddressReserve, 10020)               \
  X(MemAlloc, 3020)                         \
  X(MemFree, 3020)                          \
  X(MemFreeHost, 2000)                      \
  X(MemGetInfo, 3020)                       \
  X(MemHostAlloc, 2020)                     \
  X(Memcpy2DAsync, 3020)                    \
  X(MemcpyAsync, 4000)                      \
  X(MemsetD16Async, 3020)                   \
  X(MemsetD32Async, 3020)                   \
  X(MemsetD8Async, 3020)                    \
  X(ModuleGetFunction, 2000)                \
  X(ModuleLoadData, 2000)                   \
  X(ModuleUnload, 2000)                     \
  X(PointerGetAttributes, 7000)             \
  X(StreamBeginCapture, 10010)              \
  X(StreamCreate, 2000)                     \
  X(StreamDestroy, 4000)                    \
  X(StreamEndCapture, 10000)                \
  X(StreamGetCaptureInfo, 12030)            \
  X(StreamGetId, 12000)                     \
  X(StreamIsCapturing, 10000)               \
  X(StreamSynchronize, 2000)                \
  X(StreamUpdateCaptureDependencies, 12030) \
  X(StreamWaitEvent, 3020)                  \
  X(TensorMapEncodeIm2col, 12000)           \
  X(TensorMapEncodeTiled, 12000)            \
  X(ThreadExchangeStreamCaptureMode, 10010)

struct Driver {
#define FUSEGRAPH_DECLARE(name, version) PFN_cu##name##_v##version name;
  FUSEGRAPH_DRIVER_FUNCTIONS(FUSEGRAPH_DECLARE)  // NOLINT(readability-identifier-naming)
#undef FUSEGRAPH_DECLARE
};

// Loads and initialises the driver. kUnavailable, with the reason, if there is none or no GPU.
absl::Status LoadDriver();

// Whether this process was forked from one that had loaded the driver. CUDA does not survive that,
// so `LoadDriver` then fails, as does every function of `Cu()`. Nothing of the GPU's is to be
// released there, and no lock taken for it, which a thread of the parent may have held.
bool IsForkedChild();

// Requires that `LoadDriver` succeeded.
const Driver& Cu();

// The same table, for tests that count calls or make them fail. Nothing may use it meanwhile.
Driver& DriverForTesting();

// A function that the list above lacks, such as ("cuMemAllocHost", 3020); null if unknown.
void* FindDriverFunction(const char* name, int version);

// kResourceExhausted, with what to do about it.
absl::Status OutOfGpuMemory(std::string_view what);

absl::Status Check(CUresult result, std::source_location where = std::source_location::current());

inline CUdeviceptr AddressOf(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }
inline void* PointerTo(CUdeviceptr address) { return reinterpret_cast<void*>(address); }

// These are destroyed while their context is current.
struct DestroyInDriver {
  void operator()(CUevent event) const { Cu().EventDestroy(event); }
  void operator()(CUgraph graph) const { Cu().GraphDestroy(graph); }
  void operator()(CUgraphExec graph) const { Cu().GraphExecDestroy(graph); }
  void operator()(CUstream stream) const { Cu().StreamDestroy(stream); }
};
using OwnedEvent = std::unique_ptr<CUevent_st, DestroyInDriver>;
using OwnedGraph = std::unique_ptr<CUgraph_st, DestroyInDriver>;
using OwnedGraphExec = std::unique_ptr<CUgraphExec_st, DestroyInDriver>;
using OwnedStream = std::unique_ptr<CUstream_st, DestroyInDriver>;

// Makes a context current for a scope, and leaves the caller's as it was. Within it a thread may
// allocate, free and wait without breaking a capture that the program has under way.
class ContextScope {
 public:
  explicit ContextScope(CUcontext context);
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope();

 private:
  bool pushed_ = false;
  CUstreamCaptureMode other_mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

}  // namespace fusegraph::cuda

#endif  // FUSEGRAPH_BACKEND_CUDA_DRIVER_DRIVER_H_
