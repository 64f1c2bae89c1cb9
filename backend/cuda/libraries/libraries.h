#ifndef FUSEGRAPH_BACKEND_CUDA_LIBRARIES_LIBRARIES_H_
#define FUSEGRAPH_BACKEND_CUDA_LIBRARIES_LIBRARIES_H_

#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "fusegraph/backend/backend.h"
#include "fusegraph/backend/cuda/libraries/cublaslt.h"
#include "fusegraph/backend/cuda/libraries/cudnn.h"

namespace fusegraph::cuda {

// One GPU's libraries, each opened when a plan first calls it. Thread-safe; it outlives the calls
// that it prepares.
class Libraries {
 public:
  explicit Libraries(LibraryHost host) : host_(std::move(host)) {}
  Libraries(const Libraries&) = delete;
  Libraries& operator=(const Libraries&) = delete;
  ~Libraries();

  // As `Backend::Prepare`; each result is a `StagedCall`. Calls of one form share a routine, across
  // programs too for as long as any uses it. New routines are prepared side by side.
  std::vector<absl::StatusOr<std::shared_ptr<const backend::PreparedCall>>> Prepare(
      const planner::Program& program);

 private:
  template <typename Library>
  struct Lazy {
    template <typename... Arguments>
    absl::StatusOr<Library*> Get(const Arguments&... arguments);

    std::mutex mutex;
    std::unique_ptr<Library> library;
  };

  // The first counts the algorithms that pass their trial, and the second all of the library's.
  absl::StatusOr<std::unique_ptr<Routine>> NewRoutine(const planner::LibraryCall& call);
  absl::StatusOr<std::unique_ptr<Routine>> Ask(const planner::LibraryCall& call, int algorithm);

  const LibraryHost host_;
  Lazy<CublasLt> cublaslt_;
  Lazy<Cudnn> cudnn_;
  std::mutex trial_mutex_;  // One trial at a time, for the memory that it takes.
  std::mutex mutex_;
  absl::flat_hash_map<std::string, std::weak_ptr<const Routine>> routines_;  // By form.
};

}  // namespace fusegraph::cuda

#endif  // FUSEGRAPH_BACKEND_CUDA_LIBRARIES_LIBRARIES_H_
