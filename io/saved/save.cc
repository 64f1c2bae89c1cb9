#include <algorithm>
#include <limits>
#include <map>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status_macros.h"
#include "fusegraph/backend/cuda/cuda_backend.h"
#include "fusegraph/backend/family_state.h"
#include "fusegraph/backend/state.h"
#include "fusegraph/base/parallel.h"
#include "fusegraph/base/replace_file.h"
#include "fusegraph/io/files.h"
#include "fusegraph/io/saved/container.h"
#include "fusegraph/io/saved/contents.h"
#include "fusegraph/io/saved/saved.h"
#include "fusegraph/planner/shed_libraries.h"
#include "fusegraph/version.h"

namespace fusegraph {
namespace saved {
namespace {

using backend::Internals;
using planner::Constant;
using Residents = std::vector<backend::ConstantStore::Resident>;

// Collects one graph's plans. What it is given must stay until `Write`.
class Saver {
 public:
  // `device` has the constants.
  Saver(const planner::Buckets& buckets, const FamilyOptions& options, const Target& target,
        Device device)
      : device_(std::move(device)),
        dag_(ir::DagOf(buckets.graph())),
        manifest_{.release = std::string(kVersion),
                  .plan_format = kPlanFormat,
                  .graph = file_.Add(ToCbor(dag_)),
                  .options = options.plan,
                  .buckets = options.buckets},
        catalog_{target, buckets.is_coarse()} {
    for (const Array& array : dag_.constants) {
      const int number = static_cast<int>(manifest_.arrays.size());
      const auto [first, is_new] = numbers_.emplace(Constant::KeyOf(array), number);
      const bool is_repeat = !is_new && array.num_elements() > 0;
      manifest_.arrays.push_back({array.dtype(), array.dims(),
                                  is_repeat ? manifest_.arrays[first->second].section
                                            : file_.AddView(io::AsChars(array.bytes()))});
    }
  }

  absl::Status Add(const planner::Bucket& bucket, const planner::Program& program,
                   const backend::LaunchPlan& compiled, const Residents& residents) {
    StoredPlan plan{.refusals = program.refusals,
                    .buffers = program.buffers,
                    .steps = program.steps,
                    .workspace_bytes = program.workspace_bytes,
                    .checks = program.checks,
                    .scalars = program.scalars,
                    .reported = program.reported};
    if (!dag_.named_dims.empty()) plan.bucket.emplace(ir::DagOf(program.graph)).ops.clear();
    for (const Constant& constant : program.constants) {
      AddToCatalog(constant, program.constants);
      plan.constants.push_back({OriginOf(constant, plan.recipes), constant.size_bytes});
    }
    for (size_t id = 0; id < residents.size(); ++id) {
      if (residents[id] == nullptr) continue;
      ABSL_RETURN_IF_ERROR(Store(program.constants[program.buffers[id].index], *residents[id]));
    }
    for (const backend::LaunchStep& step : compiled.steps) {
      const auto* kernel = std::get_if<backend::CudaKernel>(&step.work);
      plan.kernels.push_back(kernel != nullptr ? std::optional(*kernel) : std::nullopt);
    }
    for (const std::string& cubin : compiled.cubins) {
      const auto [found, is_new] = cubins_.try_emplace(cubin);
      if (is_new) found->second = file_.AddView(cubin);
      plan.cubins.push_back(found->second);
    }
    catalog_.plans[bucket] = file_.Add(ToCbor(plan));
    return absl::OkStatus();
  }

  absl::Status Add(const planner::Bucket& bucket, const Executable& executable) {
    const backend::LoadedPlan& loaded = *Internals::StateOf(executable).loaded;
    return Add(bucket, planner::ProgramOf(executable.plan()), loaded.launch_plan, loaded.constants);
  }

  absl::Status Write(const std::filesystem::path& path) && {
    ABSL_RETURN_IF_ERROR(ir::VerifyConstants(dag_));
    manifest_.catalog = file_.Add(ToCbor(catalog_));
    file_.Add(ToCbor(manifest_));
    return file_.Write(path);
  }

 private:
  void AddToCatalog(const Constant& constant, absl::Span<const Constant> all) {
    const size_t number = manifest_.arrays.size() + catalog_.constants.size();
    if (!numbers_.emplace(constant.key, number).second) return;
    StoredConstant& stored = catalog_.constants.emplace_back(StoredConstant{constant.form()});
    for (const int source : constant.sources())
      stored.sources.push_back(numbers_.at(all[source].key));
  }

  decltype(StoredPlan::Constant::origin) OriginOf(const Constant& constant,
                                                  std::vector<StoredPlan::Recipe>& recipes) const {
    if (const auto* packed = std::get_if<Constant::Packed>(&constant.origin)) return *packed;
    const auto* derived = std::get_if<Constant::Derived>(&constant.origin);
    if (derived == nullptr) return numbers_.at(constant.key);
    const size_t recipe =
        std::ranges::find(recipes, derived->form, &StoredPlan::Recipe::form) - recipes.begin();
    if (recipe == recipes.size()) recipes.push_back({derived->form, ir::DagOf(derived->recipe)});
    return StoredPlan::Derived{static_cast<int>(recipe), derived->sources};
  }

