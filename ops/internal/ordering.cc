#include "fusegraph/ops/internal/ordering.h"

#include <cstdint>
#include <limits>
#include <optional>

#include "fusegraph/graph/ir/op_scope.h"
#include "fusegraph/graph/ir/primitives.h"
#include "fusegraph/ops/arithmetic.h"
#include "fusegraph/ops/internal/arguments.h"
#include "fusegraph/ops/internal/coordinates.h"
#include "fusegraph/ops/logic.h"
#include "fusegraph/ops/reductions.h"
#include "fusegraph/ops/views.h"

namespace fusegraph::compose {

using ir::OpScope;
using ir::ScalarOp;

Tensor OrderKey(OpScope& op, const Tensor& x, bool nan_is_greatest) {
  Tensor wide = AddCast(op, x, x.dtype() == DType::kBool ? DType::kI32 : ir::Widened(x.dtype()));
  const DType dtype = SizeOf(wide.dtype()) == 4 ? DType::kI32 : DType::kI64;
  const Scalar least = ir::IdentityOf(ScalarOp::kMax, dtype);
  if (wide.dtype() == DType::kU64)
    return AddMap(op, ScalarOp::kXor, {AddCast(op, wide, dtype), least});
  if (!IsFloat(wide.dtype())) return wide;
  const Tensor bits = AddMap(op, ScalarOp::kBitcast, {wide});
  const Tensor signed_magnitude = Where(Less(bits, 0), least - bits, bits);
  return Where(IsNan(wide), nan_is_greatest ? ir::IdentityOf(ScalarOp::kMin, dtype) : least,
               signed_magnitude);
}

Tensor Order(OpScope& op, const Tensor& keys, const Dim& count) {
  if (!op.ok()) return op.Invalid();
  const Shape batch = Part(keys.shape(), 0, keys.rank() - 1);
  const Dim length = keys.shape().back();
  op.RequireAtMost(length, std::numeric_limits<int32_t>::max() - 1,
                   "the sorted axis must be shorter than 2^31 - 1");
  const Tensor rows = Reshape(keys, {batch.num_elements(), length});
  return Reshape(op.Add(ir::Sort{}, DType::kI32, {batch.num_elements(), count}, {rows}),
                 Joined({batch, {count}}));
}

Tensor Placed(OpScope& op, const Tensor& places, const Tensor& values, const Dim& size) {
  const Tensor rows = op.Add(ir::Scatter{}, values.dtype(), {1, size, 1},
                             {Along(places, 1, 2), Along(values, 1, 3)});
  return Squeeze(rows, {0, 2});
}

Tensor TruePositions(OpScope& op, const Tensor& mask) {
  if (!op.ok()) return op.Invalid();
  const Dim length = mask.shape()[0];
  const Tensor ones = Cast(mask, IndexDType(length));
  const Tensor total = Sum(ones);
  const std::optional<Scalar> known = KnownValue(op, total);
  const Dim count = known ? known->ToInt64() : AddDataDim(op, total, length);
  return Placed(op, Where(mask, CumSum(ones, 0), 0) - 1, Coordinates(op, length), count);
}

}  // namespace fusegraph::compose
