// The CPU back end's vector loops, on each instruction set that this processor has. Tests of whole
// graphs see only the best one.

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include "fusegraph/backend/cpu/simd/folds.h"
#include "fusegraph/backend/cpu/simd/lanes.h"
#include "fusegraph/backend/cpu/simd/moves.h"
#include "fusegraph/backend/cpu/simd/philox.h"
#include "fusegraph/backend/cpu/simd/simd_targets.h"
#include "fusegraph/graph/ir/element.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "hwy/targets.h"

namespace fusegraph::cpu {
namespace {

using ir::ScalarOp;
using ::testing::ElementsAre;

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();

class VectorLoopsTest : public testing::TestWithParam<int64_t> {
 protected:
  void SetUp() override {
    hwy::SetSupportedTargetsForTest(GetParam());
    ASSERT_STREQ(InstructionSet(), hwy::TargetName(GetParam()));
  }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }
};

INSTANTIATE_TEST_SUITE_P(, VectorLoopsTest, testing::ValuesIn(hwy::SupportedAndGeneratedTargets()),
                         [](const auto& info) { return hwy::TargetName(info.param); });

template <typename T>
std::byte* BytesOf(std::vector<T>& elements) {
  return reinterpret_cast<std::byte*>(elements.data());
}

template <typename Out, typename... In>
std::vector<Out> Map(MapFn loop, std::vector<In>... in) {
  const size_t count = std::max({in.size()...});
  (in.resize(count + kGranule), ...);
  const Operand operands[] = {{BytesOf(in), kGranule * sizeof(In)}...};
  std::vector<Out> out(count + kGranule);
  loop(operands, BytesOf(out), static_cast<int>(count));
  out.resize(count);
  return out;
}

// Compares signed zeros and NaNs as the contract does.
template <typename T>
Scalar Canonical(T value) {
  return std::isnan(value) ? Scalar(kNaN) : Scalar(value);
}

// Both signs of: every binade, the range where most functions change, and the awkward places.
std::vector<float> Arguments() {
  std::vector<float> x = {0,        1,      1e-45f,  1e-38f,    88.72283f,
                          88.7229f, 103.9f, 3.4e38f, kInfinity, kNaN};
  for (uint32_t bits = 1; bits < 0x7F800000; bits += 200'003)
    x.push_back(std::bit_cast<float>(bits));
  for (int i = 1; i < 10'000; ++i) x.push_back(1.05e-6f * static_cast<float>(i * i));
  for (int i = 1; i < 22'000; i += 3) x.push_back(static_cast<float>(i * std::numbers::pi / 2));
  for (size_t i = x.size(); i-- > 0;) x.push_back(-x[i]);
  return x;
}

double ErrorInUlps(float actual, double exact) {
  const auto rounded = static_cast<float>(exact);
  if (exact == 0 || !std::isfinite(rounded) || !std::isfinite(actual)) {
    return Canonical(actual) == Canonical(rounded) ? 0 : kInfinity;
  }
  return std::ldexp(std::abs(actual - exact), 23 - std::max(std::ilogb(exact), -126));
}

TEST_P(VectorLoopsTest, TranscendentalsAreWithinAFewUlps) {
  const struct {
    ScalarOp op;
    double (*exact)(double);
    double ulps;
  } cases[] = {
      {ScalarOp::kExp, [](double x) { return std::exp(x); }, 1.5},
      {ScalarOp::kExpm1, [](double x) { return std::expm1(x); }, 2},
      {ScalarOp::kLog, [](double x) { return std::log(x); }, 2},
      {ScalarOp::kLog1p, [](double x) { return std::log1p(x); }, 2},
      {ScalarOp::kSin, [](double x) { return std::sin(x); }, 2},
      {ScalarOp::kCos, [](double x) { return std::cos(x); }, 2},
      {ScalarOp::kTan, [](double x) { return std::tan(x); }, 4},
      {ScalarOp::kTanh, [](double x) { return std::tanh(x); }, 3},
      {ScalarOp::kErf, [](double x) { return std::erf(x); }, 2},
      {ScalarOp::kSigmoid, [](double x) { return 1 / (1 + std::exp(-x)); }, 3},
      {ScalarOp::kNormalCdf, [](double x) { return std::erfc(-x / std::numbers::sqrt2) / 2; }, 8},
  };
  const std::vector<float> x = Arguments();
  for (const auto& [op, exact, ulps] : cases) {
    const std::vector<float> y = Map<float>(FindMap(op, DType::kF32), x);
    for (size_t i = 0; i < x.size(); ++i) {
      ASSERT_LE(ErrorInUlps(y[i], exact(x[i])), ulps)
          << InfoOf(op).name << "(" << x[i] << ") = " << y[i];
    }
  }
}

TEST_P(VectorLoopsTest, DoubleNormalCdfKeepsItsDigitsFarDownTheTail) {
  const std::vector<double> x = {-3.3, -11.7, -25.1, -37.3};
  const std::vector<double> y = Map<double>(FindMap(ScalarOp::kNormalCdf, DType::kF64), x);
  for (size_t i = 0; i < x.size(); ++i) {
    const long double exact = std::erfc(-x[i] / std::numbers::sqrt2_v<long double>) / 2;
    EXPECT_NEAR(static_cast<double>(y[i] / exact), 1, 1e-15) << x[i];
  }
}

TEST_P(VectorLoopsTest, RoundingIsExact) {
  std::vector<float> x = Arguments();
  x.insert(x.end(), {0.5f, -0.5f, 0.49999997f, 2.5f, -3.5f, 8388607.5f, 8388609});
  const auto floors = Map<float>(FindMap(ScalarOp::kFloor, DType::kF32), x);
  const auto ceilings = Map<float>(FindMap(ScalarOp::kCeil, DType::kF32), x);
  const auto nearest = Map<float>(FindMap(ScalarOp::kRound, DType::kF32), x);
  const auto integers = Map<int32_t>(FindConversion(DType::kF32, DType::kI32), x);
  const auto from_doubles = Map<int32_t>(FindConversion(DType::kF64, DType::kI32),
                                         std::vector<double>(x.begin(), x.end()));
  for (size_t i = 0; i < x.size(); ++i) {
    ASSERT_EQ(Canonical(floors[i]), Canonical(std::floor(x[i]))) << x[i];
    ASSERT_EQ(Canonical(ceilings[i]), Canonical(std::ceil(x[i]))) << x[i];
    ASSERT_EQ(Canonical(nearest[i]), Canonical(std::nearbyint(x[i]))) << x[i];
    ASSERT_EQ(integers[i], Scalar(x[i]).As(DType::kI32).ToInt64()) << x[i];
    ASSERT_EQ(from_doubles[i], integers[i]) << x[i];
  }
}

TEST_P(VectorLoopsTest, MinAndMaxOrderZerosAndTreatNaNsAsTold) {
  const std::vector<float> a = {0.0f, -0.0f, kNaN, 1, -2};
  const std::vector<float> b = {-0.0f, 0.0f, 1, kNaN, 3};
  const auto apply = [&](ScalarOp op) {
    std::string text;
    for (const float y : Map<float>(FindMap(op, DType::kF32), a, b))
      text += Canonical(y).ToString() + " ";
    return text;
  };
  EXPECT_EQ(apply(ScalarOp::kMin), "-0 -0 nan nan -2 ");
  EXPECT_EQ(apply(ScalarOp::kMax), "0 0 nan nan 3 ");
  EXPECT_EQ(apply(ScalarOp::kMinNumber), "-0 -0 1 1 -2 ");
  EXPECT_EQ(apply(ScalarOp::kMaxNumber), "0 0 1 1 3 ");
  EXPECT_THAT(Map<int32_t>(FindMap(ScalarOp::kNotEqual, DType::kF32), a, b),
              ElementsAre(0, 0, 1, 1, 1));
  EXPECT_THAT(Map<int32_t>(FindMap(ScalarOp::kLessEqual, DType::kF32), a, b),
              ElementsAre(1, 1, 0, 0, 1));
}

TEST_P(VectorLoopsTest, HalvesRoundOnceAtAndAroundTies) {
  for (const DType dtype : {DType::kF16, DType::kBF16}) {
    std::vector<double> x = {65520, 65519.999, 0x1.ffp127, 1e300, -1e300, 1e-300, -0.0, kInfinity};
    for (int bits = 0; bits < 0xFFFF; bits += 7) {
      const double tie =
          std::midpoint(ir::DecodeFloat(dtype, bits), ir::DecodeFloat(dtype, bits + 1));
      x.insert(x.end(), {tie, std::nextafter(tie, 0), std::nextafter(tie, 2 * tie)});
    }
    const auto lanes = Map<float>(FindRoundToOdd(DType::kF64), x);
    const auto rounded = Map<float>(FindRoundTrip(dtype), lanes);
    const auto unpacked = Map<float>(FindUnpack(dtype), Map<uint16_t>(FindPack(dtype), lanes));
    for (size_t i = 0; i < x.size(); ++i) {
      const Scalar exact = Canonical(Scalar(x[i]).As(dtype).ToDouble());
      ASSERT_EQ(Canonical(rounded[i]), exact) << dtype << " " << x[i];
      ASSERT_EQ(Canonical(unpacked[i]), exact) << dtype << " " << x[i];
    }
  }
  const int64_t tie = (int64_t{1} << 60) + (int64_t{1} << 52);
  const auto lanes = Map<float>(FindRoundToOdd(DType::kI64), std::vector{tie, tie + 1, -tie - 1});
  EXPECT_THAT(Map<float>(FindRoundTrip(DType::kBF16), lanes),
              ElementsAre(0x1p60f, 0x1.02p60f, -0x1.02p60f));
}

TEST_P(VectorLoopsTest, FoldsAndScansCoverTilesOfAnySize) {
  for (const int height : {1, 3, 9}) {
    for (const int width : {1, 2, 7, 16, 75}) {
      std::vector<float> in(height * width);
      std::iota(in.begin(), in.end(), -1000.0f);
      for (const Axis along : {kX, kY}) {
        std::vector<float> sums(128), maxima(128), running(in.size() + kGranule);
        std::vector<double> carried(128);
        FindFold(ScalarOp::kAdd, DType::kF32, along)(BytesOf(in), height, width, BytesOf(sums));
        FindFold(ScalarOp::kMax, DType::kF32, along)(BytesOf(in), height, width, BytesOf(maxima));
        FindScan(DType::kF32, along)(BytesOf(in), height, width, BytesOf(carried),
                                     BytesOf(running));
        for (int line = 0; line < (along == kX ? height : width); ++line) {
          float sum = 0;
          int at = 0;
          for (int i = 0; i < (along == kX ? width : height); ++i) {
            at = along == kX ? line * width + i : i * width + line;
            ASSERT_EQ(running[at], sum += in[at]) << height << " x " << width;
          }
          ASSERT_THAT((std::vector<double>{sums[line], carried[line], maxima[line]}),
                      ElementsAre(sum, sum, in[at]));
        }
      }
    }
  }
}

TEST_P(VectorLoopsTest, AnExtremeSeesANanOrTheSignOfAZeroAnywhereInItsRow) {
  constexpr int kWidth = 149;
  for (const auto [op, sign] : {std::pair(ir::ScalarOp::kMax, 1.0f), {ir::ScalarOp::kMin, -1.0f}}) {
    for (int at = 0; at < kWidth; ++at) {
      const auto fold = [&](float others, float one) {
        std::vector<float> row(kWidth, others);
        row[at] = one;
        float extreme[1];
        FindFold(op, DType::kF32, kX)(BytesOf(row), 1, kWidth,
                                      reinterpret_cast<std::byte*>(extreme));
        return extreme[0];
      };
      ASSERT_EQ(fold(sign, 2 * sign), 2 * sign);
      ASSERT_TRUE(std::isnan(fold(sign, std::nanf(""))));
      ASSERT_EQ(std::signbit(fold(-0.0f * sign, 0.0f * sign)), sign < 0);
    }
  }
}

TEST_P(VectorLoopsTest, CopiesTouchOnlyTheirRectangle) {
  constexpr int kPitch = 80;
  constexpr Strides kTargets[] = {{kPitch, 1}, {1, kPitch}, {kPitch, 2}};
  constexpr Strides kSources[] = {{kPitch, 1}, {1, kPitch}, {0, 1}, {1, 0}, {kPitch, 2}};
  std::mt19937 random(1);
  std::vector<uint8_t> from(8 * kPitch * 40);
  std::ranges::generate(from, [&] { return static_cast<uint8_t>(random()); });
  for (int trial = 0; trial < 300; ++trial) {
    const int size = 1 << random() % 4;
    const auto height = static_cast<int>(1 + random() % 39);
    const auto width = static_cast<int>(1 + random() % 39);
    const Strides in = kSources[random() % std::size(kSources)];
    const Strides out = kTargets[random() % std::size(kTargets)];
    std::vector<uint8_t> actual(from.size()), expected(from.size());
    for (int y = 0; y < height; ++y) {
      for (int x = 0; x < width; ++x) {
        std::copy_n(&from[(y * in.y + x * in.x) * size], size,
                    &expected[(y * out.y + x * out.x) * size]);
      }
    }
    MovesOf(size).copy(BytesOf(from), in, BytesOf(actual), out, height, width);
    ASSERT_TRUE(actual == expected) << "trial " << trial;
  }
}

// The three philox4x32-10 lines of Random123's kat_vectors.
TEST_P(VectorLoopsTest, PhiloxGivesThePublishedAnswers) {
  uint32_t words[4];
  PhiloxBlocks(0, 0, 0, 1, words);
  EXPECT_THAT(words, ElementsAre(0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8));
  PhiloxBlocks(~uint64_t{0}, ~uint64_t{0}, ~uint64_t{0}, 1, words);
  EXPECT_THAT(words, ElementsAre(0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd));
  PhiloxBlocks(0x299f31d0'a4093822, 0x85a308d3'243f6a88, 0x03707344'13198a2e, 1, words);
  EXPECT_THAT(words, ElementsAre(0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1));
}

TEST_P(VectorLoopsTest, PhiloxBitsFollowTheMaskContract) {
  constexpr uint64_t kSeed = 0x123456789abcdef0;
  constexpr uint64_t kStep = (uint64_t{1} << 32) + 5;
  constexpr int kStream = 3;
  constexpr int kCount = 2500;
  std::vector<int32_t> run(kCount);
  PhiloxRun(kSeed, kStep, kStream, 0, 16, run.data());
  std::string kept;
  for (int i = 0; i < 16; ++i) kept += run[i] >= 6554 ? '1' : '0';
  EXPECT_EQ(kept, "1101110011010011");

  // The block counter carries into its second word on the way.
  std::vector<uint64_t> positions(kCount);
  std::iota(positions.begin(), positions.end(), (uint64_t{8} << 32) - 1003);
  PhiloxRun(kSeed, kStep, kStream, static_cast<int64_t>(positions[0]), kCount, run.data());
  const auto all = [](uint64_t value) { return std::vector<uint64_t>(kCount, value); };
  EXPECT_EQ(Map<int32_t>(FindPhiloxAt(), all(kSeed), all(kStep), all(kStream), positions), run);
}

}  // namespace
}  // namespace fusegraph::cpu
