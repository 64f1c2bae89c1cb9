// Compares plans of one graph: as a table, and then as Google Benchmark cases.
//
//   ./dev run //examples:compare_plans -- --benchmark_filter=block/

#include <iostream>
#include <string>
#include <vector>

#include "absl/status/status_macros.h"
#include "benchmark/benchmark.h"
#include "fusegraph/bench/register.h"
#include "fusegraph/fusegraph.h"

namespace fg = fusegraph;

namespace {

// What follows a transformer's matmul.
absl::StatusOr<fg::Graph> BuildBlock() {
  fg::GraphBuilder b;
  const fg::Tensor x = b.Input("x", fg::DType::kF32, {2048, 1024});
  const fg::Tensor bias = b.Input("bias", fg::DType::kF32, {1024});
  const fg::Tensor residual = b.Input("residual", fg::DType::kF32, {2048, 1024});
  const fg::Tensor active = b.Name("active", fg::Gelu(x + bias));
  b.Output("y", fg::LayerNorm(fg::Dropout(active, {.ratio = 0.1}) + residual, {-1}));
  return b.Build();
}

absl::Status Run() {
  ABSL_ASSIGN_OR_RETURN(const fg::Graph graph, BuildBlock());
  ABSL_ASSIGN_OR_RETURN(const fg::Device device, fg::Device::Default());
  const fg::Target& target = device.target();
  ABSL_ASSIGN_OR_RETURN(const fg::Plan unfused,
                        fg::MakePlan(graph, target, {.fusion = fg::Fusion::kNone}));
  ABSL_ASSIGN_OR_RETURN(const fg::Plan cut, fg::MakePlan(graph, target, {.cuts = {"active"}}));
  ABSL_ASSIGN_OR_RETURN(const fg::Plan fused, fg::MakePlan(graph, target));

  const std::vector<fg::NamedPlan> plans = {{"unfused", unfused}, {"cut", cut}, {"fused", fused}};
  ABSL_ASSIGN_OR_RETURN(const fg::Comparison comparison, fg::ComparePlans(device, plans));
  ABSL_ASSIGN_OR_RETURN(const std::string table, fg::ToText(comparison));
  std::cerr << table << "\n";

  fg::RegisterFusionLevels("block", device, graph);
  fg::RegisterPlan("block/cut", device, cut);
  fg::RegisterPlan("block/cold", device, fused, {.cold_cache = true});
  benchmark::RunSpecifiedBenchmarks();
  return absl::OkStatus();
}

}  // namespace

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  const absl::Status status = Run();
  benchmark::Shutdown();
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
