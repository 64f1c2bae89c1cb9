#include "fusegraph/backend/cuda/cuda_backend.h"

#include <algorithm>
#include <iterator>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "fusegraph/backend/cuda/compile.h"
#include "fusegraph/backend/cuda/driver/compiler.h"
#include "fusegraph/backend/cuda/driver/nvtx.h"
#include "fusegraph/backend/cuda/driver/per_gpu.h"
#include "fusegraph/backend/cuda/libraries/libraries.h"
#include "fusegraph/backend/cuda/runtime/kernels.h"
#include "fusegraph/backend/cuda/runtime/runner.h"
#include "fusegraph/planner/gpu_traits.h"
#include "fusegraph/planner/program/program.h"

namespace fusegraph::cuda {
namespace {

class CudaModule final : public backend::Module {
 public:
  CudaModule(const Gpu& gpu, const backend::LaunchPlan& plan, std::unique_ptr<Kernels> kernels,
             std::unique_ptr<Conditionals> conditionals, backend::PreparedCalls calls)
      : gpu_(gpu),
        plan_(plan),
        kernels_(std::move(kernels)),
        conditionals_(std::move(conditionals)),
        calls_(std::move(calls)) {
    for (size_t step = 0; step < plan.steps.size(); ++step) {
      const backend::LaunchStep::Work& work = plan.steps[step].work;
      std::unique_ptr<Launcher>& launcher = launchers_.emplace_back();
      if (const auto* kernel = std::get_if<backend::CudaKernel>(&work)) {
        launcher = NewKernelLauncher(gpu, *kernels_, *kernel);
      } else if (const auto* call = std::get_if<planner::LibraryCall>(&work)) {
        launcher = NewLibraryLauncher(static_cast<const StagedCall&>(*calls_[step]), *call);
      }
    }
  }

  absl::StatusOr<std::unique_ptr<backend::Runner>> NewRunner(
      backend::Addresses addresses, const backend::RunnerOptions& options) const override {
    const NvtxRange range("fusegraph: instantiate");
    return cuda::NewRunner(gpu_, plan_, launchers_, conditionals_.get(), addresses, options);
  }

 private:
  const Gpu& gpu_;
  const backend::LaunchPlan& plan_;
  const std::unique_ptr<Kernels> kernels_;
  const std::unique_ptr<Conditionals> conditionals_;
  const backend::PreparedCalls calls_;
  std::vector<std::unique_ptr<Launcher>> launchers_;
};

class CudaBackend final : public backend::Backend {
 public:
  CudaBackend(int ordinal, base::DiskCache cache) : ordinal_(ordinal), cache_(std::move(cache)) {}
  CudaBackend(const CudaBackend&) = delete;
  CudaBackend& operator=(const CudaBackend&) = delete;

  // The context stays retained, as under the CUDA runtime: making it anew takes a second.
  ~CudaBackend() override {
    if (gpu_.own_stream == nullptr) return;
    const ContextScope scope(gpu_.context);
    Cu().StreamDestroy(gpu_.own_stream);
  }

