#include "fusegraph/ops/indexing.h"

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "fusegraph/graph/ir/op_scope.h"
#include "fusegraph/graph/ir/polynomial.h"
#include "fusegraph/graph/ir/primitives.h"
#include "fusegraph/ops/arithmetic.h"
#include "fusegraph/ops/internal/arguments.h"
#include "fusegraph/ops/internal/coordinates.h"
#include "fusegraph/ops/internal/formula.h"
#include "fusegraph/ops/logic.h"
#include "fusegraph/ops/views.h"

namespace fusegraph {
namespace {

using compose::IndexDType;
using compose::RequireTensor;
using compose::ResolveAxis;
using compose::Widen;
using ir::OpScope;

constexpr std::string_view kNothingToGather = "the axis has no element to gather";

bool HasOneElement(const Tensor& x) { return x.shape().num_elements() == 1; }

Tensor GatherIndices(OpScope& op, const Tensor& indices, const Dim& size,
                     const GatherOptions& options) {
  op.RequireAtMost(Dim::Min(indices.shape().num_elements(), 1), size, kNothingToGather);
  return compose::FromFront(op, indices, size, !options.clamp);
}

void RequireWithin(OpScope& op, int64_t index, const Dim& min, const Dim& max, std::string role) {
  const ir::BoundsCheck check{.subject = std::move(role), .range = absl::StrCat(min, " to ", max)};
  op.RequireAtMost(min, index, check.Complaint(index));
  op.RequireAtMost(index, max, check.Complaint(index));
}

Tensor Triangle(std::string_view type, bool lower, const Operand& x, const Operand& diagonal) {
  OpScope op(type, {x, diagonal});
  const Shape dims = RequireTensor(op, x, "the operand").shape();
  if (dims.size() < 2) return op.Fail("the operand must have rank 2 or more");
  const Shape matrix(dims.end() - 2, dims.end());
  const int64_t size = std::min(Dim::Max(matrix[0], matrix[1]).max(), ir::kMaxInnerElements);
  Operand bound = diagonal;
  DType dtype = IndexDType(size);
  if (const Tensor* tensor = diagonal.tensor()) {
    if (!HasOneElement(*tensor)) return op.Fail("the diagonal must have exactly one element");
    bound = Reshape(Widen(op, *tensor, size), {});
    dtype = bound.tensor()->dtype();
  } else {
    CheckLiteralFits(op, *diagonal.literal(), DType::kI64);
    bound = std::clamp(diagonal.literal()->ToInt64(), -size, size);
  }
  const Tensor rows = op.Add(ir::Iota{0}, dtype, matrix);
  const Tensor diagonals = op.Add(ir::Iota{1}, dtype, matrix) - rows;
  const Tensor kept = lower ? LessEqual(diagonals, bound) : GreaterEqual(diagonals, bound);
  return AddMap(op, ir::ScalarOp::kSelect, {kept, x, 0});
}

}  // namespace

Tensor GenIndex(const Operand& x, int axis, const MathOptions& options) {
  OpScope op("GenIndex", {x});
  if (op.ok()) axis = ResolveAxis(op, axis, x.tensor()->rank());
  if (!op.ok()) return op.Invalid();
  const Shape dims = x.tensor()->shape();
  const Tensor coordinates = op.Add(ir::Iota{axis}, IndexDType(dims[axis]), dims);
  return Identity(coordinates, options);
}

Tensor Gather(const Operand& x, const Operand& indices, int axis, const GatherOptions& options) {
  OpScope op("Gather", {x, indices});
  const Tensor source = RequireTensor(op, x, "the source");
  axis = ResolveAxis(op, axis, source.rank());
  if (!op.ok()) return op.Invalid();
  Shape dims = source.shape();
  const Dim size = dims[axis];

  if (const Scalar* literal = indices.literal()) {
    CheckLiteralFits(op, *literal, DType::kI64);
    op.RequireAtMost(1, size, kNothingToGather);
    const int64_t index = literal->ToInt64();
    Dim at = index < 0 ? std::max(index, -ir::kMaxInnerElements - 1) + size : index;
    if (options.clamp) {
      at = ir::Clamp(at, 0, size - 1);
    } else {
      RequireWithin(op, index, -size, size - 1, "index");
    }
    return Squeeze(AddNarrow(op, source, axis, at, 1), {axis});
  }

  Shape index_dims = indices.tensor()->shape();
  const int added_axes = indices.tensor()->rank() - 1;
  ir::Gather gather;
  for (int from = 0; from < source.rank(); ++from) {
    gather.from.push_back(from > axis ? from + added_axes : from);
  }
  gather.from[axis] = ir::Gather::kIndexed;
  dims.insert(dims.erase(dims.begin() + axis), index_dims.begin(), index_dims.end());
  index_dims.resize(dims.size() - axis, 1);
  const Tensor aligned = Reshape(GatherIndices(op, *indices.tensor(), size, options), index_dims);
  return op.Add(std::move(gather), source.dtype(), dims, {source, AddBroadcast(op, aligned, dims)});
}

Tensor GatherElements(const Operand& x, const Operand& indices, int axis,
                      const GatherOptions& options) {
  OpScope op("GatherElements", {x, indices});
  const Tensor source = RequireTensor(op, x, "the source");
  const Tensor positions = RequireTensor(op, indices, "the indices");
  axis = ResolveAxis(op, axis, source.rank());
  if (positions.rank() != source.rank()) op.Fail("the ranks differ");
  if (!op.ok()) return op.Invalid();
  const Shape source_dims = source.shape();
  const Shape dims = positions.shape();
  ir::Gather gather;
  for (int from = 0; from < source.rank(); ++from) {
    if (from != axis) {
      op.RequireAtMost(dims[from], source_dims[from],
                       "the indices are larger than the source on axis ", from);
    }
    gather.from.push_back(from == axis ? ir::Gather::kIndexed : from);
  }
  return op.Add(std::move(gather), source.dtype(), dims,
                {source, GatherIndices(op, positions, source_dims[axis], options)});
}

Tensor GatherND(const Operand& x, const Operand& indices, int batch_dims,
                const GatherOptions& options) {
  OpScope op("GatherND", {x, indices});
  const Tensor source = RequireTensor(op, x, "the source");
  const Shape source_dims = source.shape();
  Shape dims = RequireTensor(op, indices, "the indices").shape();
  if (batch_dims < 0 || batch_dims >= std::ssize(dims) || batch_dims >= source.rank()) {
    return op.Fail(absl::StrCat("batch_dims must be from 0 to below both ranks, not ", batch_dims));
  }
  for (int axis = 0; axis < batch_dims; ++axis) {
    op.RequireEqual(dims[axis], source_dims[axis], "the batch dims differ");
  }
  const int64_t depth = op.RequireKnown(dims.back(), "the count of coordinates");
  if (depth < 1 || depth > source.rank() - batch_dims) {
    return op.Fail(absl::StrCat("an index has ", depth, " coordinates, not 1 to ",
                                source.rank() - batch_dims));
  }
  dims.pop_back();
  Shape index_dims = dims;
  ir::Gather gather;
  for (int axis = 0; axis < source.rank(); ++axis) {
    if (axis < batch_dims + depth) {
      gather.from.push_back(axis < batch_dims ? axis : ir::Gather::kIndexed);
    } else {
      gather.from.push_back(static_cast<int>(dims.size()));
      dims.push_back(source_dims[axis]);
    }
  }
  index_dims.resize(dims.size(), 1);
  std::vector<Tensor> operands = {source};
  for (int64_t i = 0; i < depth; ++i) {
    const Tensor coordinates = Reshape(Slice(indices, -1, {i, i + 1}), index_dims);
    operands.push_back(AddBroadcast(
        op, GatherIndices(op, coordinates, source_dims[batch_dims + i], options), dims));
  }
  return op.Add(std::move(gather), source.dtype(), dims, operands);
}

Tensor Tril(const Operand& x, const Operand& diagonal) {
  return Triangle("Tril", /*lower=*/true, x, diagonal);
}

Tensor Triu(const Operand& x, const Operand& diagonal) {
  return Triangle("Triu", /*lower=*/false, x, diagonal);
}

Tensor UpdateSlice(const Operand& x, const Operand& patch, absl::Span<const Operand> starts,
                   const UpdateOptions& options) {
  std::vector<Operand> operands = {x, patch};
  operands.insert(operands.end(), starts.begin(), starts.end());
  OpScope op("UpdateSlice", operands);
  const Tensor base = RequireTensor(op, x, "the base");
  const Tensor update = RequireTensor(op, patch, "the patch");
  if (update.dtype() != base.dtype()) op.Fail("the dtypes differ");
  if (update.rank() != base.rank()) op.Fail("the ranks differ");
  if (std::ssize(starts) != base.rank()) op.Fail("there must be one start for each axis");
  if (!op.ok()) return op.Invalid();

  const Shape dims = base.shape();
  std::vector<Tensor> offsets;
  bool never_fits = false;
  std::vector<bool> may_miss;
  std::optional<Tensor> all_fit;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    const Dim room = dims[axis] - update.shape()[axis];
    if (!op.RequireAtMost(0, room, "the patch is larger than the base on axis ", axis))
      return op.Invalid();
    const std::string role = absl::StrCat("on axis ", axis, ", start index");
    Tensor offset;
    if (const Scalar* literal = starts[axis].literal()) {
      CheckLiteralFits(op, *literal, DType::kI64);
      const int64_t start = literal->ToInt64();
      if (!options.drop) RequireWithin(op, start, 0, room, role);
      never_fits |= start < 0 || start > room.max();
      offset = op.Add(ir::Literal{start}, DType::kI64, {});
      may_miss.push_back(options.drop && start > room.min());
    } else {
      Tensor start = *starts[axis].tensor();
      if (!HasOneElement(start)) return op.Fail("a start must have exactly one element");
      if (IsInteger(start.dtype()) && !options.drop)
        start = AddBoundsCheck(op, start, 0, room, role);
      offset = Reshape(Widen(op, start, dims[axis]), {});
      may_miss.push_back(true);
    }
    offsets.push_back(offset);
    if (!may_miss.back()) continue;
    const Tensor fits = LogicalAnd(GreaterEqual(offset, 0),
                                   LessEqual(offset, SizeOperand(op, room, offset.dtype())));
    all_fit = all_fit ? LogicalAnd(*all_fit, fits) : fits;
  }
  if (never_fits) return op.ok() ? base : op.Invalid();

