#ifndef FUSEGRAPH_BACKEND_DEVICE_H_
#define FUSEGRAPH_BACKEND_DEVICE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "fusegraph/backend/binding.h"
#include "fusegraph/backend/buffer.h"
#include "fusegraph/backend/executable.h"
#include "fusegraph/backend/family.h"
#include "fusegraph/backend/instance.h"
#include "fusegraph/backend/stream.h"
#include "fusegraph/graph/array.h"
#include "fusegraph/graph/graph.h"
#include "fusegraph/graph/tensor_spec.h"
#include "fusegraph/planner/plan.h"
#include "fusegraph/planner/target.h"

namespace fusegraph {
namespace backend {
struct Internals;
}

// Compiled kernels are kept on disk, so that the next process need not compile them again.
struct KernelCacheOptions {
  bool enabled = true;

  // If empty, $FUSEGRAPH_KERNEL_CACHE (which may be "off"), or else fusegraph/kernels in the user's
  // cache folder. One that other users can write is not used.
  std::string directory;

  // Past this, the entries that were used longest ago are removed.
  int64_t max_bytes = int64_t{1} << 30;
};

struct CpuOptions {
  // Counting the caller's. 0 means one for each core that the process may use.
  int threads = 0;

  // The CPU compiles nothing, and keeps only what tuning finds.
  KernelCacheOptions cache;
};

struct CudaOptions {
  // For compiled kernels, and for what tuning finds.
  KernelCacheOptions cache;

  // If false, the device opens without NVRTC, which saved executables do not need.
  bool needs_compiler = true;
};

// Where plans run. Cheap to copy and safe to share between threads. Whatever it makes keeps it
// alive, and no call changes the calling thread's current CUDA device.
class Device {
 public:
  // The first GPU if one can be used, else the CPU; `description()` says which, and why.
  static absl::StatusOr<Device> Default();

  // Each call makes a device with a thread pool of its own.
  static absl::StatusOr<Device> Cpu(const CpuOptions& options = {});

  // Uses the GPU's primary context, as the CUDA runtime does. kUnavailable if there is no GPU.
  static absl::StatusOr<Device> Cuda(int ordinal = 0, const CudaOptions& options = {});

  // The calling thread's GPU, as `cudaGetDevice` gives it.
  static int CurrentCudaOrdinal();

  DeviceKind kind() const { return target().kind; }

  // What to give `MakePlan`.
  const Target& target() const;

  // For people; the wording may change.
  const std::string& description() const;

  // Uninitialised, and aligned for any use. kResourceExhausted if there is not enough memory.
  absl::StatusOr<Buffer> Allocate(int64_t size_bytes) const;

  // The caller's own allocation as a buffer, to serve as a workspace for one. It is never freed,
  // and must outlive the work that uses it. Refuses memory that this device cannot reach.
  absl::StatusOr<Buffer> Wrap(void* data, int64_t size_bytes) const;

  // A new buffer with `array`'s elements, dense and row-major.
  absl::StatusOr<Buffer> Upload(const Array& array) const;

  // The same, laid out as `spec` says, whose dtype and dims must be the array's. Element 0 lies
  // `spec.origin_bytes()` into the buffer.
  absl::StatusOr<Buffer> Upload(const Array& array, const TensorSpec& spec) const;

  // The tensor that lies in `from` as `spec` says, once `stream`'s work is done. Empty strides
  // mean row-major.
  absl::StatusOr<Array> Download(const Memory& from, const TensorSpec& spec,
                                 Stream stream = {}) const;

  // Between host bytes and the start of device memory, in stream order. Both wait for the copy.
  absl::Status Write(absl::Span<const std::byte> from, const Memory& to, Stream stream = {}) const;
  absl::Status Read(const Memory& from, absl::Span<std::byte> to, Stream stream = {}) const;

  // Within the device, between bytes that do not overlap. Does not wait.
  absl::Status Copy(const Memory& from, const Memory& to, int64_t size_bytes,
                    Stream stream = {}) const;

  // Waits for `stream`, and reports any failure of its work, as `Download` and `Read` do too. Where
  // threads launch on one stream, each is told of its own indices that were out of range.
  absl::Status Synchronize(Stream stream = {}) const;

  // `plan` must have been made for a target of this device's kind. Folds its constants, and
  // plans again if that was another GPU or count of threads, and around whatever a library refuses:
  // `Executable::plan()` is what will run.
  absl::StatusOr<Executable> Compile(const Plan& plan) const;

  // For a graph with named dims. It compiles no plan until one is needed.
  absl::StatusOr<Family> CompileFamily(const Graph& graph, const FamilyOptions& options = {}) const;

  // `MakePlan`, `Compile` and `Executable::Instantiate` in one.
  absl::StatusOr<Instance> Instantiate(const Graph& graph, const InstanceOptions& options = {},
                                       const PlanOptions& plan_options = {}) const;

  // `Instantiate` and `Instance::Run` in one: from arrays to arrays. To run a graph again, keep an
  // instance, which saves compiling. Named dims get their sizes from the inputs.
  absl::StatusOr<NamedArrays> Run(const Graph& graph, const NamedArrays& inputs,
                                  const InstanceOptions& options = {},
                                  const PlanOptions& plan_options = {}) const;

 private:
  friend class Executable;
  friend struct backend::Internals;
  struct State;
  explicit Device(std::shared_ptr<State> state);

  absl::StatusOr<void*> LocateBytes(const Memory& memory, int64_t count, bool written) const;

  std::shared_ptr<State> state_;
};

}  // namespace fusegraph

#endif  // FUSEGRAPH_BACKEND_DEVICE_H_
