// What a contraction reads without a copy: quantised weights, norms, experts and pages.

#include <cstdint>

#include "fusegraph/planner/program/program.h"
#include "gmock/gmock.h"
#include "tests/planner/plan_fixture.h"

namespace fusegraph {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

class OperandPlanTest : public ContractionPlanTest {
 protected:
  static constexpr int64_t kWidth = 2048;

  Tensor Quantised(const Dims& dims, WeightFormat format) {
    const auto [codes, scales] = QuantizeWeights(Weights(dims), {format});
    return DequantizeWeights(codes, scales);
  }

  static int64_t BytesOfConstants(const Plan& plan) {
    int64_t bytes = 0;
    for (const planner::BufferInfo& buffer : planner::ProgramOf(plan).buffers)
      bytes += buffer.kind == planner::BufferInfo::Kind::kConstant ? buffer.size_bytes : 0;
    return bytes;
  }

  const Target targets[3] = {Target::Cuda(90), Target::Cuda(80), Target::Cpu(2)};
};

class WeightFormatTest : public OperandPlanTest,
                         public testing::WithParamInterface<WeightFormat> {};
INSTANTIATE_TEST_SUITE_P(, WeightFormatTest,
                         testing::Values(WeightFormat::kInt8, WeightFormat::kInt4,
                                         WeightFormat::kFp8));

TEST_P(WeightFormatTest, WeightsStaySmallAtAnyCountOfRows) {
  const Tensor weights = Quantised({kWidth, kWidth}, GetParam());
  for (const int64_t rows : {1, 8, 33, 300, 4096}) Output(Linear(Input({rows, kWidth}), weights));
  const int64_t codes = kWidth * kWidth / (GetParam() == WeightFormat::kInt4 ? 2 : 1);
  for (const Target& target : targets) {
    const Plan plan = Make({}, target);
    EXPECT_EQ(plan.num_kernels(), 5) << plan;
    EXPECT_EQ(plan.workspace_bytes(), 0) << plan;
    EXPECT_LE(BytesOfConstants(plan), codes + codes / 8) << plan;
    EXPECT_LE(BytesOfConstants(Make({.disabled = {PlanFeature::kOperands}}, target)),
              codes + codes / 8);
  }
}

TEST_P(WeightFormatTest, ALookupDecodesItsRowsAlone) {
  Output(Gather(Quantised({32768, kWidth}, GetParam()), Input({4}, DType::kI32)));
  for (const Target& target : targets) {
    const Plan plan = Make({}, target);
    EXPECT_LT(plan.workspace_bytes(), 1 << 20) << plan;
    EXPECT_LT(BytesOfConstants(plan), 32768 * kWidth * 9 / 8) << plan;
  }
}

TEST_P(WeightFormatTest, ExpertsAreNotGathered) {
  const Tensor weights = Quantised({16, 512, kWidth}, GetParam());
  for (const int64_t rows : {1, 100})
    Output(GroupedLinear(Input({rows, 1, kWidth}), weights, Input({rows, 2}, DType::kI32)));
  for (const Target& target : targets)
    EXPECT_LT(Make({}, target).workspace_bytes(), 2 * 2 * 512 * kWidth) << Make({}, target);
}

TEST_F(OperandPlanTest, TheNormOfARowJoinsItsMatmulUnlessItHasAnotherUser) {
  const Tensor normed = RmsNorm(Input({1, kWidth}), {-1}, {.scale = Weights({kWidth})});
  Output(Linear(normed, Quantised({kWidth, kWidth}, WeightFormat::kInt4)));
  EXPECT_THAT(KindsOf(Make()), ElementsAre("tiled"));
  Output(normed);
  EXPECT_THAT(KindsOf(Make()), ElementsAre("kernel", "tiled"));
}

TEST_F(OperandPlanTest, OnlyTheRowsThatAreTakenAreMultiplied) {
  const auto layer = [&](const Tensor& x) {
    return x +
           Linear(Gelu(Linear(RmsNorm(x), Weights({kWidth, kWidth}))), Weights({kWidth, kWidth}));
  };
  Output(Gather(layer(Input({64, 128, kWidth})), 0, 1));
  Output(Gather(layer(Input({4096, kWidth})), Input({64}, DType::kI32)));
  EXPECT_THAT(Make().ToString(),
              testing::AllOf(HasSubstr("GEMM 64 x 2048"), testing::Not(HasSubstr("GEMM 8192")),
                             testing::Not(HasSubstr("GEMM 4096"))));
  EXPECT_THAT(Make({.disabled = {PlanFeature::kPushSlices}}).ToString(), HasSubstr("GEMM 8192"));
}

TEST_F(OperandPlanTest, AGatesSumsStayInTheirRegisters) {
  const std::vector<Tensor> halves =
      SplitEvenly(Linear(Input({2048, kWidth}), Weights({4 * kWidth, kWidth})), 1, 2);
  Output(Swish(halves[0]) * halves[1]);
  EXPECT_EQ(Make().num_kernels(), 1);
  EXPECT_THAT(Make().ToString(), HasSubstr("permuted columns"));
}

TEST_F(OperandPlanTest, EightBitRowsStayInEightBitsOnlyIfTheirSumsMay) {
  for (const WeightFormat format : {WeightFormat::kInt8, WeightFormat::kFp8}) {
    const auto [codes, scales] = QuantizeWeights(Weights({kWidth, kWidth}), {format});
    Output(QuantizedLinear(Input({1024, kWidth}), codes, scales));
  }
  EXPECT_THAT(Make().ToString(),
              testing::AllOf(HasSubstr("depth 2048 in i8"), HasSubstr("in f16, weights in f8e4m3"),
                             testing::Not(HasSubstr("depth 2048 in f8e4m3"))));
  const auto [codes, scales] = QuantizeWeights(Weights({kWidth, kWidth}), {WeightFormat::kFp8});
  Output(QuantizedLinear(Input({1024, kWidth}), codes, scales, {.fast_accumulation = true}));
  EXPECT_THAT(Make().ToString(), HasSubstr("depth 2048 in f8e4m3"));
}

TEST_F(OperandPlanTest, PoolsAreUpdatedAndReadInPlace) {
  for (const DType cached : {DType::kF16, DType::kF8E4M3}) {
    const Tensor slots = Input({40}, DType::kI32);
    const auto updated = [&] {
      const Tensor pool = Input({4096, 2, 16, 64}, cached);
      Tensor result = UpdatePages(pool, Input({40, 2, 64}), slots);
      builder().Assign(pool, result);
      return result;
    };
    Output(PagedAttention(Input({40, 8, 64}), updated(), updated(), Input({4, 1024}, DType::kI32),
                          Input({4}, DType::kI32),
                          {.query_lengths = Input({4}, DType::kI32), .window = 100}));
  }
  for (const Target& target : targets) {
    const Plan plan = Make({}, target);
    // Sequences with one query and those with more each have a step.
    EXPECT_THAT(KindsOf(plan), Contains("attention").Times(4)) << plan;
    int64_t written = 0;
    for (const planner::Step& step : planner::ProgramOf(plan).steps)
      written += step.cost.bytes_written;
    EXPECT_LT(written, 1 << 20) << plan;
  }
}

}  // namespace
}  // namespace fusegraph
