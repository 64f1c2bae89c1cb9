#include "fusegraph/bench/register.h"

#include <map>
#include <string>
#include <vector>

#include "benchmark/benchmark.h"
#include "fusegraph/tests/bench/fixture.h"

namespace fusegraph::test {
namespace {

class Collector : public benchmark::BenchmarkReporter {
 public:
  bool ReportContext(const Context&) override { return true; }

  void ReportRuns(const std::vector<Run>& reported) override {
    for (const Run& run : reported) runs[run.run_name.function_name] = run;
  }

  std::map<std::string, Run> runs;
};

using RegisterTest = DeviceTest;
FG_TEST_ON_EVERY_DEVICE(RegisterTest);

TEST_P(RegisterTest, CasesHaveTheirCountersOrTheirErrors) {
  const Graph graph = GraphOf([](GraphBuilder& b) {
    const Tensor state = b.Input("state", DType::kF32, {256});
    b.Assign(state, Exp(Tanh(state)));
  });
  FG_ASSERT_OK_AND_ASSIGN(plan, MakePlan(graph, device().target()));
  RegisterFusionLevels("g", device(), graph);
  RegisterPlan("batched", device(), plan, {.use_cuda_graph = false, .launches_per_wait = 4});
  RegisterPlan("wrong_input", device(), plan, {.inputs = {{{"z", Array()}}}});
  RegisterPlan("no_launches", device(), plan, {.launches_per_wait = 0});

  std::string flags[] = {"test", "--benchmark_min_time=2x"};
  char* argv[] = {flags[0].data(), flags[1].data()};
  int argc = 2;
  benchmark::Initialize(&argc, argv);
  Collector collector;
  benchmark::RunSpecifiedBenchmarks(&collector);
  benchmark::ClearRegisteredBenchmarks();

  auto& runs = collector.runs;
  EXPECT_EQ(runs.size(), 6);
  EXPECT_EQ(runs["g/none"].counters["kernels"], 2);
  EXPECT_EQ(runs["g/full"].counters["kernels"], 1);
  EXPECT_EQ(runs["g/full"].counters["bytes"], 2048);
  EXPECT_GT(runs["g/none"].counters["estimated_us"], runs["g/full"].counters["estimated_us"]);
  EXPECT_TRUE(runs["batched"].counters.contains("median_us"));
  EXPECT_THAT(runs["wrong_input"].skip_message, testing::HasSubstr("no input 'z'"));
  EXPECT_THAT(runs["no_launches"].skip_message, testing::HasSubstr("at least 1"));
}

}  // namespace
}  // namespace fusegraph::test
