#include <cstdint>
#include <vector>

#include "tests/ops/op_test.h"

namespace fusegraph::test {
namespace {

constexpr Tolerance kNear{.relative = 1e-5, .absolute = 1e-5};

class VisionTest : public OpTest {
 protected:
  VisionTest() { AllowBetweenLevels(kNear); }
};
FG_TEST_ON_EVERY_DEVICE(VisionTest);

TEST_P(VisionTest, Resizes) {
  const Tensor x = In(kF32, {0, 4, 12});
  Expect(Resize(x, {6}), ValuesNear({0, 1, 3, 6, 10, 12}, kNear));
  Expect(Resize(x, {5}, {.alignment = Alignment::kCorners}), ValuesNear({0, 2, 4, 8, 12}, kNear));
  Expect(Resize(x, {6}, {.mode = Interpolation::kNearest}), kF32, {0, 0, 4, 4, 12, 12});
  Expect(Resize(In(kU8, {0, 255}), {4}), kU8, {0, 64, 191, 255});
  // The weights are 1, 3, 3 and 1 eighths.
  Expect(Resize(In(kF32, {8, 0, 0, 16}), {2}, {.antialias = true}), ValuesNear({4, 8}, kNear));
  Expect(Resize(In(kF32, {0, 0, 1, 0, 0}), {9},
                {.mode = Interpolation::kCubic, .alignment = Alignment::kCorners}),
         ValuesNear({0, -0.09375, 0, 0.59375, 1, 0.59375, 0, -0.09375, 0}, kNear));
}

TEST_P(VisionTest, SamplesAGrid) {
  const Tensor image = In(kF32, {1, 1, 2, 2}, {1, 2, 3, 4});
  const Tensor grid = In(kF32, {1, 1, 3, 2}, {0, 0, 0.5, -0.5, 1, 1});
  Expect(GridSample(image, grid), ValuesNear({2.5, 2, 1}, kNear));
  Expect(GridSample(image, grid, {.border = Border::kEdge}), ValuesNear({2.5, 2, 4}, kNear));
  Expect(GridSample(image, grid, {.align_corners = true}), ValuesNear({2.5, 2.25, 4}, kNear));
}

// On a ramp, the mean of a bin is the value at its centre.
TEST_P(VisionTest, AlignsRegions) {
  const Tensor ramp = Input(Tabulate(kF32, {2, 1, 8, 8}, [](int64_t i) { return i; }));
  const Tensor boxes = In(kF32, {2, 4}, {1, 1, 7, 3, 2, 2, 4, 6});
  const Tensor images = In(kI64, {0, 1});
  for (const int64_t samples : {0, 2}) {
    Expect(RoiAlign(ramp, boxes, images, {1, 2}, {.sampling_ratio = samples}),
           ValuesNear({14, 17, 94, 95}, kNear));
  }
}

TEST_P(VisionTest, TransposesConvolutions) {
  for (const int64_t stride : {1, 2, 3}) {
    for (const int64_t dilation : {1, 2}) {
      const Array x = RandomIntegers(kF32, {1, 4, 5}, stride, -3, 3);
      const Array filters = RandomIntegers(kF32, {4, 3, 4}, dilation, -3, 3);
      const int64_t length = 4 * stride + 3 * dilation + 1 - 1;
      std::vector<double> sums(6 * length);
      for (int64_t i = 0; i < 20; ++i) {
        for (int64_t k = 0; k < 12; ++k) {
          const int64_t channel = i / 5;
          const int64_t at = i % 5 * stride + k % 4 * dilation - 2;
          if (at >= 0)
            sums[(channel / 2 * 3 + k / 4) * length + at] +=
                x[i].ToDouble() * filters[channel * 12 + k].ToDouble();
        }
      }
      Expect(ConvTranspose(
                 Input(x), Input(filters),
                 {.strides = {stride}, .dilations = {dilation}, .padding = {{2, -1}}, .groups = 2}),
             ValuesNear(sums, {}));
    }
  }
}

}  // namespace
}  // namespace fusegraph::test
