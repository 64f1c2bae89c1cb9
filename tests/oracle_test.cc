// The judge of the other tests is itself held to published and hand-computed values.

#include "fusegraph/tests/support/oracle.h"

#include <cmath>
#include <initializer_list>
#include <string>

#include "fusegraph/graph/builder.h"
#include "fusegraph/ops/ops.h"
#include "fusegraph/tests/support/random_graph.h"
#include "fusegraph/tests/support/reference_random.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace fusegraph::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using enum DType;

// The "philox4x32 10" lines of Random123's tests/kat_vectors.
TEST(ReferenceRandomTest, PhiloxGivesThePublishedVectors) {
  EXPECT_THAT(Philox4x32({0, 0, 0, 0}, {0, 0}),
              ElementsAre(0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8));
  EXPECT_THAT(Philox4x32({~0U, ~0U, ~0U, ~0U}, {~0U, ~0U}),
              ElementsAre(0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd));
  EXPECT_THAT(
      Philox4x32({0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}, {0xa4093822, 0x299f31d0}),
      ElementsAre(0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1));
}

TEST(ReferenceRandomTest, PhiloxGivesTheDocumentedMasks) {
  const auto mask = [](uint64_t seed, int stream, uint64_t step, double ratio) {
    std::string bits;
    for (int i = 0; i < 32; ++i) bits += PhiloxKeeps(seed, stream, step, i, ratio) ? '1' : '0';
    return bits;
  };
  EXPECT_EQ(mask(42, 0, 0, 0.5), "11000010010001000101011101010100");
  EXPECT_EQ(mask(0x123456789abcdef0, 3, (1ULL << 32) + 5, 0.1), "11011100110100111101111011010111");
}

TEST(ReferenceRandomTest, XorwowGivesTheFirstDrawOfCurand) {
  const uint32_t p = (1234 ^ 0xaad26b49U) * 1099087573U;
  const uint32_t q = 0xf7dcefddU * 2591861531U;
  std::array<uint32_t, 6> state = {123456789 + p, 362436069 ^ p, 521288629 + q,
                                   88675123 ^ q,  5783321 + p,   6615241 + p + q};
  EXPECT_EQ(XorwowNext(state), 624778773U);
}

class OracleTest : public testing::Test {
 protected:
  Tensor Given(DType dtype, const Dims& dims, const std::vector<Scalar>& values) {
    return builder_.Constant(MakeArray(dtype, dims, values));
  }

  std::vector<Interval> Ask(const Tensor& tensor) {
    const std::string name = std::to_string(outputs_++);
    builder_.Output(name, tensor);
    return AskOracle(builder_.Build().value(), {})[name];
  }

  std::string Text(const Tensor& tensor) {
    std::string text;
    for (const Interval& x : Ask(tensor)) text += (text.empty() ? "" : " ") + x.ToString();
    return text;
  }

 private:
  GraphBuilder builder_;
  int outputs_ = 0;
};

TEST_F(OracleTest, MovesData) {
  const Tensor x = Given(kI32, {2, 3}, {1, 2, 3, 4, 5, 6});
  EXPECT_EQ(Text(Reshape(Transpose(x), {6})), "1 4 2 5 3 6");
  EXPECT_EQ(Text(Slice(x, 1, {.step = -2})), "3 1 6 4");
  EXPECT_EQ(Text(Concat({x, Slice(x, 1, {.stop = 1})}, 1)), "1 2 3 1 4 5 6 4");
  EXPECT_EQ(Text(Gather(x, Given(kI64, {3}, {-1, 0, 9}), 1, {.clamp = true})), "3 1 3 6 4 6");
  EXPECT_EQ(Text(UpdateSlice(x, Given(kI32, {1, 2}, {8, 9}), {1, Given(kI32, {}, {1})})),
            "1 2 3 4 8 9");
  EXPECT_EQ(Text(Sum(x, {0})), "5 7 9");
  EXPECT_EQ(Text(CumSum(x, 1)), "1 3 6 4 9 15");
}

TEST_F(OracleTest, AllowsOneValueWhereNoOrderOfSummingRounds) {
  const Interval sum = Ask(Sum(Given(kF32, {3}, {0.25, 1000, -7})))[0];
  EXPECT_TRUE(sum.exact());
  EXPECT_TRUE(sum.Contains(993.25));
  EXPECT_FALSE(sum.varies_by_plan);
}

TEST_F(OracleTest, AllowsEveryOrderOfSumming) {
  const Interval sum = Ask(Sum(Given(kF32, {3}, {0x1p24, 1, 1})))[0];
  EXPECT_TRUE(sum.Contains(0x1p24));
  EXPECT_TRUE(sum.Contains(0x1p24 + 2));
  EXPECT_FALSE(sum.Contains(0x1p24 + 10));
  EXPECT_TRUE(sum.varies_by_plan);
}

TEST_F(OracleTest, AllowsFunctionsAFewUlpsButTheSameInEveryPlan) {
  const Interval value = Ask(1 - Exp(Given(kF32, {}, {1})))[0];
  EXPECT_TRUE(value.Contains(1 - std::exp(1.0F)));
  EXPECT_FALSE(value.Contains(1 - std::exp(1.00001F)));
  EXPECT_FALSE(value.Contains(kNan));
  EXPECT_FALSE(value.varies_by_plan);
}

TEST_F(OracleTest, DoubtsOnlyWhatIsInDoubt) {
  const Tensor x = Given(kF32, {2}, {1, 2});
  const std::vector<Interval> less = Ask(Less(Exp(x), std::exp(1.0)));
  EXPECT_TRUE(less[0].Contains(0) && less[0].Contains(1));
  EXPECT_EQ(less[1].ToString(), "0");
}

