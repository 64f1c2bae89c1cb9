#include "fusegraph/io/onnx/tensor_reader.h"

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <span>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "fusegraph/base/host_memory.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/io/onnx/messages.h"

namespace fusegraph::onnx_import {
namespace {

namespace fs = std::filesystem;

// Tensors may overlap in a data file, but not so much that a small file fills the memory.
constexpr uint64_t kMostReadsOfAFile = 4;

std::string LocationOf(const StoredTensor& tensor) {
  const auto entry = tensor.external->find("location");
  return entry != tensor.external->end() ? entry->second : "";
}

absl::Status AboutLocation(std::string_view location, const absl::Status& status) {
  return About(absl::StrCat("external data ", QuotedPath(location)), status);
}

absl::StatusOr<std::vector<std::byte>> ReadRange(const fs::path& path, uint64_t offset,
                                                 uint64_t size) {
  ABSL_ASSIGN_OR_RETURN(std::vector<std::byte> bytes, base::ZeroBytes(static_cast<int64_t>(size)));
  std::ifstream in(path, std::ios::binary);
  in.seekg(static_cast<std::streamoff>(offset));
  if (!in.read(reinterpret_cast<char*>(bytes.data()), std::ssize(bytes))) {
    return absl::ErrnoToStatus(errno == 0 ? EIO : errno, "cannot read it");
  }
  return bytes;
}

absl::StatusOr<uint64_t> NumberOr(const std::map<std::string, std::string>& entries,
                                  const std::string& key, uint64_t absent) {
  const auto entry = entries.find(key);
  uint64_t number = absent;
  if (entry == entries.end() || absl::SimpleAtoi(entry->second, &number)) return number;
  return Invalid("the ", key, " ", Quoted(entry->second), " is not a count of bytes");
}

absl::Status WrongSize(DType dtype, const Dims& dims, uint64_t size) {
  return Invalid(ir::Describe(dtype, dims), " takes ", ir::NumElements(dims) * SizeOf(dtype),
                 " bytes, but the model holds ", size);
}

}  // namespace

absl::StatusOr<Array> TensorReader::Read(StoredTensor tensor) {
  if (tensor.is_sparse) return absl::UnimplementedError("sparse tensors are not supported");
  if (const std::optional<DType> wider = DTypeOfNibbles(tensor.element_type))
    return ReadNibbles(std::move(tensor), *wider);
  ABSL_ASSIGN_OR_RETURN(const DType dtype, DTypeOfElementType(tensor.element_type));
  return ReadElements(std::move(tensor), dtype);
}

// The planner packs them again, along the axis that a matmul sums over.
absl::StatusOr<Array> TensorReader::ReadNibbles(StoredTensor tensor, DType dtype) {
  ABSL_RETURN_IF_ERROR(ir::CheckShape(dtype, tensor.dims));
  const int64_t count = ir::NumElements(tensor.dims);
  Dims dims = std::exchange(tensor.dims, {(count + 1) / 2});
  ABSL_ASSIGN_OR_RETURN(const Array packed, ReadElements(std::move(tensor), DType::kU8));
  ABSL_ASSIGN_OR_RETURN(std::vector<std::byte> numbers, base::ZeroBytes(count));
  const int sign = dtype == DType::kI8 ? 8 : 0;
  for (int64_t i = 0; i < count; ++i) {
    const int nibble = std::to_integer<int>(packed.bytes()[i / 2] >> (i % 2 * 4)) & 15;
    numbers[i] = static_cast<std::byte>((nibble ^ sign) - sign);
  }
  return Array::FromBytes(dtype, std::move(dims), std::move(numbers));
}

absl::StatusOr<Array> TensorReader::ReadElements(StoredTensor tensor, DType dtype) {
  ABSL_RETURN_IF_ERROR(ir::CheckShape(dtype, tensor.dims));
  if (tensor.external) {
    const std::string location = LocationOf(tensor);
    absl::StatusOr<Array> array = ReadExternal(*tensor.external, location, dtype, tensor.dims);
    if (array.ok()) return array;
    return AboutLocation(location, array.status());
  }
  const std::span bytes = std::as_bytes(std::span(tensor.bytes));
  if (std::ssize(bytes) != ir::NumElements(tensor.dims) * SizeOf(dtype)) {
    return WrongSize(dtype, tensor.dims, bytes.size());
  }
  return Array::FromBytes(dtype, std::move(tensor.dims), {bytes.begin(), bytes.end()});
}

absl::Status TensorReader::Skip(const StoredTensor& tensor) {
  if (!tensor.external || !folder_) return absl::OkStatus();
  const std::string location = LocationOf(tensor);
  const absl::StatusOr<fs::path> path = folder_->Locate(location);
  if (path.ok()) located_.insert(*path);
  return absl::IsPermissionDenied(path.status()) ? AboutLocation(location, path.status())
                                                 : absl::OkStatus();
}

std::vector<fs::path> TensorReader::data_files() const {
  return {located_.begin(), located_.end()};
}

absl::StatusOr<Array> TensorReader::ReadExternal(const std::map<std::string, std::string>& entries,
                                                 const std::string& location, DType dtype,
                                                 const Dims& dims) {
  if (!folder_)
    return absl::FailedPreconditionError("only a model loaded from a file can have any");
  const uint64_t size = ir::NumElements(dims) * SizeOf(dtype);
  ABSL_ASSIGN_OR_RETURN(const uint64_t offset, NumberOr(entries, "offset", 0));
  ABSL_ASSIGN_OR_RETURN(const uint64_t length, NumberOr(entries, "length", size));
  if (length != size) return WrongSize(dtype, dims, length);
  ABSL_ASSIGN_OR_RETURN(const fs::path path, folder_->Locate(location));
  located_.insert(path);

  const auto [entry, is_new] = files_.try_emplace(path);
  DataFile& file = entry->second;
  if (is_new) {
    std::error_code error;
    file.size = fs::file_size(path, error);
    if (error) return absl::ErrnoToStatus(error.value(), "cannot read it");
    ABSL_ASSIGN_OR_RETURN(const auto head, ReadRange(path, 0, std::min<uint64_t>(file.size, 64)));
    ABSL_RETURN_IF_ERROR(
        CheckNotLfsPointer({reinterpret_cast<const char*>(head.data()), head.size()}));
  }
  if (offset > file.size || size > file.size - offset) {
    return absl::DataLossError(absl::StrCat("the file is truncated: it has ", file.size,
                                            " bytes, and the tensor takes ", size, " from offset ",
                                            offset));
  }
  const std::tuple key(offset, dtype, dims);
  if (const auto known = file.arrays.find(key); known != file.arrays.end()) return known->second;
  file.bytes_read += size;
  if (file.bytes_read / kMostReadsOfAFile > file.size) {
    return Invalid("the tensors in it overlap many times over");
  }
  ABSL_ASSIGN_OR_RETURN(std::vector<std::byte> bytes, ReadRange(path, offset, size));
  ABSL_ASSIGN_OR_RETURN(Array array, Array::FromBytes(dtype, dims, std::move(bytes)));
  return file.arrays[key] = std::move(array);
}

}  // namespace fusegraph::onnx_import
