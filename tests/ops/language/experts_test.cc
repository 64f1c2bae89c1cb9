#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "fusegraph/ops/ops.h"
#include "fusegraph/tests/ops/layer_test.h"
#include "fusegraph/tests/support/naive_layers.h"

namespace fusegraph::test {
namespace {

class ExpertsTest : public LayerTest {
 protected:
  // Rows [T, K] that each go to `count` experts. Those from `used` on get none.
  void ExpectGrouped(const Known& weights, int64_t tokens, int64_t count, int used) {
    const auto [columns, depth] = std::pair(weights.values.dims()[1], weights.values.dims()[2]);
    const DType dtype = weights.tensor.dtype();
    const Known x = Whole(dtype, {tokens, 1, depth});
    const Array experts = RandomIntegers(kI32, {tokens, count}, tokens, 0, used - 1);
    const std::vector<double> rows = x.values.ToDoubles();
    const std::vector<double> matrices = weights.values.ToDoubles();
    Expect(GroupedLinear(x.tensor, weights.tensor, Input(experts)), dtype,
           Tabulate(kF64, {tokens, count, columns}, [&](int64_t i) {
             const double* row = &rows[i / columns / count * depth];
             return std::inner_product(
                 row, row + depth,
                 &matrices[(experts[i / columns].ToInt64() * columns + i % columns) * depth], 0.0);
           }));
  }
};
FG_TEST_ON_EVERY_DEVICE(ExpertsTest);

TEST_P(ExpertsTest, FewRowsEachReadTheirOwn) {
  ExpectGrouped(Whole(kBF16, {6, 40, 96}, Storage::kConstant), 1, 2, 6);
  ExpectGrouped(Whole(kF16, {4, 24, 64}), 3, 2, 4);
  ExpectGrouped(Whole(kF32, {5, 9, 50}, Storage::kConstant), 2, 3, 5);
  ExpectGrouped(Whole(kF32, {3, 8, 20}), 2, 1, 3);
}

TEST_P(ExpertsTest, ManyRowsAreSortedByExpert) {
  ExpectGrouped(Whole(kF16, {5, 96, 512}, Storage::kConstant), 200, 2, 3);
  ExpectGrouped(Whole(kBF16, {24, 256, 512}), 50, 4, 24);
  ExpectGrouped(Whole(kF32, {4, 200, 256}, Storage::kConstant), 90, 2, 4);
}

TEST_P(ExpertsTest, QuantisedExperts) {
  const Array codes = RandomIntegers(kI8, {4, 352, 512}, 1, -8, 7);
  const Array scales = RandomIntegers(kF16, {4, 352, 8}, 2, 1, 2);
  const Known weights = {
      DequantizeWeights(PackInt4(builder().Constant(codes)), builder().Constant(scales)),
      Tabulate(kF16, codes.dims(),
               [&](int64_t i) { return codes[i].ToDouble() * scales[i / 64].ToDouble(); })};
  ExpectGrouped(weights, 1, 2, 4);
  ExpectGrouped(weights, 190, 2, 4);
}

TEST_P(ExpertsTest, Routing) {
  const Tensor logits =
      Input(MakeArray(kF32, {2, 4}, {0, std::log(3.0), std::log(4.0), std::log(2.0), 1, 1, 1, 1}));
  const auto [experts, weights] = RouteToExperts(logits, 2);
  Expect(experts, kI32, MakeArray(kI32, {2, 2}, {2, 1, 0, 1}));
  Expect(weights, kF32, MakeArray(kF64, {2, 2}, {4 / 7.0, 3 / 7.0, 0.5, 0.5}), {Roundings(kF32)});
  Expect(RouteToExperts(logits, 2, {.renormalize = false}).weights, kF32,
         MakeArray(kF64, {2, 2}, {0.4, 0.3, 0.25, 0.25}), {Roundings(kF32)});
}

TEST_P(ExpertsTest, AnExpertOutOfRangeIsAnError) {
  Output("y", GroupedLinear(Input(Filled(kF16, {2, 32}, 1)), Input(Filled(kF16, {3, 8, 32}, 1)),
                            Input(MakeVector(kI32, {0, 3}))));
  EXPECT_THAT(
      RunGraph(device(), *builder().Build(), inputs()),
      absl_testing::StatusIs(absl::StatusCode::kOutOfRange, testing::HasSubstr("GroupedLinear")));
}

}  // namespace
}  // namespace fusegraph::test
