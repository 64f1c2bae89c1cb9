#ifndef FUSEGRAPH_OPS_LINALG_H_
#define FUSEGRAPH_OPS_LINALG_H_

#include <string_view>

#include "absl/types/span.h"
#include "fusegraph/graph/tensor.h"
#include "fusegraph/ops/matmul.h"

namespace fusegraph {

// NumPy's einsum, such as "bik,bkj->bij" or "...ii", on tensors of one dtype. They are contracted
// two at a time, as `Matmul`s with its dtypes, and the pair with the smallest result first.
Tensor Einsum(std::string_view equation, absl::Span<const Tensor> operands,
              const MatmulOptions& options = {},
              SourceLocation where = std::source_location::current());

// The determinants of floats [..., N, N], by Gaussian elimination with partial pivoting.
Tensor Det(const Operand& x);

}  // namespace fusegraph

#endif  // FUSEGRAPH_OPS_LINALG_H_
