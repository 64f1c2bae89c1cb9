#include <cstdio>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <variant>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "fusegraph/backend/family_state.h"
#include "fusegraph/backend/runtime/from_program.h"
#include "fusegraph/backend/state.h"
#include "fusegraph/io/files.h"
#include "fusegraph/io/saved/archive.h"
#include "fusegraph/io/saved/saved.h"
#include "fusegraph/planner/fusion/link.h"
#include "fusegraph/version.h"

namespace fusegraph {
namespace saved {
namespace {

using backend::Agreement;
using backend::LaunchPlan;
using planner::Program;

std::string Describe(const Target& target) {
  return absl::StrCat(target.name(), " with ", target.processors,
                      target.kind == DeviceKind::kCpu ? " threads" : " multiprocessors");
}

// Why none of the file's plans suits `target`, if so.
std::optional<std::string> Misfit(const Archive& archive, const Target& target) {
  if (!archive.catalog()) {
    return absl::StrCat("it was saved by another build, of release ", archive.manifest().release,
                        ", and this is ", kVersion);
  }
  const std::string saved_for = Describe(archive.catalog()->target);
  if (saved_for == Describe(target)) return std::nullopt;
  return absl::StrCat("it was saved for ", saved_for, ", and this is ", Describe(target));
}

// Why the libraries' answers do not suit the plan that was saved, if so.
std::optional<std::string> Misfit(const Program& saved, const absl::StatusOr<Agreement>& agreed) {
  if (!agreed.ok()) return std::string(agreed.status().message());
  const Program& now = planner::ProgramOf(agreed->plan);
  const auto count = [](const planner::Refusals& r) {
    return r.epilogues.size() + r.biases.size() + r.contractions.size();
  };
  if (count(now.refusals) != count(saved.refusals))
    return "a library here refuses one of its calls";
  for (size_t step = 0; step < saved.steps.size(); ++step) {
    const auto* call = std::get_if<planner::LibraryCall>(&saved.steps[step].work);
    if (call == nullptr || call->engine.empty()) continue;
    const std::string& engine = std::get<planner::LibraryCall>(now.steps[step].work).engine;
    if (engine != call->engine)
      return absl::StrCat("it was saved with ", call->engine, ", and this is ", engine);
  }
  return std::nullopt;
}

// The saved kernels in the agreed plan, whose buffers are numbered anew.
absl::StatusOr<LaunchPlan> WithKernels(const Program& agreed, RestoredPlan saved) {
  const auto kernel_of =
      [&](const planner::Step& step) -> absl::StatusOr<backend::LaunchStep::Work> {
    const size_t index = &step - agreed.steps.data();
    if (!saved.kernels[index]) return Damaged("a step has no kernel");
    const std::vector<planner::BufferId> before =
        BuffersOf(planner::ProgramOf(saved.plan).steps[index]);
    const std::vector<planner::BufferId> after = BuffersOf(step);
    absl::flat_hash_map<planner::BufferId, planner::BufferId> renamed;
    for (size_t i = 0; i < before.size(); ++i) renamed[before[i]] = after[i];

    backend::CudaKernel kernel = *std::move(saved.kernels[index]);
    for (backend::CudaKernel::Parameter& parameter : kernel.parameters)
      parameter.buffer = renamed[parameter.buffer];
    for (backend::TensorMap& map : kernel.tensor_maps) map.buffer = renamed[map.buffer];
    if (kernel.crop) kernel.crop = step.crop;
    return kernel;
  };
  ABSL_ASSIGN_OR_RETURN(LaunchPlan plan, backend::FromProgram(agreed, kernel_of));
  plan.cubins = std::move(saved.cubins);
  return plan;
}

// Makes a family's executables from a file's plans where it can, and else from its graph.
class Loader {
 public:
  Loader(std::filesystem::path path, std::shared_ptr<const Archive> archive, const Target& target,
         LoadOptions options)
      : path_(std::move(path)),
        archive_(std::move(archive)),
        options_(std::move(options)),
        misfit_(Misfit(*archive_, target)) {
    if (misfit_) Tell(*misfit_);
  }

  absl::StatusOr<planner::Buckets> ChooseBuckets(const Target& target,
                                                 const FamilyOptions& options) const {
    if (misfit_) return backend::ChooseBuckets(archive_->graph(), target, options);
    ABSL_ASSIGN_OR_RETURN(auto buckets, planner::Buckets::Make(archive_->graph(), options.buckets));
    if (archive_->catalog()->has_coarse_buckets) buckets.Coarsen();
    return buckets;
  }

  absl::StatusOr<Executable> operator()(const backend::FamilyState& family,
                                        const planner::Bucket& bucket) {
    return io::OnFile(path_, [&] { return Make(family, bucket); });
  }

