#include <cstdint>

#include "fusegraph/bench/sweep/cases.h"
#include "fusegraph/tests/bench/fixture.h"

namespace fusegraph::test {
namespace {

TEST(SweepTest, EveryFamilyDrawsValidGraphsOfAboutTheSizeAskedFor) {
  constexpr int64_t kBytes = 20'000'000;
  for (uint64_t seed = 0; seed < 10 * bench::SweepFamilies().size(); ++seed) {
    FG_ASSERT_OK_AND_ASSIGN(drawn, bench::DrawCase(seed, kBytes));
    SCOPED_TRACE(drawn.description);
    EXPECT_TRUE(drawn.description.starts_with(bench::FamilyOf(seed)));
    EXPECT_EQ(bench::DrawCase(seed, kBytes)->description, drawn.description);
    int64_t bytes = 0;
    for (const Argument& argument : drawn.graph.arguments()) bytes += argument.size_bytes();
    EXPECT_GT(bytes, kBytes / 4);
    EXPECT_LT(bytes, kBytes * 4);
  }
}

}  // namespace
}  // namespace fusegraph::test
