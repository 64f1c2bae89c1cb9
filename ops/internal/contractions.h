#ifndef FUSEGRAPH_OPS_INTERNAL_CONTRACTIONS_H_
#define FUSEGRAPH_OPS_INTERNAL_CONTRACTIONS_H_

// The checks that matmul, convolution and attention share. Each records an error in `op`.

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/types/span.h"
#include "fusegraph/graph/ir/op_scope.h"

namespace fusegraph::compose {

// `operands`, then `bias` if there is one.
std::vector<Operand> WithBias(std::vector<Operand> operands, const std::optional<Tensor>& bias);

// `operands`, which must be tensors of numbers of one dtype.
std::vector<Tensor> RequireFactors(ir::OpScope& op, absl::Span<const Operand> operands);

// The result's dtype, for factors of `dtype`.
DType ContractionDType(ir::OpScope& op, DType dtype, std::optional<DType> output_dtype);

void CheckBias(ir::OpScope& op, const std::optional<Tensor>& bias, const Dim& size);

// Refuses a result of `dims` with `terms` in each sum if generated loops could not index them all.
void CheckWork(ir::OpScope& op, Shape shape, const Shape& terms);

}  // namespace fusegraph::compose

#endif  // FUSEGRAPH_OPS_INTERNAL_CONTRACTIONS_H_