  absl::Status Store(const Constant& constant, const Buffer& resident) {
    if (std::holds_alternative<Array>(constant.origin)) return absl::OkStatus();
    std::optional<int>& section =
        catalog_.constants[numbers_.at(constant.key) - manifest_.arrays.size()].section;
    if (section) return absl::OkStatus();
    if (device_.kind() == DeviceKind::kCpu) {
      section = file_.AddView(
          {static_cast<const char*>(resident.data()), static_cast<size_t>(constant.size_bytes)});
      return absl::OkStatus();
    }
    // Not by `Device::Read`, which would take a launch's error from whoever waits for it.
    std::string bytes(constant.size_bytes, '\0');
    backend::Backend& backend = Internals::BackendOf(device_);
    ABSL_RETURN_IF_ERROR(backend.Copy(resident.data(), bytes.data(), constant.size_bytes, {}));
    ABSL_RETURN_IF_ERROR(backend.Synchronize({}));
    section = file_.Add(std::move(bytes));
    return absl::OkStatus();
  }

  const Device device_;
  const ir::Dag& dag_;
  ContainerWriter file_;
  Manifest manifest_;
  Catalog catalog_;
  absl::flat_hash_map<Constant::Key, int> numbers_;
  absl::flat_hash_map<std::string_view, int> cubins_;
};

// A plan for a GPU that is not there. Its libraries are asked when it is loaded.
struct Unloaded {
  Plan plan;
  backend::LaunchPlan compiled;
  Residents residents;
};

absl::StatusOr<Unloaded> CompileElsewhere(const planner::Buckets& buckets,
                                          const planner::Bucket& bucket, const Target& target,
                                          const PlanOptions& options, const Device& cpu) {
  ABSL_ASSIGN_OR_RETURN(Plan plan, backend::PlanBucket(buckets, bucket, target, options));
  ABSL_ASSIGN_OR_RETURN(plan, planner::ShedLibraries(plan));
  ABSL_ASSIGN_OR_RETURN(backend::LaunchPlan compiled,
                        cuda::CompileWithoutGpu(plan, Internals::CacheOf(cpu)));
  ABSL_ASSIGN_OR_RETURN(Residents residents,
                        Internals::ConstantsOf(cpu).Acquire(cpu, compiled, {}));
  return Unloaded{std::move(plan), std::move(compiled), std::move(residents)};
}

absl::Status SaveForGpu(const Target& target, const Graph& graph, const std::filesystem::path& path,
                        const FamilyOptions& options) {
  ABSL_ASSIGN_OR_RETURN(const Device cpu, Device::Cpu());
  ABSL_ASSIGN_OR_RETURN(const planner::Buckets buckets,
                        backend::ChooseBuckets(graph, target, options));
  if (ir::IsSplit(ir::DagOf(graph))) return Saver(buckets, options, target, cpu).Write(path);
  ABSL_ASSIGN_OR_RETURN(const auto all, buckets.All(backend::kMostPreparedPlans));
  std::vector<absl::StatusOr<Unloaded>> plans(all.size());
  base::RunInParallel(all.size(), [&](size_t i) {
    plans[i] = CompileElsewhere(buckets, all[i], target, options.plan, cpu);
  });
  Saver saver(buckets, options, target, cpu);
  for (size_t i = 0; i < all.size(); ++i) {
    ABSL_RETURN_IF_ERROR(plans[i].status());
    ABSL_RETURN_IF_ERROR(saver.Add(all[i], planner::ProgramOf(plans[i]->plan), plans[i]->compiled,
                                   plans[i]->residents));
  }
  return std::move(saver).Write(path);
}

absl::Status SaveHeld(const backend::FamilyState& family, const std::filesystem::path& path) {
  const std::map<planner::Bucket, Executable> held = family.Held();
  Saver saver(family.buckets, family.options, family.device.target(), family.device);
  for (const auto& [bucket, executable] : held) ABSL_RETURN_IF_ERROR(saver.Add(bucket, executable));
  return std::move(saver).Write(path);
}

}  // namespace
}  // namespace saved

absl::Status Save(const Executable& executable, const std::filesystem::path& path) {
  return io::OnFile(path, [&]() -> absl::Status {
    const planner::Program& program = planner::ProgramOf(executable.plan());
    if (ir::IsPadded(ir::DagOf(program.graph))) {
      return absl::InvalidArgumentError("this executable is a part of a family; save that");
    }
    const Device& device = backend::Internals::StateOf(executable).device;
    ABSL_ASSIGN_OR_RETURN(const auto buckets, planner::Buckets::Make(program.graph, {}));
    saved::Saver saver(buckets, {.plan = program.options}, device.target(), device);
    ABSL_RETURN_IF_ERROR(saver.Add({}, executable));
    return std::move(saver).Write(path);
  });
}

absl::Status Save(const Family& family, const std::filesystem::path& path) {
  return io::OnFile(
      path, [&] { return saved::SaveHeld(backend::FamilyInternals::StateOf(family), path); });
}

absl::Status SaveFor(const Target& target, const Graph& graph, const std::filesystem::path& path,
                     const FamilyOptions& options) {
  return io::OnFile(path, [&]() -> absl::Status {
    ABSL_RETURN_IF_ERROR(base::CheckReplaceable(path));
    if (options.tune)
      return absl::InvalidArgumentError("tuning needs the device; save a family of that");
    if (target.kind == DeviceKind::kCuda) return saved::SaveForGpu(target, graph, path, options);
    FamilyOptions unbounded = options;
    unbounded.max_bytes = std::numeric_limits<int64_t>::max();
    ABSL_ASSIGN_OR_RETURN(const Device cpu, Device::Cpu({.threads = target.processors}));
    ABSL_ASSIGN_OR_RETURN(const Family family, cpu.CompileFamily(graph, unbounded));
    if (!ir::IsSplit(ir::DagOf(graph))) {
      ABSL_RETURN_IF_ERROR(family.PrepareAll());
    }
    return saved::SaveHeld(backend::FamilyInternals::StateOf(family), path);
  });
}

}  // namespace fusegraph
