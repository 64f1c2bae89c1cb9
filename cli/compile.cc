#include "fusegraph/cli/compile.h"

#include <filesystem>
#include <limits>
#include <mutex>
#include <string>

#include "absl/status/status_macros.h"
#include "absl/strings/str_format.h"
#include "fusegraph/cli/on_device.h"
#include "fusegraph/cli/output.h"
#include "fusegraph/cli/workload.h"
#include "fusegraph/io/saved/saved.h"
#include "fusegraph/planner/shed_libraries.h"

namespace fusegraph::cli {
namespace {

// These two give what the file is for.
absl::StatusOr<std::string> SaveForTarget(const Workload& workload, const CompileOptions& options) {
  Target target = *options.target;
  if (target.kind == DeviceKind::kCpu && options.device.threads != 0)
    target = Target::Cpu(options.device.threads);
  target.processors = options.processors.value_or(target.processors);
  ABSL_RETURN_IF_ERROR(SaveFor(target, workload.graph, options.output,
                               {.plan = options.model.Steering(options.fusion)}));
  return target.name();
}

absl::StatusOr<std::string> SaveForDevice(const Workload& workload, const CompileOptions& options,
                                          Console& console) {
  ABSL_ASSIGN_OR_RETURN(const Device device, OpenDevice(options.device, options.model, console));
  if (StandsInForGpu(device, options.device))
    console.Note("Compiling for the CPU: no GPU; --target sm_90 needs none.");
  BenchInputs inputs{.seed = options.seed};
  if (options.tune_seconds && workload.graph.named_dims().empty()) {
    ABSL_ASSIGN_OR_RETURN(inputs.arrays, InputsOf(workload, options.seed, console));
  }
  std::mutex timing;  // Plans that are timed at once would slow each other.
  const auto tune = [&](const Plan& plan) -> absl::StatusOr<Plan> {
    ABSL_ASSIGN_OR_RETURN(const Plan quick_to_load, planner::ShedLibraries(plan));
    const std::scoped_lock lock(timing);
    return Tuned(device, quick_to_load, inputs, options.tune_seconds, console);
  };
  console.Working("Compiling");
  ABSL_ASSIGN_OR_RETURN(
      const Family family,
      device.CompileFamily(workload.graph, {.plan = options.model.Steering(options.fusion),
                                            .max_bytes = std::numeric_limits<int64_t>::max(),
                                            .tune = tune}));
  ABSL_RETURN_IF_ERROR(family.PrepareAll());
  console.Working("Saving");
  ABSL_RETURN_IF_ERROR(Save(family, options.output));
  return device.description();
}

}  // namespace

absl::Status Execute(const CompileOptions& options, Console& console) {
  ABSL_RETURN_IF_ERROR(CheckOutput(options.output));
  ABSL_ASSIGN_OR_RETURN(const Workload workload, LoadWorkload(options.model, {options.output},
                                                              console, OpenDims::kKeepNamed));
  for (const auto& [name, bounds] : workload.graph.named_dims()) {
    if (options.model.import.dim_bounds.contains(name.substr(workload.prefix.size()))) continue;
    console.Note(
        absl::StrFormat("Taking any %s up to %d; --dim NAME=MIN..MAX or NAME=N makes fewer plans.",
                        name, bounds.max));
  }
  console.Working("Compiling");
  ABSL_ASSIGN_OR_RETURN(const std::string target, options.target
                                                      ? SaveForTarget(workload, options)
                                                      : SaveForDevice(workload, options, console));
  console.Result(absl::StrCat("Saved to ", options.output.string(), ", for ", target, "."));
  return absl::OkStatus();
}

}  // namespace fusegraph::cli
