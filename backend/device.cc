#include "fusegraph/backend/device.h"

#include <new>
#include <utility>
#include <vector>

#include "absl/log/log.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "fusegraph/backend/cpu/cpu_backend.h"
#include "fusegraph/backend/cuda/cuda_backend.h"
#include "fusegraph/backend/negotiation.h"
#include "fusegraph/backend/runtime/host_layout.h"
#include "fusegraph/backend/state.h"
#include "fusegraph/base/host_memory.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/planner/program/program.h"

namespace fusegraph {
namespace {

using backend::BindingTable;

constexpr int kMaxThreads = 4096;

TensorSpec RawBytes(std::string name, int64_t count) {
  return {std::move(name), DType::kU8, {count}, {1}};
}

absl::StatusOr<base::DiskCache> OpenCache(const KernelCacheOptions& options) {
  if (options.max_bytes < 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("the cache's max_bytes must be at least 0, not ", options.max_bytes));
  }
  if (!options.enabled) return base::DiskCache();
  return base::DiskCache(
      options.directory.empty() ? base::DiskCache::DefaultFolder() : options.directory,
      options.max_bytes);
}

}  // namespace

Device::Device(std::shared_ptr<State> state) : state_(std::move(state)) {}

absl::StatusOr<Device> Device::Default() {
  absl::StatusOr<Device> gpu = Cuda();
  if (!absl::IsUnavailable(gpu.status()) && !absl::IsResourceExhausted(gpu.status())) return gpu;
  ABSL_ASSIGN_OR_RETURN(Device cpu, Cpu());
  absl::StrAppend(&cpu.state_->description, " (no GPU: ", gpu.status().message(), ")");
  return cpu;
}

absl::StatusOr<Device> Device::Cpu(const CpuOptions& options) {
  if (options.threads < 0 || options.threads > kMaxThreads) {
    return absl::InvalidArgumentError(
        absl::StrCat("threads must be from 0 to ", kMaxThreads, ", not ", options.threads));
  }
  ABSL_ASSIGN_OR_RETURN(const base::DiskCache cache, OpenCache(options.cache));
  const std::shared_ptr<backend::Backend> backend = cpu::NewBackend(options.threads);
  return Device(std::make_shared<State>(backend, backend->description(), cache));
}

absl::StatusOr<Device> Device::Cuda(int ordinal, const CudaOptions& options) {
  ABSL_ASSIGN_OR_RETURN(const base::DiskCache cache, OpenCache(options.cache));
  ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<backend::Backend> backend,
                        cuda::NewBackend(ordinal, cache, options.needs_compiler));
  return Device(std::make_shared<State>(backend, backend->description(), cache));
}

int Device::CurrentCudaOrdinal() { return cuda::CurrentOrdinal(); }

const Target& Device::target() const { return state_->backend->target(); }

const std::string& Device::description() const { return state_->description; }

absl::StatusOr<Buffer> Device::Allocate(int64_t size_bytes) const {
  if (size_bytes < 0)
    return absl::InvalidArgumentError(absl::StrCat("cannot allocate ", size_bytes, " bytes"));
  if (size_bytes == 0) return Buffer();
  ABSL_ASSIGN_OR_RETURN(void* data, state_->backend->Allocate(size_bytes));
  const auto free = [backend = state_->backend](void* freed) { backend->Free(freed); };
  return Buffer({data, free}, size_bytes, state_->backend.get());
}

absl::StatusOr<Buffer> Device::Wrap(void* data, int64_t size_bytes) const {
  if (size_bytes < 0) {
    return absl::InvalidArgumentError(absl::StrCat("cannot wrap ", size_bytes, " bytes"));
  }
  if (size_bytes == 0) return Buffer();
  if (data == nullptr) return absl::InvalidArgumentError("cannot wrap a null pointer");
  if (const absl::Status reach = state_->backend->CheckReachable(data, size_bytes); !reach.ok()) {
    return absl::Status(reach.code(), absl::StrCat("cannot wrap this memory: ", reach.message()));
  }
  // It points at `data`, but what it keeps alive is the back end.
  return Buffer(std::shared_ptr<void>(state_->backend, data), size_bytes, state_->backend.get());
}

