#ifndef FUSEGRAPH_OPS_SELECTION_COMPACTION_H_
#define FUSEGRAPH_OPS_SELECTION_COMPACTION_H_

// Ops whose results have a dim that depends on data. It is bounded by the operand's size, and its
// true size stays on the device. See docs/shapes.md.

#include <optional>

#include "fusegraph/graph/tensor.h"

namespace fusegraph {

// The coordinates of the elements that are not 0, in row-major order, as an i64[rank, count].
Tensor NonZero(const Operand& x);

// The slices of `x` along `axis` at which `mask`, a vector of bools, is true. It may be shorter
// than the axis, or longer if the rest is false.
Tensor Compress(const Operand& x, const Operand& mask, int axis = 0);

struct UniqueOptions {
  // Compares whole slices along it, lexicographically. By default the operand is flattened.
  std::optional<int> axis;
  // If false, they come in the order in which they first occur.
  bool sorted = true;
};

struct UniqueResult {
  Tensor values;
  // Where each first occurs. This and the next two are i64 vectors.
  Tensor indices;
  // For each of the operand's, its place among the values.
  Tensor inverse;
  Tensor counts;
};

// The distinct elements or slices. All NaNs are equal, as are -0 and +0.
UniqueResult Unique(const Operand& x, const UniqueOptions& options = {});

}  // namespace fusegraph

#endif  // FUSEGRAPH_OPS_SELECTION_COMPACTION_H_
