#ifndef FUSEGRAPH_C_RUNTIME_H_
#define FUSEGRAPH_C_RUNTIME_H_

// Compiling and launching. Devices, buffers and executables are safe to share between threads, and
// an instance serves one thread at a time.

#include "fusegraph/c/graph.h"
#include "fusegraph/c/types.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct fgDevice* fgDevice_t;

typedef int32_t fgDeviceKind_t;
enum {
  FG_DEVICE_DEFAULT = 0,  // The GPU if it can be used, else the CPU.
  FG_DEVICE_CPU = 1,
  FG_DEVICE_CUDA = 2,
};

typedef struct {
  size_t size;
  fgDeviceKind_t kind;
  int32_t ordinal;  // Of the GPU.
  int32_t threads;  // On the CPU. 0 means one for each core.

  // As `KernelCacheOptions` in backend/device.h. A null directory is the usual one.
  bool use_cache;
  const char* cache_directory;

  // If false, a GPU opens without NVRTC, which saved executables do not need.
  bool needs_compiler;
} fgDeviceOptions_t;

// clang-format off
#define FG_DEVICE_OPTIONS_INIT \
  {FG_SIZE_THROUGH_(fgDeviceOptions_t, needs_compiler), FG_DEVICE_DEFAULT, 0, 0, true, NULL, true}
// clang-format on

fgStatus_t fgCreateDevice(const fgDeviceOptions_t* options, fgDevice_t* device);
fgStatus_t fgDestroyDevice(fgDevice_t device);
fgStatus_t fgGetDeviceKind(fgDevice_t device, fgDeviceKind_t* kind);

// For people. It lives as long as the device.
fgStatus_t fgGetDeviceDescription(fgDevice_t device, const char** description);

// Memory on a device, for programs that have no allocator of their own for it.
typedef struct fgBuffer* fgBuffer_t;

// `data` gets its address on the device. Destroying it waits for work in flight.
fgStatus_t fgCreateBuffer(fgDevice_t device, size_t size_bytes, fgBuffer_t* buffer, void** data);
fgStatus_t fgDestroyBuffer(fgBuffer_t buffer);

// The same on the host, where it is pinned for a GPU, which copies it faster and asynchronously.
fgStatus_t fgCreateHostBuffer(fgDevice_t device, size_t size_bytes, fgBuffer_t* buffer,
                              void** data);

// For programs that have no CUDA runtime. `stream` gets a `cudaStream_t` that waits for no other,
// or null on the CPU.
typedef struct fgStream* fgStream_t;
fgStatus_t fgCreateStream(fgDevice_t device, fgStream_t* owner, void** stream);
fgStatus_t fgDestroyStream(fgStream_t owner);

// From the host to the device, and back. Both copy in stream order, and wait.
fgStatus_t fgWrite(fgDevice_t device, void* to, const void* from, size_t size_bytes, void* stream);
fgStatus_t fgRead(fgDevice_t device, void* to, const void* from, size_t size_bytes, void* stream);

// Between bytes that do not overlap, each on the host or, if `device` is a GPU, on any GPU. It only
// enqueues, so both must last until `fgSynchronize` or `fgWait`.
fgStatus_t fgCopy(fgDevice_t device, void* to, const void* from, size_t size_bytes, void* stream);
fgStatus_t fgSynchronize(fgDevice_t device, void* stream);

// A graph's kernels and weights on a device, for every size of its named dims: a `Family`, as in
// backend/family.h.
typedef struct fgExecutable* fgExecutable_t;

// With named dims, each bucket of sizes is compiled when it is first needed.
fgStatus_t fgCompile(fgDevice_t device, fgGraph_t graph, const fgPlanOptions_t* options,
                     fgExecutable_t* executable);
fgStatus_t fgDestroyExecutable(fgExecutable_t executable);

// Compiles or loads every bucket now, in parallel. It refuses more than 1,024.
fgStatus_t fgPrepareAll(fgExecutable_t executable);

