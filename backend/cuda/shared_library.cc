#include "fusegraph/backend/cuda/shared_library.h"

#include "absl/strings/str_cat.h"

namespace fusegraph::cuda {

// The loader goes first because it knows of a copy that is already in the process. A second cuDNN
// would share the first one's parts, which it finds by name.
absl::StatusOr<void*> OpenLibrary(const std::string& file) {
  if (void* library = dlopen(file.c_str(), RTLD_NOW)) return library;
  absl::Status missing = absl::UnavailableError(dlerror());
  const std::string in_toolkit = absl::StrCat(FUSEGRAPH_CUDA_LIBRARY_DIR "/", file);
  if (void* library = dlopen(in_toolkit.c_str(), RTLD_NOW)) return library;
  return missing;
}

}  // namespace fusegraph::cuda
