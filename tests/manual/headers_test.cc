// The public headers, against their list and against the manual.

#include <cstdlib>
#include <set>
#include <string>
#include <string_view>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/string_view.h"
#include "absl/strings/strip.h"
#include "fusegraph/tests/manual/text_file.h"
#include "gmock/gmock.h"

namespace fusegraph::test {
namespace {

std::set<std::string> PublicHeaders() {
  return absl::StrSplit(absl::NullSafeStringView(std::getenv("PUBLIC_HEADERS")), ' ');
}

// Abseil's containers and hashes are laid out by build options that a user's need not share.
bool MayComeFromOutside(std::string_view include) {
  const bool is_standard = include.starts_with('<') && !absl::StrContains(include, '.');
  return is_standard || include.starts_with("\"absl/status/") ||
         include.starts_with("\"absl/types/");
}

TEST(PublicHeadersTest, IncludeExactlyEachOtherAndLittleElse) {
  std::set<std::string> included = {"fusegraph.h", "bench/register.h"};
  for (const std::string& header : PublicHeaders()) {
    for (const std::string& include : PartsOf(TextOf(header), "\n#include ", " \n")) {
      std::string_view path = include;
      if (absl::ConsumePrefix(&path, "\"fusegraph/") && absl::ConsumeSuffix(&path, "\"")) {
        included.emplace(path);
      } else {
        EXPECT_TRUE(MayComeFromOutside(include)) << header << " includes " << include;
      }
    }
  }
  EXPECT_THAT(included, testing::ContainerEq(PublicHeaders()));
}

TEST(PublicHeadersTest, EveryOpIsInTheManual) {
  const std::string manual = TextOf("docs/ops.md") + TextOf("docs/numerics.md");
  int count = 0;
  for (const std::string& header : PublicHeaders()) {
    for (const std::string& declared : PartsOf(TextOf(header), "\nTensor ", "(")) {
      // The manual has one line for all the activations' gradients.
      const std::string op(absl::StripSuffix(declared, "Backward"));
      if (op.starts_with("operator")) continue;
      ++count;
      EXPECT_TRUE(absl::StrContains(manual, "`" + op + "`") || absl::StrContains(manual, op + "("))
          << op;
    }
  }
  EXPECT_GT(count, 100);
}

}  // namespace
}  // namespace fusegraph::test
