#include "fusegraph/ops/vision/nms.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "fusegraph/graph/ir/op_scope.h"
#include "fusegraph/graph/ir/polynomial.h"
#include "fusegraph/graph/ir/primitives.h"
#include "fusegraph/ops/arithmetic.h"
#include "fusegraph/ops/bitwise.h"
#include "fusegraph/ops/concat.h"
#include "fusegraph/ops/internal/coordinates.h"
#include "fusegraph/ops/internal/ordering.h"
#include "fusegraph/ops/logic.h"
#include "fusegraph/ops/reductions.h"
#include "fusegraph/ops/views.h"

namespace fusegraph {
namespace {

using ir::OpScope;

Tensor AsScalar(OpScope& op, const Operand& x, DType dtype) {
  if (x.literal() != nullptr) return op.Add(ir::Literal{x.literal()->As(dtype)}, dtype, {});
  op.RequireEqual(x.tensor()->shape().num_elements(), 1,
                  "a threshold or a limit must have one element");
  return Cast(Reshape(x, {}), dtype);
}

// As {low, low, high, high}.
Tensor Corners(const Tensor& boxes, bool centered) {
  const Tensor a = Slice(boxes, -1, {0, 2});
  const Tensor b = Slice(boxes, -1, {2, 4});
  return centered ? Concat({a - b * 0.5, a + b * 0.5}, -1)
                  : Concat({Minimum(a, b), Maximum(a, b)}, -1);
}

}  // namespace

Tensor NonMaxSuppression(const Operand& boxes, const Operand& scores, const NmsOptions& options) {
  OpScope op("NonMaxSuppression", {boxes, scores});
  const Tensor given = compose::RequireFloats(op, boxes, "the boxes");
  const Tensor ranks = compose::RequireFloats(op, scores, "the scores");
  const Shape shape = ranks.shape();
  constexpr std::string_view kUnfit = "the boxes and the scores must be [B, N, 4] and [B, C, N]";
  if (shape.size() != 3 || !op.RequireShape(given.shape(), {shape[0], shape[2], 4}, kUnfit))
    return op.Fail(kUnfit);

  const Tensor limit = AsScalar(op, options.max_per_class.value_or(ir::kMaxElements), DType::kI64);
  const Dim most = ir::Clamp(compose::DimOf(op, limit).value_or(ir::kMaxElements), 0, shape[2]);
  if (shape.num_elements() == 0 || most == 0) return op.Add(ir::Literal{0}, DType::kI64, {0, 3});
  const Tensor wide = Cast(ranks, ir::Widened(ranks.dtype()));
  const Tensor takes_part =
      options.score_threshold ? Greater(wide, AsScalar(op, *options.score_threshold, wide.dtype()))
                              : op.Add(ir::Literal{1}, DType::kBool, shape);
  const Tensor keys = BitwiseNot(compose::OrderKey(op, wide, /*nan_is_greatest=*/false));
  const Tensor order = compose::Order(
      op, Where(takes_part, keys, ir::IdentityOf(ir::ScalarOp::kMin, keys.dtype())), shape[2]);

  using Layout = ir::OpaqueCall::Layout;
  const auto call = std::make_shared<const ir::OpaqueCall>(ir::OpaqueCall{
      .name = std::string(ir::Suppress::kName),
      .operands = std::vector(4, Layout::kRowMajor),
      .results = {{Layout::kRowMajor}},
      .instructions = 1000 * ir::Real(std::min<int64_t>(shape.num_elements().max(), 1 << 20)),
      .summary = "non-maximum suppression",
      .takes_padding = true});
  const Tensor corners =
      Corners(Cast(BroadcastTo(given, {shape[0], shape[2], 4}), DType::kF32), options.centered);
  const Tensor found = op.Add(ir::Opaque{call, 0}, DType::kI32, {shape[0], shape[1], most + 1},
                              {corners, order, Sum(Cast(takes_part, DType::kI32), {2}),
                               AsScalar(op, options.iou_threshold, DType::kF32)});

  const Dim slots = shape[0] * shape[1] * most;
  const Tensor is_kept = Less(compose::Coordinates(op, most, DType::kI64),
                              Minimum(Cast(AddNarrow(op, found, 2, 0, 1), DType::kI64), limit));
  const Tensor slot = Cast(compose::TruePositions(op, Reshape(is_kept, {slots})), DType::kI64);
  const Operand per_class = SizeOperand(op, most, DType::kI64);
  const Operand classes = SizeOperand(op, shape[1], DType::kI64);
  const Tensor image = slot / per_class / classes;
  const Tensor label = Fmod(slot / per_class, classes);
  const Tensor box =
      compose::Take(op, found, {image, label, Fmod(slot, per_class) + 1}, slot.shape());
  return Stack({image, label, Cast(box, DType::kI64)}, 1);
}

}  // namespace fusegraph
