#include "fusegraph/bench/timed_case.h"

#include <algorithm>
#include <chrono>
#include <memory>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/status/status_macros.h"
#include "benchmark/benchmark.h"
#include "fusegraph/bench/trial.h"

namespace fusegraph::bench {
namespace {

using Clock = std::chrono::steady_clock;

// Google Benchmark enters a case several times. Only the latest job is kept, as each can hold
// gigabytes.
struct LatestJob {
  std::string name;
  absl::StatusOr<Job> job;
};

absl::Status Time(benchmark::State& state, const Device& device, const Job& job, int batch) {
  const auto run = [&]() -> absl::Status {
    for (int i = 0; i < batch; ++i) ABSL_RETURN_IF_ERROR(job.enqueue());
    return device.Synchronize(job.stream);
  };
  ABSL_RETURN_IF_ERROR(run());
  std::vector<double> times;
  while (state.KeepRunningBatch(batch)) {
    const Clock::time_point start = Clock::now();
    ABSL_RETURN_IF_ERROR(run());
    times.push_back(std::chrono::duration<double, std::micro>(Clock::now() - start).count() /
                    batch);
  }
  std::ranges::sort(times);
  state.counters["median_us"] = times[times.size() / 2];
  if (job.bytes > 0) state.counters["bytes"] = static_cast<double>(job.bytes);
  if (job.kernels > 0) state.counters["kernels"] = job.kernels;
  return absl::OkStatus();
}

}  // namespace

void RegisterJob(const std::string& name, const Device& device, Size size,
                 std::function<absl::StatusOr<Job>()> prepare) {
  const int batch = size == Size::kLarge && device.kind() == DeviceKind::kCuda ? 30 : 1;
  benchmark::RegisterBenchmark(name, [=, prepare = std::move(prepare)](benchmark::State& state) {
    static absl::NoDestructor<LatestJob> latest;
    if (latest->name != name) {
      *latest = {name, Job{}};
      latest->job = prepare();
    }
    const absl::Status status =
        latest->job.ok() ? Time(state, device, *latest->job, batch) : latest->job.status();
    if (!status.ok()) state.SkipWithError(std::string(status.message()));
  })->Unit(benchmark::kMicrosecond);
}

void RegisterWorkload(const std::string& name, const Device& device, Size size,
                      const Workload& workload, Fusion fusion) {
  RegisterJob(name, device, size, [=]() -> absl::StatusOr<Job> {
    ABSL_ASSIGN_OR_RETURN(const Graph graph, workload.Build());
    ABSL_ASSIGN_OR_RETURN(Trial created, Trial::Create(device, graph, fusion));
    const auto trial = std::make_shared<Trial>(std::move(created));
    return Job{[trial] { return trial->Launch(); }, trial->essential_bytes(),
               trial->plan().num_kernels()};
  });
}

}  // namespace fusegraph::bench
