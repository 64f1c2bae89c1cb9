#include <malloc.h>

#include <fstream>
#include <string>

#include "absl/strings/str_cat.h"
#include "benchmark/benchmark.h"
#include "fusegraph/bench/cases.h"
#include "fusegraph/graph/dag.h"

namespace fusegraph::bench {
namespace {

// Each adds a few nodes, and gives the value to go on from.
using Grow = Tensor (*)(GraphBuilder&, const Tensor& x, int index);

Tensor Chain(GraphBuilder&, const Tensor& x, int) { return Tanh(x * x) + x; }

Tensor Layers(GraphBuilder& b, const Tensor& x, int index) {
  const Tensor bias = b.Input(absl::StrCat("bias", index), x.dtype(), {x.dims()[1]});
  return Transpose(LayerNorm(x + Dropout(Gelu(x + bias), {.ratio = 0.1})));
}

Tensor Fan(GraphBuilder& b, const Tensor& x, int index) {
  b.Output(absl::StrCat("y", index), Sum(Tanh(x * index), {index % 2}));
  return x;
}

double StatusMegabytes(std::string_view field) {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != field) {
  }
  double kilobytes = 0;
  status >> kilobytes;
  return kilobytes / 1024;
}

absl::StatusOr<Graph> Grown(Grow grow, int64_t times) {
  GraphBuilder b;
  Tensor x = b.Input("x", DType::kF32, {1024, 1024});
  for (int index = 0; index < times; ++index) x = grow(b, x, index);
  b.Output("last", x);
  return b.Build();
}

void TimePlanning(benchmark::State& state, Grow grow) {
  const auto nodes_after = [&](int times) {
    return std::ssize(ir::DagOf(*Grown(grow, times)).nodes);
  };
  const absl::StatusOr<Graph> graph =
      Grown(grow, state.range(0) / (nodes_after(3) - nodes_after(2)));

  malloc_trim(0);
  std::ofstream("/proc/self/clear_refs") << "5";  // Resets the peak.
  const double before = StatusMegabytes("VmRSS:");
  while (state.KeepRunning()) {
    const absl::StatusOr<Plan> plan = MakePlan(*graph, Target::Cuda(90));
    if (!plan.ok()) return state.SkipWithError(std::string(plan.status().message()));
    state.counters["kernels"] = plan->num_kernels();
  }
  state.counters["peak_mb"] = StatusMegabytes("VmHWM:") - before;
}

}  // namespace

void RegisterPlannerCases() {
  for (const auto& [name, grow] : {std::pair("chain", Chain), {"layers", Layers}, {"fan", Fan}}) {
    benchmark::RegisterBenchmark(absl::StrCat("plan/", name), TimePlanning, grow)
        ->Arg(1000)
        ->Arg(10000)
        ->Arg(100000)
        ->Unit(benchmark::kMillisecond);
  }
}

}  // namespace fusegraph::bench
