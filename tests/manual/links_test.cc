// The manual's pages, against each other.

#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "fusegraph/tests/manual/text_file.h"
#include "gmock/gmock.h"

namespace fusegraph::test {
namespace {

namespace fs = std::filesystem;
using testing::Contains;
using testing::HasSubstr;

std::vector<fs::path> Pages() {
  std::vector<fs::path> pages = {"README.md"};
  for (const fs::directory_entry& file : fs::directory_iterator("docs")) {
    if (file.path().extension() == ".md") pages.push_back(file.path());
  }
  return pages;
}

// As GitHub makes them of a page's headings.
std::vector<std::string> AnchorsOf(const fs::path& page) {
  std::vector<std::string> anchors;
  for (const std::string& heading : PartsOf(TextOf(page), "## ", "\n")) {
    std::string& anchor = anchors.emplace_back();
    for (const char c : heading) {
      if (c == ' ' || c == '-') anchor += '-';
      if (absl::ascii_isalnum(c) || c == '_') anchor += absl::ascii_tolower(c);
    }
  }
  return anchors;
}

TEST(LinksTest, LeadToPagesAndHeadings) {
  for (const fs::path& page : Pages()) {
    for (const std::string& link : PartsOf(TextOf(page), "](", ")")) {
      const std::pair<std::string, std::string> parts = absl::StrSplit(link, '#');
      const auto& [file, anchor] = parts;
      const fs::path target = file.empty() ? page : page.parent_path() / file;
      const bool in_manual = target.extension() == ".md" || target.extension() == ".png";
      if (!in_manual || link.starts_with("https:")) continue;
      SCOPED_TRACE(page.string() + " links to " + link);
      EXPECT_TRUE(fs::exists(target));
      if (!anchor.empty()) {
        EXPECT_THAT(AnchorsOf(target), Contains(anchor));
      }
    }
  }
}

TEST(LinksTest, TheIndexHasEveryPage) {
  const std::vector<std::string> links = PartsOf(TextOf("docs/README.md"), "](", "#)");
  for (const fs::path& page : Pages()) {
    if (page.filename() == "README.md") continue;
    EXPECT_THAT(links, Contains(page.filename().string()));
  }
}

TEST(LinksTest, TheReadmesProgramIsTheFirstExample) {
  const std::string example = TextOf("examples/first_program.cc");
  EXPECT_THAT(TextOf("README.md"), HasSubstr(example.substr(example.find("#include"))));
}

}  // namespace
}  // namespace fusegraph::test
