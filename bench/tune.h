#ifndef FUSEGRAPH_BENCH_TUNE_H_
#define FUSEGRAPH_BENCH_TUNE_H_

// Choosing by measurement what the planner chooses by estimate. See docs/tuning.md.

#include <chrono>
#include <functional>
#include <string_view>

#include "absl/status/statusor.h"
#include "fusegraph/backend/device.h"
#include "fusegraph/bench/inputs.h"
#include "fusegraph/planner/plan.h"

namespace fusegraph {

struct TuneOptions {
  // Candidates are checked on these too.
  BenchInputs inputs;

  // No candidate is started after this; those under way and a last check are still finished.
  std::chrono::duration<double> time = std::chrono::seconds(20);

  // Is given a line for people about each change that is kept, and one about the outcome.
  std::function<void(std::string_view)> report;
};

// Tries close fusion choices, launch shapes, tiles and library algorithms on `device`. Gives a plan
// with the same outputs, but for the order of sums, that was faster than `plan` beyond the noise;
// or else `plan` as it was compiled.
//
// The outcome is kept in the device's cache, where only this function looks for it. A later call
// searches again only if it has more time than a search that ran out of it.
absl::StatusOr<Plan> TunePlan(const Device& device, const Plan& plan,
                              const TuneOptions& options = {});

}  // namespace fusegraph

#endif  // FUSEGRAPH_BENCH_TUNE_H_
