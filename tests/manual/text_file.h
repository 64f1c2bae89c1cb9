#ifndef FUSEGRAPH_TESTS_MANUAL_TEXT_FILE_H_
#define FUSEGRAPH_TESTS_MANUAL_TEXT_FILE_H_

#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>
#include <string_view>
#include <vector>

#include "gtest/gtest.h"

namespace fusegraph::test {

inline std::string TextOf(const std::filesystem::path& path) {
  std::ifstream file(path);
  EXPECT_TRUE(file.is_open()) << path;
  return {std::istreambuf_iterator<char>(file), {}};
}

// What stands between each `before` and the next of the characters `ends`.
inline std::vector<std::string> PartsOf(std::string_view text, std::string_view before,
                                        std::string_view ends) {
  std::vector<std::string> parts;
  for (size_t at = text.find(before); at != std::string_view::npos; at = text.find(before, at)) {
    at += before.size();
    parts.emplace_back(text.substr(at, text.find_first_of(ends, at) - at));
  }
  return parts;
}

}  // namespace fusegraph::test

#endif  // FUSEGRAPH_TESTS_MANUAL_TEXT_FILE_H_
