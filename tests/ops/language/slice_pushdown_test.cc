// Slices and gathers of matmuls, whose other rows the planner leaves out.

#include <cstdint>
#include <functional>
#include <vector>

#include "fusegraph/tests/ops/layer_test.h"
#include "fusegraph/tests/support/dice.h"

namespace fusegraph::test {
namespace {

using enum DType;

// Small whole numbers throughout, so every plan gives the same bits.
Tensor RandomLayer(GraphBuilder& b, const Tensor& x, Dice& dice) {
  const Dims dims = x.dims();
  const auto weights = [&](const Dims& shape) {
    return b.Constant(RandomIntegers(kF32, shape, dice.Bits(), -1, 1));
  };
  const auto axis = static_cast<int>(dice.Below(3));
  const std::vector<std::function<Tensor()>> layers = {
      [&] {
        return Clip(x + Linear(x, weights({dims[2], dims[2]}), {.bias = weights({dims[2]})}), -9,
                    9);
      },
      [&] { return Clip(Matmul(Matmul(x, SwapAxes(x, 1, 2)), x), -9, 9); },
      [&] { return Clip(Matmul(weights({dims[1], dims[1]}), x), -9, 9); },
      [&] { return x - Max(x, {axis}, {.keep_dims = true}); },
      [&] { return x + weights({dims[1], 1}); },
      [&] { return SwapAxes(x, 0, 1); },
      [&] { return Flip(x, {axis}); },
      [&] { return Reshape(x, {dims[1], dims[0], dims[2]}); },
  };
  return dice.Of(layers)();
}

Tensor RandomPart(GraphBuilder& b, const Tensor& x, Dice& dice) {
  const auto axis = static_cast<int>(dice.Below(2));
  const int64_t size = x.dims()[axis];
  const auto indices = [&](const Dims& dims) {
    return b.Constant(RandomIntegers(kI32, dims, dice.Bits(), -static_cast<int>(size),
                                     static_cast<int>(size) - 1));
  };
  const std::vector<std::function<Tensor()>> parts = {
      [&] { return Gather(x, dice.Below(size), axis); },
      [&] { return Slice(x, axis, {.start = 1, .step = 3}); },
      [&] { return Slice(x, axis, {.step = -2}); },
      [&] { return Gather(x, indices({2}), axis); },
      [&] { return Gather(x, indices({1, 2}), axis); },
      [&] { return Gather(x, ArgMax(b.Input("pick", kF32, {4}), {0}), axis); },
      [&] {
        return GatherElements(
            x, indices(axis == 0 ? Dims{1, x.dims()[1], 8} : Dims{x.dims()[0], 1, 8}), axis);
      },
  };
  return dice.Of(parts)();
}

class SlicePushdownTest : public DeviceTest {};
FG_TEST_ON_EVERY_DEVICE(SlicePushdownTest);

TEST_P(SlicePushdownTest, ChangesNoResult) {
  const uint64_t count = on_gpu() ? 24 : 400;
  uint64_t changed = 0;
  for (uint64_t seed = 0; seed < count; ++seed) {
    Dice dice(seed);
    GraphBuilder b;
    Tensor x = Linear(b.Input("x", kF32, {4, 6, 8}),
                      b.Constant(RandomIntegers(kF32, {8, 8}, seed, -1, 1)));
    for (int64_t layers = dice.Below(4); layers > 0; --layers) {
      if (dice.OneIn(6)) b.Output(absl::StrCat("also", layers), x);
      x = RandomLayer(b, x, dice);
    }
    b.Output("y", RandomPart(b, x, dice));
    const Graph graph = b.Build().value();
    NamedArrays inputs;
    for (const Argument& argument : graph.arguments()) {
      if (argument.access == Access::kRead)
        inputs[argument.name] = RandomIntegers(kF32, argument.dims, seed, -3, 3);
    }
    Instance pushed = device().Instantiate(graph).value();
    Instance plain =
        device().Instantiate(graph, {}, {.disabled = {PlanFeature::kPushSlices}}).value();
    const NamedArrays results = pushed.Run(inputs).value();
    for (const NamedArrays expected = plain.Run(inputs).value();
         const auto& [name, values] : expected) {
      EXPECT_EQ(results.at(name).ToDoubles(), values.ToDoubles()) << "seed " << seed;
    }
    changed += pushed.executable().plan().bytes_moved() != plain.executable().plan().bytes_moved();
  }
  EXPECT_GT(changed, count / 5);
}

TEST_P(SlicePushdownTest, TheLastTokenOfANamedLength) {
  GraphBuilder b;
  const Tensor x =
      b.Input("x", kF32, {b.Dim("batch", {.max = 4}), b.Dim("length", {.max = 512}), 8});
  const Tensor weights = b.Constant(RandomIntegers(kF32, {8, 8}, 1, -2, 2));
  b.Output("y", Gather(Linear(Relu(Linear(x, weights)), weights) + x, -1, 1));
  const Graph graph = b.Build().value();
  FamilyInstance family = device().CompileFamily(graph).value().Instantiate().value();
  for (const int64_t length : {1, 3, 100}) {
    const NamedArrays inputs = {{"x", RandomIntegers(kF32, {3, length, 8}, 2, -2, 2)}};
    EXPECT_EQ(
        family.Run(inputs).value().at("y").ToDoubles(),
        device().Run(graph, inputs, {}, {.fusion = Fusion::kNone}).value().at("y").ToDoubles());
  }
}

}  // namespace
}  // namespace fusegraph::test
