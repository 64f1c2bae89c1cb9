#ifndef FUSEGRAPH_TESTS_SUPPORT_RANDOM_OPS_H_
#define FUSEGRAPH_TESTS_SUPPORT_RANDOM_OPS_H_

#include "absl/types/span.h"
#include "fusegraph/graph/tensor.h"
#include "fusegraph/tests/support/tensor_pool.h"

namespace fusegraph::test {

// Declares a valid op on the pool's tensors. Gives its result, or `Tensor()` if it has none.
using RandomOp = Tensor (*)(TensorPool&);

struct OpFamily {
  RandomOp declare;
  int weight;
};

absl::Span<const OpFamily> OpFamilies();

}  // namespace fusegraph::test

#endif  // FUSEGRAPH_TESTS_SUPPORT_RANDOM_OPS_H_
