#ifndef FUSEGRAPH_IO_SAFETENSORS_H_
#define FUSEGRAPH_IO_SAFETENSORS_H_

// Hugging Face's safetensors files: any number of named tensors.

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "fusegraph/graph/array.h"

namespace fusegraph {

// The contents of a file.
struct Safetensors {
  std::map<std::string, Array> tensors;

  // Free text. transformers expects {"format": "pt"} of a file of weights.
  std::map<std::string, std::string> metadata;
};

struct ReadSafetensorsOptions {
  // If set, only the tensors whose names it accepts are read. The others may have any dtype.
  std::function<bool(std::string_view name)> select;
};

// Reads a file, or a folder of shards: those that its *.safetensors.index.json lists, or with no
// index every *.safetensors in it. Bools come as 0 and 1.
//
// A truncated or inconsistent file, a header past the format's 100 MB, a name in two shards and a
// dtype that `DType` lacks are refused with a status that names the file and the cause, before
// memory is allocated for any elements.
absl::StatusOr<Safetensors> ReadSafetensors(const std::filesystem::path& path,
                                            const ReadSafetensorsOptions& options = {});

// Creates or replaces the file. On failure, whatever was at `path` is left as it was. Names and
// metadata must be UTF-8, and the format keeps the name "__metadata__" for itself.
absl::Status WriteSafetensors(const std::filesystem::path& path, const Safetensors& contents);

}  // namespace fusegraph

#endif  // FUSEGRAPH_IO_SAFETENSORS_H_
