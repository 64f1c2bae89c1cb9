// Processes that compile and launch through one kernel cache, whatever happens to it.

#include <unistd.h>

#include <chrono>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "fusegraph/tests/server/client.h"
#include "fusegraph/tests/server/fixture.h"

namespace fusegraph::test {
namespace {

namespace fs = std::filesystem;

class KernelCacheTest : public ServerTest {
 protected:
  using Sizes = std::map<fs::path, uintmax_t>;

  void TearDown() override {
    if (!fs::exists(folder_)) return;
    SetWritable(true);
    fs::remove_all(folder_);
  }

  Client Start(const std::string& words) const {
    return Client(words, {{"FUSEGRAPH_KERNEL_CACHE", folder_}});
  }

  static auto Serves() {
    return AllOf(testing::HasSubstr("CUDA device 0"), testing::EndsWith("loops: OK\nexit: 0"));
  }

  static auto ServesWithAWarning() {
    return AllOf(Serves(), testing::HasSubstr("compiled kernels are not being kept"));
  }

  Sizes Entries() const { return FilesIn(folder_); }
  Sizes Drafts() const { return FilesIn(folder_ / "fusegraph.drafts"); }

  void SetWritable(bool writable) const {
    const auto change = writable ? fs::perm_options::add : fs::perm_options::remove;
    fs::permissions(folder_, fs::perms::owner_write, change);
    for (const auto& file : fs::directory_iterator(folder_)) {
      fs::permissions(file, fs::perms::owner_write, change);
    }
  }

 private:
  static Sizes FilesIn(const fs::path& folder) {
    Sizes sizes;
    for (const auto& file : fs::directory_iterator(folder)) {
      if (file.path().extension() == ".fusegraph") sizes[file.path()] = file.file_size();
    }
    return sizes;
  }

  const fs::path folder_ = absl::StrCat(testing::TempDir(), "/kernels-", getpid());
};
FG_TEST_ON_THE_GPU(KernelCacheTest);

TEST_P(KernelCacheTest, EightProcessesFillItAndEntriesThatAreCutShortAreRebuilt) {
  std::vector<Client> clients;
  clients.reserve(8);
  for (int i = 0; i < 8; ++i) clients.push_back(Start("default loops"));
  for (Client& client : clients) EXPECT_THAT(client.Finish(), Serves());
  const Sizes whole = Entries();
  ASSERT_THAT(whole, testing::Not(testing::IsEmpty()));
  EXPECT_THAT(Drafts(), testing::IsEmpty());

  for (const auto& [entry, size] : whole) fs::resize_file(entry, size / 2);
  EXPECT_THAT(Start("default loops").Finish(), Serves());
  EXPECT_EQ(Entries(), whole);
}

TEST_P(KernelCacheTest, AFullDiskAndAKilledWriterLeaveNothing) {
  EXPECT_THAT(Start("default full-disk loops").Finish(), ServesWithAWarning());
  EXPECT_THAT(Entries(), testing::IsEmpty());
  EXPECT_THAT(Drafts(), testing::IsEmpty());

  EXPECT_THAT(Start("default die-writing loops").Finish(), testing::EndsWith("signal: 9"));
  EXPECT_THAT(Entries(), testing::IsEmpty());
  ASSERT_THAT(Drafts(), testing::Not(testing::IsEmpty()));
  for (const auto& [draft, size] : Drafts()) {
    fs::last_write_time(draft, fs::last_write_time(draft) - std::chrono::minutes(2));
  }
  EXPECT_THAT(Start("default loops").Finish(), Serves());
  EXPECT_THAT(Drafts(), testing::IsEmpty());
}

TEST_P(KernelCacheTest, AReadOnlyOneIsReadAndWhatItLacksIsCompiled) {
  EXPECT_THAT(Start("default loops").Finish(), Serves());
  Sizes entries = Entries();
  ASSERT_THAT(entries, testing::Not(testing::IsEmpty()));
  SetWritable(false);
  EXPECT_THAT(Start("default unprivileged loops").Finish(),
              AllOf(Serves(), testing::Not(ServesWithAWarning())));

  SetWritable(true);
  fs::remove(entries.extract(entries.begin()).key());
  SetWritable(false);
  EXPECT_THAT(Start("default unprivileged loops").Finish(), ServesWithAWarning());
  EXPECT_EQ(Entries(), entries);
}

}  // namespace
}  // namespace fusegraph::test
