#ifndef FUSEGRAPH_OPS_INTERNAL_COORDINATES_H_
#define FUSEGRAPH_OPS_INTERNAL_COORDINATES_H_

// Coordinates, and moves that work on any shape.

#include <initializer_list>
#include <optional>
#include <string_view>
#include <variant>

#include "absl/types/span.h"
#include "fusegraph/graph/ir/op_scope.h"
#include "fusegraph/graph/ir/shape.h"

namespace fusegraph::compose {

// 0, 1, ..., count - 1. By default in the narrower of i32 and i64 that holds them.
Tensor Coordinates(ir::OpScope& op, const Dim& count, std::optional<DType> dtype = std::nullopt);

// `x` with axes of size 1 around it, so that its first is `axis` of `rank`.
Tensor Along(const Tensor& x, int axis, int rank);

Tensor MoveAxis(const Tensor& x, int from, int to);

// Each element `times` over, along `axis`.
Tensor Repeat(ir::OpScope& op, const Tensor& x, int axis, const Dim& times);

// Axes `begin` up to `end` of a shape, and several shapes as one.
Shape Part(const Shape& shape, int begin, int end = ir::kMaxInnerRank);
Shape Joined(std::initializer_list<Shape> parts);

// For an axis of a gather's source: the result's axis that it follows, or its indices.
using Lookup = std::variant<int, Tensor>;

// The gather of `shape`, to which the indices broadcast. They are clamped.
Tensor Take(ir::OpScope& op, const Tensor& x, absl::Span<const Lookup> axes, const Shape& shape);

// What a tensor with one element is known to be: a constant, or `GraphBuilder::ValueOf` a dim.
std::optional<Dim> DimOf(ir::OpScope& op, const Tensor& x);

// Integer `indices` in a dtype that holds both them and `size`.
Tensor Widen(ir::OpScope& op, const Tensor& indices, const Dim& size);

// `indices` into an axis of `size`, counted from its front. With `check`, they must be in range.
Tensor FromFront(ir::OpScope& op, Tensor indices, const Dim& size, bool check);

// `operand`, which must be a tensor of floats.
Tensor RequireFloats(ir::OpScope& op, const Operand& operand, std::string_view role);

}  // namespace fusegraph::compose

#endif  // FUSEGRAPH_OPS_INTERNAL_COORDINATES_H_
