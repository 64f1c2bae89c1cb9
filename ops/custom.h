#ifndef FUSEGRAPH_OPS_CUSTOM_H_
#define FUSEGRAPH_OPS_CUSTOM_H_

// Calls of the code that `RegisterFunction` and `RegisterKernel` were given. See docs/custom.md.

#include <string_view>
#include <vector>

#include "absl/types/span.h"
#include "fusegraph/graph/custom.h"
#include "fusegraph/graph/tensor.h"

namespace fusegraph {

// The scalar function `name` of each element of `operands`, which broadcast as in NumPy. They are
// converted to the function's dtype, and the result back to theirs.
Tensor CallFunction(std::string_view name, absl::Span<const Operand> operands);

struct ResultType {
  DType dtype;
  Shape shape;
};

// The kernel `name` on one or more `operands`. It is told `attributes`, which are any bytes.
std::vector<Tensor> CallKernel(std::string_view name, absl::Span<const Operand> operands,
                               absl::Span<const ResultType> results,
                               std::string_view attributes = "");

}  // namespace fusegraph

#endif  // FUSEGRAPH_OPS_CUSTOM_H_
