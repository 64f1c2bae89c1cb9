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
  ABSL_ASSIGN_OR_RETURN(const Target target, Target::Parse(options.target));
  ABSL_ASSIGN_OR_RETURN(const Workload workload,
                        LoadWorkload(options.model, {options.output}, console));
  console.Working("Planning");
  ABSL_ASSIGN_OR_RETURN(const Plan plan,
                        MakePlan(workload.graph, target, options.model.Steering(options.fusion)));
  console.Working("Writing the report");
  ABSL_ASSIGN_OR_RETURN(const std::string report, Render(Describe(plan), options));
  return Deliver(report, options.output, console);
}

}  // namespace fusegraph::cli
