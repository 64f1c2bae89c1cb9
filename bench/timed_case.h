#ifndef FUSEGRAPH_BENCH_TIMED_CASE_H_
#define FUSEGRAPH_BENCH_TIMED_CASE_H_

// Registers Google Benchmark cases that time work on a device.

#include <cstdint>
#include <functional>
#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "fusegraph/backend/device.h"
#include "fusegraph/bench/register.h"

namespace fusegraph::bench {

struct Job {
  std::function<absl::Status()> enqueue;
  int64_t bytes = 0;  // That it must read and write.
  Stream stream;

  // If set, runs off the clock before each wait's work.
  std::function<absl::Status()> reset;

  std::map<std::string, double> counters;
};

using JobMaker = std::function<absl::StatusOr<Job>()>;

// The `median_us` counter has the time of one `enqueue`. `prepare` runs only if the case does.
void RegisterJob(const std::string& name, const Device& device, const RegisterOptions& options,
                 JobMaker prepare);

// Refuses a plan whose outputs differ from those of `reference`, if there is one.
absl::StatusOr<Job> JobFor(const Device& device, const Plan& plan, const RegisterOptions& options,
                           const Plan* reference = nullptr);

}  // namespace fusegraph::bench

#endif  // FUSEGRAPH_BENCH_TIMED_CASE_H_
