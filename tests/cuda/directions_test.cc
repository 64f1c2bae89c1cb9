#include <variant>
#include <vector>

#include "fusegraph/ops/ops.h"
#include "tests/cuda/tiles_test.h"

namespace fusegraph::test {
namespace {

using enum DType;
using testing::ElementsAre;

class DirectionTest : public TilesTest {
 protected:
  std::vector<bool> BackwardsInAChain(int64_t elements) {
    Reset();
    Output("y", Abs(Exp(Tanh(builder().Input("x", kF32, {elements})))));
    const Plan plan =
        MakePlan(builder().Build().value(), Target::Cuda(90), {.fusion = Fusion::kNone}).value();
    std::vector<bool> backwards;
    for (const planner::Step& step : planner::ProgramOf(plan).steps) {
      backwards.push_back(std::get<planner::Kernel>(step.work).backwards);
    }
    return backwards;
  }
};
FG_TEST_ON_EVERY_DEVICE(DirectionTest);

TEST_P(DirectionTest, PassesOverTensorsThatOutgrowTheCacheTakeTurns) {
  EXPECT_THAT(BackwardsInAChain(1 << 24), ElementsAre(false, true, false));
  EXPECT_THAT(BackwardsInAChain(1 << 18), ElementsAre(false, false, false));
}

TEST_P(DirectionTest, EveryScheduleGoesBackwards) {
  const Tensor rows = Reals(kF32, {3, 50'257});
  const Tensor centred = rows - Max(rows, {1}, {.keep_dims = true});
  Output("rows", centred);
  Output("columns", Max(Reals(kF16, {40, 3001}), {0}));
  Output("tiles", Transpose(Reals(kF16, {333, 127})));
  Output("windows", MaxPool(Reals(kF16, {2, 9, 31, 31}), {3, 3}));
  FG_ASSERT_OK_AND_ASSIGN(graph, builder().Build());
  planner::Program program = planner::ProgramOf(MakePlan(graph, device().target()).value());
  for (planner::Step& step : program.steps) std::get<planner::Kernel>(step.work).backwards = true;
  ExpectAllowed(planner::AsPlan(program), AskOracle(graph, inputs()));
}

}  // namespace
}  // namespace fusegraph::test
