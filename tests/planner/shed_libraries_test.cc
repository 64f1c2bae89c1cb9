// Which plans keep cuBLASLt and cuDNN when they are saved.

#include "fusegraph/planner/shed_libraries.h"

#include <cstdint>
#include <variant>

#include "absl/algorithm/container.h"
#include "tests/planner/plan_fixture.h"

namespace fusegraph {
namespace {

class ShedLibrariesTest : public ContractionPlanTest {
 protected:
  // A library is estimated to be the faster at this one.
  Tensor DeepProduct() { return Linear(Input({1024, 8192}), Input({2304, 8192})); }

  // Some 2 ms of work that no library takes.
  void AddOtherWork() { Output(Exp(Input({int64_t{3} << 29}))); }

  static int64_t CountCalls(const Plan& plan) {
    return absl::c_count_if(planner::ProgramOf(plan).steps, [](const planner::Step& step) {
      return std::holds_alternative<planner::LibraryCall>(step.work);
    });
  }

  void ExpectShed() const {
    const Plan plan = Make();
    ASSERT_GT(CountCalls(plan), 0) << plan;
    EXPECT_EQ(planner::ShedLibraries(plan)->ToString(),
              Make({.disabled = {PlanFeature::kLibraries}}).ToString());
  }

  static void ExpectKept(const Plan& plan) {
    ASSERT_GT(CountCalls(plan), 0) << plan;
    EXPECT_EQ(planner::ShedLibraries(plan)->ToString(), plan.ToString());
  }
};

TEST_F(ShedLibrariesTest, AGainCountsAgainstTheWholePlan) {
  Output(DeepProduct());
  ExpectKept(Make());
  AddOtherWork();
  ExpectShed();
}

TEST_F(ShedLibrariesTest, SoDoesAConvolutions) {
  const Tensor images = Transpose(Input({32, 56, 56, 96}), {0, 3, 1, 2});
  Output(Transpose(Conv(images, Weights({96, 96, 3, 3}), {.padding = {{1, 1}}}), {0, 2, 3, 1}));
  ExpectKept(Make());
  AddOtherWork();
  ExpectShed();
}

TEST_F(ShedLibrariesTest, ACallInAChainGainsLessThanALoneOne) {
  Tensor x = Input({1024, 768});
  for (int layer = 0; layer < 4; ++layer) {
    x = LayerNorm(Linear(Gelu(Linear(x, Input({3072, 768}))), Input({768, 3072})));
  }
  Output(x);
  ExpectShed();
}

TEST_F(ShedLibrariesTest, CopiesThatOnlyOurKernelNeedsCount) {
  Output(Matmul(Input({16, 8192}), Input({8192, 8192})));
  ExpectKept(Make());
}

TEST_F(ShedLibrariesTest, WhatNoTensorCoreKernelTakesKeepsThem) {
  Output(Matmul(Input({256, 256}, DType::kF32), Input({256, 256}, DType::kF32)));
  AddOtherWork();
  ExpectKept(Make());
}

TEST_F(ShedLibrariesTest, SwitchedOffTensorCoresAndTheCpuKeepThem) {
  Output(DeepProduct());
  AddOtherWork();
  ExpectKept(ForLibraries());
  ExpectKept(Make({}, Target::Cpu(2)));
}

}  // namespace
}  // namespace fusegraph
