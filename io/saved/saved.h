#ifndef FUSEGRAPH_IO_SAVED_SAVED_H_
#define FUSEGRAPH_IO_SAVED_SAVED_H_

// Executables in files. See docs/saving.md.
//
// Such a file holds machine code, and is to be trusted as a program is. Its checksums find damage,
// but not malice.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "fusegraph/backend/device.h"
#include "fusegraph/backend/executable.h"
#include "fusegraph/backend/family.h"
#include "fusegraph/graph/graph.h"
#include "fusegraph/planner/target.h"

namespace fusegraph {
namespace saved {
class Archive;
}

// Each writes one file with the graph, the plans, their kernels and their constants. Readers see
// the old file or the new, never a part. Of a family, the plans are those that it holds.
absl::Status Save(const Executable& executable, const std::filesystem::path& path);
absl::Status Save(const Family& family, const std::filesystem::path& path);

// Compiles every plan of `graph` for a device that need not be there, and saves them. A CUDA target
// needs NVRTC. Its plans call cuBLASLt and cuDNN, which are slow to load, only for a clear gain.
absl::Status SaveFor(const Target& target, const Graph& graph, const std::filesystem::path& path,
                     const FamilyOptions& options = {});

// Whether the file begins as a saved executable does, whatever its name.
bool IsSavedExecutable(const std::filesystem::path& path);

struct LoadOptions {
  // Is told, once, why saved plans do not suit this device, library or release, so that the graph
  // is planned again. By default that goes to standard error.
  std::function<void(std::string_view why)> on_replan;

  // As in `FamilyOptions`.
  int64_t max_bytes = FamilyOptions().max_bytes;
};

// A saved executable that is open, and can be loaded on any number of devices. Cheap to copy and
// safe to share between threads.
class SavedFile {
 public:
  // Maps the file, which may then be replaced or removed but not written to. A file that is damaged
  // gives kDataLoss when the damaged part is first needed, which may be later.
  static absl::StatusOr<SavedFile> Open(const std::filesystem::path& path);

  const Graph& graph() const;

  // The whole file as it was opened.
  std::string_view bytes() const;

  absl::StatusOr<Family> Load(const Device& device, const LoadOptions& options = {}) const;

 private:
  SavedFile(std::filesystem::path path, std::shared_ptr<const saved::Archive> archive)
      : path_(std::move(path)), archive_(std::move(archive)) {}

  std::filesystem::path path_;
  std::shared_ptr<const saved::Archive> archive_;
};

// `SavedFile::Open` and `Load` in one.
absl::StatusOr<Family> LoadFamily(const Device& device, const std::filesystem::path& path,
                                  const LoadOptions& options = {});

// For a graph without named dims.
absl::StatusOr<Executable> LoadExecutable(const Device& device, const std::filesystem::path& path,
                                          const LoadOptions& options = {});

}  // namespace fusegraph

#endif  // FUSEGRAPH_IO_SAVED_SAVED_H_
