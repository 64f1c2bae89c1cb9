#ifndef FUSEGRAPH_IO_SAFETENSORS_HEADER_H_
#define FUSEGRAPH_IO_SAFETENSORS_HEADER_H_

// The JSON of the safetensors format: a file's header, and the index of a folder of shards.

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "fusegraph/graph/tensor_spec.h"

namespace fusegraph::io {

// As the header says it. Nothing here has been checked against anything else.
struct SafetensorsEntry {
  std::string dtype;  // "F32", "BOOL", "F8_E4M3" and so on.
  Dims shape;
  int64_t begin = 0;  // In bytes from the end of the header.
  int64_t end = 0;
};

struct SafetensorsHeader {
  std::map<std::string, SafetensorsEntry> entries;
  std::map<std::string, std::string> metadata;
};

// Refuses repeated keys, missing fields and values of the wrong kind. Skips unknown fields.
absl::StatusOr<SafetensorsHeader> ParseSafetensorsHeader(std::string_view json);

absl::StatusOr<std::string> FormatSafetensorsHeader(const SafetensorsHeader& header);

// The name of the file that holds each tensor.
absl::StatusOr<std::map<std::string, std::string>> ParseSafetensorsIndex(std::string_view json);

}  // namespace fusegraph::io

#endif  // FUSEGRAPH_IO_SAFETENSORS_HEADER_H_
