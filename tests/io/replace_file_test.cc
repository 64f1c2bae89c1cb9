#include "fusegraph/io/replace_file.h"

#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>
#include <filesystem>
#include <string>

#include "absl/status/status.h"
#include "absl/status/status_matchers.h"
#include "fusegraph/tests/io/scratch_folder.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace fusegraph::io {
namespace {

namespace fs = std::filesystem;
using absl_testing::StatusIs;
using testing::HasSubstr;

using ReplaceFileTest = ScratchFolderTest;

TEST_F(ReplaceFileTest, JoinsThePiecesAndLeavesNothingElse) {
  ABSL_ASSERT_OK(ReplaceFile(file(), {"one", "", "two"}));
  EXPECT_EQ(Contents(), "onetwo");
  EXPECT_EQ(CountFiles(), 1);
}

TEST_F(ReplaceFileTest, CheckingChangesNothing) {
  SetContents("old");
  ABSL_EXPECT_OK(CheckReplaceable(file()));
  ABSL_EXPECT_OK(CheckReplaceable(folder() / "new"));
  EXPECT_FALSE(CheckReplaceable(folder()).ok());
  EXPECT_FALSE(CheckReplaceable(folder() / "absent/").ok());
  EXPECT_FALSE(CheckReplaceable(folder() / "absent/new").ok());
  EXPECT_EQ(Contents(), "old");
  EXPECT_EQ(CountFiles(), 1);
}

TEST_F(ReplaceFileTest, FollowsALinkAndKeepsPermissions) {
  SetContents("a longer old text");
  const auto permissions = static_cast<fs::perms>(0660);
  fs::permissions(file(), permissions);
  fs::create_symlink("file", folder() / "link");
  ABSL_ASSERT_OK(ReplaceFile(folder() / "link", {"new"}));
  EXPECT_EQ(Contents(), "new");
  EXPECT_TRUE(fs::is_symlink(folder() / "link"));
  EXPECT_EQ(fs::status(file()).permissions(), permissions);
}

TEST_F(ReplaceFileTest, AFailedWriteLeavesTheOldFileWhole) {
  SetContents("old");
  rlimit unlimited = {};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &unlimited), 0);
  const rlimit limited = {100, unlimited.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &limited), 0);
  const absl::Status status = ReplaceFile(file(), {std::string(1000, 'x')});
  setrlimit(RLIMIT_FSIZE, &unlimited);
  std::signal(SIGXFSZ, handler);

  EXPECT_THAT(status.message(), HasSubstr("File too large"));
  EXPECT_EQ(Contents(), "old");
  EXPECT_EQ(CountFiles(), 1);
}

TEST_F(ReplaceFileTest, RefusesFoldersAndPipes) {
  ASSERT_EQ(mkfifo(file().c_str(), 0600), 0);
  for (const fs::path& path : {folder(), file()}) {
    EXPECT_THAT(ReplaceFile(path, {"x"}),
                StatusIs(absl::StatusCode::kInvalidArgument, "not a regular file"));
  }
  EXPECT_TRUE(fs::is_fifo(file()));
}

TEST_F(ReplaceFileTest, RefusesAMissingFolder) {
  EXPECT_THAT(ReplaceFile(folder() / "missing/file", {"x"}),
              StatusIs(absl::StatusCode::kNotFound, HasSubstr("its folder")));
}

}  // namespace
}  // namespace fusegraph::io
