#include "fusegraph/cli/plan.h"

#include <filesystem>
#include <string>

#include "absl/status/status_macros.h"
#include "fusegraph/cli/output.h"
#include "fusegraph/cli/workload.h"
#include "fusegraph/io/report/report.h"

namespace fusegraph::cli {
namespace {

using Format = InspectOptions::Format;

absl::Status Check(const InspectOptions& options) {
  if (options.format != Format::kText && (options.text.source || !options.text.steps.empty())) {
    return absl::InvalidArgumentError("--source and --step go with --format text");
  }
  return CheckOutput(options.output);
}

Target TargetOf(const InspectOptions& options, Console& console) {
  Target target = options.target;
  if (options.threads != 0 && target.kind == DeviceKind::kCpu) {
    target = Target::Cpu(options.threads);
  } else if (options.threads != 0) {
    console.Note("--threads changes nothing without --target cpu.");
  }
  target.processors = options.processors.value_or(target.processors);
  target.bytes_per_second = options.bytes_per_second.value_or(target.bytes_per_second);
  target.cache_bytes = options.cache_bytes.value_or(target.cache_bytes);
  return target;
}

absl::StatusOr<std::string> Render(PlanDescription plan, const InspectOptions& options) {
  if (options.format == Format::kText) return ToText(plan, options.text);
  if (options.format == Format::kJson) return ToJson(plan);
  if (options.text.verbose) plan.repeats.clear();
  if (options.format == Format::kDot) return ToDot(plan);
  return ToHtml(plan, {.title = options.model.model.filename().string()});
}

}  // namespace

absl::Status Execute(const InspectOptions& options, Console& console) {
  ABSL_RETURN_IF_ERROR(Check(options));
  const Target target = TargetOf(options, console);
  ABSL_ASSIGN_OR_RETURN(Workload workload, LoadWorkload(options.model, {options.output}, console));
  if (!workload.graph.read_back_dims().empty()) {
    ABSL_ASSIGN_OR_RETURN(const Device cpu, Device::Cpu());
    ABSL_ASSIGN_OR_RETURN(const NamedArrays inputs, InputsOf(workload, /*seed=*/0, console));
    ABSL_ASSIGN_OR_RETURN(workload.graph,
                          AtSizesReadBack(cpu, workload.graph, inputs, /*seed=*/0, console));
  }
  console.Working("Planning");
  ABSL_ASSIGN_OR_RETURN(const Plan plan,
                        MakePlan(workload.graph, target, options.model.Steering(options.fusion)));
  console.Working("Writing the report");
  ABSL_ASSIGN_OR_RETURN(const std::string report, Render(Describe(plan), options));
  return Deliver(report, options.output, console);
}

}  // namespace fusegraph::cli