  // The node drops what falls outside, so a patch that does not fit is moved wholly outside.
  std::vector<Tensor> node_operands = {base, update};
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    const Tensor& offset = offsets[axis];
    node_operands.push_back(
        may_miss[axis] ? Where(*all_fit, offset, SizeOperand(op, dims[axis], offset.dtype()))
                       : offset);
  }
  return op.Add(ir::Update{}, base.dtype(), dims, node_operands);
}

Tensor OneHot(const Operand& indices, const Dim& depth, const OneHotOptions& options) {
  OpScope op("OneHot", {indices});
  const Tensor given = RequireTensor(op, indices, "the indices");
  const int axis = ResolveAxis(op, options.axis, given.rank() + 1);
  const Tensor hot = Unsqueeze(compose::FromFront(op, given, depth, /*check=*/false), {axis});
  return Cast(
      Equal(hot, compose::Along(compose::Coordinates(op, depth, hot.dtype()), axis, hot.rank())),
      options.dtype);
}

Tensor Range(const Operand& start, const Operand& stop, const Operand& step) {
  OpScope op("Range", {start, stop, step});
  std::optional<DType> dtype;
  for (const Operand* operand : {&start, &stop, &step}) {
    const Tensor* tensor = operand->tensor();
    if (tensor == nullptr) continue;
    if (dtype.value_or(tensor->dtype()) != tensor->dtype()) op.Fail("the dtypes differ");
    if (!HasOneElement(*tensor) || tensor->dtype() == DType::kBool)
      op.Fail("each must be one number");
    dtype = tensor->dtype();
  }
  if (!op.ok()) return op.Invalid();
  const auto as = [&](const Operand& x, DType wide) {
    if (x.tensor() != nullptr) return Cast(Reshape(x, {}), wide);
    CheckLiteralFits(op, *x.literal(), *dtype);
    return op.Add(ir::Literal{x.literal()->As(*dtype).As(wide)}, wide, {});
  };
  const DType exact = IsFloat(*dtype) ? DType::kF64 : DType::kI64;
  const Tensor first = as(start, exact);
  const Tensor last = as(stop, exact);
  const Tensor stride = as(step, exact);
  const std::optional<Scalar> known_step = KnownValue(op, stride);
  if (known_step && known_step->ToDouble() == 0) return op.Fail("the step is 0");

  Dim length;
  const std::optional<Dim> from = compose::DimOf(op, first);
  const std::optional<Dim> to = compose::DimOf(op, last);
  if (from && to && known_step) {
    length = Dim::Max(-((*from - *to) / known_step->ToInt64()), 0);
  } else {
    const Tensor distance = last - first;
    const Tensor steps =
        IsFloat(exact) ? Ceil(distance / stride) : (distance + stride - Sign(stride)) / stride;
    const Tensor count = Maximum(Cast(steps, DType::kI64), 0);
    const std::optional<Scalar> known = KnownValue(op, count);
    length = known ? known->ToInt64() : AddDataDim(op, count, std::nullopt);
  }
  const DType wide = ir::Widened(*dtype);
  return Cast(compose::Coordinates(op, length, wide) * as(step, wide) + as(start, wide), *dtype);
}

}  // namespace fusegraph