 private:
  absl::StatusOr<Executable> Make(const backend::FamilyState& family,
                                  const planner::Bucket& bucket) {
    const Device& device = family.device;
    backend::Backend& backend = backend::Internals::BackendOf(device);
    if (!misfit_ && archive_->catalog()->plans.contains(bucket)) {
      ABSL_ASSIGN_OR_RETURN(
          RestoredPlan saved,
          archive_->Restore(archive_->catalog()->plans.at(bucket), device.target()));
      const absl::StatusOr<Agreement> agreed = backend::Negotiate(saved.plan, backend);
      // A tuned algorithm may be gone from a library.
      if (!agreed.ok() && !absl::IsOutOfRange(agreed.status())) return agreed.status();
      const std::optional<std::string> misfit = Misfit(planner::ProgramOf(saved.plan), agreed);
      if (!misfit) {
        const Program& program = planner::ProgramOf(agreed->plan);
        return Finish(device, *agreed,
                      device.kind() == DeviceKind::kCuda ? WithKernels(program, std::move(saved))
                                                         : backend.Compile(program));
      }
      Tell(*misfit);
    }
    ABSL_ASSIGN_OR_RETURN(
        const Plan plan,
        backend::PlanBucket(family.buckets, bucket, device.target(), family.options.plan));
    ABSL_ASSIGN_OR_RETURN(const Agreement agreed, backend::Negotiate(plan, backend));
    return Finish(device, agreed, backend.Compile(planner::ProgramOf(agreed.plan)));
  }

  absl::StatusOr<Executable> Finish(const Device& device, const Agreement& agreed,
                                    absl::StatusOr<LaunchPlan> plan) const {
    ABSL_RETURN_IF_ERROR(plan.status());
    ABSL_RETURN_IF_ERROR(archive_->Supply(*plan));
    absl::StatusOr<Executable> executable =
        backend::Internals::Load(device, agreed, *std::move(plan));
    if (device.kind() != DeviceKind::kCpu) archive_->ReleasePages();
    return executable;
  }

  void Tell(std::string_view why) {
    std::call_once(told_, [&] {
      const std::string text =
          base::Printable(absl::StrCat(path_.string(), " is planned again: ", why));
      if (options_.on_replan) return options_.on_replan(text);
      absl::FPrintF(stderr, "fusegraph: %s\n", text);
    });
  }

  const std::filesystem::path path_;
  const std::shared_ptr<const Archive> archive_;
  const LoadOptions options_;
  const std::optional<std::string> misfit_;
  std::once_flag told_;
};

}  // namespace
}  // namespace saved

bool IsSavedExecutable(const std::filesystem::path& path) {
  return saved::Container::HasMagic(path);
}

absl::StatusOr<SavedFile> SavedFile::Open(const std::filesystem::path& path) {
  return io::OnFile(path, [&]() -> absl::StatusOr<SavedFile> {
    ABSL_ASSIGN_OR_RETURN(saved::Archive archive, saved::Archive::Open(path));
    return SavedFile(path, std::make_shared<saved::Archive>(std::move(archive)));
  });
}

std::string_view SavedFile::bytes() const { return archive_->bytes(); }

const Graph& SavedFile::graph() const { return archive_->graph(); }

absl::StatusOr<Family> SavedFile::Load(const Device& device, const LoadOptions& options) const {
  return io::OnFile(path_, [&]() -> absl::StatusOr<Family> {
    const FamilyOptions saved_with{archive_->manifest().options, options.max_bytes,
                                   archive_->manifest().buckets};
    const auto loader = std::make_shared<saved::Loader>(path_, archive_, device.target(), options);
    ABSL_ASSIGN_OR_RETURN(planner::Buckets buckets,
                          loader->ChooseBuckets(device.target(), saved_with));
    return backend::FamilyInternals::Complete(std::make_shared<backend::FamilyState>(
        device, graph(), saved_with, std::move(buckets),
        [loader](const backend::FamilyState& family, const planner::Bucket& bucket) {
          return (*loader)(family, bucket);
        }));
  });
}

absl::StatusOr<Family> LoadFamily(const Device& device, const std::filesystem::path& path,
                                  const LoadOptions& options) {
  ABSL_ASSIGN_OR_RETURN(const SavedFile file, SavedFile::Open(path));
  return file.Load(device, options);
}

absl::StatusOr<Executable> LoadExecutable(const Device& device, const std::filesystem::path& path,
                                          const LoadOptions& options) {
  ABSL_ASSIGN_OR_RETURN(const Family family, LoadFamily(device, path, options));
  if (family.graph().named_dims().empty()) return family.ExecutableFor({});
  return io::NameFile(path, absl::InvalidArgumentError("its graph has named dims; use LoadFamily"));
}

}  // namespace fusegraph
