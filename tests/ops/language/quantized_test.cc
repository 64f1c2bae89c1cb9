#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "fusegraph/ops/ops.h"
#include "fusegraph/tests/ops/layer_test.h"
#include "fusegraph/tests/support/naive_layers.h"

namespace fusegraph::test {
namespace {

class QuantizedTest : public LayerTest {
 protected:
  struct Coded {
    DType dtype;  // Of the weights.
    DType codes;
    bool nibbles = false;
    int64_t group = 0;  // Or else a whole row.
    bool has_zero_points = false;
    std::optional<DType> scales;
    Storage storage = Storage::kConstant;
  };

  Array Codes(const Coded& form, const Dims& dims) {
    if (IsFloat(form.codes)) return RandomReals(form.codes, dims, ++seed, -200, 200);
    const int count = form.nibbles ? 16 : 256;
    const int least = form.codes == kI8 ? -count / 2 : 0;
    return RandomIntegers(form.codes, dims, ++seed, least, least + count - 1);
  }

  Known Weights(const Coded& form, int64_t columns, int64_t depth) {
    const int64_t group = form.group > 0 ? form.group : depth;
    const Dims by_group = {columns, (depth + group - 1) / group};
    const Array codes = Codes(form, {columns, depth});
    const Array zeros =
        form.has_zero_points ? Codes(form, by_group) : Filled(form.codes, by_group, 0);
    const double step = form.nibbles ? 0.1 : 0.005;
    const Array scales =
        RandomReals(form.scales.value_or(form.dtype), by_group, ++seed, -step, step);

    Tensor numbers;
    if (form.nibbles) {
      const Array packed = Tabulate(kU8, {columns, depth / 2}, [&](int64_t i) {
        return (codes[2 * i].ToInt64() & 15) + 16 * (codes[2 * i + 1].ToInt64() & 15);
      });
      numbers = UnpackInt4(Hold(packed, form.storage).tensor, form.codes);
    } else {
      numbers = Hold(codes, form.storage).tensor;
    }
    QuantizeOptions options = {.axis = 1, .block_size = group, .output_dtype = form.dtype};
    if (form.has_zero_points) options.zero_point = Hold(zeros, form.storage).tensor;
    return {Dequantize(numbers, Hold(scales, form.storage).tensor, options),
            Tabulate(form.dtype, {columns, depth}, [&](int64_t i) {
              const int64_t own = i / depth * by_group[1] + i % depth / group;
              return static_cast<float>((codes[i].ToDouble() - zeros[own].ToDouble()) *
                                        scales[own].ToDouble());
            })};
  }

  // Sums come in f32, so that one weight that is rounded wrongly shows.
  void ExpectProducts(const Known& weights, const Dims& heights) {
    const DType dtype = weights.values.dtype();
    for (const int64_t rows : heights) {
      const Known x = Whole(dtype, {rows, weights.values.dims()[1]});
      Expect(Linear(x.tensor, weights.tensor, {.output_dtype = kF32}), kF32,
             naive::Matmul(x.values, naive::Transpose(weights.values, {1, 0})),
             {Roundings(kF32, 25)});
    }
  }