absl::StatusOr<Buffer> Device::Upload(const Array& array) const {
  return Upload(array, {.dtype = array.dtype(), .dims = array.dims()});
}

absl::StatusOr<Buffer> Device::Upload(const Array& array, const TensorSpec& spec) const {
  ABSL_ASSIGN_OR_RETURN(TensorSpec laid_out, backend::WithStrides(spec));
  if (array.dtype() != spec.dtype || array.dims() != spec.dims) {
    return absl::InvalidArgumentError(absl::StrCat("the array for '", spec.name, "' must be ",
                                                   ir::Describe(spec.dtype, spec.dims), ", not ",
                                                   ir::Describe(array.dtype(), array.dims())));
  }
  ABSL_ASSIGN_OR_RETURN(Buffer buffer, Allocate(laid_out.size_bytes()));
  if (laid_out.strides == RowMajorStrides(spec.dims)) {
    ABSL_RETURN_IF_ERROR(Write(array.bytes(), buffer));
  } else {
    ABSL_ASSIGN_OR_RETURN(const std::vector<std::byte> span, backend::LayOut(array, laid_out));
    ABSL_RETURN_IF_ERROR(Write(span, buffer));
  }
  buffer.layout_hash_ = backend::LayoutHash(laid_out);
  if (buffer.size_bytes() > 0) buffer.contents_ = std::make_shared<TensorSpec>(std::move(laid_out));
  return buffer;
}

absl::StatusOr<Array> Device::Download(const Memory& from, const TensorSpec& spec,
                                       Stream stream) const {
  ABSL_ASSIGN_OR_RETURN(const TensorSpec laid_out, backend::WithStrides(spec));
  ABSL_ASSIGN_OR_RETURN(void* origin,
                        BindingTable::Locate(from, laid_out, false, *state_->backend));
  ABSL_ASSIGN_OR_RETURN(std::vector<std::byte> span, base::ZeroBytes(laid_out.size_bytes()));
  const void* lowest = static_cast<std::byte*>(origin) - laid_out.origin_bytes();
  ABSL_RETURN_IF_ERROR(Read({lowest, std::ssize(span)}, absl::MakeSpan(span), stream));
  return backend::ArrayIn(std::move(span), laid_out);
}

absl::StatusOr<void*> Device::LocateBytes(const Memory& memory, int64_t count, bool written) const {
  if (count < 0 || count > ir::kMaxInnerElements) {
    return absl::InvalidArgumentError(absl::StrCat("cannot copy ", count, " bytes"));
  }
  return BindingTable::Locate(memory.AsBytes(), RawBytes(written ? "to" : "from", count), written,
                              *state_->backend);
}

absl::Status Device::Write(absl::Span<const std::byte> from, const Memory& to,
                           Stream stream) const {
  ABSL_ASSIGN_OR_RETURN(void* address, LocateBytes(to, std::ssize(from), true));
  if (!from.empty()) {
    ABSL_RETURN_IF_ERROR(state_->backend->Copy(from.data(), address, std::ssize(from), stream));
  }
  return state_->backend->Synchronize(stream);
}

absl::Status Device::Read(const Memory& from, absl::Span<std::byte> to, Stream stream) const {
  ABSL_ASSIGN_OR_RETURN(void* address, LocateBytes(from, std::ssize(to), false));
  if (!to.empty()) {
    ABSL_RETURN_IF_ERROR(state_->backend->Copy(address, to.data(), std::ssize(to), stream));
  }
  return Synchronize(stream);
}

absl::Status Device::Copy(const Memory& from, const Memory& to, int64_t size_bytes,
                          Stream stream) const {
  ABSL_ASSIGN_OR_RETURN(void* source, LocateBytes(from, size_bytes, false));
  ABSL_ASSIGN_OR_RETURN(void* destination, LocateBytes(to, size_bytes, true));
  if (size_bytes == 0) return absl::OkStatus();
  if (std::abs(reinterpret_cast<intptr_t>(source) - reinterpret_cast<intptr_t>(destination)) <
      size_bytes) {
    return absl::InvalidArgumentError("the memory for 'from' overlaps that for 'to'");
  }
  return state_->backend->Copy(source, destination, size_bytes, stream);
}

