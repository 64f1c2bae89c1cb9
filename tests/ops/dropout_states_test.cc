// The sizes of dropout's masks and states, and the seeding of XORWOW.

#include <cstdint>
#include <cstring>
#include <limits>

#include "absl/status/status.h"
#include "absl/status/status_matchers.h"
#include "fusegraph/ops/ops.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace fusegraph {
namespace {

using ::absl_testing::IsOkAndHolds;
using ::absl_testing::StatusIs;

constexpr int64_t kHuge = std::numeric_limits<int64_t>::max();

TEST(SizeQueryTest, MatchesTheLibraries) {
  EXPECT_THAT(DropoutMaskBytes({3, 11}, MaskFormat::kBytes), IsOkAndHolds(33));
  EXPECT_THAT(DropoutMaskBytes({3, 11}, MaskFormat::kBits), IsOkAndHolds(8));
  EXPECT_THAT(DropoutMaskBytes({32}, MaskFormat::kBits), IsOkAndHolds(4));
  EXPECT_THAT(XorwowStatesBytes(kMiopenXorwowStateCount), IsOkAndHolds(393216));
  EXPECT_EQ(CudnnXorwowStateCount(132), 135168);

  const auto refused = StatusIs(absl::StatusCode::kInvalidArgument);
  EXPECT_THAT(DropoutMaskBytes({kHuge, 2}, MaskFormat::kBits), refused);
  EXPECT_THAT(XorwowStatesBytes(0), refused);
  EXPECT_THAT(SeedXorwowStates(XorwowVariant::kCurand, 0, kHuge).status(), refused);
}

TEST(XorwowSeedingTest, GivesTheDrawsOfCurandAndRocrand) {
  const auto draw = [](XorwowVariant variant, uint64_t seed, const XorwowPosition& position) {
    return SeedXorwow(variant, seed, position).Next();
  };
  using enum XorwowVariant;
  EXPECT_EQ(draw(kCurand, 1234, {0, 0}), 624778773U);
  EXPECT_EQ(draw(kCurand, 1234, {1, 0}), 3522650202U);
  EXPECT_EQ(draw(kCurand, 1234, {0, 5}), 2501467243U);
  EXPECT_EQ(draw(kCurand, 0x123456789abcdef0, {1000003, 5000000000}), 1041763197U);
  EXPECT_EQ(draw(kRocrand, 1234, {0, 0}), 2548329682U);
  EXPECT_EQ(draw(kRocrand, 1234, {1, 0}), 192889654U);
  EXPECT_EQ(draw(kRocrand, 0x123456789abcdef0, {1000003, 5000000000}), 4100229631U);
}

TEST(XorwowSeedingTest, RowJStartsSubsequenceJ) {
  const absl::StatusOr<Array> states = SeedXorwowStates(XorwowVariant::kCurand, 7, 300);
  ABSL_ASSERT_OK(states.status());
  EXPECT_EQ(states->dims(), (Dims{300, 6}));
  for (const uint64_t row : {0, 1, 299}) {
    XorwowState state;
    std::memcpy(&state, &states->bytes()[row * sizeof(state)], sizeof(state));
    EXPECT_EQ(state, SeedXorwow(XorwowVariant::kCurand, 7, {.subsequence = row}));
  }
}

}  // namespace
}  // namespace fusegraph
