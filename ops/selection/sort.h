#ifndef FUSEGRAPH_OPS_SELECTION_SORT_H_
#define FUSEGRAPH_OPS_SELECTION_SORT_H_

// Stable sorts of any dtype along one axis, which is shorter than 2^31 - 1. NaN is greater than any
// number, and -0 equals +0.

#include "fusegraph/graph/tensor.h"

namespace fusegraph {

struct SortResult {
  Tensor values;
  // Where each came from along the axis, as an i64.
  Tensor indices;
};

struct SortOptions {
  int axis = -1;
  bool descending = false;
};

SortResult Sort(const Operand& x, const SortOptions& options = {});

struct TopKOptions {
  int axis = -1;
  // If false, the least elements.
  bool largest = true;
};

// The `k` greatest elements, the greatest first. Of equal ones the earlier comes first.
SortResult TopK(const Operand& x, const Dim& k, const TopKOptions& options = {});

}  // namespace fusegraph

#endif  // FUSEGRAPH_OPS_SELECTION_SORT_H_
