#include "fusegraph/graph/ir/value_ranges.h"

#include <cstdint>
#include <functional>
#include <optional>
#include <utility>

#include "fusegraph/fusegraph.h"
#include "fusegraph/graph/ir/dag.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace fusegraph {
namespace {

using planner::ValueRange;
using testing::DoubleNear;
using testing::FieldsAre;

planner::Ranges RangesIn(const ir::Dag& dag) {
  return {[&dag](ir::NodeId id) -> const ir::Node& { return dag.nodes[id]; },
          [&dag](const ir::Constant& known) -> const Array& { return dag.constants[known.array]; }};
}

// Of what `make` gives for any f32[4, 64].
ValueRange RangeOf(const std::function<Tensor(GraphBuilder&, const Tensor&)>& make) {
  GraphBuilder b;
  b.Output("y", make(b, b.Input("x", DType::kF32, {4, 64})));
  const Graph graph = b.Build().value();
  const ir::Dag& dag = ir::DagOf(graph);
  return RangesIn(dag).Of(dag.results[0].value);
}

// Of the comparison that `make` gives for the i64s from 0 to 63.
std::optional<bool> AnswerOf(const std::function<Tensor(GraphBuilder&, const Tensor&)>& make) {
  GraphBuilder b;
  b.Output("y", make(b, Cast(GenIndex(b.Full(DType::kI32, {64}, 0), 0), DType::kI64)));
  const Graph graph = b.Build().value();
  const ir::Dag& dag = ir::DagOf(graph);
  ir::NodeId id = dag.results[0].value;
  while (dag.nodes[id].operands.size() == 1) id = dag.nodes[id].operands[0];
  return RangesIn(dag).Decide(id);
}

auto Reaches(double low, double high) {
  return FieldsAre(DoubleNear(low, 1e-4), DoubleNear(high, 1e-4));
}

TEST(RangesTest, FollowConstantsAndArithmetic) {
  for (const DType dtype : {DType::kF16, DType::kBF16, DType::kF32, DType::kF64}) {
    EXPECT_THAT(RangeOf([&](GraphBuilder& b, const Tensor&) {
                  return b.Constant(*Array::FromScalars(dtype, {4}, {-1, 5, -3, 0.5}));
                }),
                Reaches(-3, 5));
  }
  EXPECT_THAT(RangeOf([](auto&, const Tensor& x) { return Sum(Square(Tanh(x) * 2) - 1, {1}); }),
              Reaches(-64, 192));
  EXPECT_THAT(RangeOf([](auto&, const Tensor& x) { return 6 / (Sigmoid(x) + 2); }), Reaches(2, 3));
  EXPECT_FALSE(
      RangeOf([](auto&, const Tensor& x) { return 1 / Tanh(x); }).StaysFiniteIn(DType::kF32));
}

TEST(RangesTest, ANormIsBoundedHoweverItIsSpelled) {
  const ReduceOptions keep = {.keep_dims = true};
  EXPECT_THAT(RangeOf([](auto&, const Tensor& x) { return LayerNorm(x); }), Reaches(-8, 8));
  EXPECT_THAT(RangeOf([](auto&, const Tensor& x) { return Softmax(x); }), Reaches(-1, 1));
  EXPECT_THAT(
      RangeOf([&](auto&, const Tensor& x) { return x / Maximum(Norm2(x, {1}, keep), 1e-9); }),
      Reaches(-1, 1));
  EXPECT_THAT(RangeOf([&](auto&, const Tensor& x) { return x / (4 * Max(Abs(x), {1}, keep)); }),
              Reaches(-0.25, 0.25));
}

TEST(RangesTest, TheNormOfOtherElementsBoundsNothing) {
  const ReduceOptions keep = {.keep_dims = true};
  const auto is_unbounded = [](auto make) { return !RangeOf(make).StaysFiniteIn(DType::kF32); };
  EXPECT_TRUE(is_unbounded([&](auto&, const Tensor& x) { return x / Norm2(Flip(x), {1}, keep); }));
  EXPECT_TRUE(is_unbounded([&](auto&, const Tensor& x) { return x / Flip(Norm2(x, {1}, keep)); }));
  EXPECT_TRUE(is_unbounded([&](auto&, const Tensor& x) { return x / Min(Abs(x), {1}, keep); }));
  EXPECT_TRUE(is_unbounded([&](auto&, const Tensor& x) { return x / (Abs(x) + -1); }));
}

TEST(RangesTest, DecideEachComparisonOfIntegersUpToItsEdge) {
  using Compare = Tensor (*)(const Tensor&, int);
  using Holds = bool (*)(int, int);
  const std::pair<Compare, Holds> comparisons[] = {
      {[](const Tensor& x, int n) { return Less(x, n); }, [](int x, int n) { return x < n; }},
      {[](const Tensor& x, int n) { return LessEqual(x, n); }, [](int x, int n) { return x <= n; }},
      {[](const Tensor& x, int n) { return Greater(x, n); }, [](int x, int n) { return x > n; }},
      {[](const Tensor& x, int n) { return GreaterEqual(x, n); },
       [](int x, int n) { return x >= n; }},
      {[](const Tensor& x, int n) { return Equal(x, n); }, [](int x, int n) { return x == n; }},
      {[](const Tensor& x, int n) { return NotEqual(x, n); }, [](int x, int n) { return x != n; }}};
  for (const auto& comparison : comparisons) {
    for (const int n : {-1, 0, 1, 62, 63, 64}) {
      std::optional<bool> answer = comparison.second(0, n);
      for (int x = 0; x < 64; ++x) {
        if (answer != comparison.second(x, n)) answer.reset();
      }
      EXPECT_EQ(AnswerOf([&](auto&, const Tensor& x) { return comparison.first(x, n); }), answer)
          << "comparison " << &comparison - comparisons << " with " << n;
    }
  }
}

TEST(RangesTest, DecideThroughIntegerArithmeticConstantsAndDTypes) {
  EXPECT_EQ(AnswerOf([](auto&, const Tensor& x) { return Greater(Flip(x) - 2 * x, -127); }), true);
  EXPECT_EQ(AnswerOf([](auto&, const Tensor& x) { return Equal(x / 64, 0); }), true);
  EXPECT_EQ(AnswerOf([](auto&, const Tensor& x) { return Greater((x + 1) / 64, 0); }),
            std::nullopt);
  EXPECT_EQ(AnswerOf([](GraphBuilder& b, const Tensor&) {
              return Less(b.Constant(*Array::FromScalars(DType::kI32, {3}, {7, 3, 9})), 3);
            }),
            false);
  EXPECT_EQ(AnswerOf([](GraphBuilder& b, const Tensor& x) {
              return Less(Cast(b.Input("byte", DType::kU8, {64}), DType::kI64), x + 256);
            }),
            true);
}

TEST(RangesTest, DecideNothingThatWrapsOrRounds) {
  constexpr int64_t kHuge = int64_t{1} << 62;
  const auto is_open = [](auto make) { return !AnswerOf(make).has_value(); };
  EXPECT_TRUE(is_open([](auto&, const Tensor& x) { return Less(Cast(x + 65, DType::kI8), 0); }));
  EXPECT_TRUE(is_open([&](auto&, const Tensor& x) { return Less(x * kHuge, 0); }));
  EXPECT_TRUE(is_open([&](auto&, const Tensor& x) { return Equal(x + kHuge, kHuge); }));
  EXPECT_TRUE(is_open([](GraphBuilder& b, const Tensor&) {
    return LessEqual(Tanh(b.Input("may_be_nan", DType::kF32, {64})), 2);
  }));
}

}  // namespace
}  // namespace fusegraph
