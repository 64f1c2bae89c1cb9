#include "fusegraph/ops/selection/compaction.h"

#include <vector>

#include "fusegraph/graph/builder.h"
#include "fusegraph/graph/ir/op_scope.h"
#include "fusegraph/graph/ir/polynomial.h"
#include "fusegraph/graph/ir/primitives.h"
#include "fusegraph/ops/arithmetic.h"
#include "fusegraph/ops/concat.h"
#include "fusegraph/ops/control_flow.h"
#include "fusegraph/ops/indexing.h"
#include "fusegraph/ops/internal/arguments.h"
#include "fusegraph/ops/internal/coordinates.h"
#include "fusegraph/ops/internal/ordering.h"
#include "fusegraph/ops/logic.h"
#include "fusegraph/ops/reductions.h"
#include "fusegraph/ops/views.h"

namespace fusegraph {
namespace {

using compose::Coordinates;
using compose::Order;
using compose::Placed;
using compose::RequireTensor;
using compose::TruePositions;
using ir::OpScope;

Tensor Flat(const Tensor& x) { return Reshape(x, {x.shape().num_elements()}); }

Tensor At(const Tensor& x, const Tensor& indices, int axis = 0) {
  return Gather(x, indices, axis, {.clamp = true});
}

// The order of the rows of `keys`: a stable sort by each column, from the last to the first.
Tensor OrderOfRows(OpScope& op, const Tensor& keys) {
  const Dim rows = keys.shape()[0];
  const Dim columns = keys.shape()[1];
  if (columns == 1) return Order(op, Flat(keys), rows);
  Tensor unsorted = Coordinates(op, rows, DType::kI32);
  if (columns == 0) return unsorted;
  const auto sort_by_column = [&](const Tensor& i, const Tensors& order) -> Iteration {
    return {{At(order[0], Order(op, At(At(keys, -1 - i, 1), order[0]), rows))}};
  };
  GraphBuilder builder = *GraphBuilder::Of(keys);
  return Loop(builder, {unsorted}, sort_by_column, {.count = columns}).carried[0];
}

}  // namespace

Tensor NonZero(const Operand& x) {
  OpScope op("NonZero", {x});
  const Tensor source = RequireTensor(op, x, "the operand");
  const Tensor positions = Cast(TruePositions(op, Flat(Cast(source, DType::kBool))), DType::kI64);
  if (!op.ok()) return op.Invalid();
  if (source.rank() == 0) return op.Add(ir::Literal{0}, DType::kI64, {0, positions.shape()[0]});
  std::vector<Tensor> coordinates(source.rank());
  Tensor rest = positions;
  for (int axis = source.rank() - 1; axis > 0; --axis) {
    const Operand size = SizeOperand(op, source.shape()[axis], DType::kI64);
    coordinates[axis] = Fmod(rest, size);
    rest = rest / size;
  }
  coordinates[0] = rest;
  return Stack(coordinates, 0);
}

Tensor Compress(const Operand& x, const Operand& mask, int axis) {
  OpScope op("Compress", {x, mask});
  const Tensor source = RequireTensor(op, x, "the source");
  const Tensor wanted = RequireTensor(op, mask, "the mask");
  axis = compose::ResolveAxis(op, axis, source.rank());
  if (wanted.dtype() != DType::kBool || wanted.rank() != 1)
    op.Fail("the mask must be a vector of bools");
  if (!op.ok()) return op.Invalid();
  const bool fits = ir::DimAlgebra::IsAtMost(wanted.shape()[0], source.shape()[axis]);
  return Gather(source, TruePositions(op, wanted), axis, {.clamp = fits});
}

UniqueResult Unique(const Operand& x, const UniqueOptions& options) {
  OpScope op("Unique", {x});
  Tensor source = RequireTensor(op, x, "the operand");
  if (!options.axis) source = Flat(source);
  const int axis = compose::ResolveAxis(op, options.axis.value_or(0), source.rank());
  const auto failed = [&] {
    return UniqueResult{op.Invalid(), op.Invalid(), op.Invalid(), op.Invalid()};
  };
  if (!op.ok()) return failed();
  const Dim length = source.shape()[axis];
  const Tensor slices = compose::MoveAxis(source, axis, 0);
  const Tensor keys = compose::OrderKey(
      op, Reshape(slices, {length, compose::Part(slices.shape(), 1).num_elements()}));
  if (!op.ok()) return failed();
  const Tensor order = OrderOfRows(op, keys);

  // Equal slices now stand in runs, each of which begins with their first occurrence.
  const Tensor place = Coordinates(op, length, DType::kI32);
  const Tensor differs = Any(NotEqual(At(keys, order), At(keys, At(order, place - 1))), {1});
  const Tensor begins_run = LogicalOr(Equal(place, 0), differs);
  const Tensor begins = Cast(TruePositions(op, begins_run), DType::kI32);
  if (!op.ok()) return failed();
  const Dim count = begins.shape()[0];
  const Tensor run = Coordinates(op, count, DType::kI32);
  const Tensor is_last = Equal(run + 1, SizeOperand(op, count, DType::kI32));
  Tensor counts =
      Where(is_last, SizeOperand(op, length, DType::kI32), At(begins, run + 1)) - begins;
  Tensor first = At(order, begins);
  Tensor inverse = Placed(op, order, CumSum(Cast(begins_run, DType::kI32), 0) - 1, length);
  if (!options.sorted) {
    const Tensor by_occurrence = Order(op, first, count);
    first = At(first, by_occurrence);
    counts = At(counts, by_occurrence);
    inverse = compose::Take(op, Placed(op, by_occurrence, run, count), {inverse}, {length});
  }
  return {At(source, first, axis), Cast(first, DType::kI64), Cast(inverse, DType::kI64),
          Cast(counts, DType::kI64)};
}

}  // namespace fusegraph