TEST_F(OracleTest, MultipliesAndConvolves) {
  const Tensor x = Given(kF16, {2, 2}, {1, 2, 3, 4});
  EXPECT_EQ(Text(Linear(x, x, {.bias = Given(kF16, {2}, {10, 20})})), "15 31 21 45");
  EXPECT_EQ(
      Text(Matmul(Given(kI8, {2}, {100, 100}), Given(kI8, {2}, {2, 1}), {.output_dtype = kI8})),
      "44");
  EXPECT_EQ(
      Text(Conv(Given(kF32, {1, 2, 3}, {1, 2, 3, 4, 5, 6}), Given(kF32, {2, 1, 2}, {1, 10, 2, 20}),
                {.strides = {2}, .padding = {{1, 0}}, .groups = 2})),
      "10 32 80 130");
}

TEST_F(OracleTest, AllowsAProductToSkipTheRoundingBeforeItsEpilogue) {
  const Tensor sum = Matmul(Given(kF16, {2}, {2048, 1}), Given(kF16, {2}, {1, 1}));
  const Interval shifted = Ask(sum - 2048)[0];
  EXPECT_TRUE(shifted.Contains(0.0) && shifted.Contains(1.0) && shifted.varies_by_plan);
  EXPECT_FALSE(shifted.Contains(8.0));
  EXPECT_EQ(Text(Given(kF16, {}, {2048}) + 1 - 2048), "0");
}

TEST_F(OracleTest, AllowsFoldedWeightsToBeRounded) {
  // In f16, 3 * 0.1 - 0.3 is 0 before the scale goes into the weights, and not after.
  const Tensor sum = Matmul(Given(kF16, {2}, {3, -1}), Given(kF16, {2}, {1, 3}));
  const Interval scaled = Ask(sum * 0.1)[0];
  EXPECT_TRUE(
      scaled.Contains(3 * Scalar(0.1).As(kF16).ToDouble() - Scalar(0.3).As(kF16).ToDouble()));
  EXPECT_FALSE(scaled.Contains(1e-3));
}

TEST_F(OracleTest, AllowsTf32OnlyIfAsked) {
  const Tensor x = Given(kF32, {1}, {4097});
  const Tensor one = Given(kF32, {1}, {1});
  EXPECT_EQ(Text(Matmul(x, one)), "4097");
  EXPECT_TRUE(Ask(Matmul(x, one, {.allow_tf32 = true}))[0].Contains(4096.0));
}

TEST_F(OracleTest, Attends) {
  const Tensor q = Given(kF32, {1, 1, 3, 1}, {1, 1, 1});
  const Tensor k = Given(kF32, {1, 1, 3, 1}, {0, std::log(3), kNan});
  const Tensor v = Given(kF32, {1, 1, 3, 1}, {4, 8, kNan});
  const std::vector<Interval> y =
      Ask(Attention(q, k, v, {.causal = true, .query_offset = Given(kI32, {}, {-1})}));
  EXPECT_TRUE(y[0].Contains(0.0) && !y[0].Contains(1e-30));
  EXPECT_TRUE(y[1].Contains(4.0) && !y[1].Contains(4.001));
  EXPECT_TRUE(y[2].Contains(7.0) && !y[2].Contains(7.001));
  EXPECT_TRUE(Ask(Attention(q, k, v))[0].Contains(kNan));
}

TEST(ViolationsTest, NameTheOutputAndTheElement) {
  const Allowed allowed = {{"y", {Interval::Exactly(1.0), Interval::Exactly(0.0)}}};
  EXPECT_EQ(DescribeViolations({{"y", MakeVector(kF32, {1, 0.0})}}, allowed), "");
  EXPECT_THAT(DescribeViolations({{"y", MakeVector(kF32, {1, -0.0})}}, allowed),
              testing::AllOf(HasSubstr("'y'"), HasSubstr("[1] is -0")));
  EXPECT_THAT(DescribeViolations({}, allowed), HasSubstr("'y' is missing"));
}

TEST(ShrinkTest, KeepsOnlyTheStepsThatMatter) {
  const Recipe recipe = {.steps = {1, 2, 3, 4, 5, 6}, .max_elements = 1000};
  const Recipe small = Shrink(
      recipe,
      [](const Recipe& r) { return std::ranges::includes(r.steps, std::array<uint64_t, 2>{2, 5}); },
      100);
  EXPECT_THAT(small.steps, ElementsAre(2, 5));
  EXPECT_FALSE(small.strided);
  EXPECT_LE(small.max_elements, 4);
}

TEST(FoldTest, ASumMayBeNegativeZeroOnlyIfEveryTermMayBe) {
  const auto may_give_negative_zero = [](std::initializer_list<Interval> terms) {
    Fold sum(ir::ScalarOp::kAdd, kF64);
    for (const Interval& term : terms) sum.Add(term);
    return sum.Result().Contains(-0.0);
  };
  EXPECT_TRUE(may_give_negative_zero({{-0.0, 1.0}}));
  EXPECT_TRUE(may_give_negative_zero({{-0.0, -0.0}, {-0.0, 0.0}}));
  EXPECT_FALSE(may_give_negative_zero({}));
  EXPECT_FALSE(may_give_negative_zero({{0.0, 1.0}}));
  EXPECT_FALSE(may_give_negative_zero({{-0.0, -0.0}, {0.0, 0.0}}));
  EXPECT_FALSE(may_give_negative_zero({{-1.0, -1.0}, {1.0, 1.0}}));
}

}  // namespace
}  // namespace fusegraph::test