absl::Status Device::Synchronize(Stream stream) const {
  ABSL_RETURN_IF_ERROR(state_->backend->Synchronize(stream));
  return state_->index_errors.Take(stream);
}

absl::StatusOr<Executable> Device::Compile(const Plan& plan) const try {
  if (plan.target().kind != kind()) {
    return absl::InvalidArgumentError(
        absl::StrCat("a plan for ", plan.target().name(), " cannot run on ", target().name()));
  }
  if (plan.target().compute_capability != target().compute_capability ||
      plan.target().processors != target().processors) {
    const planner::Program& foreign = planner::ProgramOf(plan);
    if (ir::IsPadded(ir::DagOf(foreign.graph))) {
      return absl::InvalidArgumentError(
          "a family's plan is for its device alone; compile the family again");
    }
    ABSL_ASSIGN_OR_RETURN(const Plan own, MakePlan(foreign.graph, target(), foreign.options));
    return Compile(own);
  }
  ABSL_RETURN_IF_ERROR(ir::VerifyConstants(ir::DagOf(planner::ProgramOf(plan).graph)));
  ABSL_ASSIGN_OR_RETURN(const backend::Agreement agreed,
                        backend::Negotiate(plan, *state_->backend));
  ABSL_ASSIGN_OR_RETURN(backend::LaunchPlan launch_plan,
                        state_->backend->Compile(planner::ProgramOf(agreed.plan)));
  return backend::Internals::Load(*this, agreed, std::move(launch_plan));
} catch (const std::bad_alloc&) {
  return base::OutOfHostMemory("compiling the plan");
}

absl::StatusOr<Executable> backend::Internals::Load(const Device& device, const Agreement& agreed,
                                                    LaunchPlan launch_plan) {
  auto loaded = std::make_shared<LoadedPlan>(std::move(launch_plan));
  const LaunchPlan& plan = loaded->launch_plan;
  for (int slot = 0; slot < std::ssize(plan.arguments); ++slot) {
    loaded->slots[plan.arguments[slot].name] = Slot{slot};
  }
  ABSL_ASSIGN_OR_RETURN(loaded->module, BackendOf(device).Load(plan, agreed.calls));
  ABSL_ASSIGN_OR_RETURN(loaded->constants, ConstantsOf(device).Acquire(device, plan, agreed.calls));
  VLOG(1) << "compiled " << plan.steps.size() << " steps for " << device.description();
  return Executable(std::make_shared<Executable::State>(device, agreed.plan, std::move(loaded)));
}

absl::StatusOr<Instance> Device::Instantiate(const Graph& graph, const InstanceOptions& options,
                                             const PlanOptions& plan_options) const {
  ABSL_ASSIGN_OR_RETURN(const Plan plan, MakePlan(graph, target(), plan_options));
  ABSL_ASSIGN_OR_RETURN(const Executable executable, Compile(plan));
  return executable.Instantiate(options);
}

absl::StatusOr<NamedArrays> Device::Run(const Graph& graph, const NamedArrays& inputs,
                                        const InstanceOptions& options,
                                        const PlanOptions& plan_options) const {
  Graph exact = graph;
  if (!graph.named_dims().empty()) {
    ABSL_ASSIGN_OR_RETURN(const Sizes sizes, graph.SizesOf(inputs));
    ABSL_ASSIGN_OR_RETURN(exact, graph.Specialize(sizes));
  }
  if (ir::IsSplit(ir::DagOf(exact))) {
    ABSL_ASSIGN_OR_RETURN(const Family family, CompileFamily(exact, {.plan = plan_options}));
    ABSL_ASSIGN_OR_RETURN(FamilyInstance instance, family.Instantiate(options));
    return instance.Run(inputs);
  }
  ABSL_ASSIGN_OR_RETURN(Instance instance, Instantiate(exact, options, plan_options));
  return instance.Run(inputs);
}

}  // namespace fusegraph
