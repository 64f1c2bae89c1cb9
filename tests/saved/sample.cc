#include "fusegraph/tests/saved/sample.h"

#include "fusegraph/core.h"
#include "fusegraph/tests/support/arrays.h"

namespace fusegraph::test {

using enum DType;

Graph SampleGraph() {
  GraphBuilder b;
  const Dim batch = b.Dim("batch", {.max = 3});
  const Dim length = b.Dim("length", {.min = 2, .max = 5});
  const auto weights = [&](const Dims& dims) {
    return b.Constant(RandomIntegers(kF32, dims, dims[0], -2, 2)) / 4;
  };

  Tensor x = Gather(weights({10, 8}), b.Input("ids", kI32, {batch, length}));
  x = Linear(x + GenIndex(x, 1, {.output_dtype = kF32}), weights({8, 8}), {.bias = weights({8})});
  const Tensor heads = Unsqueeze(x, {1});
  const auto by_distance = [](const Tensor& score, const ScoreIndices& at) {
    return score - Cast(Abs(at.query - at.key), kF32);
  };
  b.Output("attended", Attention(heads, heads, heads, {.causal = true, .score_mod = by_distance}));

  const Tensor pooled =
      Conv(SwapAxes(x, 1, 2), weights({4, 8, 3}), {.strides = {2}, .padding = {{1, 1}}});
  b.Output("summed",
           CumSum(Concat({Flip(pooled, {2}), Slice(pooled, 2, {.stop = length % 3})}, 2), 2));
  b.Output("dropped", Dropout(Mean(x, {1}), {.ratio = 0.5}));

  const Tensor first = Gather(Gather(x, 0), 0);
  const auto step = [](const Tensor& iteration, const Tensors& carried) {
    const Tensor& v = carried[0];
    const auto scatter = [&] {
      return Tensors{ScatterElements(v, Sort(v).indices, v, 0, {.mode = ScatterMode::kAdd})};
    };
    return Iteration{If(Equal(iteration, 1), scatter, [&] { return Tensors{v - 1}; })};
  };
  const Tensor looped = Loop(b, {first}, step, {.count = 3}).carried[0];
  b.Output("selected", Compress(looped, Greater(looped, 0)));

  const Tensor state = b.Input("state", kF32, {6});
  const Tensor noise = Dropout(
      state,
      {.ratio = 0.5, .xorwow = XorwowVariant::kCurand, .state = b.Input("xorwow", kI32, {2, 6})});
  b.Assign(state, UpdateSlice(noise, Max(x, {0, 2}), {1}));
  return b.Build().value();
}

NamedArrays SampleInputs(int64_t batch, int64_t length) {
  return {{"ids", RandomIntegers(kI32, {batch, length}, 1, 0, 9)},
          {"state", RandomIntegers(kF32, {6}, 2, 1, 9)},
          {"xorwow", RandomIntegers(kI32, {2, 6}, 3, 1, 1000)}};
}

}  // namespace fusegraph::test
