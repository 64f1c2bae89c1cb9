#include "fusegraph/ops/internal/coordinates.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <numeric>
#include <optional>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "fusegraph/graph/ir/draft.h"
#include "fusegraph/graph/ir/op_scope.h"
#include "fusegraph/graph/ir/primitives.h"
#include "fusegraph/ops/arithmetic.h"
#include "fusegraph/ops/internal/arguments.h"
#include "fusegraph/ops/logic.h"
#include "fusegraph/ops/views.h"

namespace fusegraph::compose {

using ir::OpScope;

Tensor Coordinates(OpScope& op, const Dim& count, std::optional<DType> dtype) {
  const Tensor all = op.Add(ir::Iota{0}, IndexDType(count), {count});
  return dtype ? AddCast(op, all, *dtype) : all;
}

Tensor Along(const Tensor& x, int axis, int rank) {
  Shape shape = Joined({Shape(axis, 1), x.shape()});
  shape.resize(std::max<size_t>(rank, shape.size()), 1);
  return Reshape(x, shape);
}

Tensor MoveAxis(const Tensor& x, int from, int to) {
  if (from == to || !x.valid()) return x;
  std::vector<int> order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return Transpose(x, order);
}

Tensor Repeat(OpScope& op, const Tensor& x, int axis, const Dim& times) {
  if (times == 1 || !op.ok()) return x;
  Shape shape = x.shape();
  const Tensor copies = BroadcastTo(
      Unsqueeze(x, {axis + 1}), Joined({Part(shape, 0, axis + 1), {times}, Part(shape, axis + 1)}));
  shape[axis] = shape[axis] * times;
  return Reshape(copies, shape);
}

Shape Part(const Shape& shape, int begin, int end) {
  const int rank = static_cast<int>(shape.size());
  end = std::clamp(end, 0, rank);
  return Shape(shape.begin() + std::clamp(begin, 0, end), shape.begin() + end);
}

Shape Joined(std::initializer_list<Shape> parts) {
  Shape all;
  for (const Shape& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

Tensor Take(OpScope& op, const Tensor& x, absl::Span<const Lookup> axes, const Shape& shape) {
  if (!op.ok()) return op.Invalid();
  ir::Gather gather;
  std::vector<Tensor> operands = {x};
  for (const Lookup& axis : axes) {
    const auto* indices = std::get_if<Tensor>(&axis);
    if (indices != nullptr) {
      op.RequireAtMost(Dim::Min(shape.num_elements(), 1), x.shape()[gather.from.size()],
                       "an axis has no element to gather");
      operands.push_back(AddBroadcast(op, *indices, shape));
    }
    gather.from.push_back(indices != nullptr ? ir::Gather::kIndexed : std::get<int>(axis));
  }
  return op.Add(std::move(gather), x.dtype(), shape, operands);
}

std::optional<Dim> DimOf(OpScope& op, const Tensor& x) {
  if (!op.ok() || !IsInteger(x.dtype())) return std::nullopt;
  if (const std::optional<Scalar> known = KnownValue(op, x)) return known->ToInt64();
  const ir::Node* node = &op.NodeOf(x);
  while (node->Is<ir::Reshape>() || node->kind == ir::Node::Kind(ir::Map{ir::ScalarOp::kCast})) {
    if (node->dtype != DType::kI64 && node->dtype != DType::kI32) return std::nullopt;
    node = &op.draft().dag->nodes[node->operands[0]];
  }
  const auto* size = node->As<ir::Size>();
  return size != nullptr ? std::optional(op.draft().dag->sizes[size->index]) : std::nullopt;
}

Tensor Widen(OpScope& op, const Tensor& indices, const Dim& size) {
  if (!IsInteger(indices.dtype())) {
    return op.Fail(absl::StrCat("indices must be integers, not ", indices.dtype()));
  }
  if (indices.dtype() == DType::kU64) {
    return AddCast(op, Minimum(indices, std::numeric_limits<int64_t>::max()), DType::kI64);
  }
  return AddCast(op, indices,
                 ir::Widened(indices.dtype()) == DType::kI64 ? DType::kI64 : IndexDType(size));
}

Tensor FromFront(OpScope& op, Tensor indices, const Dim& size, bool check) {
  const DType dtype = indices.dtype();
  if (IsInteger(dtype) && check) indices = AddBoundsCheck(op, indices, -size, size - 1, "index");
  Tensor wide = Widen(op, indices, size);
  if (IsUnsigned(dtype)) return wide;
  return Where(Less(wide, 0), wide + SizeOperand(op, size, wide.dtype()), wide);
}

Tensor RequireFloats(OpScope& op, const Operand& operand, std::string_view role) {
  Tensor x = RequireTensor(op, operand, role);
  return IsFloat(x.dtype()) ? x : op.Fail(absl::StrCat(role, " must be floats, not ", x.dtype()));
}

}  // namespace fusegraph::compose
