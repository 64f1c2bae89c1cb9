#include "fusegraph/io/replace_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <system_error>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/random/random.h"
#include "absl/strings/str_cat.h"

namespace fusegraph::io {
namespace {

bool WriteAll(int file, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(file, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(written);
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

absl::Status Failure(std::string_view what) { return absl::ErrnoToStatus(errno, what); }

enum class Mode : uint8_t { kRehearse, kReplace };

absl::Status Replace(const std::filesystem::path& path, absl::Span<const std::string_view> pieces,
                     Mode mode) {
  std::error_code error;
  const std::filesystem::path target = std::filesystem::weakly_canonical(path, error);
  if (error) return absl::ErrnoToStatus(error.value(), "cannot resolve the path");
  if (path.filename().empty()) return absl::InvalidArgumentError("not a regular file");

  // A rename would go ahead in both these cases, and put a file in the place of /dev/null.
  struct stat old = {};
  const bool exists = stat(target.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) return absl::InvalidArgumentError("not a regular file");
  if (exists && access(target.c_str(), W_OK) != 0) return Failure("cannot write");

  // Beside the target, because a rename is atomic only within one file system.
  const uint64_t tag = absl::Uniform<uint64_t>(absl::BitGen());
  const std::filesystem::path draft =
      target.parent_path() / absl::StrCat(".fusegraph-", absl::Hex(tag), ".tmp");
  const mode_t permissions = exists ? old.st_mode & 0777 : 0666;
  const int file = open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, permissions);
  if (file < 0) return Failure("cannot create a file in its folder");
  const absl::Cleanup close_file = [&] { close(file); };
  absl::Cleanup remove_draft = [&] { unlink(draft.c_str()); };
  if (mode == Mode::kRehearse) return absl::OkStatus();

  // Undoes the umask. Some file systems have no permissions to keep, so a failure is no error.
  if (exists) fchmod(file, permissions);
  for (const std::string_view piece : pieces) {
    if (!WriteAll(file, piece)) return Failure("cannot write");
  }
  if (fsync(file) != 0) return Failure("cannot write");
  if (rename(draft.c_str(), target.c_str()) != 0) return Failure("cannot move the new file there");
  std::move(remove_draft).Cancel();
  return absl::OkStatus();
}

}  // namespace

absl::Status ReplaceFile(const std::filesystem::path& path,
                         absl::Span<const std::string_view> pieces) {
  return Replace(path, pieces, Mode::kReplace);
}

absl::Status CheckReplaceable(const std::filesystem::path& path) {
  return Replace(path, {}, Mode::kRehearse);
}

}  // namespace fusegraph::io
