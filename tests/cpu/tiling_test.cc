// Nests that are large enough for the loop order and the prefetches to be chosen with care.

#include <algorithm>
#include <variant>
#include <vector>

#include "fusegraph/backend/cpu/tile/estimate.h"
#include "fusegraph/backend/cpu/tile/tile_program.h"
#include "fusegraph/fusegraph.h"
#include "fusegraph/planner/program/program.h"
#include "fusegraph/tests/support/device_fixture.h"
#include "fusegraph/tests/support/oracle.h"

namespace fusegraph::test {
namespace {

// Checks the results of `layer` against the oracle, and gives its last nest.
planner::LoopNest CheckedNest(const Dims& dims, absl::FunctionRef<Tensor(const Tensor&)> layer) {
  const Arrays inputs = {{"x", RandomReals(DType::kF32, dims, 1)}};
  GraphBuilder b;
  b.Output("y", layer(b.Input("x", DType::kF32, dims)));
  const Graph graph = b.Build().value();
  Runner runner = Runner::Create(Device::Cpu({.threads = 3}).value(), graph, inputs).value();
  EXPECT_EQ(DescribeViolations(runner.Launch().value(), AskOracle(graph, inputs)), "");
  return std::get<planner::Kernel>(planner::ProgramOf(runner.plan()).steps.back().work)
      .parts[0]
      .nest;
}

// How many times faster the chosen program is estimated to be than one in the nest's own order.
double GainOfInterchange(const planner::LoopNest& nest) {
  const cpu::TileProgram in_order = cpu::CompileNest(nest, cpu::ChooseTiling(nest, 1024, 1));
  return cpu::EstimateNanoseconds(in_order) / cpu::EstimateNanoseconds(cpu::CompileNest(nest, 1));
}

TEST(TilingTest, ShortInnerAxesAreMovedOutwards) {
  const auto upsampled = [](const Tensor& x) {
    return BroadcastTo(Unsqueeze(x, {1, 3}), {50, 3, 28, 3, 3});
  };
  EXPECT_GT(GainOfInterchange(CheckedNest({50, 28, 3}, upsampled)), 2);
}

TEST(TilingTest, ShortRunsOfAReductionAreMovedOutwards) {
  const auto norm = [](const Tensor& x) { return LayerNorm(x, {1, 3}); };
  EXPECT_GT(GainOfInterchange(CheckedNest({1, 700, 20, 3}, norm)), 2);
}

TEST(TilingTest, ThePassWithTheMostWorkPrefetchesForTheOthers) {
  const auto log_softmax = [](const Tensor& x) { return LogSoftmax(x); };
  const cpu::TileProgram program = cpu::CompileNest(CheckedNest({29, 5003}, log_softmax), 1);
  std::vector<int> prefetches;
  prefetches.reserve(program.passes.size());
  for (const cpu::TileProgram::Pass& pass : program.passes) {
    prefetches.push_back(std::ranges::count_if(pass.per_tile, [](const cpu::Operation& op) {
      return std::holds_alternative<cpu::Operation::Prefetch>(op.action);
    }));
  }
  EXPECT_THAT(prefetches, testing::ElementsAre(0, 2, 0));
}

}  // namespace
}  // namespace fusegraph::test
