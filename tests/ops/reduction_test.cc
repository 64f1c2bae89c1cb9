// Reductions, the norms that are made of them, and cuDNN's tensor operations.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "tests/ops/op_test.h"

namespace fusegraph::test {
namespace {

using ReductionTest = OpTest;
FG_TEST_ON_EVERY_DEVICE(ReductionTest);

TEST_P(ReductionTest, EveryOperatorOnEverySignedDType) {
  for (const DType dtype : {kI8, kI16, kI32, kI64, kF16, kBF16, kF32, kF64}) {
    const bool widens = dtype == kI8 || dtype == kI16;
    const Tensor x = In(dtype, {2, 3}, {-4, 0, 1, 2, 6, 1});
    Expect(Sum(x, {1}), widens ? kI32 : dtype, {-3, 9});
    Expect(Prod(x + 1, {1}), widens ? kI64 : dtype, {-6, 42});
    Expect(ProdNoZeros(x, {1}), widens ? kI64 : dtype, {-4, 12});
    Expect(Mean(x, {1}), dtype, {-1, 3});
    Expect(Min(x, {1}), dtype, {-4, 1});
    Expect(Max(x, {1}), dtype, {1, 6});
    Expect(AbsMax(x, {1}), dtype, {4, 6});
    Expect(Norm1(x, {1}), widens ? kI32 : dtype, {5, 9});
    Expect(ArgMin(x, {1}), kI64, {0, 2});
    Expect(ArgMax(x, {1}), kI64, {2, 1});
    Expect(All(x, {1}), kBool, {0, 1});
  }
}

TEST_P(ReductionTest, AnyAxes) {
  const Tensor x = Input(Tabulate(kF32, {2, 3, 2}, [](int64_t i) { return i; }));
  Expect(Sum(x), kF32, {}, {66});
  Expect(Sum(x, {-1, 0}), kF32, {14, 22, 30});
  Expect(Max(x, {1}, {.keep_dims = true}), kF32, {2, 1, 2}, {4, 5, 10, 11});
  Expect(Norm1(-x, {}), kF32, {2, 3, 2}, {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11});
  Expect(Norm2(In(kF32, {3, -4})), kF32, {}, {5});
  Expect(Sum(In(kF32, {}, {3})), kF32, {}, {3});
}

TEST_P(ReductionTest, NarrowDTypesAccumulateWidely) {
  const Tensor halves = Input(Filled(kF16, {70000}, 2));
  Expect(Sum(halves, {0}, {.output_dtype = kF32}), kF32, {}, {140000});
  Expect(Mean(halves), kF16, {}, {2});
  Expect(Mean(halves, {0}, {.compute_dtype = kF16}), kF16, {}, {2});
  const Tensor bytes = In(kU8, {200, 255, 250});
  Expect(Sum(bytes), kI32, {}, {705});
  Expect(Sum(bytes, {0}, {.output_dtype = kU8}), kU8, {}, {193});
  Expect(Prod(bytes), kI64, {}, {12750000});
  Expect(Sum(Input(Filled(kU16, {70000}, 65535))), kI64, {}, {4587450000});
  Expect(Mean(bytes), kU8, {}, {235});
  Expect(ArgMin(bytes), kI64, {}, {0});
  Expect(Mean(In(kI32, {2000000000, 2000000001})), kI32, {}, {2000000000});
  const Tensor flags = In(kBool, {3, 2}, {0, 0, 0, 1, 1, 1});
  Expect(Sum(flags, {1}), kI32, {0, 1, 2});
  Expect(Any(flags, {1}), kBool, {0, 1, 1});
  Expect(Min(flags, {1}), kBool, {0, 0, 1});
  Expect(ArgMax(flags, {1}), kI64, {0, 1, 0});
}

TEST_P(ReductionTest, OfNothing) {
  const auto nothing = [&](DType dtype) { return Input(Filled(dtype, {1, 0}, 0)); };
  Expect(Sum(nothing(kF32), {1}), kF32, {0});
  Expect(Prod(nothing(kF32), {1}), kF32, {1});
  Expect(Mean(nothing(kF32), {1}), kF32, {kNan});
  Expect(Max(nothing(kF16), {1}), kF16, {-kInf});
  Expect(Min(nothing(kF32), {1}, {.propagate_nan = false}), kF32, {kInf});
  Expect(AbsMax(nothing(kF32), {1}), kF32, {0});
  Expect(LogSumExp(nothing(kF32), {1}), kF32, {-kInf});
  Expect(Max(nothing(kI8), {1}), kI8, {-128});
  Expect(Min(nothing(kU8), {1}), kU8, {255});
  Expect(Max(nothing(kBool), {1}), kBool, {0});
  Expect(Any(nothing(kBool), {1}), kBool, {0});
  Expect(All(nothing(kBool), {1}), kBool, {1});
  Expect(CumSum(nothing(kF32), 1, {.exclusive = true}), HasShape(kF32, {1, 0}));
  Expect(Softmax(nothing(kF32)), HasShape(kF32, {1, 0}));
}

// f32 takes the one-pass search, and f64 the two-pass one.
TEST_P(ReductionTest, NansZerosAndTies) {
  for (const DType dtype : {kF32, kF64}) {
    const Tensor x = In(dtype, {5, 3},
                        {1, kNan, -2,         //
                         kNan, kNan, kNan,    //
                         kNan, -kInf, -kInf,  //
                         -0.0, 0, -0.0,       //
                         -3, -1, -1});
    Expect(Max(x, {1}), dtype, {kNan, kNan, kNan, 0, -1});
    Expect(Max(x, {1}, {.propagate_nan = false}), dtype, {1, kNan, -kInf, 0, -1});
    Expect(Min(x, {1}, {.propagate_nan = false}), dtype, {-2, kNan, -kInf, -0.0, -3});
    Expect(AbsMax(x, {1}, {.propagate_nan = false}), dtype, {2, kNan, kInf, 0, 3});
    Expect(ArgMax(x, {1}), kI64, {1, 0, 0, 0, 1});
    Expect(ArgMin(x, {1}), kI64, {1, 0, 0, 0, 0});
    Expect(ArgMax(x, {1}, {.last = true}), kI64, {1, 2, 0, 2, 2});
    Expect(ArgMax(x, {1}, {.propagate_nan = false}), kI64, {0, 0, 1, 0, 1});
    Expect(ArgMin(x, {1}, {.last = true, .propagate_nan = false}), kI64, {2, 2, 2, 2, 0});
  }
}

TEST_P(ReductionTest, PositionsAreAmongTheReducedAxes) {
  const Tensor x = In(kI32, {2, 2, 2}, {0, 1, 9, 3, 4, 5, 6, 7});
  Expect(ArgMax(x, {0, 2}, {.keep_dims = true, .output_dtype = kU8}), kU8, {1, 2, 1}, {3, 0});
  Expect(ArgMax(x), kI64, {}, {2});
  for (const DType dtype : {kI32, kI64}) {
    const Tensor limits = In(dtype, {0, kInf, -kInf});
    Expect(ArgMax(limits), kI64, {}, {1});
    Expect(ArgMin(limits), kI64, {}, {2});
  }
  const Array row = RandomIntegers(kBF16, {20011}, 1, -200, 200);
  const std::vector<double> values = row.ToDoubles();
  Expect(ArgMax(Input(row)), kI64, {}, {std::ranges::max_element(values) - values.begin()});
  Expect(ArgMin(Input(row)), kI64, {}, {std::ranges::min_element(values) - values.begin()});
}

TEST_P(ReductionTest, CumulativeSums) {
  const Tensor x = In(kI8, {2, 3}, {1, 2, 3, 4, 5, 6});
  Expect(CumSum(x, 0), kI32, {2, 3}, {1, 2, 3, 5, 7, 9});
  Expect(CumSum(x, -1, {.exclusive = true}), kI32, {2, 3}, {0, 1, 3, 0, 4, 9});
  Expect(CumSum(x, 1, {.reverse = true}), kI32, {2, 3}, {6, 5, 3, 15, 11, 6});
  Expect(CumSum(x, 1, {.exclusive = true, .reverse = true}), kI32, {2, 3}, {5, 3, 0, 11, 6, 0});
  Expect(CumSum(In(kF32, {1, kInf}), 0, {.exclusive = true}), kF32, {0, 1});
  Expect(CumSum(In(kF32, {5}), 0, {.exclusive = true}), kF32, {0});
  Expect(CumSum(In(kBool, {1, 0, 1}), 0), kI32, {1, 1, 2});
  Expect(CumSum(Input(Filled(kF16, {5000}, 1)), 0),
         ArrayIs(Tabulate(kF16, {5000}, [](int64_t i) { return i + 1; })));
}

// The norms of each row of `x`, from their definitions.
struct RowNorms {
  std::vector<double> softmax, log_softmax, log_sum_exp, layer_norm, rms_norm;

