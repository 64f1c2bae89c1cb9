// Attention masks as exporters spell them.

#include <string_view>

#include "absl/strings/substitute.h"
#include "fusegraph/planner/plan.h"
#include "fusegraph/tests/support/arrays.h"
#include "fusegraph/tests/support/matchers.h"
#include "tests/onnx/onnx_test.h"

namespace fusegraph::test {
namespace {

// Its mask shows the tokens to each query whose position is at least `least`.
Graph MaskedFrom(int least) {
  constexpr std::string_view kModel = R"(
    (float[2, 1, 128, 64] x, bool[2, 1, 1, 128] is_token) => (y)
    <int64 zero = {0}, int64 one = {1}, int64 length = {128}, int64 least = {$0},
     int64[1] last = {1}, float shown = {0}, float hidden = {-1e30}> {
      positions = Range(zero, length, one)
      queries = Unsqueeze(positions, last)
      may_ask = GreaterOrEqual(queries, least)
      may_see = And(may_ask, is_token)
      mask = Where(may_see, shown, hidden)
      y = Attention(x, x, x, mask)
    })";
  return GraphOf(absl::Substitute(kModel, least), {}, 23).value();
}

TEST(OnnxMaskPlanTest, PaddingThatIsStretchedOverTheQueriesIsStoredOnce) {
  constexpr int kMatrixBytes = 2 * 128 * 128 * 4;
  const auto workspace = [](int least) {
    return MakePlan(MaskedFrom(least), Target::Cuda(90))->workspace_bytes();
  };
  EXPECT_LT(workspace(0), kMatrixBytes / 16);
  EXPECT_GE(workspace(1), kMatrixBytes);
}

using OnnxMaskTest = DeviceTest;
FG_TEST_ON_EVERY_DEVICE(OnnxMaskTest);

TEST_P(OnnxMaskTest, OnlyAComparisonThatAlwaysHoldsIsPassedOver) {
  const Arrays in = {{"x", RandomReals(kF32, {2, 1, 128, 64}, 1)},
                     {"is_token", RandomIntegers(DType::kBool, {2, 1, 1, 128}, 2, 0, 1)}};
  for (const int least : {0, 1}) {
    FG_ASSERT_OK_AND_ASSIGN(fused, device().Run(MaskedFrom(least), in));
    FG_ASSERT_OK_AND_ASSIGN(apart,
                            device().Run(MaskedFrom(least), in, {}, {.fusion = Fusion::kNone}));
    EXPECT_THAT(fused["y"], ArrayNear(apart["y"], {.absolute = 1e-4})) << least;
  }
}

}  // namespace
}  // namespace fusegraph::test
