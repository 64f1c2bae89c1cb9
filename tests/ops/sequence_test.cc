#include <cmath>
#include <complex>
#include <cstdint>
#include <numbers>
#include <vector>

#include "tests/ops/op_test.h"

namespace fusegraph::test {
namespace {

constexpr Tolerance kClose{.relative = 1e-4, .absolute = 1e-4};

class SequenceTest : public OpTest {
 protected:
  SequenceTest() { AllowBetweenLevels(kClose); }
};
FG_TEST_ON_EVERY_DEVICE(SequenceTest);

TEST_P(SequenceTest, TransformsAsTheDefinitionSays) {
  for (const int length : {1, 12, 97, 400, 1024}) {
    const Array signal = RandomReals(kF32, {length, 2}, length);
    std::vector<double> bins;
    for (int k = 0; k < length; ++k) {
      std::complex<double> sum;
      for (int64_t n = 0; n < length; ++n) {
        sum +=
            std::complex(signal[2 * n].ToDouble(), signal[2 * n + 1].ToDouble()) *
            std::polar(1.0, -2 * std::numbers::pi * static_cast<double>(k * n % length) / length);
      }
      bins.insert(bins.end(), {sum.real(), sum.imag()});
    }
    const Tensor spectrum = Dft(Input(signal));
    Expect(spectrum, ValuesNear(bins, kClose));
    Expect(Dft(spectrum, {.inverse = true}), ArrayNear(signal, kClose));
  }
  Expect(Stft(In(kF32, {1, 5, 1}, {1, 2, 4, 8, 16}), 2, 2),
         ValuesNear({3, 0, -1, 0, 12, 0, -4, 0}, kClose));
}

// One unit in each direction. The longer sequence takes a loop, whose last iteration is not full.
TEST_P(SequenceTest, RunsAnLstmBothWays) {
  const auto sigmoid = [](double x) { return 1 / (1 + std::exp(-x)); };
  const Array weights = RandomReals(kF32, {2, 4, 1}, 1);
  const Array recurrence = RandomReals(kF32, {2, 4, 1}, 2);
  for (const int steps : {3, 101}) {
    const Array x = RandomReals(kF32, {steps, 2, 1}, 3);
    std::vector<double> y(size_t{4} * steps);
    for (int lane = 0; lane < 4; ++lane) {
      const int direction = lane / 2;
      const int length = steps - lane % 2;
      double hidden = 0;
      double cell = 0;
      for (int step = 0; step < length; ++step) {
        const int time = direction == 0 ? step : length - 1 - step;
        const auto gate = [&](int i) {
          return weights[4 * direction + i].ToDouble() * x[2 * time + lane % 2].ToDouble() +
                 recurrence[4 * direction + i].ToDouble() * hidden;
        };
        cell = sigmoid(gate(2)) * cell + sigmoid(gate(0)) * std::tanh(gate(3));
        y[4 * time + lane] = hidden = sigmoid(gate(1)) * std::tanh(cell);
      }
    }
    Expect(Lstm(Input(x), Input(weights), Input(recurrence),
                {.direction = Direction::kBidirectional, .lengths = In(kI32, {steps, steps - 1})})
               .y,
           ValuesNear(y, kClose));
  }
}

TEST_P(SequenceTest, AnLstmIn16BitsFollowsOneIn32) {
  AllowBetweenLevels({.absolute = 5e-3});
  const Tensor x = Input(RandomReals(kF16, {40, 24, 16}, 1));
  const auto run = [&](DType dtype) {
    const auto weights = [&](const Dims& dims) {
      return Cast(builder().Constant(RandomReals(kF16, dims, dims.back(), -0.3, 0.3)), dtype);
    };
    return Cast(Lstm(Cast(x, dtype), weights({1, 160, 16}), weights({1, 160, 40}),
                     {.bias = weights({1, 320}), .peepholes = weights({1, 120})})
                    .y,
                kF32);
  };
  Expect(Max(Abs(run(kF16) - run(kF32))), ValuesNear({0}, {.absolute = 5e-3}));
}

}  // namespace
}  // namespace fusegraph::test