  RowNorms(const Array& x, const Array& scale, const Array& bias, double epsilon) {
    const int64_t n = x.dims().back();
    for (int64_t first = 0; first < x.num_elements(); first += n) {
      const auto at = [&](int64_t i) -> long double { return x[first + i].ToDouble(); };
      long double exps = 0;
      long double mean = 0;
      long double square = 0;
      for (int64_t i = 0; i < n; ++i) {
        exps += std::exp(at(i));
        mean += at(i) / n;
        square += at(i) * at(i) / n;
      }
      const auto add = [](std::vector<double>& to, long double value) {
        to.push_back(static_cast<double>(value));
      };
      add(log_sum_exp, std::log(exps));
      for (int64_t i = 0; i < n; ++i) {
        add(softmax, std::exp(at(i)) / exps);
        add(log_softmax, at(i) - std::log(exps));
        add(rms_norm, at(i) / std::sqrt(square + epsilon) * scale[i].ToDouble());
        add(layer_norm,
            (at(i) - mean) / std::sqrt(square - mean * mean + epsilon) * scale[i].ToDouble() +
                bias[i].ToDouble());
      }
    }
  }
};

class NormTest : public OpTest {
 protected:
  void ExpectNorms(DType dtype, const Tolerance& tolerance) {
    const Array values = RandomReals(dtype, {5, 203}, 1, -6, 8);
    const Array scales = RandomReals(dtype, {203}, 2);
    const Array biases = RandomReals(dtype, {203}, 3);
    const RowNorms expected(values, scales, biases, 0.25);
    const Tensor x = Input(values);
    NormOptions options{.scale = Input(scales), .epsilon = 0.25};
    Expect(Softmax(x), ValuesNear(expected.softmax, tolerance));
    Expect(Transpose(Softmax(Transpose(x), {0})), ValuesNear(expected.softmax, tolerance));
    Expect(LogSoftmax(x), ValuesNear(expected.log_softmax, tolerance));
    Expect(LogSumExp(x, {1}), ValuesNear(expected.log_sum_exp, tolerance));
    Expect(RmsNorm(x, {-1}, options), ValuesNear(expected.rms_norm, tolerance));
    options.bias = Input(biases);
    Expect(LayerNorm(x, {-1}, options), ValuesNear(expected.layer_norm, tolerance));
    AllowBetweenLevels(tolerance);
  }
};
FG_TEST_ON_EVERY_DEVICE(NormTest);

TEST_P(NormTest, F16) { ExpectNorms(kF16, {.ulps = 1, .absolute = 1e-6}); }
TEST_P(NormTest, BF16) { ExpectNorms(kBF16, {.ulps = 1, .absolute = 1e-6}); }
TEST_P(NormTest, F32) { ExpectNorms(kF32, {.ulps = 16, .absolute = 5e-7}); }
TEST_P(NormTest, F64) { ExpectNorms(kF64, {.ulps = 16, .absolute = 1e-15}); }

// Such a row is read once for both moments. Its mean is far from 0, and from that of its start.
TEST_P(NormTest, ARowTooLongToStayOnChipLosesNothingToCancellation) {
  constexpr int64_t kLength = 400'003;
  const Array values = Tabulate(kF32, {1, kLength}, [](int64_t i) {
    return 1000 + (i < kLength / 16 ? 8 : 0) + static_cast<double>(i * 7 % 64) / 32;
  });
  const RowNorms expected(values, Filled(kF32, {kLength}, 1), Filled(kF32, {kLength}, 0), 0);
  const Tolerance tolerance{.absolute = 2e-4};  // A few ulps of the mean, over the deviation.
  Expect(LayerNorm(Input(values), {-1}, {.epsilon = 0}),
         ValuesNear(expected.layer_norm, tolerance));
  AllowBetweenLevels(tolerance);
}

TEST_P(NormTest, Edges) {
  const Tensor x = In(kF32, {4, 2}, {1e30, 0, -kInf, 5, -kInf, -kInf, kInf, 0});
  Expect(Softmax(x), kF32, {4, 2}, {1, 0, 0, 1, kNan, kNan, kNan, kNan});
  Expect(LogSumExp(x, {1}), kF32, {1e30, 5, -kInf, kInf});
  Expect(LogSoftmax(In(kF16, {0, -8})), ValuesNear({-3.354064e-4, -8.000335}, {.ulps = 1}));
  Expect(Softmax(Input(Filled(kF32, {2, 2}, 7)), {0, 1}), ValuesAre({0.25, 0.25, 0.25, 0.25}));
  Expect(LayerNorm(In(kF32, {2, 1}, {1e6, 1e6 + 4}), {0, 1}, {.epsilon = 0}), kF32, {2, 1},
         {-1, 1});
  Expect(RmsNorm(In(kF16, {400, -400}), {0}, {.scale = In(kF32, {3}), .compute_dtype = kF32}), kF16,
         {3, -3});
}

using TensorOpTest = OpTest;
FG_TEST_ON_EVERY_DEVICE(TensorOpTest);

TEST_P(TensorOpTest, BlendsWithLiteralsOrTensors) {
  const Tensor x = In(kF32, {2, 2}, {1, 2, 3, 4});
  const Tensor y = In(kF16, {2, 2}, {10, 20, kInf, kNan});
  const auto factor = [&](double value) { return In(kF64, {}, {value}); };
  Expect(TransformTensor(x, y), kF16, {2, 2}, {1, 2, 3, 4});
  Expect(TransformTensor(x, y, {.alpha = 2, .beta = -0.0}), kF16, {2, 2}, {2, 4, 6, 8});
  Expect(TransformTensor(x, y, {.alpha = factor(2), .beta = factor(0)}), kF16, {2, 2},
         {2, 4, 6, 8});
  Expect(TransformTensor(x, y, {.beta = factor(0.5)}), kF16, {2, 2}, {6, 12, kInf, kNan});
  Expect(AddTensor(In(kF16, {1, 2}), y, {.alpha = -1, .beta = 1}), kF16, {2, 2},
         {9, 18, kInf, kNan});
  Expect(AddTensor(3, y, {.alpha = In(kF32, {1, 2})}), kF16, {2, 2}, {3, 6, 3, 6});
  Expect(SetTensor(y, 0.1), kF16, {2, 2}, {0.1, 0.1, 0.1, 0.1});
  Expect(SetTensor(y, factor(7)), kF16, {2, 2}, {7, 7, 7, 7});
  Expect(ScaleTensor(y, 0), kF16, {2, 2}, {0, 0, kNan, kNan});
  Expect(ScaleTensor(x, factor(-2)), kF32, {2, 2}, {-2, -4, -6, -8});
}

TEST_P(TensorOpTest, IntegersAreExactUnlessAskedToSaturate) {
  constexpr int64_t kLarge = (int64_t{1} << 60) + 1;
  const Tensor bytes = In(kI8, {100, 5});
  const Tensor wide = In(kI64, {kLarge, 1});
  Expect(AddTensor(bytes, bytes, {.beta = 1}), kI8, {-56, 10});
  Expect(ScaleTensor(bytes, 1.5, {.compute_dtype = kF32}), kI8, {127, 8});
  Expect(SetTensor(bytes, 2.5, {.compute_dtype = kF32}), kI8, {2, 2});
  Expect(TransformTensor(In(kF32, {-300, 3.5}), bytes), kI8, {-128, 4});
  Expect(AddTensor(bytes, wide, {.beta = 2}), kI64, {2 * kLarge + 100, 7});
  Expect(SetTensor(wide, kLarge), kI64, {kLarge, kLarge});
}

TEST_P(TensorOpTest, EveryOpTensorMode) {
  using enum OpTensorMode;
  const Tensor a = In(kF32, {2, 8, kNan});
  const Tensor b = In(kF32, {3});
  const Tensor c = In(kF64, {1, 2, 3});
  OpTensorOptions options{.alpha1 = 2, .alpha2 = 3, .beta = 100};
  Expect(OpTensor(kAdd, a, b, c, options), kF64, {113, 225, kNan});
  Expect(OpTensor(kMul, a, b, c, options), kF64, {136, 344, kNan});
  Expect(OpTensor(kMin, a, b, c, options), kF64, {104, 209, kNan});
  Expect(OpTensor(kSqrt, a, In(kF32, {5, 6}), c, options), kF64, {102, 204, kNan});
  Expect(OpTensor(kNot, a, b, c, options), kF64, {97, 185, kNan});
  options.propagate_nan = false;
  Expect(OpTensor(kMax, a, b, c, options), kF64, {109, 216, 309});
}

TEST_P(TensorOpTest, EveryReduceModeScalesAfterwards) {
  using enum ReduceTensorMode;
  const Tensor a = In(kF16, {2, 4}, {-4, 0, 3, 0, 1, 1, 1, 1});
  const Tensor c = In(kF32, {2, 1}, {10, 20});
  const auto reduce = [&](ReduceTensorMode mode) {
    return ReduceTensor(mode, a, c, {.alpha = -2, .beta = 1});
  };
  Expect(reduce(kAdd), kF32, {2, 1}, {12, 12});
  Expect(reduce(kMul), kF32, {2, 1}, {10, 18});
  Expect(reduce(kMin), kF32, {2, 1}, {18, 18});
  Expect(reduce(kMax), kF32, {2, 1}, {4, 18});
  Expect(reduce(kAmax), kF32, {2, 1}, {2, 18});
  Expect(reduce(kAvg), kF32, {2, 1}, {10.5, 18});
  Expect(reduce(kNorm1), kF32, {2, 1}, {-4, 12});
  Expect(reduce(kNorm2), kF32, {2, 1}, {0, 16});
  Expect(reduce(kMulNoZeros), kF32, {2, 1}, {34, 18});
  Expect(ReduceTensorIndices(kMax, a, c), kI32, {2, 1}, {2, 0});
  Expect(ReduceTensorIndices(kMin, -a, c), kI32, {2, 1}, {2, 0});
  Expect(ReduceTensorIndices(kAmax, a, c, {.index_dtype = kI64}), kI64, {2, 1}, {0, 0});
}

TEST_P(TensorOpTest, AssignsInTheDestinationsLayout) {
  const Tensor y = Input("y", MakeArray(kF32, {2, 2}, {1, 2, 3, 4}), {.strides = {1, 5}});
  builder().Assign(y, AddTensor(Transpose(y), y, {.alpha = 10, .beta = 1}));
  EXPECT_THAT(RunAtEveryLevel()["y"], ValuesAre({11, 32, 23, 44}));
}

}  // namespace
}  // namespace fusegraph::test
