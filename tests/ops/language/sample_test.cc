#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <optional>
#include <vector>

#include "fusegraph/ops/ops.h"
#include "fusegraph/tests/ops/layer_test.h"
#include "fusegraph/tests/support/naive_layers.h"

namespace fusegraph::test {
namespace {

class SampleTest : public LayerTest {
 protected:
  static constexpr int64_t kDraws = 4000;

  Tensor Logits() {
    const Array row =
        MakeVector(kF32, {std::log(0.1), std::log(0.4), -kInf, std::log(0.2), std::log(0.3)});
    return BroadcastTo(Input(row), {kDraws, 5});
  }

  // Within five standard deviations. What cannot come must not come once.
  void ExpectShares(const Tensor& tokens, const std::vector<Scalar>& shares) {
    const Tensor drawn = Mean(OneHot(tokens, 5), {0});
    const Array expected = MakeVector(kF64, shares);
    Expect(drawn, kF32, expected, {{.absolute = 5 * 0.5 / std::sqrt(kDraws)}});
    Expect(Greater(drawn, 0), kBool, naive::Map(expected, [](double share) { return share > 0; }));
  }
};
FG_TEST_ON_EVERY_DEVICE(SampleTest);

TEST_P(SampleTest, FollowsTheDistribution) {
  ExpectShares(Sample(Logits()), {0.1, 0.4, 0, 0.2, 0.3});
  ExpectShares(Sample(Logits(), {.temperature = 0.5}),
               {1 / 30.0, 16 / 30.0, 0, 4 / 30.0, 9 / 30.0});
  ExpectShares(Sample(Logits(), {.top_k = 2}), {0, 4 / 7.0, 0, 0, 3 / 7.0});
  ExpectShares(Sample(Logits(), {.top_k = 99, .top_p = 0.75}), {0, 4 / 9.0, 0, 2 / 9.0, 3 / 9.0});
  // Among three, the first two have 7 / 9.
  ExpectShares(Sample(Logits(), {.top_k = 3, .top_p = 0.75}), {0, 4 / 7.0, 0, 0, 3 / 7.0});
}

TEST_P(SampleTest, IsGreedyAtTheLimits) {
  ExpectShares(Sample(Logits(), {.temperature = 0}), {0, 1, 0, 0, 0});
  ExpectShares(Sample(Logits(), {.temperature = 1e-38}), {0, 1, 0, 0, 0});
  ExpectShares(Sample(Logits(), {.top_p = 0}), {0, 1, 0, 0, 0});
  Expect(Sample(Input(Filled(kBF16, {9, 3000}, 1)), {.temperature = 0, .top_p = 0.5}), kI32,
         Filled(kI32, {9}, 0));
}

TEST_P(SampleTest, EachRowHasItsOwnSettings) {
  const Tensor is_even = Equal(Mod(GenIndex(builder().Full(kF32, {kDraws}, 0), 0), 2), 0);
  const Tensor tokens = Sample(
      Logits(), {.temperature = Cast(is_even, kF16), .top_p = Input(Filled(kF32, {kDraws}, 0.6))});
  ExpectShares(tokens, {0, 0.5 + 2 / 7.0, 0, 0, 1.5 / 7});
  Expect(Where(is_even, 1, tokens), kI32, Filled(kI32, {kDraws}, 1));
}

TEST_P(SampleTest, RefusesBadSettings) {
  Sample(Logits(), {.temperature = -1});
  EXPECT_THAT(builder().TakeError(), IsRefusal("the temperature must be at least 0"));
  Sample(Logits(), {.top_k = 0});
  EXPECT_THAT(builder().TakeError(), IsRefusal("top_k must be at least 1"));
}

}  // namespace
}  // namespace fusegraph::test
