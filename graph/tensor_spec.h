#ifndef FUSEGRAPH_GRAPH_TENSOR_SPEC_H_
#define FUSEGRAPH_GRAPH_TENSOR_SPEC_H_

#include <cstdint>
#include <string>
#include <vector>

#include "fusegraph/graph/dtype.h"

namespace fusegraph {

// One entry per axis, outermost first.
using Dims = std::vector<int64_t>;

// The strides of a dense row-major tensor, in elements.
Dims RowMajorStrides(const Dims& dims);

// How a tensor lies in the caller's memory. Element (i, j, ...) is i * strides[0] + j * strides[1]
// + ... elements from element 0.
struct TensorSpec {
  std::string name;
  DType dtype = DType::kF32;
  Dims dims;
  Dims strides;  // One for each axis; or none, which means row-major.

  int64_t num_elements() const;

  // Bytes from the lowest element to the end of the highest, gaps included.
  int64_t size_bytes() const;

  // Where element 0 lies in those bytes. Zero unless a stride is negative.
  int64_t origin_bytes() const;

  friend bool operator==(const TensorSpec&, const TensorSpec&) = default;
};

}  // namespace fusegraph

#endif  // FUSEGRAPH_GRAPH_TENSOR_SPEC_H_
