#ifndef FUSEGRAPH_TESTS_SUPPORT_GUARDED_TENSOR_H_
#define FUSEGRAPH_TESTS_SUPPORT_GUARDED_TENSOR_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "fusegraph/backend/device.h"
#include "fusegraph/graph/array.h"
#include "fusegraph/graph/graph.h"

namespace fusegraph::test {

// Bytes on each side of a tensor. FUSEGRAPH_TEST_GUARDS=0 makes them none, so that a memory checker
// sees stray reads as well as stray writes.
int64_t GuardBytes();

// An argument in device memory under its declared strides, with known bytes before it, after it and
// in its gaps. An input's are NaNs, to spoil any result that reads them.
class GuardedTensor {
 public:
  // Without `contents` the elements are poisoned. If `misaligned`, the lowest element lies one
  // element past an aligned address.
  static absl::StatusOr<GuardedTensor> Create(const Device& device, const Argument& argument,
                                              const std::optional<Array>& contents,
                                              bool misaligned = false);

  const Argument& argument() const { return argument_; }

  std::byte* lowest_address() const { return static_cast<std::byte*>(buffer_.data()) + start_; }

  // Exactly the argument's bytes, and read-only for an input.
  Memory memory() const;

  // The elements now. Fails if any other byte has changed, or any byte at all of an input.
  absl::StatusOr<Array> Read() const;

 private:
  GuardedTensor(Device device, Argument argument, int64_t start);

  Device device_;
  Argument argument_;
  int64_t start_;                 // Of the lowest element.
  std::vector<std::byte> image_;  // The whole buffer, as uploaded.
  Buffer buffer_;
};

}  // namespace fusegraph::test

#endif  // FUSEGRAPH_TESTS_SUPPORT_GUARDED_TENSOR_H_
