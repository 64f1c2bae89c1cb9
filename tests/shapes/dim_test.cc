#include "fusegraph/graph/dim.h"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <limits>
#include <vector>

#include "fusegraph/graph/builder.h"
#include "fusegraph/tests/support/device_fixture.h"
#include "fusegraph/tests/support/dice.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace fusegraph::test {
namespace {

class DimTest : public testing::Test {
 protected:
  GraphBuilder builder;
  const Dim dim_m = builder.Dim("m", {.min = 0, .max = 12});
  const Dim dim_n = builder.Dim("n", {.min = 2, .max = 9});
};

TEST_F(DimTest, SimplifiesWhatReshapesAndWindowsNeed) {
  EXPECT_EQ(dim_m * dim_n * 768 / (12 * dim_m * dim_n), 64);
  EXPECT_EQ((dim_m + 1) * (dim_n - 1) * 3 / (dim_n - 1), 3 * dim_m + 3);
  EXPECT_EQ(((dim_m + 1) / 2 + 1) / 2, (dim_m + 3) / 4);
  EXPECT_EQ(6 * dim_m * dim_n / (4 * dim_n), 3 * dim_m / 2);
  EXPECT_EQ((4 * dim_m + 3) % 2, 1);
  EXPECT_EQ(Dim::Min(dim_n, 9), dim_n);
  EXPECT_EQ(Dim::Min(Dim::Min(dim_m, dim_n), dim_m), Dim::Min(dim_n, dim_m));
  EXPECT_EQ(dim_n / 10, 0);
  EXPECT_EQ(builder.Dim("one", {.min = 5, .max = 5}), 5);
}

TEST_F(DimTest, PrintsAsItIsWritten) {
  EXPECT_EQ((dim_m * dim_n - 2 * dim_m + 1).ToString(), "m * n - 2 * m + 1");
  EXPECT_EQ((3 * ((dim_m + 1) / 2)).ToString(), "3 * ((m + 1) / 2)");
  EXPECT_EQ((Shape{dim_m, 4}).ToString(), "[m, 4]");
  EXPECT_EQ(builder.Dim("past + 1\n").ToString(), "'past + 1\\n'");
  EXPECT_NE(builder.Dim("m + 1"), dim_m + 1);
}

TEST_F(DimTest, RefusesWhatItCannotEvaluate) {
  EXPECT_THAT((dim_m + dim_n).Evaluate({{"m", 1}}), IsRefusal("n has no size"));
  EXPECT_THAT((dim_n / dim_m).Evaluate({{"m", 0}, {"n", 2}}), IsRefusal("divides by 0"));
  const Dim huge = dim_n * (std::numeric_limits<int64_t>::max() / 2);
  EXPECT_THAT(huge.Evaluate({{"n", 3}}), IsRefusal("overflows"));
  builder.Input("x", DType::kF32, {huge * 4});
  EXPECT_THAT(builder.status(), IsRefusal("overflows"));
}

// However it is simplified, a formula keeps its value at every size, and that lies in its bounds.
TEST_F(DimTest, AgreesWithIntegerArithmetic) {
  struct Formula {
    Dim dim;
    std::function<int64_t(int64_t m, int64_t n)> value;
  };
  const auto floored = [](int64_t a, int64_t b) {
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
  };
  for (uint64_t seed = 0; seed < 300; ++seed) {
    Dice dice(seed);
    std::vector<Formula> all = {{dim_m, [](int64_t m, int64_t) { return m; }},
                                {dim_n, [](int64_t, int64_t n) { return n; }}};
    for (int i = 0; i < 3; ++i) {
      const int64_t k = dice.Of({-3, 1, 2, 3, 4, 6, 8});
      all.push_back({k, [k](int64_t, int64_t) { return k; }});
    }
    for (int i = 0; i < 6; ++i) {
      const Formula a = dice.OneIn(2) ? all.back() : dice.Of(all);
      const Formula b = dice.Of(all);
      const auto add = [&](const Dim& dim, auto operation) {
        all.push_back(
            {dim, [=](int64_t m, int64_t n) { return operation(a.value(m, n), b.value(m, n)); }});
      };
      const int choice = dice.Below(b.dim.min() > 0 || b.dim.max() < 0 ? 9 : 5);
      if (choice == 0) add(a.dim + b.dim, std::plus());
      if (choice == 1) add(a.dim - b.dim, std::minus());
      if (choice == 2) add(a.dim * b.dim, std::multiplies());
      if (choice == 3) add(Dim::Min(a.dim, b.dim), std::ranges::min);
      if (choice == 4) add(Dim::Max(a.dim, b.dim), std::ranges::max);
      if (choice == 5)
        add(a.dim % b.dim, [=](int64_t x, int64_t y) { return x - floored(x, y) * y; });
      if (choice >= 6) add(a.dim / b.dim, floored);
    }
    const auto& [dim, value] = all.back();
    for (int64_t m = 0; m <= 12; ++m) {
      for (int64_t n = 2; n <= 9; ++n) {
        ASSERT_THAT(dim.Evaluate({{"m", m}, {"n", n}}), absl_testing::IsOkAndHolds(value(m, n)))
            << dim << " at " << m << ", " << n << ", from seed " << seed;
        ASSERT_TRUE(dim.min() <= value(m, n) && value(m, n) <= dim.max())
            << dim << ", from seed " << seed;
      }
    }
  }
}

}  // namespace
}  // namespace fusegraph::test
