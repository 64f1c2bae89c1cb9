#include "fusegraph/graph/ir/primitives.h"

#include <cmath>
#include <new>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "fusegraph/base/host_memory.h"
#include "fusegraph/graph/ir/data_dims.h"
#include "fusegraph/graph/ir/draft.h"
#include "fusegraph/graph/ir/element.h"
#include "fusegraph/graph/ir/polynomial.h"
#include "fusegraph/graph/ir/shape.h"

namespace fusegraph::ir {

namespace {

// Whether `value` depends on what a loop that is still open carries. None began before `first`.
bool IsCarried(const Dag& dag, NodeId value, NodeId first) {
  absl::flat_hash_set<int> closed;
  absl::flat_hash_set<NodeId> needed = {value};
  const Dependencies dependencies(dag);
  for (NodeId id = value; id >= first; --id) {
    if (!needed.contains(id)) continue;
    const Node& node = dag.nodes[id];
    if (const auto* loop = node.As<While>()) closed.insert(loop->loop);
    if (node.Is<Carried>() && !closed.contains(node.As<Carried>()->loop)) return true;
    dependencies.ForEachNode(node, [&](NodeId used) { needed.insert(used); });
  }
  return false;
}

}  // namespace

namespace {

// Whether `dim` is 1 unless it is 0, as that of x[:1] is, and stretches to `to`.
bool StretchesTo(const Dim& dim, const Dim& to) {
  return !dim.known() && dim.max() == 1 && to.max() > 1;
}

// `x` with exactly one element along `axis`.
Tensor WithUnitAxis(OpScope& op, const Tensor& x, int axis) {
  Shape shape = x.shape();
  const Dim size = std::exchange(shape[axis], 1);
  const Tensor spare = op.Add(Literal{Scalar().As(x.dtype())}, x.dtype(), shape);
  shape[axis] = size + 1;
  return AddNarrow(op, op.Add(Concat{axis}, x.dtype(), shape, {x, spare}), axis, 0, 1);
}

}  // namespace

Shape BroadcastShapes(OpScope& op, const Shape& a, const Shape& b, std::string_view why) {
  const Shape& shorter = a.size() < b.size() ? a : b;
  Shape result = a.size() < b.size() ? b : a;
  auto dim = result.end() - std::ssize(shorter);
  for (const Dim& other : shorter) {
    if (*dim == 1 || StretchesTo(*dim, other)) *dim = other;
    if (other != 1 && other != *dim && !StretchesTo(other, *dim) &&
        op.RequireEqual(*dim, other, why)) {
      const auto plainness = [](const Dim& d) {
        return std::pair(!d.known(), d.ToString().size());
      };
      if (plainness(other) < plainness(*dim)) *dim = other;
    }
    ++dim;
  }
  return result;
}

Tensor AddBroadcast(OpScope& op, const Tensor& x, const Shape& shape) {
  if (!op.ok()) return op.Invalid();
  const Shape from = x.shape();
  if (from == shape) return x;
  for (int axis = 0; axis < x.rank() && from.size() <= shape.size(); ++axis) {
    const Dim& to = shape.end()[axis - x.rank()];
    if (!StretchesTo(from[axis], to)) continue;
    op.RequireAtMost(Dim::Min(to, 1), from[axis], from, " does not broadcast to ", shape);
    return AddBroadcast(op, WithUnitAxis(op, x, axis), shape);
  }
  if (!RequireBroadcast(op, from, shape, from, " does not broadcast to ", shape))
    return op.Invalid();
  View view{.axes = std::vector<View::Axis>(shape.size()), .starts = Dims(from.size())};
  const size_t added = shape.size() - from.size();
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (from[axis] != 1 || shape[added + axis] == 1) view.axes[added + axis].source = axis;
  }
  return op.Add(std::move(view), x.dtype(), shape, {x});
}

Tensor AddNarrow(OpScope& op, const Tensor& x, int axis, const Dim& start, const Dim& count) {
  if (!op.ok()) return op.Invalid();
  Shape shape = x.shape();
  Shape starts(shape.size());
  shape[axis] = count;
  starts[axis] = count == 0 ? 0 : start;
  View view;
  for (int source = 0; source < x.rank(); ++source) view.axes.push_back({source});
  return op.Add(std::move(view), x.dtype(), shape, {x}, starts);
}

Tensor AddSize(OpScope& op, const Dim& dim, DType dtype) {
  if (dim.known()) return op.Add(Literal{Scalar(*dim.known()).As(dtype)}, dtype, {});
  if (!op.CheckNames(dim)) return op.Invalid();
  Shape& sizes = op.draft().dag.Edit().sizes;
  sizes.push_back(dim);
  return AddCast(op, op.Add(Size{static_cast<int>(sizes.size()) - 1}, DType::kI64, {}), dtype);
}

Operand SizeOperand(OpScope& op, const Dim& dim, DType dtype) {
  return dim.known() ? Operand(*dim.known()) : Operand(AddSize(op, dim, dtype));
}

