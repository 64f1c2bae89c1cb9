#include <algorithm>
#include <cstdint>

#include "absl/strings/str_cat.h"
#include "fusegraph/graph/ir/element.h"
#include "fusegraph/ops/ops.h"
#include "tests/cuda/tiles_test.h"

namespace fusegraph::test {
namespace {

using enum DType;

class ReciprocalTest : public TilesTest {
 protected:
  Tensor EveryValue(DType dtype) {
    return Input(Tabulate(dtype, {1 << 16}, [&](int64_t bits) {
      return ir::DecodeFloat(dtype, static_cast<uint16_t>(bits));
    }));
  }

  bool Divides(double divisor) {
    Reset();
    Output("y", EveryValue(kF16) / divisor);
    const Plan plan = MakePlan(builder().Build().value(), Target::Cuda(90)).value();
    const planner::LoopNest& nest =
        std::get<planner::Kernel>(planner::ProgramOf(plan).steps[0].work).parts[0].nest;
    return std::ranges::count(nest.instructions, ir::ScalarOp::kDiv, &planner::Instruction::op) > 0;
  }
};
FG_TEST_ON_EVERY_DEVICE(ReciprocalTest);

// Some subnormal sixths are ties, which a product would miss.
TEST_P(ReciprocalTest, ADivisionStaysUnlessAProductRoundsAlike) {
  EXPECT_FALSE(Divides(255));
  EXPECT_TRUE(Divides(6));
}

TEST_P(ReciprocalTest, EveryQuotientKeepsItsBits) {
  for (const DType dtype : {kF16, kBF16}) {
    const Tensor x = EveryValue(dtype);
    for (const double divisor : {255.0, -127.5, 3.0, 6.0, 0.229, 1.4140625, 1e-4, 1e30}) {
      Output(absl::StrCat(NameOf(dtype), " over ", divisor), x / divisor);
    }
  }
  FG_ASSERT_OK_AND_ASSIGN(graph, builder().Build());
  ExpectAllowed(MakePlan(graph, device().target()).value(), AskOracle(graph, inputs()));
}

}  // namespace
}  // namespace fusegraph::test
