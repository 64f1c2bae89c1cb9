// A model with named dims gives, at each size, what its import for that size does.

#include <string>
#include <string_view>
#include <vector>

#include "fusegraph/graph/ir/specialize.h"
#include "fusegraph/tests/support/arrays.h"
#include "fusegraph/tests/support/matchers.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/onnx/onnx_test.h"

namespace fusegraph::test {
namespace {

class OnnxNamedDimsTest : public DeviceTest {
 protected:
  void ExpectAsStatic(std::string_view text, const std::vector<Sizes>& all, int opset = 21) {
    FG_ASSERT_OK_AND_ASSIGN(named, GraphOf(text, {}, opset));
    FG_ASSERT_OK_AND_ASSIGN(family, device().CompileFamily(named));
    for (const Sizes& sizes : all) {
      SCOPED_TRACE(ir::Describe(sizes));
      FG_ASSERT_OK_AND_ASSIGN(graph, GraphOf(text, {.dims = {sizes.begin(), sizes.end()}}, opset));
      Arrays in;
      for (const Argument& argument : graph.arguments()) {
        if (argument.access == Access::kRead)
          in[argument.name] = RandomIntegers(argument.dtype, argument.dims, in.size(), 0, 3);
      }
      FG_ASSERT_OK_AND_ASSIGN(exact, RunGraph(device(), graph, in));
      FG_ASSERT_OK_AND_ASSIGN(executable, family.ExecutableFor(sizes));
      FG_ASSERT_OK_AND_ASSIGN(runner, Runner::Create(device(), executable, in));
      FG_ASSERT_OK_AND_ASSIGN(out, runner.Launch());
      for (const auto& [name, array] : exact) {
        EXPECT_THAT(out[name], ArrayNear(array, {.relative = 1e-5, .absolute = 1e-5})) << name;
      }
    }
  }
};
FG_TEST_ON_EVERY_DEVICE(OnnxNamedDimsTest);

TEST_P(OnnxNamedDimsTest, FollowsAnExportersArithmeticOnShapes) {
  ExpectAsStatic(R"(
    (float[batch, length, 6] x) => (heads, positions, stretched, half, tail, count)
    <int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[1] any = {-1},
     int64 first = {0}, int64 step = {1}, float scale = {0.5}, int64[1] end = {9223372036854775807}> {
      shape = Shape(x)
      outer = Slice(shape, zero, two)
      split = Concat<axis = 0>(outer, two, any)
      heads = Reshape(x, split)
      length = Gather(shape, step)
      positions = Range(first, length, step)

      wanted = Concat<axis = 0>(outer, any)
      is_open = Equal(wanted, any)
      target = Where(is_open, one, wanted)
      column = Unsqueeze(positions, one)
      stretched = Expand(column, target)

      real = Cast<to = 1>(length)
      halved = Mul(real, scale)
      rounded = Ceil(halved)
      middle = Cast<to = 7>(rounded)
      stop = Unsqueeze(middle, zero)
      half = Slice(x, zero, stop, one)
      back = Neg(stop)
      tail = Slice(x, back, end, one)
      count = ReduceProd(shape)
    })",
                 {{{"batch", 3}, {"length", 5}},
                  {{"batch", 1}, {"length", 20}},
                  {{"batch", 4}, {"length", 1}}});
}

TEST_P(OnnxNamedDimsTest, PadsAutomaticallyAndIntoWindows) {
  ExpectAsStatic(R"(
    (float[1, channels, h, w] x) => (y, most, mean, windows)
    <float[1, 2, 2, 3] k = {1, 2, 3, 4, 5, 6, -1, -2, -3, -4, -5, 6}, int64[1] four = {4},
     int64[7] zeros = {0, 0, 0, 0, 0, 0, 0}, int64[2] lead = {0, 0}, int64[1] same = {0}, int64[1] any = {-1}> {
      y = Conv<auto_pad = "SAME_UPPER", strides = [2, 2]>(x, k)
      most = MaxPool<auto_pad = "SAME_LOWER", kernel_shape = [3, 3], strides = [2, 2]>(x)
      mean = AveragePool<auto_pad = "SAME_UPPER", kernel_shape = [3, 3], strides = [2, 3]>(x)
      width = Shape<start = 3>(x)
      over = Mod(width, four)
      short = Sub(four, over)
      margin = Mod(short, four)
      pads = Concat<axis = 0>(zeros, margin)
      padded = Pad(x, pads)
      target = Concat<axis = 0>(lead, same, any, four)
      windows = Reshape(padded, target)
    })",
                 {{{"channels", 2}, {"h", 7}, {"w", 9}}, {{"channels", 2}, {"h", 6}, {"w", 12}}});
}

TEST_P(OnnxNamedDimsTest, RunsADecoderWithAnyPast) {
  ExpectAsStatic(R"(
    (float[batch, 2, length, 8] q, float[batch, 2, past, 8] old_k, float[batch, 2, past, 8] old_v,
     float[batch, 1, 1, total] mask) => (y, k, v) {
      y, k, v = Attention<is_causal = 1>(q, q, q, mask, old_k, old_v)
    })",
                 {{{"batch", 2}, {"length", 5}, {"past", 0}, {"total", 5}},
                  {{"batch", 2}, {"length", 1}, {"past", 5}, {"total", 6}},
                  {{"batch", 3}, {"length", 3}, {"past", 18}, {"total", 21}}},
                 /*opset=*/23);
}

TEST(OnnxBoundsTest, AreGenerousUnlessGiven) {
  constexpr std::string_view kModel = "(float[batch, ?] x) => (y) { y = Relu(x) }";
  FG_ASSERT_OK_AND_ASSIGN(graph, GraphOf(kModel, {.dim_bounds = {{"batch", {2, 8}}}}));
  EXPECT_THAT(graph.named_dims(),
              testing::ElementsAre(NamedDim{"batch", {2, 8}}, NamedDim{"x[1]", {0, 1 << 24}}));
  EXPECT_THAT(GraphOf(kModel, {.dim_bounds = {{"bacth", {}}}}), FailsWith("no dim named 'bacth'"));
  EXPECT_THAT(GraphOf(kModel, {.dims = {{"batch", 2}}, .dim_bounds = {{"batch", {}}}}),
              FailsWith("both a size and bounds"));
}

TEST(OnnxBoundsTest, ASizeThatCannotBeFollowedIsReadBack) {
  FG_ASSERT_OK_AND_ASSIGN(graph, GraphOf(R"((float[n] x) => (y) {
                           shape = Shape(x)
                           real = Cast<to = 1>(shape)
                           root = Sqrt(real)
                           side = Cast<to = 7>(root)
                           square = Concat<axis = 0>(side, side)
                           y = Reshape(x, square)
                         })"));
  EXPECT_THAT(Device::Cpu()->Run(graph, {{"x", Filled(kF32, {49}, 1)}}).value()["y"],
              HasShape(kF32, {7, 7}));
}

}  // namespace
}  // namespace fusegraph::test
