#ifndef FUSEGRAPH_IO_SAVED_ARCHIVE_H_
#define FUSEGRAPH_IO_SAVED_ARCHIVE_H_

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "fusegraph/backend/runtime/launch_plan.h"
#include "fusegraph/io/saved/container.h"
#include "fusegraph/io/saved/contents.h"

namespace fusegraph::saved {

// A saved plan, as it was before it was saved.
struct RestoredPlan {
  Plan plan;
  std::vector<std::optional<backend::CudaKernel>> kernels;  // For each step.
  std::vector<std::string> cubins;
};

// A saved executable that is open for reading. It needs no device. Thread-safe.
class Archive {
 public:
  static absl::StatusOr<Archive> Open(const std::filesystem::path& path);

  std::string_view bytes() const { return file_->bytes(); }
  const Manifest& manifest() const { return manifest_; }
  const Graph& graph() const { return graph_; }

  // Nothing if the file is of another release.
  const std::optional<Catalog>& catalog() const { return catalog_; }

  // The plan in `section`, as one for `target`.
  absl::StatusOr<RestoredPlan> Restore(int section, const Target& target) const;

  // Points the constants that `plan` uses at the file's copies, and verifies all that it will read.
  absl::Status Supply(backend::LaunchPlan& plan) const;

  void ReleasePages() const { file_->Release(); }

 private:
  Archive(std::shared_ptr<const Container> file, Manifest manifest, Graph graph);

  absl::Status ReadCatalog();
  absl::StatusOr<std::vector<planner::Constant>> ConstantsOf(StoredPlan& plan) const;

  std::shared_ptr<const Container> file_;
  Manifest manifest_;
  Graph graph_;
  std::optional<Catalog> catalog_;
  absl::flat_hash_map<planner::Constant::Key, int> sections_;  // Of arrays and stored constants.
};

}  // namespace fusegraph::saved

#endif  // FUSEGRAPH_IO_SAVED_ARCHIVE_H_