Dim AddDataDim(OpScope& op, const Tensor& value, const std::optional<Dim>& bound) {
  const Tensor size = AddCast(op, value, DType::kI64);
  if (!op.ok()) return 1;
  Draft& draft = op.draft();
  Dag& dag = draft.dag.Edit();
  if (!bound && draft.first_of_loop && IsCarried(dag, OpScope::IdOf(size), *draft.first_of_loop)) {
    op.Fail("a size that changes from one iteration of a loop to the next needs a bound");
    return 1;
  }
  const int64_t most = bound ? std::clamp<int64_t>(bound->max(), 0, kMaxElements) : DimBounds().max;
  if (most == 0) return 0;
  NamedDim named{absl::StrCat(dag.ops.back().type, "_", dag.data_dims.size()), {0, most}};
  while (!draft.named_dims.emplace(named.name, named.bounds).second) named.name += '_';
  draft.data_dims[named.name] = static_cast<int>(dag.data_dims.size());
  dag.data_dims.push_back({named, OpScope::IdOf(size), bound});
  return DimAlgebra::Named(named);
}

Tensor AddRandomState(OpScope& op) {
  if (op.ok() && op.draft().random_state) return op.TensorOf(*op.draft().random_state);
  return op.Add(Generator{}, DType::kI64, {2});
}

std::optional<Scalar> KnownValue(OpScope& op, const Tensor& x) {
  if (!op.ok() || x.shape().num_elements() != 1) return std::nullopt;
  const Dag& dag = op.draft().dag.Edit();
  if (!op.draft().indices.IsKnown(dag, OpScope::IdOf(x))) return std::nullopt;
  const absl::StatusOr<Array> array = op.draft().indices.Evaluate(dag, OpScope::IdOf(x));
  return array.ok() ? std::optional((*array)[0]) : std::nullopt;
}

Tensor AddCast(OpScope& op, const Tensor& x, DType dtype) {
  if (!op.ok()) return op.Invalid();
  return x.dtype() == dtype ? x : op.Add(Map{ScalarOp::kCast}, dtype, x.shape(), {x});
}

Tensor AddMap(OpScope& op, ScalarOp scalar_op, absl::Span<const Operand> operands) {
  if (!op.ok()) return op.Invalid();
  const size_t first_value = scalar_op == ScalarOp::kSelect ? 1 : 0;
  Shape shape;
  std::optional<DType> dtype;
  for (size_t i = 0; i < operands.size(); ++i) {
    const Tensor* tensor = operands[i].tensor();
    if (tensor == nullptr) continue;
    shape = BroadcastShapes(op, shape, tensor->shape());
    if (!op.ok()) return op.Invalid();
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
                          ? AddBroadcast(op, *operand.tensor(), shape)
                          : op.Add(Literal{operand.literal()->As(wanted)}, wanted, shape));
  }
  if (IsComparison(scalar_op)) dtype = DType::kBool;
  if (scalar_op == ScalarOp::kBitcast) dtype = Reinterpreted(*dtype);
  return op.Add(Map{scalar_op}, *dtype, shape, tensors);
}

Tensor AddBoundsCheck(OpScope& op, const Tensor& indices, const Dim& min, const Dim& max,
                      std::string_view role) try {
  if (!op.ok()) return op.Invalid();
  const DType dtype = indices.dtype();
  BoundsCheck check{min.max(), max.min(), absl::StrCat(op.DescribeCall(), ": ", role)};
  const auto admits_limit = [&](ScalarOp op) {
    return check.Admits(IdentityOf(op, dtype).ToInt64());
  };
  if (dtype != DType::kU64 && admits_limit(ScalarOp::kMin) && admits_limit(ScalarOp::kMax))
    return indices;

  const Dag& dag = op.draft().dag.Edit();
  Evaluator& evaluator = op.draft().indices;
  if (const NodeId id = OpScope::IdOf(indices); evaluator.IsKnown(dag, id)) {
    if (const absl::StatusOr<Array> known = evaluator.Evaluate(dag, id); known.ok()) {
      BoundsCheck at_once = check;
      at_once.subject = role;
      const absl::Status status = CheckBounds(at_once, *known);
      if (status.ok() || (min.known() && max.known()))
        return op.Check(status) ? indices : op.Invalid();
    }
  }
  return op.Add(std::move(check), dtype, indices.shape(), {indices}, {min, max});
} catch (const std::bad_alloc&) {
  op.draft().first_error = base::OutOfHostMemory("the graph");
  return op.Invalid();
}

void CheckLiteralFits(OpScope& op, Scalar literal, DType dtype) {
  const Scalar held = literal.As(dtype);
  const double before = literal.ToDouble();
  const double after = held.ToDouble();
  // 2^63 saturates to an i64 that rounds back to it.
  const bool saturates = dtype == DType::kF8E4M3 && std::abs(before) > LargestFinite(dtype);
  const bool fits = saturates ? false
                    : IsFloat(dtype)
                        ? std::isinf(before) == std::isinf(after) && (before == 0) == (after == 0)
                    : literal.is_integer() ? held == literal
                                           : after == before && before < 0x1p63;
  if (fits) return;
  op.Fail(
      absl::StrCat(dtype, " cannot hold the literal ", literal.ToString(),
                   IsFloat(dtype) ? absl::StrCat(", which would become ", held.ToString()) : ""));
}

}  // namespace fusegraph::ir