  uint64_t seed = 100;
};
FG_TEST_ON_EVERY_DEVICE(QuantizedTest);

TEST_P(QuantizedTest, Nibbles) {
  ExpectProducts(Weights({kBF16, kI8, true, 32}, 72, 576), {1, 7, 20, 300});
  ExpectProducts(Weights({kF16, kU8, true, 128, true}, 45, 320), {2, 130});
  ExpectProducts(Weights({kBF16, kU8, true, 64, true}, 32, 1024), {8});
  ExpectProducts(Weights({kF32, kI8, true, 32, false, kF16}, 50, 288), {1, 5, 70});
  ExpectProducts(Weights({kF16, kI8, true, 0, true, kF32}, 16, 100), {3, 200});
}

TEST_P(QuantizedTest, Bytes) {
  ExpectProducts(Weights({kBF16, kI8}, 72, 416), {1, 9, 300});
  ExpectProducts(Weights({kBF16, kU8, false, 64, true}, 24, 192), {4, 140});
  ExpectProducts(Weights({kF16, kI8, false, 96, true}, 33, 384), {1, 140});
  ExpectProducts(Weights({kF16, kU8}, 8, 50), {2});
  ExpectProducts(Weights({kF32, kU8, false, 0, true}, 19, 200), {1, 12, 40});
}

TEST_P(QuantizedTest, Float8) {
  ExpectProducts(Weights({kBF16, kF8E4M3}, 40, 256), {1, 200});
  ExpectProducts(Weights({kF16, kF8E4M3, false, 128, false, kF32}, 24, 384), {6});
  ExpectProducts(Weights({kBF16, kF8E5M2, false, 32}, 16, 96), {3});
  ExpectProducts(Weights({kF32, kF8E5M2}, 9, 64), {1, 17});
}

TEST_P(QuantizedTest, WeightsThatAreInputs) {
  ExpectProducts(Weights({kBF16, kI8, true, 64, true, {}, Storage::kDense}, 40, 320), {1, 150});
  ExpectProducts(Weights({kF16, kI8, false, 0, false, {}, Storage::kTransposed}, 24, 96), {5});
  ExpectProducts(Weights({kF16, kF8E4M3, false, 32, false, {}, Storage::kOddGaps}, 24, 64), {2});
}

TEST_P(QuantizedTest, GroupsTooSmallToDecodeInAMatmul) {
  ExpectProducts(Weights({kF16, kU8, true, 16, true}, 160, 128), {1, 9});
}

TEST_P(QuantizedTest, NansAndInfinitiesInCodesReachTheirColumnsAlone) {
  for (const DType dtype : {kBF16, kF16, kF32}) {
    for (const DType codes : {kF8E4M3, kF8E5M2}) {
      const Array w = With(With(Filled(codes, {16, 64}, 1), {3, 17}, kNan), {5, 2}, -kInf);
      const Known x = Hold(Filled(dtype, {1, 64}, 1));
      Expect(Linear(x.tensor, Cast(builder().Constant(w), dtype), {.output_dtype = kF32}), kF32,
             naive::Matmul(x.values, naive::Transpose(w, {1, 0})));
    }
  }
}

// As GPTQ stores them: eight to an i32, along the rows of [K, N].
TEST_P(QuantizedTest, OtherPackings) {
  const Array words = Tabulate(kI32, {8, 1, 24}, [](int64_t i) { return i * 2654435761; });
  const Tensor shifts = builder().Constant(Tabulate(kI32, {8, 1}, [](int64_t i) { return 4 * i; }));
  const Tensor codes =
      Reshape(BitwiseAnd(ShiftRight(builder().Constant(words), shifts), 15), {64, 24});
  const Known scales = Whole(kF16, {24}, Storage::kConstant);
  const Known x = Whole(kF16, {3, 64});
  const Array weights = Tabulate(kF64, {64, 24}, [&](int64_t i) {
    return (words[i / 24 / 8 * 24 + i % 24].ToInt64() >> (i / 24 % 8 * 4) & 15) - 8;
  });
  Expect(Matmul(x.tensor, (Cast(codes, kF16) - 8) * scales.tensor), kF16,
         naive::Matmul(x.values, naive::Mul(weights, scales.values)));
}

TEST_P(QuantizedTest, NormBiasGateAndResidual) {
  const Coded form = {kF16, kI8, true, 32};
  const Known both = Weights(form, 128, 96);
  const Known gate = Weights(form, 96, 96);
  const Known up = Weights(form, 96, 96);
  const Known bias = Real(kF16, {96}, Storage::kConstant);
  const auto product = [](const Array& x, const Known& w) {
    return naive::Cast(naive::Matmul(x, naive::Transpose(w.values, {1, 0})), kF16);
  };
  const auto relu = [](const Array& x) {
    return naive::Map(x, [](double v) { return std::max(v, 0.0); });
  };
  for (const int64_t rows : {1, 3, 140}) {
    // Their mean square is 4, so the norm halves them exactly.
    const Known x = Hold(naive::Cast(naive::Map(RandomIntegers(kF16, {rows, 96}, rows, 0, 1),
                                                [](double v) { return 4 * v - 2; }),
                                     kF16));
    const Array normed = naive::Map(x.values, [](double v) { return v / 2; });
    const Tensor h = RmsNorm(x.tensor, {-1}, {.epsilon = 0});
    const Array biased =
        naive::Add(naive::Matmul(normed, naive::Transpose(up.values, {1, 0})), bias.values);
    Expect(Relu(Linear(h, gate.tensor)) * Linear(h, up.tensor, {.bias = bias.tensor}) + x.tensor,
           kF16,
           naive::Add(naive::Mul(relu(product(normed, gate)), naive::Cast(biased, kF16)), x.values),
           {{.ulps = 4, .absolute = 0.02}});

    const Known y = Hold(x.values);
    const std::vector<Tensor> halves =
        SplitEvenly(Linear(RmsNorm(y.tensor, {-1}, {.epsilon = 0}), both.tensor), 1, 2);
    const Array sums = product(normed, both);
    Expect(Relu(halves[0]) * halves[1], kF16,
           Tabulate(kF64, {rows, 64},
                    [&](int64_t i) {
                      const int64_t at = i / 64 * 128 + i % 64;
                      return std::max(sums[at].ToDouble(), 0.0) * sums[at + 64].ToDouble();
                    }),
           {{.ulps = 4, .absolute = 1e-4}});
  }
}

TEST_P(QuantizedTest, BytesTimesBytesAreExact) {
  for (const int64_t rows : {2, 260}) {
    const Array a = With(RandomIntegers(kI8, {rows, 1100}, 1, -128, 127), {0, 0}, -128);
    const Array b = RandomIntegers(kI8, {1100, 64}, 2, -128, 127);
    Expect(Matmul(Input(a), builder().Constant(b)), kI32, naive::Matmul(a, b));
  }
  const Array most = Filled(kI8, {8, 2080}, -128);
  const Array odd = With(most, {0, 0}, 127);
  Expect(Linear(Input(odd), Input(odd)), kI32, naive::Matmul(odd, naive::Transpose(odd, {1, 0})));

  const Array a = RandomIntegers(kU8, {2, 3, 70}, 3, 0, 255);
  const Array b = RandomIntegers(kU8, {70, 9}, 4, 0, 255);
  const Array zeros = RandomIntegers(kU8, {9}, 5, 0, 255);
  Expect(IntegerMatmul(Input(a), 7, builder().Constant(b), Input(zeros)), kI32,
         naive::Matmul(naive::Map(a, [](double v) { return v - 7; }),
                       naive::Map(b, zeros, std::minus())));
}

TEST_P(QuantizedTest, BothOperandsDequantised) {
  const Known weights = Weights({kF32, kI8}, 48, 160);
  const Array codes = RandomIntegers(kU8, {70, 160}, 1, 0, 255);
  const Tensor x = Dequantize(Input(codes), Input(MakeArray(kF32, {}, {0x1p-7})),
                              {.zero_point = Input(MakeArray(kU8, {}, {101}))});
  Expect(Linear(x, weights.tensor), kF32,
         naive::Matmul(naive::Map(codes, [](double v) { return (v - 101) / 128; }),
                       naive::Transpose(weights.values, {1, 0})),
         {Roundings(kF32, 10)});
}

TEST_P(QuantizedTest, QuantizeWeightsGivesTheNearestCodes) {
  const Tensor w =
      builder().Constant(MakeArray(kF32, {3, 4}, {254, -3, 5.2, 0, 0, 0, 0, 0, -1e-38, 0, 0, 0}));
  const auto [bytes, scales] = QuantizeWeights(w);
  Expect(bytes, kI8, MakeArray(kI8, {3, 4}, {127, -2, 3, 0, 0, 0, 0, 0, -127, 0, 0, 0}));
  Expect(Slice(scales, 0, {.stop = 2}), kF32, MakeArray(kF32, {2, 1}, {2, 0}));

  // The second group fits the codes only if its largest weight is -7.
  const Known groups = Hold(MakeArray(kF16, {8}, {4, -3.5, 1, 0.5, -7, 1, 2, 6}));
  const auto [nibbles, steps] = QuantizeWeights(groups.tensor, {WeightFormat::kInt4, 4});
  Expect(UnpackInt4(nibbles, kI8), kI8, MakeVector(kI8, {-8, 7, -2, -1, -7, 1, 2, 6}));
  Expect(DequantizeWeights(nibbles, steps), kF16, groups.values);

  const auto [floats, step] =
      QuantizeWeights(Input(MakeVector(kBF16, {-896, 34, 1})), {WeightFormat::kFp8});
  Expect(DequantizeWeights(floats, step), kBF16, MakeVector(kBF16, {-896, 32, 1}));
}

TEST_P(QuantizedTest, QuantizedLinearScalesBothSides) {
  for (const auto& [format, largest] :
       {std::pair(WeightFormat::kInt8, 127), std::pair(WeightFormat::kFp8, 448)}) {
    // Each row has the largest code times a power of two, so quantising it loses nothing.
    const auto exact = [&](const Dims& dims) {
      const Array small = RandomIntegers(kF32, dims, ++seed, -8, 8);
      return Tabulate(kF16, dims, [&](int64_t i) {
        const int64_t row = i / dims[1];
        return std::ldexp(i % dims[1] == row % dims[1] ? largest : small[i].ToDouble(),
                          -6 - static_cast<int>(row % 3));
      });
    };
    const Array w = exact({96, 288});
    const auto [codes, scales] = QuantizeWeights(builder().Constant(w), {format});
    for (const int64_t rows : {4, 200}) {
      const Array x = exact({rows, 288});
      Expect(QuantizedLinear(Input(x), codes, scales), kF16,
             naive::Matmul(x, naive::Transpose(w, {1, 0})),
             {{.ulps = 1, .absolute = format == WeightFormat::kFp8 ? 0x1p-11 : 0}});
    }
  }
}

TEST_P(QuantizedTest, Refusals) {
  const auto refusal = [&](const auto& declare) {
    Reset();
    declare(Input(Filled(kF32, {4, 48}, 1)));
    return builder().status();
  };
  EXPECT_THAT(refusal([](const Tensor& w) { QuantizeWeights(w, {WeightFormat::kInt4}); }),
              IsRefusal("groups of 32 do not divide rows of 48"));
  EXPECT_THAT(refusal([](const Tensor& w) { DequantizeWeights(w, w); }),
              IsRefusal("the codes must be"));
  EXPECT_THAT(refusal([](const Tensor& w) { PackInt4(Cast(Slice(w, 1, {.stop = 3}), kI8)); }),
              IsRefusal("must be even"));
  EXPECT_THAT(refusal([](const Tensor& w) { QuantizedLinear(w, Cast(w, kI8), w); }),
              IsRefusal("the scales must be [N, 1]"));
}

}  // namespace
}  // namespace fusegraph::test
