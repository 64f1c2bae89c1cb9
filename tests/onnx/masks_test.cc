// Attention masks as exporters spell them.

#include <algorithm>
#include <string_view>

#include "absl/strings/substitute.h"
#include "fusegraph/planner/plan.h"
#include "fusegraph/tests/support/arrays.h"
#include "fusegraph/tests/support/matchers.h"
#include "tests/onnx/onnx_test.h"

namespace fusegraph::test {
namespace {

// Conditions on a query's position, from 0 to 127.
constexpr std::string_view kAlwaysHold[] = {
    "may_ask = GreaterOrEqual(queries, zero)",
    "may_ask = Less(queries, length)",
    "next = Add(queries, one) may_ask = Greater(next, zero)",
    "is_past = Equal(queries, length) may_ask = Not(is_past)",
    "i32 = Cast<to = 6>(queries) i64 = Cast<to = 7>(i32) may_ask = LessOrEqual(i64, length)",
};
constexpr std::string_view kSometimesHold[] = {
    "may_ask = GreaterOrEqual(queries, one)",
    "next = Add(queries, one) may_ask = Less(next, length)",
    "is_second = Equal(queries, one) may_ask = Not(is_second)",
    "next = Add(queries, one) wrapped = Cast<to = 3>(next) wide = Cast<to = 7>(wrapped) "
    "may_ask = Greater(wide, zero)",
};

// Its mask shows the tokens to each query that meets `condition`.
Graph MaskedBy(std::string_view condition) {
  constexpr std::string_view kModel = R"(
    (float[2, 1, 128, 64] x, bool[2, 1, 1, 128] is_token) => (y)
    <int64 zero = {0}, int64 one = {1}, int64 length = {128},
     int64[1] last = {1}, float shown = {0}, float hidden = {-1e30}> {
      positions = Range(zero, length, one)
      queries = Unsqueeze(positions, last)
      $0
      may_see = And(may_ask, is_token)
      mask = Where(may_see, shown, hidden)
      y = Attention(x, x, x, mask)
    })";
  return GraphOf(absl::Substitute(kModel, condition), {}, 23).value();
}

TEST(OnnxMaskPlanTest, PaddingThatIsStretchedOverTheQueriesIsStoredOnce) {
  constexpr int kMatrixBytes = 2 * 128 * 128 * 4;
  const auto workspace = [](std::string_view condition) {
    return MakePlan(MaskedBy(condition), Target::Cuda(90))->workspace_bytes();
  };
  for (const auto always : kAlwaysHold) EXPECT_LT(workspace(always), kMatrixBytes / 16) << always;
  for (const auto varies : kSometimesHold) EXPECT_GE(workspace(varies), kMatrixBytes) << varies;
}

using OnnxMaskTest = DeviceTest;
FG_TEST_ON_EVERY_DEVICE(OnnxMaskTest);

TEST_P(OnnxMaskTest, OnlyAComparisonThatAlwaysHoldsIsPassedOver) {
  const Arrays in = {{"x", RandomReals(kF32, {2, 1, 128, 64}, 1)},
                     {"is_token", RandomIntegers(DType::kBool, {2, 1, 1, 128}, 2, 0, 1)}};
  const auto check = [&](std::string_view condition) {
    const Graph graph = MaskedBy(condition);
    FG_ASSERT_OK_AND_ASSIGN(fused, device().Run(graph, in));
    FG_ASSERT_OK_AND_ASSIGN(apart, device().Run(graph, in, {}, {.fusion = Fusion::kNone}));
    EXPECT_THAT(fused["y"], ArrayNear(apart["y"], {.absolute = 1e-4})) << condition;
  };
  std::ranges::for_each(kAlwaysHold, check);
  std::ranges::for_each(kSometimesHold, check);
}

}  // namespace
}  // namespace fusegraph::test
