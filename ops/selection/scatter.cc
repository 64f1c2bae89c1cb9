#include "fusegraph/ops/selection/scatter.h"

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/strings/str_cat.h"
#include "fusegraph/graph/ir/draft.h"
#include "fusegraph/graph/ir/op_scope.h"
#include "fusegraph/graph/ir/primitives.h"
#include "fusegraph/ops/arithmetic.h"
#include "fusegraph/ops/concat.h"
#include "fusegraph/ops/indexing.h"
#include "fusegraph/ops/internal/arguments.h"
#include "fusegraph/ops/internal/coordinates.h"
#include "fusegraph/ops/logic.h"
#include "fusegraph/ops/views.h"

namespace fusegraph {
namespace {

using compose::Joined;
using compose::Part;
using compose::RequireTensor;
using ir::OpScope;
using ir::ScalarOp;

// `indices` [R, U] and `updates` [R, U, C] into `base` [R, N, C].
Tensor ScatterRows(OpScope& op, const Tensor& base, const Tensor& indices, const Tensor& updates,
                   ScatterMode mode) {
  constexpr std::optional<ScalarOp> kCombiners[] = {std::nullopt, ScalarOp::kAdd, ScalarOp::kMul,
                                                    ScalarOp::kMin, ScalarOp::kMax};
  if (mode > ScatterMode::kMax) op.Fail("the mode is unknown");
  if (updates.dtype() != base.dtype()) op.Fail("the dtypes differ");
  if (!op.ok()) return op.Invalid();
  const ir::Scatter scatter{kCombiners[static_cast<int>(mode)]};
  const DType held = base.dtype() == DType::kBool ? DType::kU8 : base.dtype();
  const DType dtype = scatter.combiner ? ir::Widened(held) : held;
  return Cast(
      op.Add(scatter, dtype, base.shape(), {indices, Cast(updates, dtype), Cast(base, dtype)}),
      base.dtype());
}

// Exporters broadcast a vector of indices to scatter whole rows.
bool IsBroadcastAlong(OpScope& op, const Tensor& x, int axis) {
  const std::vector<ir::Node>& nodes = op.draft().dag->nodes;
  for (const ir::Node* node = &op.NodeOf(x); !node->operands.empty();
       node = &nodes[node->operands[0]]) {
    if (const auto* view = node->As<ir::View>()) {
      axis = view->axes[axis].source;
      if (axis == ir::View::kNoSource) return true;
    } else if (!node->Is<ir::Reshape>() || nodes[node->operands[0]].shape() != node->shape()) {
      break;
    }
  }
  return false;
}

}  // namespace

Tensor ScatterElements(const Operand& x, const Operand& indices, const Operand& updates, int axis,
                       const ScatterOptions& options) {
  OpScope op("ScatterElements", {x, indices, updates});
  const Tensor base = RequireTensor(op, x, "the base");
  Tensor places = RequireTensor(op, indices, "the indices");
  const Tensor given = RequireTensor(op, updates, "the updates");
  axis = compose::ResolveAxis(op, axis, base.rank());
  if (places.rank() != base.rank()) op.Fail("the ranks differ");
  if (!op.RequireShape(given.shape(), places.shape(),
                       "the indices and the updates differ in shape"))
    return op.Invalid();

  // The axes along which the indices vary come first, and those along which they do not last.
  const Shape dims = base.shape();
  const Shape extents = places.shape();
  std::vector<int> order;
  std::vector<int> uniform;
  Shape lacking(dims.size());
  for (int other = 0; other < base.rank(); ++other) {
    if (other == axis) continue;
    op.RequireAtMost(extents[other], dims[other], "the indices are larger than the base on axis ",
                     other);
    lacking[other] = dims[other] - extents[other];
    const bool is_uniform = op.ok() && lacking[other] == 0 && dims[other].min() > 0 &&
                            IsBroadcastAlong(op, places, other);
    (is_uniform ? uniform : order).push_back(other);
  }
  const int middle = static_cast<int>(order.size());
  order.push_back(axis);
  order.insert(order.end(), uniform.begin(), uniform.end());
  for (const int other : uniform) places = AddNarrow(op, places, other, 0, 1);
  places = compose::FromFront(op, places, dims[axis], !options.drop);

  const Tensor moved = Transpose(base, order);
  const Dim rows = Part(moved.shape(), 0, middle).num_elements();
  const Dim width = Part(moved.shape(), middle + 1).num_elements();
  const Shape none(dims.size());
  const Tensor result = ScatterRows(
      op, Reshape(moved, {rows, dims[axis], width}),
      Reshape(Transpose(PadBy(places, none, lacking, {.value = -1}), order), {rows, extents[axis]}),
      Reshape(Transpose(PadBy(AddBroadcast(op, given, extents), none, lacking), order),
              {rows, extents[axis], width}),
      options.mode);
  std::vector<int> inverse(order.size());
  for (int i = 0; i < std::ssize(order); ++i) inverse[order[i]] = i;
  return Transpose(Reshape(result, moved.shape()), inverse);
}

Tensor ScatterND(const Operand& x, const Operand& indices, const Operand& updates,
                 const ScatterOptions& options) {
  OpScope op("ScatterND", {x, indices, updates});
  const Tensor base = RequireTensor(op, x, "the base");
  const Tensor places = RequireTensor(op, indices, "the indices");
  const Tensor given = RequireTensor(op, updates, "the updates");
  if (places.rank() == 0) return op.Fail("the indices have rank 0");
  const int64_t depth = op.RequireKnown(places.shape().back(), "the count of coordinates");
  if (depth > base.rank())
    return op.Fail(absl::StrCat("an index has ", depth, " coordinates, and the base fewer axes"));
  const Shape dims = base.shape();
  const Shape batch = Part(places.shape(), 0, places.rank() - 1);
  const Shape rest = Part(dims, static_cast<int>(depth));
  const Dim size = Part(dims, 0, static_cast<int>(depth)).num_elements();
  op.RequireShape(given.shape(), Joined({batch, rest}), "the updates must be ",
                  Joined({batch, rest}));

  const DType dtype = compose::IndexDType(size);
  Tensor flat = op.Add(ir::Literal{0}, dtype, batch);
  Tensor fits = op.Add(ir::Literal{1}, DType::kBool, batch);
  for (int axis = 0; axis < depth; ++axis) {
    const Tensor at = compose::FromFront(op, Gather(places, axis, -1), dims[axis], !options.drop);
    fits = LogicalAnd(
        fits, LogicalAnd(GreaterEqual(at, 0), Less(at, SizeOperand(op, dims[axis], at.dtype()))));
    flat = flat * SizeOperand(op, dims[axis], dtype) + Cast(at, dtype);
  }
  const Dim count = batch.num_elements();
  const Dim width = rest.num_elements();
  return Reshape(
      ScatterRows(op, Reshape(base, {1, size, width}), Reshape(Where(fits, flat, -1), {1, count}),
                  Reshape(given, {1, count, width}), options.mode),
      dims);
}

Tensor SegmentSum(const Operand& x, const Operand& segments, const Dim& count,
                  const UpdateOptions& options) {
  OpScope op("SegmentSum", {x, segments});
  const Tensor terms = RequireTensor(op, x, "the operand");
  const Tensor ids = RequireTensor(op, segments, "the segments");
  const Tensor zeros = op.Add(ir::Literal{Scalar().As(terms.dtype())}, terms.dtype(),
                              Joined({{count}, Part(terms.shape(), ids.rank())}));
  return ScatterND(zeros, Unsqueeze(ids, {-1}), terms,
                   {.mode = ScatterMode::kAdd, .drop = options.drop});
}

}  // namespace fusegraph
