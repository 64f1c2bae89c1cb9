#include "fusegraph/graph/array.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "fusegraph/base/host_memory.h"
#include "fusegraph/graph/ir/dag.h"
#include "fusegraph/graph/ir/element.h"
#include "fusegraph/graph/ir/shape.h"

namespace fusegraph {

Array::Array() : Array(DType::kF32, {0}, {}) {}

Array::Array(DType dtype, Dims dims, std::vector<std::byte> bytes)
    : dtype_(dtype), dims_(std::move(dims)) {
  auto owner = std::make_shared<const std::vector<std::byte>>(std::move(bytes));
  bytes_ = *owner;
  owner_ = std::move(owner);
}

Array ir::ArrayInternals::Borrow(DType dtype, Dims dims, absl::Span<const std::byte> bytes,
                                 std::shared_ptr<const void> owner) {
  Array array(dtype, std::move(dims), {});
  array.bytes_ = bytes;
  array.owner_ = std::move(owner);
  return array;
}

absl::StatusOr<Array> Array::FromBytes(DType dtype, Dims dims, std::vector<std::byte> bytes) {
  ABSL_RETURN_IF_ERROR(ir::CheckShape(dtype, dims));
  const int64_t needed = ir::NumElements(dims) * SizeOf(dtype);
  if (std::ssize(bytes) != needed) {
    return absl::InvalidArgumentError(absl::StrCat("an array of ", ir::Describe(dtype, dims),
                                                   " takes ", needed, " bytes, not ",
                                                   bytes.size()));
  }
  return Array(dtype, std::move(dims), std::move(bytes));
}

absl::StatusOr<Array> Array::CopyOf(DType dtype, Dims dims, absl::Span<const std::byte> bytes) {
  ABSL_ASSIGN_OR_RETURN(std::vector<std::byte> copy, base::ZeroBytes(std::ssize(bytes)));
  std::ranges::copy(bytes, copy.begin());
  return FromBytes(dtype, std::move(dims), std::move(copy));
}

absl::StatusOr<Array> Array::FromScalars(DType dtype, Dims dims, absl::Span<const Scalar> values) {
  ABSL_RETURN_IF_ERROR(ir::CheckShape(dtype, dims));
  if (std::ssize(values) != ir::NumElements(dims)) {
    return absl::InvalidArgumentError(absl::StrCat("an array of ", ir::Describe(dtype, dims),
                                                   " takes ", ir::NumElements(dims),
                                                   " values, not ", values.size()));
  }
  ABSL_ASSIGN_OR_RETURN(std::vector<std::byte> bytes,
                        base::ZeroBytes(std::ssize(values) * SizeOf(dtype)));
  for (size_t i = 0; i < values.size(); ++i) {
    ir::WriteElement(dtype, values[i], &bytes[i * SizeOf(dtype)]);
  }
  return Array(dtype, std::move(dims), std::move(bytes));
}

Scalar Array::operator[](int64_t position) const {
  return ir::ReadElement(dtype_, &bytes_[position * SizeOf(dtype_)]);
}

std::vector<double> Array::ToDoubles() const {
  std::vector<double> values(num_elements());
  for (int64_t i = 0; i < num_elements(); ++i) values[i] = (*this)[i].ToDouble();
  return values;
}

}  // namespace fusegraph
