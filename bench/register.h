#ifndef FUSEGRAPH_BENCH_REGISTER_H_
#define FUSEGRAPH_BENCH_REGISTER_H_

// One's own graphs and plans as Google Benchmark cases; examples/compare_plans.cc shows it. The
// target is //bench:register, the only one that depends on Google Benchmark.
//
// A case is compiled only if it runs, and a failure is reported as its error. Its counters are
// `median_us`, `estimated_us`, `kernels`, and the `bytes` of its arguments.

#include <string>

#include "fusegraph/backend/device.h"
#include "fusegraph/bench/inputs.h"
#include "fusegraph/graph/graph.h"
#include "fusegraph/planner/plan.h"

namespace fusegraph {

struct RegisterOptions {
  BenchInputs inputs;

  // Pushes everything out of the device's caches before each wait's launches.
  bool cold_cache = false;

  // As in `InstanceOptions`.
  bool use_cuda_graph = true;

  // With 1, a case gives the wall time of a call. With many it gives a GPU's own time for each, and
  // in-place state goes through that many updates before it is put back.
  int launches_per_wait = 1;
};

// One case, under `name`.
void RegisterPlan(const std::string& name, const Device& device, const Plan& plan,
                  const RegisterOptions& options = {});

// `name`/none, `name`/pointwise and `name`/full.
void RegisterFusionLevels(const std::string& name, const Device& device, const Graph& graph,
                          const RegisterOptions& options = {});

}  // namespace fusegraph

#endif  // FUSEGRAPH_BENCH_REGISTER_H_
