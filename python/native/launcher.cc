#include "fusegraph/python/native/launcher.h"

#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/cleanup/cleanup.h"
#include "absl/container/inlined_vector.h"

namespace fusegraph::python {
namespace {

using Bindings = absl::InlinedVector<Binding, 16>;

// So that calls on different threads draw different masks.
constexpr uint64_t kStepsPerWorker = uint64_t{1} << 40;

}  // namespace

// Serves one call at a time. There are as many as have ever been in flight at once.
struct Launcher::Worker {
  FamilyInstance instance;
  uint64_t number;
  uint64_t seedings = 0;
  std::vector<Buffer> staging;
  std::map<std::string, Buffer> at_bounds;  // For the outputs whose dims depend on data.
};

struct Launcher::Site {
  const Device device;
  const Family family;

  std::mutex mutex;
  std::vector<std::unique_ptr<Worker>> idle;
  std::atomic<uint64_t> workers = 0;
};

Launcher::Launcher(Graph graph, Options options, uint64_t seed)
    : graph_(std::move(graph)), options_(std::move(options)), seed_(seed) {}

Launcher::~Launcher() = default;

// All functions share them, and so their thread pools and constants.
Device Launcher::DeviceAt(Place place) const {
  static absl::NoDestructor<std::map<std::pair<Place, int>, Device>> devices;
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  const std::pair key(place, place ? 0 : options_.threads);
  if (!devices->contains(key)) {
    devices->emplace(key, (place ? Device::Cuda(*place, {.needs_compiler = false})
                                 : Device::Cpu({.threads = options_.threads}))
                              .value());
  }
  return devices->at(key);
}

Launcher::Site& Launcher::SiteAt(Place place) {
  const std::scoped_lock lock(mutex_);
  std::unique_ptr<Site>& site = sites_[place];
  if (site == nullptr) {
    const Device device = DeviceAt(place);
    const absl::StatusOr<Family> family =
        options_.saved ? options_.saved->Load(device, {.max_bytes = options_.family.max_bytes})
                       : device.CompileFamily(graph_, options_.family);
    site = std::make_unique<Site>(device, family.value());
  }
  return *site;
}

Family Launcher::FamilyAt(Place place) { return SiteAt(place).family; }

void Launcher::Seed(uint64_t seed) {
  seed_ = seed;
  ++seedings_;
}

void Launcher::Run(const Launch& launch) {
  Site& site = SiteAt(launch.place);
  std::unique_ptr<Worker> worker;
  if (const std::scoped_lock lock(site.mutex); !site.idle.empty()) {
    worker = std::move(site.idle.back());
    site.idle.pop_back();
  }
  if (worker == nullptr) {
    const InstanceOptions options{.wait_for_index_checks = options_.wait_for_index_checks};
    worker = std::make_unique<Worker>(site.family.Instantiate(options).value(), site.workers++);
  }
  const absl::Cleanup give_back = [&] {
    const std::scoped_lock lock(site.mutex);
    site.idle.push_back(std::move(worker));
  };

  const Stream stream(launch.stream);
  if (const uint64_t seedings = seedings_; std::exchange(worker->seedings, seedings) != seedings) {
    Check(worker->instance.set_random_state({seed_, worker->number * kStepsPerWorker}, stream));
  }
  if (launch.stages) return RunStaged(launch, site.device, *worker);
  Bindings bindings;
  for (int slot = 0; slot < std::ssize(launch.arrays); ++slot) {
    if (launch.arrays[slot].array) bindings.push_back({Slot{slot}, launch.arrays[slot].tensor});
  }
  Enqueue(launch, bindings, site.device, *worker);
  if (launch.waits) Check(worker->instance.Wait(stream));
}

void Launcher::RunStaged(const Launch& launch, const Device& device, Worker& worker) {
  const absl::Span<const Argument> arguments = worker.instance.family().graph().arguments();
  const Stream stream(launch.stream);
  const auto bytes_of = [&](size_t slot) {
    const TensorSpec& spec = launch.specs[slot];
    return absl::MakeSpan(launch.arrays[slot].data() - spec.origin_bytes(), spec.size_bytes());
  };
  worker.staging.resize(arguments.size());
  Bindings bindings;
  for (size_t slot = 0; slot < arguments.size(); ++slot) {
    if (!launch.arrays[slot].array) continue;
    const TensorSpec& spec = launch.specs[slot];
    Buffer& buffer = worker.staging[slot];
    if (buffer.size_bytes() < spec.size_bytes())
      buffer = device.Allocate(spec.size_bytes()).value();
    // The gaps in an output come back with it, so they go too.
    const bool has_gaps = spec.size_bytes() != spec.num_elements() * SizeOf(spec.dtype);
    if (arguments[slot].access != Access::kWrite || has_gaps) {
      Check(device.Write(bytes_of(slot), buffer, stream));
    }
    bindings.push_back({Slot{static_cast<int>(slot)}, Memory(buffer).At(spec.origin_bytes())});
  }
  Enqueue(launch, bindings, device, worker);
  Check(worker.instance.Wait(stream));
  for (const Binding& binding : bindings) {
    const auto slot = static_cast<size_t>(std::get<Slot>(binding.argument));
    if (arguments[slot].access == Access::kRead) continue;
    Check(device.Read(worker.staging[slot], bytes_of(slot), stream));
  }
}

// An output whose dims depend on data is copied to an array of just its size.
void Launcher::Enqueue(const Launch& launch, absl::Span<const Binding> bindings,
                       const Device& device, Worker& worker) {
  const Stream stream(launch.stream);
  if (launch.sized_by_data.empty())
    return Check(worker.instance.Launch(launch.sizes, bindings, stream));
  const auto allocate = [&](const TensorSpec& output) -> absl::StatusOr<Memory> {
    Buffer& buffer = worker.at_bounds[output.name];
    if (buffer.size_bytes() < output.size_bytes()) {
      ABSL_ASSIGN_OR_RETURN(buffer, device.Allocate(output.size_bytes()));
    }
    return Memory(buffer);
  };
  Check(worker.instance.Launch(launch.sizes, bindings, allocate, stream));
  for (const int slot : launch.sized_by_data) {
    const Argument& output = worker.instance.family().graph().arguments()[slot];
    const Dims dims = worker.instance.DimsOf(output.name, stream).value();
    const TensorSpec spec{output.name, output.dtype, dims, RowMajorStrides(dims)};
    const ArrayView& array = launch.make_output(slot, spec);
    if (spec.size_bytes() == 0) continue;
    const Buffer& from = worker.at_bounds.at(output.name);
    Check(launch.stages
              ? device.Read(from, absl::MakeSpan(array.data(), spec.size_bytes()), stream)
              : device.Copy(from, {array.data(), spec.size_bytes()}, spec.size_bytes(), stream));
  }
  // The worker's next call may be on another stream.
  Check(device.Synchronize(stream));
}

}  // namespace fusegraph::python
