#ifndef FUSEGRAPH_GRAPH_ARRAY_H_
#define FUSEGRAPH_GRAPH_ARRAY_H_

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "fusegraph/graph/dtype.h"
#include "fusegraph/graph/scalar.h"
#include "fusegraph/graph/tensor_spec.h"

namespace fusegraph {
namespace ir {
struct ArrayInternals;
}

// An immutable, dense, row-major tensor in host memory: a constant, or the contents of a file.
// Copies share their elements, and are safe to use on different threads.
class Array {
 public:
  // An f32[0].
  Array();

  // Takes over elements in this machine's byte order. This and the next two refuse a count of
  // elements that does not match `dims`.
  static absl::StatusOr<Array> FromBytes(DType dtype, Dims dims, std::vector<std::byte> bytes);

  // Converts each value as `Scalar::As` does.
  static absl::StatusOr<Array> FromScalars(DType dtype, Dims dims, absl::Span<const Scalar> values);

  // Copies `elements`, as in `Array::From<float>({2, 2}, {1, 2, 3, 4})`.
  template <Element T>
  static absl::StatusOr<Array> From(Dims dims, absl::Span<const T> elements) {
    const auto* bytes = reinterpret_cast<const std::byte*>(elements.data());
    return CopyOf(*DTypeOf<T>(), std::move(dims), {bytes, elements.size() * sizeof(T)});
  }

  DType dtype() const { return dtype_; }
  const Dims& dims() const { return dims_; }
  int64_t num_elements() const { return std::ssize(bytes_) / SizeOf(dtype_); }
  absl::Span<const std::byte> bytes() const { return bytes_; }

  // The element at a row-major position below `num_elements()`.
  Scalar operator[](int64_t position) const;

  // Every element in row-major order. An i64 beyond 2^53 is rounded.
  std::vector<double> ToDoubles() const;

 private:
  friend struct ir::ArrayInternals;
  Array(DType dtype, Dims dims, std::vector<std::byte> bytes);
  static absl::StatusOr<Array> CopyOf(DType dtype, Dims dims, absl::Span<const std::byte> bytes);

  DType dtype_;
  Dims dims_;
  absl::Span<const std::byte> bytes_;
  std::shared_ptr<const void> owner_;  // Of the bytes.
};

using NamedArrays = std::map<std::string, Array>;

}  // namespace fusegraph

#endif  // FUSEGRAPH_GRAPH_ARRAY_H_
