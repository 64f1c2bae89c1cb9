#include "fusegraph/ops/views.h"

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "fusegraph/graph/ir/op_scope.h"
#include "fusegraph/graph/ir/polynomial.h"
#include "fusegraph/graph/ir/primitives.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/ops/internal/arguments.h"

namespace fusegraph {
namespace {

using compose::ResolveAxes;
using compose::ResolveAxis;
using ir::OpScope;

std::vector<int> AxesInOrder(int rank) {
  std::vector<int> axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

// The coordinates that a `SliceRange` picks.
struct Progression {
  Dim first = 0;
  Dim count = 0;
  int64_t step = 1;
};

Progression Resolve(const SliceRange& range, const Dim& dim) {
  // Any longer step picks one element at most too, and this one can be negated.
  const int64_t longest = std::min(dim.max(), ir::kMaxInnerElements) + 1;
  const int64_t step = std::clamp(range.step, -longest, longest);
  const Dim lowest = step > 0 ? 0 : -1;
  const Dim highest = dim + lowest;
  const auto place = [&](const std::optional<Dim>& given, const Dim& absent) {
    if (!given) return absent;
    const Dim bound = given->known() ? ir::Clamp(*given, -longest, longest) : *given;
    return Dim::Min(Dim::Max(bound + ir::IsLess(bound, 0) * dim, lowest), highest);
  };
  const Dim first = place(range.start, step > 0 ? lowest : highest);
  const Dim stop = place(range.stop, step > 0 ? highest : lowest);
  const Dim count =
      ir::CeilDiv(Dim::Max(step > 0 ? stop - first : first - stop, 0), std::abs(step));
  if (count == 0) return {};
  return {first, count, count == 1 ? 1 : step};
}

}  // namespace

Tensor Reshape(const Operand& x, const Shape& shape) {
  OpScope op("Reshape", {x});
  if (!op.ok()) return op.Invalid();
  const Tensor& source = *x.tensor();
  if (absl::c_count(shape, -1) > 1) return op.Fail(absl::StrCat(shape, " has more than one -1"));

  Shape resolved = shape;
  const auto wildcard = absl::c_find(resolved, -1);
  if (wildcard != resolved.end()) *wildcard = 1;
  if (!op.CheckShape(source.dtype(), resolved)) return op.Invalid();
  const Dim count = source.shape().num_elements();
  if (wildcard != resolved.end()) {
    const Dim others = resolved.num_elements();
    op.RequireNotEqual(others, 0, "the -1 in ", shape, " could be anything");
    *wildcard = count / others;
  }
  op.RequireEqual(resolved.num_elements(), count, count, " elements do not fill ", shape);
  return op.Add(ir::Reshape{}, source.dtype(), resolved, {source});
}

Tensor Squeeze(const Operand& x, const Axes& axes) {
  OpScope op("Squeeze", {x});
  if (!op.ok()) return op.Invalid();
  Shape shape = x.tensor()->shape();
  const std::vector<int> resolved = ResolveAxes(op, axes, x.tensor()->rank());
  for (auto axis = resolved.rbegin(); axis != resolved.rend(); ++axis) {
    const Dim dim = shape[*axis];
    if (axes.list() || dim == 1) {
      op.RequireEqual(dim, 1, "axis ", *axis, " has size ", dim, ", not 1");
      shape.erase(shape.begin() + *axis);
    } else {
      op.RequireNotEqual(dim, 1, "the rank would depend on a named dim; list the axes");
    }
  }
  return Reshape(x, shape);
}

Tensor Unsqueeze(const Operand& x, const Axes& axes) {
  OpScope op("Unsqueeze", {x});
  if (!op.ok()) return op.Invalid();
  const std::optional<std::vector<int>>& list = axes.list();
  if (!list) return op.Fail("the new axes must be listed");
  const Shape from = x.tensor()->shape();
  const int rank = static_cast<int>(from.size() + list->size());
  const std::vector<int> added = ResolveAxes(op, axes, rank);
  if (!op.ok()) return op.Invalid();
  Shape dims;
  auto next = from.begin();
  for (int axis = 0; axis < rank; ++axis)
    dims.push_back(absl::c_binary_search(added, axis) ? 1 : *next++);
  return Reshape(x, dims);
}

Tensor Transpose(const Operand& x, const std::vector<int>& permutation) {
  OpScope op("Transpose", {x});
  if (!op.ok()) return op.Invalid();
  const Tensor& source = *x.tensor();
  const Shape from = source.shape();
  if (permutation.size() != from.size()) {
    return op.Fail(
        absl::StrCat("the permutation has ", permutation.size(), " axes, not ", from.size()));
  }
  ir::View view{.starts = Dims(from.size())};
  Shape dims;
  for (const int axis : compose::ResolveAxisList(op, permutation, source.rank())) {
    view.axes.push_back({.source = axis});
    dims.push_back(from[axis]);
  }
  return op.Add(std::move(view), source.dtype(), dims, {source});
}

Tensor Transpose(const Operand& x) {
  std::vector<int> permutation = AxesInOrder(x.tensor() != nullptr ? x.tensor()->rank() : 0);
  absl::c_reverse(permutation);
  return Transpose(x, permutation);
}

Tensor SwapAxes(const Operand& x, int a, int b) {
  OpScope op("SwapAxes", {x});
  if (!op.ok()) return op.Invalid();
  const int rank = x.tensor()->rank();
  a = ResolveAxis(op, a, rank);
  b = ResolveAxis(op, b, rank);
  if (!op.ok()) return op.Invalid();
  std::vector<int> permutation = AxesInOrder(rank);
  std::swap(permutation[a], permutation[b]);
  return Transpose(x, permutation);
}

Tensor BroadcastTo(const Operand& x, const Shape& shape) {
  OpScope op("BroadcastTo", {x});
  return op.ok() ? AddBroadcast(op, *x.tensor(), shape) : op.Invalid();
}

Tensor Tile(const Operand& x, const Shape& repeats) {
  OpScope op("Tile", {x});
  if (!op.ok()) return op.Invalid();
  Shape dims = x.tensor()->shape();
  if (repeats.size() != dims.size() ||
      absl::c_any_of(repeats, [](const Dim& n) { return n.max() < 0; })) {
    return op.Fail(absl::StrCat(repeats, " is not a count for each axis"));
  }
  // A broadcast axis in front of each repeated one, and then the pairs merge.
  op.UseHeadroom();
  ir::View view{.starts = Dims(dims.size())};
  Shape paired;
  for (int axis = 0; axis < std::ssize(dims); ++axis) {
    if (repeats[axis] != 1) {
      view.axes.emplace_back();
      paired.push_back(repeats[axis]);
    }
    view.axes.push_back({.source = axis});
    paired.push_back(dims[axis]);
  }
  const Tensor copies = op.Add(std::move(view), x.tensor()->dtype(), paired, {*x.tensor()});
  if (!op.ok()) return op.Invalid();
  for (size_t axis = 0; axis < dims.size(); ++axis) dims[axis] = dims[axis] * repeats[axis];
  return op.Finish(Reshape(copies, dims));
}

Tensor Slice(const Operand& x, const std::vector<SliceRange>& ranges) {
  OpScope op("Slice", {x});
  if (!op.ok()) return op.Invalid();
  const Tensor& source = *x.tensor();
  Shape dims = source.shape();
  if (ranges.size() > dims.size()) {
    return op.Fail(absl::StrCat(ranges.size(), " ranges are too many for rank ", dims.size()));
  }
  ir::View view;
  Shape starts;
  for (int axis = 0; axis < std::ssize(dims); ++axis) {
    const SliceRange range = axis < std::ssize(ranges) ? ranges[axis] : SliceRange{};
    if (range.step == 0) return op.Fail(absl::StrCat("the step on axis ", axis, " is 0"));
    const Progression picked = Resolve(range, dims[axis]);
    view.axes.push_back({.source = axis, .step = picked.step});
    starts.push_back(picked.first);
    dims[axis] = picked.count;
  }
  return op.Add(std::move(view), source.dtype(), dims, {source}, starts);
}

Tensor Slice(const Operand& x, int axis, const SliceRange& range) {
  OpScope op("Slice", {x});
  if (!op.ok()) return op.Invalid();
  std::vector<SliceRange> ranges(ResolveAxis(op, axis, x.tensor()->rank()));
  ranges.push_back(range);
  return Slice(x, ranges);
}

Tensor Flip(const Operand& x, const Axes& axes) {
  OpScope op("Flip", {x});
  if (!op.ok()) return op.Invalid();
  std::vector<SliceRange> ranges(x.tensor()->rank());
  for (const int axis : ResolveAxes(op, axes, x.tensor()->rank())) ranges[axis].step = -1;
  return Slice(x, ranges);
}

std::vector<Tensor> Split(const Operand& x, int axis, const Shape& sizes) {
  OpScope op("Split", {x});
  op.CountMoreOps(std::max<int64_t>(std::ssize(sizes) - 1, 0));
  if (op.ok()) axis = ResolveAxis(op, axis, x.tensor()->rank());
  const Dim dim = op.ok() ? x.tensor()->shape()[axis] : 0;
  Dim total = 0;
  for (const Dim& size : sizes) {
    op.RequireAtMost(0, size, "sizes ", sizes, " do not add up to ", dim);
    total = total + size;
  }
  if (!op.RequireEqual(total, dim, "sizes ", sizes, " do not add up to ", dim)) {
    return {sizes.size(), op.Invalid()};
  }
  std::vector<Tensor> parts;
  Dim start = 0;
  for (const Dim& size : sizes) {
    parts.push_back(AddNarrow(op, *x.tensor(), axis, start, size));
    start = start + size;
  }
  return parts;
}

std::vector<Tensor> SplitEvenly(const Operand& x, int axis, int count) {
  OpScope op("SplitEvenly", {x});
  if (count < 1 || count > ir::kMaxOps) {
    return {op.Fail(absl::StrCat("the count of parts, ", count, ", is outside [1, 10^6]"))};
  }
  if (op.ok()) axis = ResolveAxis(op, axis, x.tensor()->rank());
  const Dim dim = op.ok() ? x.tensor()->shape()[axis] : 0;
  op.RequireEqual(dim % count, 0, dim, " does not divide into ", count, " equal parts");
  return Split(x, axis, Shape(count, dim / count));
}

}  // namespace fusegraph
