#ifndef FUSEGRAPH_TESTS_IO_SCRATCH_FOLDER_H_
#define FUSEGRAPH_TESTS_IO_SCRATCH_FOLDER_H_

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>
#include <string_view>

#include "gtest/gtest.h"

namespace fusegraph {

// Gives each test an empty folder, and the path of a file in it.
class ScratchFolderTest : public testing::Test {
 protected:
  void SetUp() override {
    std::string name = testing::TempDir() + "/XXXXXX";
    ASSERT_NE(mkdtemp(name.data()), nullptr);
    folder_ = name;
  }

  void TearDown() override { std::filesystem::remove_all(folder_); }

  const std::filesystem::path& folder() const { return folder_; }
  std::filesystem::path file() const { return folder_ / "file"; }

  void SetContents(std::string_view bytes) const {
    std::filesystem::remove(file());  // Truncating instead makes ext4 wait for the disk.
    std::ofstream(file(), std::ios::binary) << bytes;
  }

  std::string Contents() const {
    std::string bytes(std::filesystem::file_size(file()), '\0');
    std::ifstream(file(), std::ios::binary).read(bytes.data(), std::ssize(bytes));
    return bytes;
  }

  auto CountFiles() const {
    return std::distance(std::filesystem::directory_iterator(folder_), {});
  }

 private:
  std::filesystem::path folder_;
};

}  // namespace fusegraph

#endif  // FUSEGRAPH_TESTS_IO_SCRATCH_FOLDER_H_
