#ifndef FUSEGRAPH_IO_ONNX_TENSOR_READER_H_
#define FUSEGRAPH_IO_ONNX_TENSOR_READER_H_

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "fusegraph/graph/array.h"
#include "fusegraph/io/onnx/file.h"

namespace fusegraph::onnx_import {

// Turns one model's stored tensors into arrays. It allocates nothing that the files do not back,
// and opens only files within the model's folder.
class TensorReader {
 public:
  // Without the model's path, external data is refused.
  explicit TensorReader(std::optional<std::filesystem::path> model) : model_(std::move(model)) {}

  absl::StatusOr<Array> Read(StoredTensor tensor);

  // The files of external data read so far.
  std::vector<std::filesystem::path> data_files() const;

 private:
  struct DataFile {
    uint64_t size = 0;
    uint64_t bytes_read = 0;
    std::map<std::tuple<uint64_t, DType, Dims>, Array> arrays;  // Tied weights are read once.
  };

  absl::StatusOr<Array> ReadExternal(const std::map<std::string, std::string>& entries,
                                     const std::string& location, DType dtype, const Dims& dims);

  std::optional<std::filesystem::path> model_;
  std::map<std::filesystem::path, DataFile> files_;
};

}  // namespace fusegraph::onnx_import

#endif  // FUSEGRAPH_IO_ONNX_TENSOR_READER_H_
