#ifndef FUSEGRAPH_IO_REPORT_REPORT_H_
#define FUSEGRAPH_IO_REPORT_REPORT_H_

// Plans as data, and as text, JSON, DOT and HTML. See docs/plans.md.
//
// Whatever bytes a name holds, it stays text in each format, and the result is valid UTF-8. A
// description whose indices are out of range is refused.

#include <chrono>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "fusegraph/planner/inspect/description.h"
#include "fusegraph/planner/plan.h"

namespace fusegraph {

// Needs no device and no CUDA. The steps are numbered as a launch runs them.
PlanDescription Describe(const Plan& plan);

// One row of the comparison in an HTML report.
struct ComparedPlan {
  // The median of a launch's times, and the spread around it.
  struct Latency {
    double median_seconds = 0;
    double low_seconds = 0;
    double high_seconds = 0;
  };

  std::string label;

  // As a plain launch runs it: as one CUDA Graph, on a GPU.
  Latency latency;
  std::optional<Latency> latency_without_cuda_graph;

  // Further cells of its row, as {heading, text}.
  std::vector<std::pair<std::string, std::string>> columns;
};

struct HtmlOptions {
  std::string title;

  // Shown under the title: the device, how times were taken.
  std::vector<std::string> notes;

  // A time for each step, to be shown beside its estimate; or none.
  std::vector<double> measured_seconds;

  std::vector<ComparedPlan> comparison;

  // Lays out the graph; a bare name is looked up in PATH. If it is missing, fails or runs out of
  // time, the report says so and has all but the drawing.
  std::string graphviz = "dot";
  std::chrono::milliseconds graphviz_time_limit = std::chrono::seconds(30);
};

// By default a table, in which repeated layers are folded.
absl::StatusOr<std::string> ToText(const PlanDescription& plan,
                                   const PlanTextOptions& options = {});

absl::StatusOr<std::string> ToJson(const PlanDescription& plan);

// The graph with its fusion groups, for Graphviz.
absl::StatusOr<std::string> ToDot(const PlanDescription& plan);

// One page that needs no other file and no network.
absl::StatusOr<std::string> ToHtml(const PlanDescription& plan, const HtmlOptions& options = {});

}  // namespace fusegraph

#endif  // FUSEGRAPH_IO_REPORT_REPORT_H_
