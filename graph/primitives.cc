#include "fusegraph/graph/primitives.h"

#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "fusegraph/graph/shape.h"

namespace fusegraph::ir {

Tensor AddBroadcast(OpScope& op, const Tensor& x, const Dims& dims) {
  if (!op.ok()) return op.Invalid();
  const Dims from = x.dims();
  if (from == dims) return x;
  if (BroadcastDims(from, dims) != dims) {
    return op.Fail(absl::StrCat("[", absl::StrJoin(from, ", "), "] does not broadcast to [",
                                absl::StrJoin(dims, ", "), "]"));
  }
  View view{.axes = std::vector<View::Axis>(dims.size()), .starts = Dims(from.size())};
  const size_t added = dims.size() - from.size();
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (from[axis] == dims[added + axis]) view.axes[added + axis].source = axis;
  }
  return op.Add(std::move(view), x.dtype(), dims, {x});
}

Tensor AddCast(OpScope& op, const Tensor& x, DType dtype) {
  if (!op.ok()) return op.Invalid();
  return x.dtype() == dtype ? x : op.Add(Map{ScalarOp::kCast}, dtype, x.dims(), {x});
}

Tensor AddMap(OpScope& op, ScalarOp scalar_op, absl::Span<const Operand> operands) {
  if (!op.ok()) return op.Invalid();
  const size_t first_value = scalar_op == ScalarOp::kSelect ? 1 : 0;
  std::optional<Dims> dims = Dims{};
  std::optional<DType> dtype;
  for (size_t i = 0; i < operands.size(); ++i) {
    const Tensor* tensor = operands[i].tensor();
    if (tensor == nullptr) continue;
    dims = BroadcastDims(*dims, tensor->dims());
    if (!dims) return op.Fail("the shapes do not broadcast");
    if (i >= first_value && !dtype) dtype = tensor->dtype();
    if (tensor->dtype() != (i < first_value ? DType::kBool : dtype)) {
      return op.Fail("the dtypes differ");
    }
  }
  const ScalarOpInfo& info = InfoOf(scalar_op);
  if (!dtype) return op.Fail("no operand gives a dtype");
  if (!info.accepts(*dtype)) return op.Fail(absl::StrCat(info.name, " does not take ", *dtype));

  std::vector<Tensor> tensors;
  for (const Operand& operand : operands) {
    const DType wanted = tensors.size() < first_value ? DType::kBool : *dtype;
    tensors.push_back(operand.tensor() != nullptr
                          ? AddBroadcast(op, *operand.tensor(), *dims)
                          : op.Add(Literal{operand.literal()->As(wanted)}, wanted, *dims));
  }
  if (IsComparison(scalar_op)) dtype = DType::kBool;
  if (scalar_op == ScalarOp::kBitcast) dtype = DType::kI32;
  return op.Add(Map{scalar_op}, *dtype, *std::move(dims), tensors);
}

}  // namespace fusegraph::ir
