#ifndef FUSEGRAPH_BENCH_TIMED_CASE_H_
#define FUSEGRAPH_BENCH_TIMED_CASE_H_

// Registers Google Benchmark cases that time work on a device.

#include <cstdint>
#include <functional>
#include <string>

#include "absl/status/statusor.h"
#include "fusegraph/bench/workloads.h"
#include "fusegraph/fusegraph.h"

namespace fusegraph::bench {

struct Job {
  std::function<absl::Status()> enqueue;
  int64_t bytes = 0;  // That it must read and write.
  int kernels = 0;
  Stream stream;
};

// A large job is enqueued many times for each wait, which gives the device's time for one. A small
// one is waited for each time, which gives the wall time of a call. The `median_us` counter has
// the result. `prepare` runs only if the case does.
void RegisterJob(const std::string& name, const Device& device, Size size,
                 std::function<absl::StatusOr<Job>()> prepare);

void RegisterWorkload(const std::string& name, const Device& device, Size size,
                      const Workload& workload, Fusion fusion);

}  // namespace fusegraph::bench

#endif  // FUSEGRAPH_BENCH_TIMED_CASE_H_