  absl::Status Open(bool needs_compiler) {
    CUdevice device = 0;
    char name[256] = {};
    ABSL_RETURN_IF_ERROR(Check(Cu().DeviceGet(&device, ordinal_)));
    ABSL_RETURN_IF_ERROR(Check(Cu().DeviceGetName(name, std::size(name), device)));
    const auto attribute = [&](CUdevice_attribute which) {
      int value = 0;
      Cu().DeviceGetAttribute(&value, which, device);
      return value;
    };
    gpu_.compute_capability = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                              attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
    target_ = Target::Cuda(gpu_.compute_capability);
    description_ = absl::StrCat(name, " (CUDA device ", ordinal_, ", ", target_.name(), ")");
    if (gpu_.compute_capability < planner::GpuTraits::kOldest) {
      return absl::UnavailableError(
          absl::StrCat(description_, " is older than sm_", planner::GpuTraits::kOldest));
    }
    if (needs_compiler) {
      ABSL_RETURN_IF_ERROR(LoadCompiler(gpu_.compute_capability));
    }
    target_.processors = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
    target_.cache_bytes = attribute(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
    // Two transfers a clock, of which a copy reaches about nine tenths.
    const double peak = 2e3 * attribute(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE) *
                        attribute(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH) / 8;
    if (peak > 0) target_.bytes_per_second = 0.9 * peak;

    ABSL_RETURN_IF_ERROR(Check(Cu().DevicePrimaryCtxRetain(&gpu_.context, device)));
    const ContextScope scope(gpu_.context);
    ABSL_RETURN_IF_ERROR(Check(Cu().StreamCreate(&gpu_.own_stream, CU_STREAM_NON_BLOCKING)));
    const std::string model = absl::StrCat(name, " with ", target_.processors, " processors");
    libraries_ = std::make_unique<Libraries>(
        LibraryHost{.context = gpu_.context,
                    .stream = gpu_.own_stream,
                    .gpu = model,
                    .compute_capability = gpu_.compute_capability,
                    .under_mps = attribute(CU_DEVICE_ATTRIBUTE_MPS_ENABLED) != 0,
                    .cache = cache_});
    return absl::OkStatus();
  }

  const Target& target() const override { return target_; }
  std::string description() const override { return description_; }
  int ordinal() const override { return ordinal_; }

  absl::StatusOr<void*> Allocate(int64_t size_bytes) override {
    const ContextScope scope(gpu_.context);
    CUdeviceptr address = 0;
    const CUresult result = Cu().MemAlloc(&address, size_bytes);
    if (result == CUDA_ERROR_OUT_OF_MEMORY) {
      size_t free = 0;
      size_t total = 0;
      Cu().MemGetInfo(&free, &total);
      return OutOfGpuMemory(absl::StrCat(size_bytes, " bytes on ", description_, ", where ", free,
                                         " of ", total, " are free"));
    }
    ABSL_RETURN_IF_ERROR(Check(result));
    return PointerTo(address);
  }

  void Free(void* data) override {
    const ContextScope scope(gpu_.context);
    FreeDeviceMemory(data);
  }

  absl::StatusOr<void*> AllocateMapped(int64_t size_bytes) override {
    const ContextScope scope(gpu_.context);
    void* data = nullptr;
    ABSL_RETURN_IF_ERROR(Check(Cu().MemHostAlloc(&data, size_bytes, CU_MEMHOSTALLOC_DEVICEMAP)));
    return data;
  }

  void FreeMapped(void* data) override {
    if (IsForkedChild()) return;
    const ContextScope scope(gpu_.context);
    const absl::WriterMutexLock no_captures(CaptureMutex());
    Cu().MemFreeHost(data);
  }

  bool HasLostMappedMemory() const override { return IsForkedChild(); }

  absl::Status CheckReachable(const void* data, int64_t) const override {
    if (IsForkedChild()) return absl::OkStatus();  // The fault is not the memory's.
    const ContextScope scope(gpu_.context);
    unsigned type = 0;
    unsigned managed = 0;
    int owner = 0;
    CUdeviceptr reservation = 0;  // A graph's own allocations are reserved but not yet mapped.
    CUpointer_attribute asked[] = {
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR};
    void* answers[] = {&type, &managed, &owner, &reservation};
    ABSL_RETURN_IF_ERROR(
        Check(Cu().PointerGetAttributes(std::size(asked), asked, answers, AddressOf(data))));
    if (type == 0 && reservation == 0) {
      return absl::InvalidArgumentError(
          absl::StrCat("it is host memory, not on CUDA device ", ordinal_));
    }
    if (type == CU_MEMORYTYPE_DEVICE && managed == 0 && owner != ordinal_) {
      return absl::InvalidArgumentError(
          absl::StrCat("it is on CUDA device ", owner, ", not ", ordinal_));
    }
    return absl::OkStatus();
  }

  absl::Status Copy(const void* from, void* to, int64_t size_bytes, Stream stream) override {
    const ContextScope scope(gpu_.context);
    return Check(
        Cu().MemcpyAsync(AddressOf(to), AddressOf(from), size_bytes, gpu_.Resolve(stream)));
  }

  // Unlike a copy, a fill carries its value along, so it may be captured and needs no host memory.
  absl::Status WriteWords(absl::Span<const uint64_t> words, void* to, Stream stream) override {
    const ContextScope scope(gpu_.context);
    for (size_t half = 0; half < 2 * words.size(); ++half) {
      const auto value = static_cast<uint32_t>(words[half / 2] >> half % 2 * 32);
      ABSL_RETURN_IF_ERROR(
          Check(Cu().MemsetD32Async(AddressOf(to) + 4 * half, value, 1, gpu_.Resolve(stream))));
    }
    return absl::OkStatus();
  }

  absl::Status Synchronize(Stream stream) override {
    const ContextScope scope(gpu_.context);
    return Check(Cu().StreamSynchronize(gpu_.Resolve(stream)));
  }

  absl::StatusOr<std::shared_ptr<void>> NewStream() override {
    const ContextScope scope(gpu_.context);
    CUstream stream = nullptr;
    ABSL_RETURN_IF_ERROR(Check(Cu().StreamCreate(&stream, CU_STREAM_NON_BLOCKING)));
    return std::shared_ptr<void>(stream, [context = gpu_.context](CUstream done) {
      if (IsForkedChild()) return;
      const ContextScope current(context);
      Cu().StreamDestroy(done);
    });
  }

  absl::StatusOr<bool> IsCapturing(Stream stream) override {
    const ContextScope scope(gpu_.context);
    return gpu_.IsCapturing(stream);
  }

  std::vector<absl::StatusOr<std::shared_ptr<const backend::PreparedCall>>> Prepare(
      backend::LibraryCalls calls, absl::Span<const planner::BufferInfo> buffers) override {
    if (IsForkedChild()) return {calls.size(), LoadDriver()};
    const NvtxRange range("fusegraph: prepare library calls");
    return libraries_->Prepare(calls, buffers);
  }

  absl::StatusOr<backend::LaunchPlan> Compile(const planner::Program& program) override {
    if (IsForkedChild()) return LoadDriver();
    const NvtxRange range("fusegraph: compile");
    return CompileProgram(program, cache_);
  }

  absl::StatusOr<std::unique_ptr<backend::Module>> Load(const backend::LaunchPlan& plan,
                                                        backend::PreparedCalls calls) override {
    ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Kernels> kernels, Kernels::Load(plan, gpu_));
    std::unique_ptr<Conditionals> conditionals;
    const auto is_control = [](const backend::LaunchStep& step) {
      return std::holds_alternative<planner::Control>(step.work);
    };
    if (std::ranges::any_of(plan.steps, is_control)) {
      ABSL_ASSIGN_OR_RETURN(conditionals, Conditionals::Load(gpu_));
    }
    return std::make_unique<CudaModule>(gpu_, plan, std::move(kernels), std::move(conditionals),
                                        std::move(calls));
  }

