// What only the CPU device promises.

#include <cfenv>
#include <numeric>
#include <vector>

#include "fusegraph/fusegraph.h"
#include "gtest/gtest.h"

namespace fusegraph {
namespace {

TEST(CpuDeviceTest, ResultsIgnoreTheCallersRoundingModeAndLeaveItSet) {
  constexpr int kCount = 1 << 20;
  GraphBuilder b;
  b.Output("y", b.Input("x", DType::kF32, {kCount}) + 1);
  const Device device = Device::Cpu({.threads = 3}).value();
  Instance instance = device.Instantiate(b.Build().value()).value();
  const std::vector<float> x(kCount, 1e-10f);
  std::vector<float> y(kCount);

  std::fesetround(FE_UPWARD);
  const absl::Status status = instance.Launch({{"x", absl::MakeSpan(x)}, {"y", absl::MakeSpan(y)}});
  const int mode = std::fegetround();
  std::fesetround(FE_TONEAREST);

  ASSERT_EQ(status, absl::OkStatus());
  EXPECT_EQ(mode, FE_UPWARD);
  EXPECT_TRUE(y == std::vector<float>(kCount, 1));
}

TEST(CpuDeviceTest, AnOutputThatBypassesTheCacheIsExactAtAnyAlignment) {
  constexpr int kCount = (9 << 20) + 5;
  constexpr int kMargin = 32;
  GraphBuilder b;
  b.Output("y", b.Input("x", DType::kI32, {kCount}) + 1);
  const Device device = Device::Cpu({.threads = 3}).value();
  Instance instance = device.Instantiate(b.Build().value()).value();
  std::vector<int32_t> x(kCount);
  std::iota(x.begin(), x.end(), 0);

  for (const int past_line : {0, 1, 8}) {
    std::vector<int32_t> y(kCount + kMargin, -1);
    const size_t start = -reinterpret_cast<uintptr_t>(y.data()) % 64 / 4 + past_line;
    std::vector<int32_t> expected = y;
    std::iota(&expected[start], &expected[start + kCount], 1);
    ASSERT_EQ(instance.Launch(
                  {{"x", absl::MakeSpan(x)}, {"y", absl::MakeSpan(y).subspan(start, kCount)}}),
              absl::OkStatus());
    EXPECT_TRUE(y == expected) << past_line << " elements past a cache line";
  }
}

TEST(CpuDeviceTest, ThreadsShareALongCopyWithoutGaps) {
  std::vector<int32_t> from((1 << 20) + 1);
  std::iota(from.begin(), from.end(), 0x01010101);
  std::vector<int32_t> to(from.size());
  const Device device = Device::Cpu({.threads = 3}).value();
  ASSERT_EQ(device.Copy(absl::MakeSpan(from), absl::MakeSpan(to), std::ssize(from) * 4),
            absl::OkStatus());
  EXPECT_TRUE(to == from);
}

}  // namespace
}  // namespace fusegraph