// Gives each of `sizes`, in order, the largest size in their bucket, which its plan is made for.
fgStatus_t fgGetBucket(fgExecutable_t executable, fgSizes_t sizes, int64_t* largest);

// A saved executable holds machine code, and is to be trusted as a program is.
fgStatus_t fgLoadExecutable(fgDevice_t device, const char* path, fgExecutable_t* executable);

// With the plans that it has compiled so far.
fgStatus_t fgSaveExecutable(fgExecutable_t executable, const char* path);

// Compiles every plan for a `target` such as "cpu" or "sm_90", which need not be there.
fgStatus_t fgSaveForTarget(fgGraph_t graph, const char* target, const fgPlanOptions_t* options,
                           const char* path);

// Each makes a handle for the caller to destroy. The plan is the one that runs at these sizes.
fgStatus_t fgGetExecutableGraph(fgExecutable_t executable, fgGraph_t* graph);
fgStatus_t fgGetExecutablePlan(fgExecutable_t executable, fgSizes_t sizes, fgPlan_t* plan);

// A launchable copy of an executable, with a workspace and a random state.
typedef struct fgInstance* fgInstance_t;

// As `InstanceOptions` in backend/instance.h.
typedef struct {
  size_t size;
  uint64_t seed;
  void* workspace;  // Null for one of the instance's own.
  size_t workspace_bytes;
  bool advance_step;
  bool use_cuda_graph;
  bool wait_for_index_checks;
} fgInstanceOptions_t;

// clang-format off
#define FG_INSTANCE_OPTIONS_INIT \
  {FG_SIZE_THROUGH_(fgInstanceOptions_t, wait_for_index_checks), 0, NULL, 0, true, true, false}
// clang-format on

fgStatus_t fgCreateInstance(fgExecutable_t executable, const fgInstanceOptions_t* options,
                            fgInstance_t* instance);

// Waits for work in flight.
fgStatus_t fgDestroyInstance(fgInstance_t instance);

// Does all the compiling and allocating that launches in the bucket of `sizes` will need.
fgStatus_t fgPrepare(fgInstance_t instance, fgSizes_t sizes);

// One argument's memory: {.name = "x", .data = x, .size_bytes = sizeof x}, or
// {.name = "x", .dl_tensor = &x}.
typedef struct {
  const char* name;  // If null, `slot` says which, and saves looking it up.
  int32_t slot;

  const void* dl_tensor;  // A `DLTensor` with the argument's dtype, dims and strides. If null:
  const void* data;       // Writable, unless the argument is only read.
  size_t size_bytes;
  size_t origin_bytes;  // Where element 0 lies in those.
} fgBinding_t;

// Every argument must be bound once. With FG_NO_SIZES, named dims get their sizes from the inputs
// that are DLPack tensors. On a GPU this only enqueues, once the sizes are prepared.
fgStatus_t fgLaunch(fgInstance_t instance, const fgBinding_t* bindings, size_t count,
                    fgSizes_t sizes, void* stream);

// Waits for `stream`, and reports what went wrong in this instance's launches.
fgStatus_t fgWait(fgInstance_t instance, void* stream);

// The dims that the last launch gave an output, of which there are FG_MAX_RANK at most. Where they
// depend on data it first does as `fgWait`, and the output lies densely at the start of its memory.
fgStatus_t fgGetOutputDims(fgInstance_t instance, const char* name, int64_t* dims, int32_t* rank,
                           void* stream);

// All that a Philox dropout mask depends on at run time.
fgStatus_t fgGetRandomState(fgInstance_t instance, uint64_t* seed, uint64_t* step, void* stream);
fgStatus_t fgSetRandomState(fgInstance_t instance, uint64_t seed, uint64_t step, void* stream);

#ifdef __cplusplus
}
#endif

#endif  // FUSEGRAPH_C_RUNTIME_H_