 private:
  const int ordinal_;
  const base::DiskCache cache_;
  Gpu gpu_;
  Target target_;
  std::string description_;
  std::unique_ptr<Libraries> libraries_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<backend::Backend>> NewBackend(int ordinal,
                                                             const base::DiskCache& cache,
                                                             bool needs_compiler) {
  ABSL_RETURN_IF_ERROR(LoadDriver());
  int count = 0;
  ABSL_RETURN_IF_ERROR(Check(Cu().DeviceGetCount(&count)));
  if (ordinal < 0 || ordinal >= count) {
    return absl::UnavailableError(
        absl::StrCat("there is no CUDA device ", ordinal, " among ", count));
  }
  auto backend = std::make_shared<CudaBackend>(ordinal, cache);
  ABSL_RETURN_IF_ERROR(backend->Open(needs_compiler));
  return backend;
}

int CurrentOrdinal() {
  CUdevice device = 0;
  return LoadDriver().ok() && Cu().CtxGetDevice(&device) == CUDA_SUCCESS ? device : 0;
}

absl::StatusOr<backend::LaunchPlan> CompileWithoutGpu(const Plan& plan,
                                                      const base::DiskCache& cache) {
  if (plan.target().kind != DeviceKind::kCuda)
    return absl::InvalidArgumentError("the plan is not for CUDA");
  return CompileProgram(planner::ProgramOf(plan), cache);
}

}  // namespace fusegraph::cuda
