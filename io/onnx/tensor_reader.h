#ifndef FUSEGRAPH_IO_ONNX_TENSOR_READER_H_
#define FUSEGRAPH_IO_ONNX_TENSOR_READER_H_

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "absl/status/statusor.h"
#include "fusegraph/graph/array.h"
#include "fusegraph/io/onnx/file.h"
#include "fusegraph/io/onnx/model_folder.h"

namespace fusegraph::onnx_import {

// Turns one model's stored tensors into arrays. It allocates nothing that the files do not back,
// and opens only files within the model's folder.
class TensorReader {
 public:
  // Without the model's path, external data is refused.
  explicit TensorReader(const std::optional<std::filesystem::path>& model) : folder_(model) {}

  absl::StatusOr<Array> Read(StoredTensor tensor);

  // For a tensor that nothing uses. Its data need not be there, but may not lie outside either.
  absl::Status Skip(const StoredTensor& tensor);

  // The files of the tensors that were read or skipped so far.
  std::vector<std::filesystem::path> data_files() const;

 private:
  struct DataFile {
    uint64_t size = 0;
    uint64_t bytes_read = 0;
    std::map<std::tuple<uint64_t, DType, Dims>, Array> arrays;  // Tied weights are read once.
  };

  absl::StatusOr<Array> ReadNibbles(StoredTensor tensor, DType dtype);
  absl::StatusOr<Array> ReadElements(StoredTensor tensor, DType dtype);
  absl::StatusOr<Array> ReadExternal(const std::map<std::string, std::string>& entries,
                                     const std::string& location, DType dtype, const Dims& dims);

  std::optional<ModelFolder> folder_;
  std::set<std::filesystem::path> located_;
  std::map<std::filesystem::path, DataFile> files_;
};

}  // namespace fusegraph::onnx_import

#endif  // FUSEGRAPH_IO_ONNX_TENSOR_READER_H_
