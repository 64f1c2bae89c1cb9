#ifndef FUSEGRAPH_BENCH_COMPARE_H_
#define FUSEGRAPH_BENCH_COMPARE_H_

// Plans side by side. See docs/tuning.md.

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "fusegraph/backend/device.h"
#include "fusegraph/bench/inputs.h"
#include "fusegraph/io/report/report.h"
#include "fusegraph/planner/plan.h"

namespace fusegraph {

// The name labels its row.
struct NamedPlan {
  std::string name;
  Plan plan;

  // If given, the plan is this one's, and is not compiled again.
  std::optional<Executable> executable;
};

struct CompareOptions {
  BenchInputs inputs;

  // Pushes everything out of the device's caches before each timed launch.
  bool cold_cache = false;

  // For timing all the plans. Each gets 12 turns, however long that takes.
  std::chrono::duration<double> time = std::chrono::seconds(1);
};

// The wall time from the start of a launch to the end of the wait for it.
struct Latency {
  double median_seconds = 0;

  // The quartiles: half of the launches lie between these.
  double low_seconds = 0;
  double high_seconds = 0;

  int launches = 0;
};

// What `ComparePlans` measured, with a row for each plan in the order given.
struct Comparison {
  struct Row {
    std::string name;

    // As compiled, with its kernels, bytes moved and workspace.
    Plan plan;

    // From `Plan` to `Instance`, with whatever the caches and the earlier plans had left.
    double compile_seconds = 0;

    Latency latency;

    // On a GPU: with the kernels launched one by one, and whether that is a tie with `latency`.
    std::optional<Latency> latency_without_cuda_graph;
    bool cuda_graph_within_noise = false;

    // The first plan's median over this one's.
    double speedup = 1;

    // The other rows whose latency differs from this one's by no more than the noise.
    std::vector<int> within_noise_of;

    // The plan's bytes over its median, as a share of `copy_bytes_per_second`.
    double share_of_copy_rate = 0;

    // From the first plan's outputs and in-place state, after one launch with the same seed.
    // Infinite if only one of the two has a NaN or an infinity in some place.
    double largest_difference = 0;

    // Whether that is no more than a change in the order of sums explains.
    bool outputs_agree = true;
  };

  std::string device;
  double copy_bytes_per_second = 0;  // Read plus written, as measured.
  bool cold_cache = false;
  std::vector<Row> rows;

  // Whatever makes the figures mean less than they seem to.
  std::vector<std::string> warnings;
};

// Compiles the plans, which must have the same arguments, and times them in turn after a warm-up.
absl::StatusOr<Comparison> ComparePlans(const Device& device, absl::Span<const NamedPlan> plans,
                                        const CompareOptions& options = {});

// The rest refuse a comparison that was edited so that its indices are out of range.

// A table for people, whose wording may change.
absl::StatusOr<std::string> ToText(const Comparison& comparison);

// In a layout that carries its version, and to which later releases only add.
absl::StatusOr<std::string> ToJson(const Comparison& comparison);

// One page with the comparison as a chart, and the last plan drawn.
absl::StatusOr<std::string> ToHtml(const Comparison& comparison, const HtmlOptions& options = {});

}  // namespace fusegraph

#endif  // FUSEGRAPH_BENCH_COMPARE_H_
