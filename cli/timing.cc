#include "fusegraph/cli/timing.h"

#include <chrono>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "fusegraph/bench/autotune/variants.h"
#include "fusegraph/bench/compare.h"
#include "fusegraph/bench/profile.h"
#include "fusegraph/cli/on_device.h"
#include "fusegraph/cli/output.h"
#include "fusegraph/cli/workload.h"

namespace fusegraph::cli {
namespace {

using TimingFormat = TimingOptions::Format;
using Seconds = std::chrono::duration<double>;

struct Subject {
  absl::StatusOr<Plan> Planned(const PlanOptions& options) const {
    return MakePlan(graph, device.target(), options);
  }

  Device device;
  Graph graph;
  BenchInputs inputs;
  std::optional<Executable> saved;
};

absl::StatusOr<Subject> Load(const TimingOptions& options, Console& console,
                             const std::optional<std::filesystem::path>& trace = std::nullopt) {
  ABSL_RETURN_IF_ERROR(CheckOutput(options.output));
  ABSL_RETURN_IF_ERROR(CheckOutput(trace));
  ABSL_ASSIGN_OR_RETURN(const Device device, OpenDevice(options.device, options.model, console));
  if (StandsInForGpu(device, options.device)) console.Note("Timing the CPU: no GPU; -v says why.");
  ABSL_ASSIGN_OR_RETURN(const Workload workload,
                        LoadWorkload(device, options.model, {options.output, trace}, console));
  ABSL_ASSIGN_OR_RETURN(auto arrays, InputsOf(workload, options.seed, console));
  ABSL_ASSIGN_OR_RETURN(Graph graph,
                        AtSizesReadBack(device, workload.graph, arrays, options.seed, console));
  console.Working("Planning");
  return Subject{device,
                 std::move(graph),
                 {.arrays = std::move(arrays), .seed = options.seed},
                 workload.saved};
}

absl::StatusOr<std::string> ReportOn(const auto& result, const TimingOptions& options) {
  if (options.format == TimingFormat::kText) return ToText(result);
  if (options.format == TimingFormat::kJson) return ToJson(result);
  return ToHtml(result, {.title = options.model.model.filename().string()});
}

absl::Status Show(const auto& result, const TimingOptions& options, Console& console) {
  console.Working("Writing the report");
  ABSL_ASSIGN_OR_RETURN(const std::string report, ReportOn(result, options));
  return Deliver(report, options.output, console);
}

bool Differ(const Plan& a, const Plan& b) {
  return bench::FingerprintOf(a) != bench::FingerprintOf(b) ||
         a.workspace_bytes() != b.workspace_bytes();
}

// Each level, and then each variant of the last.
absl::StatusOr<std::vector<NamedPlan>> PlansToCompare(const Subject& subject,
                                                      const BenchOptions& options,
                                                      Console& console) {
  if (subject.saved) return std::vector<NamedPlan>{{"saved", subject.saved->plan(), subject.saved}};
  std::vector<NamedPlan> plans;
  for (const Fusion fusion : options.levels) {
    ABSL_ASSIGN_OR_RETURN(Plan plan, subject.Planned(options.model.Steering(fusion)));
    plans.push_back({std::string(NameOf(fusion)), std::move(plan)});
  }
  const NamedPlan base = plans.back();
  const auto add_variant = [&](std::string_view change, const PlanOptions& varied) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(Plan plan, subject.Planned(varied));
    std::string name = absl::StrCat(base.name, ", ", change);
    if (Differ(plan, base.plan)) {
      plans.push_back({std::move(name), std::move(plan)});
    } else {
      console.Note(absl::StrCat("Leaving out '", name, "', which is the same plan."));
    }
    return absl::OkStatus();
  };
  for (const PlanFeature feature : options.try_without) {
    PlanOptions varied = options.model.Steering(options.levels.back());
    varied.disabled.push_back(feature);
    ABSL_RETURN_IF_ERROR(add_variant(absl::StrCat("no ", NameOf(feature)), varied));
  }
  for (const std::string& cut : options.try_cuts) {
    PlanOptions varied = options.model.Steering(options.levels.back());
    varied.cuts.push_back(cut);
    ABSL_RETURN_IF_ERROR(add_variant(absl::StrCat("cut at ", cut), varied));
  }
  if (!options.tune_seconds) return plans;
  ABSL_ASSIGN_OR_RETURN(
      Plan tuned, Tuned(subject.device, base.plan, subject.inputs, options.tune_seconds, console));
  plans.push_back({absl::StrCat(base.name, ", tuned"), std::move(tuned)});
  return plans;
}

absl::StatusOr<Executable> ExecutableToProfile(const Subject& subject,
                                               const ProfilerOptions& options, Console& console) {
  if (subject.saved) return *subject.saved;
  ABSL_ASSIGN_OR_RETURN(Plan plan, subject.Planned(options.model.Steering(options.fusion)));
  ABSL_ASSIGN_OR_RETURN(plan,
                        Tuned(subject.device, plan, subject.inputs, options.tune_seconds, console));
  console.Working("Compiling");
  return subject.device.Compile(plan);
}

}  // namespace

absl::Status Execute(const BenchOptions& options, Console& console) {
  ABSL_ASSIGN_OR_RETURN(const Subject subject, Load(options, console));
  ABSL_ASSIGN_OR_RETURN(const std::vector<NamedPlan> plans,
                        PlansToCompare(subject, options, console));
  console.Working("Compiling and timing");
  ABSL_ASSIGN_OR_RETURN(
      const Comparison comparison,
      ComparePlans(subject.device, plans,
                   {subject.inputs, options.cold_cache, Seconds(options.seconds)}));
  return Show(comparison, options, console);
}

absl::Status Execute(const ProfilerOptions& options, Console& console) {
  if (options.trace && options.output && AreOneDestination(*options.trace, *options.output)) {
    return absl::InvalidArgumentError("--trace and --output name the same file");
  }
  ABSL_ASSIGN_OR_RETURN(const Subject subject, Load(options, console, options.trace));
  ABSL_ASSIGN_OR_RETURN(const Executable executable,
                        ExecutableToProfile(subject, options, console));
  console.Working("Timing");
  ABSL_ASSIGN_OR_RETURN(
      const Profile profile,
      ProfileExecutable(subject.device, executable, {subject.inputs, Seconds(options.seconds)}));
  if (options.trace) {
    ABSL_ASSIGN_OR_RETURN(const std::string trace, ToTrace(profile));
    ABSL_RETURN_IF_ERROR(Deliver(trace, options.trace, console));
  }
  return Show(profile, options, console);
}

}  // namespace fusegraph::cli
