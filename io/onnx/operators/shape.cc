// Operators that read a shape, make a tensor of one, or give a tensor another.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "absl/numeric/int128.h"
#include "fusegraph/graph/ir/polynomial.h"
#include "fusegraph/graph/ir/primitives.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/io/onnx/call.h"
#include "fusegraph/io/onnx/operator.h"
#include "fusegraph/ops/internal/arguments.h"
#include "fusegraph/ops/ops.h"

namespace fusegraph::onnx_import {
namespace {

Tensor ImportShape(Call& call) {
  const Shape shape = call[0].shape();
  const int64_t rank = std::ssize(shape);
  const auto place = [&](int64_t at) {
    return std::clamp<int64_t>(at < 0 ? at + rank : at, 0, rank);
  };
  const int64_t start = place(call.Int("start").value_or(0));
  const int64_t count = std::max<int64_t>(place(call.Int("end").value_or(rank)) - start, 0);
  const Shape part(shape.begin() + start, shape.begin() + start + count);
  if (const std::optional<Dims> dims = part.known()) {
    return call.builder().Constant(*Array::From<int64_t>({count}, *dims));
  }
  std::vector<Tensor> sizes;
  for (const Dim& dim : part) sizes.push_back(call.builder().ValueOf(dim));
  return Stack(sizes, 0);
}

Tensor ImportSize(Call& call) { return call.builder().ValueOf(call[0].shape().num_elements()); }

Tensor ImportConstantOfShape(Call& call) {
  const Shape dims = *call.Sizes(0);
  const std::optional<Tensor> value = call.OptionalInput(1);
  return call.builder().Full(value ? value->dtype() : DType::kF32, dims,
                             call.StaticScalar(1).value_or(0));
}

// ceil((limit - start) / delta), within [0, one more than any tensor holds].
int64_t LengthOfRange(Scalar start, Scalar limit, Scalar delta) {
  constexpr int64_t kTooLong = ir::kMaxElements + 1;
  if (!delta.is_integer()) {
    const Scalar length = std::ceil((limit.ToDouble() - start.ToDouble()) / delta.ToDouble());
    return std::clamp<int64_t>(length.ToInt64(), 0, kTooLong);
  }
  const absl::int128 step = delta.ToInt64();
  const absl::int128 distance = absl::int128(limit.ToInt64()) - start.ToInt64();
  const absl::int128 length = (distance + step - (step > 0 ? 1 : -1)) / step;
  return static_cast<int64_t>(std::clamp<absl::int128>(length, 0, kTooLong));
}

// One whose ends depend on named dims.
Tensor RangeOfSizes(Call& call) {
  const DType dtype = call[0].dtype();
  const Scalar delta = *call.StaticScalar(2);
  const int64_t step = delta.ToInt64();
  if (step == 0 || ir::Real(step) != delta.ToDouble())
    return call.Fail("the step must be an integer, and not 0");
  const Dim start = call.WholeNumber(0);
  const Dim distance = call.WholeNumber(1) - start;
  const Dim length = Dim::Max(-(-distance / step), 0);
  Tensor range =
      Cast(call.op().Add(ir::Iota{0}, compose::IndexDType(length), {length}), ir::Widened(dtype));
  if (step != 1) range = range * delta;
  if (start != 0) range = range + SizeOperand(call.op(), start, range.dtype());
  return Cast(range, dtype);
}

Tensor ImportRange(Call& call) {
  call.Ignore("stash_type");  // 16-bit floats always count in f32.
  const DType dtype = call[0].dtype();
  if (call[1].dtype() != dtype || call[2].dtype() != dtype) return call.Fail("the dtypes differ");
  const auto is_known = [&](int i) { return call.IsStatic(i) || call.HasNamedDims(i); };
  if (!is_known(0) || !is_known(1) || !call.IsStatic(2)) return Range(call[0], call[1], call[2]);
  if (call.HasNamedDims(0) || call.HasNamedDims(1)) return RangeOfSizes(call);
  const Scalar start = *call.StaticScalar(0);
  const Scalar limit = *call.StaticScalar(1);
  const Scalar delta = *call.StaticScalar(2);
  if (delta.ToDouble() == 0) return call.Fail("the step is 0");
  const int64_t length = LengthOfRange(start, limit, delta);
  Tensor range =
      Cast(call.op().Add(ir::Iota{0}, compose::IndexDType(length), {length}), ir::Widened(dtype));
  if (delta.ToDouble() != 1) range = range * delta;
  if (start.ToDouble() != 0) range = range + start;
  return Cast(range, dtype);
}

Tensor ImportIdentity(Call& call) {
  call.Give(0, call.DatumAt(0));
  return {};
}

// Reshape's target, with what any 0 and -1 in it stand for.
Tensor ResolvedTarget(Call& call, bool allows_zero) {
  const Shape from = call[0].shape();
  Tensor target = Reshape(Cast(call[1], DType::kI64), {-1});
  std::vector<Tensor> copied;
  for (size_t axis = 0; call.ok() && !allows_zero && std::cmp_less(axis, target.num_elements());
       ++axis) {
    copied.push_back(call.builder().ValueOf(axis < from.size() ? from[axis] : 0));
  }
  if (!copied.empty()) target = Where(Equal(target, 0), Stack(copied, 0), target);
  return Where(Equal(target, -1), call.builder().ValueOf(from.num_elements()) / -Prod(target),
               target);
}

Tensor ImportReshape(Call& call) {
  const Shape from = call[0].shape();
  const bool allows_zero = call.Flag("allowzero");
  const auto is_dim = [](const auto& size) { return std::holds_alternative<Dim>(size); };
  const bool is_known = std::ranges::all_of(call.PartialSizes(1), is_dim);
  Shape dims = *call.Sizes(
      1, std::nullopt, is_known ? std::nullopt : std::optional(ResolvedTarget(call, allows_zero)));
  if (allows_zero) return Reshape(call[0], dims);
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] != 0) continue;
    if (axis >= from.size()) return call.Fail("the 0 on axis ", axis, " has no dim to copy");
    dims[axis] = from[axis];
  }
  return Reshape(call[0], dims);
}

