#include "fusegraph/c/runtime.h"

#include <algorithm>
#include <memory>
#include <tuple>
#include <vector>

#include "dlpack/dlpack.h"
#include "fusegraph/backend/state.h"
#include "fusegraph/c/internal/handles.h"
#include "fusegraph/io/saved/saved.h"

struct fgBuffer : fusegraph::c::Handle<fgBuffer> {
  static constexpr char kType[] = "fgBuffer_t";

  fusegraph::Buffer buffer;
  std::shared_ptr<void> on_host;
};

struct fgStream : fusegraph::c::Handle<fgStream> {
  static constexpr char kType[] = "fgStream_t";

  std::shared_ptr<void> stream;
};

struct fgExecutable : fusegraph::c::Handle<fgExecutable> {
  static constexpr char kType[] = "fgExecutable_t";

  fusegraph::Device device;
  fusegraph::Family family;
};

struct fgInstance : fusegraph::c::Handle<fgInstance> {
  static constexpr char kType[] = "fgInstance_t";

  fusegraph::FamilyInstance instance;
  std::vector<fusegraph::Binding> bindings;  // Kept, so that a launch allocates nothing.
};

namespace fusegraph::c {
namespace {

Device DeviceFrom(const fgDeviceOptions_t* given) {
  const auto from = Complete<fgDeviceOptions_t>(given, FG_DEVICE_OPTIONS_INIT);
  const KernelCacheOptions cache{
      .enabled = from.use_cache,
      .directory = std::string(absl::NullSafeStringView(from.cache_directory))};
  if (from.kind < FG_DEVICE_DEFAULT || from.kind > FG_DEVICE_CUDA) {
    Refuse("kind cannot be ", from.kind);
  }
  if (from.kind != FG_DEVICE_CPU) {
    const absl::StatusOr<Device> gpu = Device::Cuda(from.ordinal, {cache, from.needs_compiler});
    const bool is_absent =
        absl::IsUnavailable(gpu.status()) || absl::IsResourceExhausted(gpu.status());
    if (from.kind == FG_DEVICE_CUDA || !is_absent) return gpu.value();
  }
  return Device::Cpu({from.threads, cache}).value();
}

int64_t ByteCount(size_t count, std::string_view name = "size_bytes") {
  if (count > PTRDIFF_MAX) Refuse(name, " cannot be ", count);
  return static_cast<int64_t>(count);
}

FamilyOptions FamilyOptionsFrom(const fgPlanOptions_t* given) {
  const auto from = Complete<fgPlanOptions_t>(given, FG_PLAN_OPTIONS_INIT);
  FamilyOptions options{.plan = PlanOptionsFrom(given)};
  for (const auto& [name, ends] : SpanOf(from.buckets, from.bucket_count, "buckets")) {
    options.buckets[NotNull(name, "a dim's name")] = DimsFrom(ends, "ends");
  }
  return options;
}

backend::Backend& BackendOf(fgDevice_t device) {
  return backend::Internals::BackendOf(Open(device, "device").device);
}

// A graph without named dims has one plan, whose errors should not wait for a launch.
fgExecutable Ready(const Device& device, const Family& family) {
  if (family.graph().named_dims().empty()) Check(family.Prepare({}));
  return {{}, device, family};
}

Binding BindingFrom(const fgBinding_t& from) {
  const Memory memory = from.dl_tensor != nullptr
                            ? Memory(*static_cast<const DLTensor*>(from.dl_tensor))
                            : Memory(const_cast<void*>(from.data), ByteCount(from.size_bytes))
                                  .At(ByteCount(from.origin_bytes, "origin_bytes"));
  if (from.name == nullptr) return {Slot{from.slot}, memory};
  return {from.name, memory};
}

}  // namespace
extern "C" {

fgStatus_t fgCreateDevice(const fgDeviceOptions_t* options, fgDevice_t* device) {
  return Create(__func__, device, [&] { return fgDevice{{}, DeviceFrom(options)}; });
}

fgStatus_t fgDestroyDevice(fgDevice_t device) { return Destroy(__func__, device); }

fgStatus_t fgGetDeviceKind(fgDevice_t device, fgDeviceKind_t* kind) {
  return Guard(__func__, [&] {
    const bool is_cpu = Open(device, "device").device.kind() == DeviceKind::kCpu;
    *NotNull(kind, "kind") = is_cpu ? FG_DEVICE_CPU : FG_DEVICE_CUDA;
  });
}

fgStatus_t fgGetDeviceDescription(fgDevice_t device, const char** description) {
  return Guard(__func__, [&] {
    *NotNull(description, "description") = Open(device, "device").device.description().c_str();
  });
}

fgStatus_t fgCreateBuffer(fgDevice_t device, size_t size_bytes, fgBuffer_t* buffer, void** data) {
  return Create(__func__, buffer, [&] {
    const Buffer made = Open(device, "device").device.Allocate(ByteCount(size_bytes)).value();
    *NotNull(data, "data") = made.data();
    return fgBuffer{{}, made};
  });
}

fgStatus_t fgDestroyBuffer(fgBuffer_t buffer) { return Destroy(__func__, buffer); }

fgStatus_t fgCreateHostBuffer(fgDevice_t device, size_t size_bytes, fgBuffer_t* buffer,
                              void** data) {
  return Create(__func__, buffer, [&] {
    void*& address = *NotNull(data, "data");
    address = BackendOf(device).AllocateMapped(std::max<int64_t>(ByteCount(size_bytes), 1)).value();
    const auto free = [owner = device->device](void* freed) {
      backend::Internals::BackendOf(owner).FreeMapped(freed);
    };
    return fgBuffer{.on_host = {address, free}};
  });
}

fgStatus_t fgCreateStream(fgDevice_t device, fgStream_t* owner, void** stream) {
  return Create(__func__, owner, [&] {
    const std::shared_ptr<void> made = BackendOf(device).NewStream().value();
    *NotNull(stream, "stream") = made.get();
    return fgStream{{}, made};
  });
}

fgStatus_t fgDestroyStream(fgStream_t owner) { return Destroy(__func__, owner); }

fgStatus_t fgWrite(fgDevice_t device, void* to, const void* from, size_t size_bytes, void* stream) {
  return Guard(__func__, [&] {
    const auto bytes = SpanOf(static_cast<const std::byte*>(from), size_bytes, "from");
    Check(Open(device, "device").device.Write(bytes, {to, std::ssize(bytes)}, Stream(stream)));
  });
}

fgStatus_t fgRead(fgDevice_t device, void* to, const void* from, size_t size_bytes, void* stream) {
  return Guard(__func__, [&] {
    if (size_bytes > 0) NotNull(to, "to");
    Check(Open(device, "device")
              .device.Read({from, ByteCount(size_bytes)}, {static_cast<std::byte*>(to), size_bytes},
                           Stream(stream)));
  });
}

fgStatus_t fgCopy(fgDevice_t device, void* to, const void* from, size_t size_bytes, void* stream) {
  return Guard(__func__, [&] {
    backend::Backend& backend = BackendOf(device);
    if (size_bytes == 0) return;
    Check(backend.Copy(NotNull(from, "from"), NotNull(to, "to"), ByteCount(size_bytes),
                       Stream(stream)));
  });
}

fgStatus_t fgSynchronize(fgDevice_t device, void* stream) {
  return Guard(__func__, [&] { Check(Open(device, "device").device.Synchronize(Stream(stream))); });
}

fgStatus_t fgCompile(fgDevice_t device, fgGraph_t graph, const fgPlanOptions_t* options,
                     fgExecutable_t* executable) {
  return Create(__func__, executable, [&] {
    const Device& on = Open(device, "device").device;
    const FamilyOptions family = FamilyOptionsFrom(options);
    return Ready(on, on.CompileFamily(Open(graph, "graph").graph, family).value());
  });
}

fgStatus_t fgDestroyExecutable(fgExecutable_t executable) { return Destroy(__func__, executable); }

fgStatus_t fgPrepareAll(fgExecutable_t executable) {
  return Guard(__func__, [&] { Check(Open(executable, "executable").family.PrepareAll()); });
}

fgStatus_t fgGetBucket(fgExecutable_t executable, fgSizes_t sizes, int64_t* largest) {
  return Guard(__func__, [&] {
    const Sizes found = Open(executable, "executable").family.BucketOf(SizesFrom(sizes)).value();
    for (size_t i = 0; i < sizes.count; ++i)
      NotNull(largest, "largest")[i] = found.at(sizes.data[i].name);
  });
}

fgStatus_t fgLoadExecutable(fgDevice_t device, const char* path, fgExecutable_t* executable) {
  return Create(__func__, executable, [&] {
    const Device& on = Open(device, "device").device;
    return Ready(on, LoadFamily(on, NotNull(path, "path")).value());
  });
}

fgStatus_t fgSaveExecutable(fgExecutable_t executable, const char* path) {
  return Guard(__func__,
               [&] { Check(Save(Open(executable, "executable").family, NotNull(path, "path"))); });
}

fgStatus_t fgSaveForTarget(fgGraph_t graph, const char* target, const fgPlanOptions_t* options,
                           const char* path) {
  return Guard(__func__, [&] {
    Check(SaveFor(Target::Parse(NotNull(target, "target")).value(), Open(graph, "graph").graph,
                  NotNull(path, "path"), FamilyOptionsFrom(options)));
  });
}

fgStatus_t fgGetExecutableGraph(fgExecutable_t executable, fgGraph_t* graph) {
  return Create(__func__, graph, [&] { return Open(executable, "executable").family.graph(); });
}

fgStatus_t fgGetExecutablePlan(fgExecutable_t executable, fgSizes_t sizes, fgPlan_t* plan) {
  return Create(__func__, plan, [&] {
    const Family& family = Open(executable, "executable").family;
    return Plan(family.ExecutableFor(SizesFrom(sizes)).value().plan());
  });
}

fgStatus_t fgCreateInstance(fgExecutable_t executable, const fgInstanceOptions_t* options,
                            fgInstance_t* instance) {
  return Create(__func__, instance, [&] {
    const fgExecutable& of = Open(executable, "executable");
    const auto from = Complete<fgInstanceOptions_t>(options, FG_INSTANCE_OPTIONS_INIT);
    InstanceOptions chosen{.seed = from.seed,
                           .advance_step = from.advance_step,
                           .use_cuda_graph = from.use_cuda_graph,
                           .wait_for_index_checks = from.wait_for_index_checks};
    if (from.workspace != nullptr) {
      const int64_t bytes = ByteCount(from.workspace_bytes, "workspace_bytes");
      chosen.workspace = of.device.Wrap(from.workspace, bytes).value();
    }
    fgInstance made{{}, of.family.Instantiate(chosen).value()};
    if (of.family.graph().named_dims().empty()) Check(made.instance.Prepare({}));
    return made;
  });
}

fgStatus_t fgDestroyInstance(fgInstance_t instance) { return Destroy(__func__, instance); }

fgStatus_t fgPrepare(fgInstance_t instance, fgSizes_t sizes) {
  return Guard(__func__,
               [&] { Check(Open(instance, "instance").instance.Prepare(SizesFrom(sizes))); });
}

fgStatus_t fgLaunch(fgInstance_t instance, const fgBinding_t* bindings, size_t count,
                    fgSizes_t sizes, void* stream) {
  return Guard(__func__, [&] {
    FamilyInstance& run = Open(instance, "instance").instance;
    std::vector<Binding>& bound = instance->bindings;
    bound.clear();
    for (const fgBinding_t& binding : SpanOf(bindings, count, "bindings")) {
      bound.push_back(BindingFrom(binding));
    }
    const bool infers = sizes.count == 0 && !run.family().graph().named_dims().empty();
    Check(infers ? run.Launch(bound, Stream(stream))
                 : run.Launch(SizesFrom(sizes), bound, Stream(stream)));
  });
}

fgStatus_t fgWait(fgInstance_t instance, void* stream) {
  return Guard(__func__, [&] { Check(Open(instance, "instance").instance.Wait(Stream(stream))); });
}

fgStatus_t fgGetOutputDims(fgInstance_t instance, const char* name, int64_t* dims, int32_t* rank,
                           void* stream) {
  return Guard(__func__, [&] {
    NotNull(rank, "rank");
    const Dims found =
        Open(instance, "instance").instance.DimsOf(NotNull(name, "name"), Stream(stream)).value();
    std::ranges::copy(found, NotNull(dims, "dims"));
    *rank = static_cast<int32_t>(found.size());
  });
}

fgStatus_t fgGetRandomState(fgInstance_t instance, uint64_t* seed, uint64_t* step, void* stream) {
  return Guard(__func__, [&] {
    const RandomState state =
        Open(instance, "instance").instance.random_state(Stream(stream)).value();
    std::tie(*NotNull(seed, "seed"), *NotNull(step, "step")) = std::pair(state.seed, state.step);
  });
}

fgStatus_t fgSetRandomState(fgInstance_t instance, uint64_t seed, uint64_t step, void* stream) {
  return Guard(__func__, [&] {
    Check(Open(instance, "instance").instance.set_random_state({seed, step}, Stream(stream)));
  });
}
}
}  // namespace fusegraph::c
