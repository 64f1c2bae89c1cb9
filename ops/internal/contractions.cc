#include "fusegraph/ops/internal/contractions.h"

#include "absl/strings/str_cat.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/ops/internal/arguments.h"

namespace fusegraph::compose {

std::vector<Operand> WithBias(std::vector<Operand> operands, const std::optional<Tensor>& bias) {
  if (bias) operands.emplace_back(*bias);
  return operands;
}

std::vector<Tensor> RequireFactors(ir::OpScope& op, absl::Span<const Operand> operands) {
  std::vector<Tensor> factors;
  for (const Operand& operand : operands) {
    factors.push_back(RequireTensor(op, operand, "each operand"));
    if (factors.back().dtype() != factors.front().dtype()) {
      op.Fail("the dtypes differ; Cast an operand");
    }
  }
  if (factors.front().dtype() == DType::kBool) op.Fail("it takes numbers, not bools");
  return factors;
}

DType ContractionDType(ir::OpScope& op, DType dtype, std::optional<DType> output_dtype) {
  const DType wide = ir::Widened(dtype);
  if (output_dtype.value_or(IsInteger(dtype) ? wide : dtype) == wide) return wide;
  if (output_dtype.value_or(dtype) != dtype) {
    op.Fail(absl::StrCat("the output dtype must be ", dtype,
                         wide == dtype ? "" : absl::StrCat(" or ", wide), "; Cast the result"));
  }
  return dtype;
}

void CheckBias(ir::OpScope& op, const std::optional<Tensor>& bias, const Dim& size) {
  if (bias) op.RequireShape(bias->shape(), {size}, "the bias must be [", size, "]");
}

void CheckWork(ir::OpScope& op, Shape shape, const Shape& terms) {
  shape.insert(shape.end(), terms.begin(), terms.end());
  std::erase(shape, 0);  // It counts as 1, as in strides.
  op.RequireAtMost(shape.num_elements(), ir::kMaxInnerElements,
                   "it overflows the limit of 2^48 multiplications");
}

}  // namespace fusegraph::compose