Tensor ImportFlatten(Call& call) {
  const Shape dims = call[0].shape();
  int64_t axis = call.Int("axis").value_or(1);
  if (axis != std::ssize(dims)) axis = call.Axis(axis, call[0].rank());
  const auto cut = dims.begin() + axis;
  return Reshape(call[0],
                 {Shape(dims.begin(), cut).num_elements(), Shape(cut, dims.end()).num_elements()});
}

Tensor ImportSqueeze(Call& call) {
  const Dims axes = call.IntsOrStaticInts("axes", 1).value_or(Dims{});
  return Squeeze(call[0], axes.empty() ? Axes::All() : call.AxisSet(axes, call[0].rank()));
}

Tensor ImportUnsqueeze(Call& call) {
  const std::optional<Dims> axes = call.IntsOrStaticInts("axes", 1);
  if (!axes) return call.Fail("the axes are missing");
  if (axes->size() > ir::kMaxRank) return call.Fail(axes->size(), " new axes are too many");
  return Unsqueeze(call[0], call.AxisList(*axes, call[0].rank() + static_cast<int>(axes->size())));
}

Tensor ImportExpand(Call& call) {
  const Shape shape = *call.Sizes(1);
  if (!call.op().CheckShape(call[0].dtype(), shape)) return {};
  return BroadcastTo(call[0],
                     BroadcastShapes(call.op(), call[0].shape(), shape,
                                     absl::StrCat("the operand does not broadcast with ", shape)));
}

Tensor ImportEyeLike(Call& call) {
  if (call[0].rank() != 2) return call.Fail("the operand must be a matrix");
  const std::optional<int64_t> type = call.Int("dtype");
  const Tensor diagonals = GenIndex(call[0], 1, {.output_dtype = DType::kI64}) -
                           GenIndex(call[0], 0, {.output_dtype = DType::kI64});
  return Cast(Equal(diagonals, call.Int("k").value_or(0)),
              type ? call.DTypeOf(*type) : call[0].dtype());
}

constexpr Operator kShapeOperators[] = {
    {.type = "ConstantOfShape", .declare = ImportConstantOfShape, .static_inputs = {0}},
    {.type = "Expand",
     .declare = ImportExpand,
     .role = Role::kMovement,
     .inputs = {2},
     .static_inputs = {1}},
    {.type = "EyeLike", .declare = ImportEyeLike, .role = Role::kExact, .unread_inputs = {0}},
    {.type = "Flatten", .declare = ImportFlatten, .role = Role::kMovement},
    {.type = "Identity", .declare = ImportIdentity, .role = Role::kMovement},
    {.type = "Range", .declare = ImportRange, .inputs = {3}, .static_inputs = {0, 1, 2}},
    {.type = "Reshape",
     .declare = ImportReshape,
     .role = Role::kMovement,
     .inputs = {2},
     .static_inputs = {1}},
    {.type = "Shape", .declare = ImportShape, .role = Role::kMovement, .unread_inputs = {0}},
    {.type = "Size", .declare = ImportSize, .role = Role::kMovement, .unread_inputs = {0}},
    {.type = "Squeeze",
     .declare = ImportSqueeze,
     .role = Role::kMovement,
     .inputs = {1, 2},
     .static_inputs = {1}},
    {.type = "Unsqueeze",
     .declare = ImportUnsqueeze,
     .role = Role::kMovement,
     .inputs = {1, 2},
     .static_inputs = {1}},
};

}  // namespace

absl::Span<const Operator> ShapeOperators() { return kShapeOperators; }

}  // namespace fusegraph::onnx_import
