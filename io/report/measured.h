#ifndef FUSEGRAPH_IO_REPORT_MEASURED_H_
#define FUSEGRAPH_IO_REPORT_MEASURED_H_

// What the reports of comparisons and profiles need of this package.

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "fusegraph/io/report/report.h"

namespace fusegraph::report {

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

struct Measurements {
  // A time for each step, to be shown beside its estimate; or none.
  std::vector<double> step_seconds;

  std::vector<ComparedPlan> comparison;
};

// `ToHtml`, with times.
absl::StatusOr<std::string> PageOf(const PlanDescription& plan, const HtmlOptions& options,
                                   const Measurements& measured);

// A description is plain data, which its user may have edited.
absl::Status CheckIndices(const PlanDescription& plan);

}  // namespace fusegraph::report

#endif  // FUSEGRAPH_IO_REPORT_MEASURED_H_
