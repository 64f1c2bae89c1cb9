#include <functional>
#include <string>
#include <vector>

#include "fusegraph/fusegraph.h"
#include "fusegraph/tests/support/arrays.h"
#include "fusegraph/tests/support/dice.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace fusegraph::test {
namespace {

using Layer = std::function<Tensor(GraphBuilder&, const Tensor&)>;

Graph OnRows(const Layer& layer) {
  GraphBuilder b;
  const Tensor x =
      b.Input("x", DType::kF32, {b.Dim("batch", {.max = 8}), 4, b.Dim("length", {.max = 8})});
  b.Output("y", layer(b, x));
  return b.Build().value();
}

// Empty if it is batchable.
std::string WhyNot(const Layer& layer) {
  return std::string(OnRows(layer).CheckBatchable().message());
}

Tensor Ones(GraphBuilder& b, const Dims& dims) { return b.Constant(Filled(DType::kF32, dims, 1)); }

TEST(BatchableTest, UsualLayersAre) {
  const std::vector<Layer> layers = {
      [](auto&, auto& x) { return Softmax(Gelu(x), {1}) + Mean(x, {2}, {.keep_dims = true}); },
      [](auto& b, auto& x) { return Linear(SwapAxes(x, 1, 2), Ones(b, {3, 4})); },
      [](auto& b, auto& x) { return Conv(x, Ones(b, {2, 4, 1})); },
      [](auto&, auto& x) {
        const Tensor heads = SwapAxes(Reshape(x, {x.shape()[0], 2, 2, x.shape()[2]}), 2, 3);
        return Attention(heads, heads, heads, {.causal = true});
      },
      [](auto& b, auto& x) { return Gather(Ones(b, {5, 3}), ArgMax(x, {1})); },
      [](auto&, auto& x) { return Concat({x, Pad(x, {{0, 0}, {1, 2}, {0, 0}})}, 1); },
      [](auto& b, auto& x) { return x * b.ValueOf(x.shape()[2], DType::kF32); },
  };
  for (size_t i = 0; i < layers.size(); ++i) EXPECT_EQ(WhyNot(layers[i]), "") << i;
}

TEST(BatchableTest, NamesWhatStandsInTheWay) {
  using testing::HasSubstr;
  EXPECT_THAT(WhyNot([](auto&, auto& x) { return Softmax(x, {0}); }), HasSubstr("Softmax"));
  EXPECT_THAT(WhyNot([](auto&, auto& x) { return Flip(x, {0}); }), HasSubstr("Flip"));
  EXPECT_THAT(WhyNot([](auto&, auto& x) { return QuantizeDynamically(x).y; }),
              HasSubstr("QuantizeDynamically"));
  EXPECT_THAT(WhyNot([](auto&, auto& x) { return Gather(x, ArgMax(x, {1, 2}), 0); }),
              HasSubstr("may make one row"));
  EXPECT_THAT(WhyNot([](auto& b, auto& x) { return x / b.ValueOf(x.shape()[0], DType::kF32); }),
              HasSubstr("may make one row"));
  EXPECT_THAT(WhyNot([](auto&, auto& x) { return Sum(x, {0}); }), HasSubstr("'y' is [4, length]"));
}

// Moves the batch into some axis, works along some axis, and moves it back, rightly or not.
Tensor Shuffled(uint64_t seed, const Tensor& x) {
  Dice dice(seed);
  const int first = dice.Of({0, 1, 2});
  const Tensor swapped = SwapAxes(x, 0, first);
  const Shape s = swapped.shape();
  Tensor y = Reshape(swapped, dice.Of({s, Shape{s[0] * s[1], s[2]}, Shape{s[0], s[1] * s[2]},
                                       Shape{s[1], s[0], s[2]}}));
  const int axis = dice.Of({0, 1, -1});
  const std::vector<std::function<Tensor()>> ops = {
      [&] { return y * y; },
      [&] { return CumSum(y, axis); },
      [&] { return Flip(y, {axis}); },
      [&] { return y - Sum(y, {axis}, {.keep_dims = true}); },
      [&] { return y + Gather(y, Cast(Sum(y) * 0, DType::kI32), 0); },
      [&] { return Matmul(Matmul(y, SwapAxes(y, -1, -2)), y); },
      [&] { return Sort(y, {.axis = axis}).values; },
  };
  y = ops[dice.Bits() % ops.size()]();
  return dice.OneIn(5) ? Reshape(y, x.shape()) : SwapAxes(Reshape(y, s), 0, first);
}

TEST(BatchableTest, RowsOfWhatPassesComeOutAsTheyDoAlone) {
  const Device cpu = Device::Cpu({.threads = 1}).value();
  int passed = 0;
  int mixed = 0;
  for (uint64_t seed = 0; seed < 300; ++seed) {
    const Graph graph = OnRows([&](auto&, auto& x) { return Shuffled(seed, x); });
    const auto run = [&](const Array& x) {
      return cpu.Run(graph, {{"x", x}}).value().at("y").ToDoubles();
    };
    const std::vector<double> values =
        RandomIntegers(DType::kF32, {3, 4, 5}, seed, -9, 9).ToDoubles();
    const auto rows = [&](int64_t first, int64_t count) {
      const std::vector<float> part(values.begin() + 20 * first,
                                    values.begin() + 20 * (first + count));
      return Array::From<float>({count, 4, 5}, part).value();
    };
    std::vector<double> alone;
    for (int64_t row = 0; row < 3; ++row)
      std::ranges::copy(run(rows(row, 1)), std::back_inserter(alone));
    const bool agree = run(rows(0, 3)) == alone;
    const bool is_batchable = graph.CheckBatchable().ok();
    EXPECT_TRUE(agree || !is_batchable) << "seed " << seed;
    passed += is_batchable;
    mixed += !agree;
  }
  EXPECT_GT(passed, 80);
  EXPECT_GT(mixed, 80);
}

}  // namespace
}  // namespace fusegraph::test
