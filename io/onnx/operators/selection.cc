// Operators that sort, scatter or pick by value.

#include <cstdint>
#include <optional>

#include "fusegraph/io/onnx/call.h"
#include "fusegraph/io/onnx/operator.h"
#include "fusegraph/ops/ops.h"

namespace fusegraph::onnx_import {
namespace {

int AxisOf(Call& call, int absent) {
  return call.Axis(call.Int("axis").value_or(absent), call[0].rank());
}

Tensor ImportTopK(Call& call) {
  call.Ignore("sorted");  // They always are.
  const int axis = AxisOf(call, -1);
  if (!call.ok()) return {};
  const Shape k = *call.Sizes(1, call[0].shape()[axis]);
  if (k.size() != 1) return call.Fail("k must have one element");
  const SortResult top = TopK(call[0], k[0], {axis, call.Flag("largest", true)});
  call.Give(1, top.indices);
  return top.values;
}

Tensor ImportNonZero(Call& call) { return NonZero(call[0]); }

Tensor ImportCompress(Call& call) {
  if (const std::optional<int64_t> axis = call.Int("axis"))
    return Compress(call[0], call[1], call.Axis(*axis, call[0].rank()));
  return Compress(Reshape(call[0], {call[0].shape().num_elements()}), call[1]);
}

Tensor ImportUnique(Call& call) {
  const std::optional<int64_t> axis = call.Int("axis");
  const UniqueResult found =
      Unique(call[0], {axis ? std::optional(call.Axis(*axis, call[0].rank())) : std::nullopt,
                       call.Flag("sorted", true)});
  call.Give(1, found.indices);
  call.Give(2, found.inverse);
  call.Give(3, found.counts);
  return found.values;
}

Tensor ImportNonMaxSuppression(Call& call) {
  const auto or_zero = [&](int i) { return call.OptionalInput(i) ? Operand(call[i]) : Operand(0); };
  return NonMaxSuppression(
      call[0], call[1],
      {or_zero(3), call.OptionalInput(4), or_zero(2), call.Flag("center_point_box")});
}

ScatterOptions OptionsOfScatter(Call& call) {
  using enum ScatterMode;
  return {call.Choice<ScatterMode>(
              "reduction",
              {{"none", kReplace}, {"add", kAdd}, {"mul", kMul}, {"min", kMin}, {"max", kMax}}),
          call.clamp_indices()};
}

Tensor ImportScatterElements(Call& call) {
  return ScatterElements(call[0], call[1], call[2], AxisOf(call, 0), OptionsOfScatter(call));
}

Tensor ImportScatterND(Call& call) {
  return ScatterND(call[0], call[1], call[2], OptionsOfScatter(call));
}

Tensor ImportOneHot(Call& call) {
  const int axis = call.Axis(call.Int("axis").value_or(-1), call[0].rank() + 1);
  const Shape depth =
      IsFloat(call[1].dtype()) ? Shape{call.StaticScalar(1)->ToInt64()} : *call.Sizes(1);
  if (depth.size() != 1 || call[2].shape() != Shape{2})
    return call.Fail("it takes one depth and two values");
  const Tensor indices = IsFloat(call[0].dtype()) ? Cast(call[0], DType::kI64) : call[0];
  return Where(OneHot(indices, depth[0], {axis, DType::kBool}), Gather(call[2], 1),
               Gather(call[2], 0));
}

constexpr Operator kSelectionOperators[] = {
    {.type = "Compress",
     .declare = ImportCompress,
     .role = Role::kMovement,
     .inputs = {2},
     .needs_launch = true},
    {.type = "NonMaxSuppression",
     .declare = ImportNonMaxSuppression,
     .role = Role::kExact,
     .inputs = {2, 5},
     .needs_launch = true},
    {.type = "NonZero", .declare = ImportNonZero, .role = Role::kMovement, .needs_launch = true},
    {.type = "OneHot",
     .declare = ImportOneHot,
     .role = Role::kExact,
     .inputs = {3},
     .static_inputs = {1}},
    {.type = "Scatter", .declare = ImportScatterElements, .role = Role::kMovement, .inputs = {3}},
    {.type = "ScatterElements",
     .declare = ImportScatterElements,
     .role = Role::kMovement,
     .inputs = {3}},
    {.type = "ScatterND", .declare = ImportScatterND, .role = Role::kMovement, .inputs = {3}},
    {.type = "TopK",
     .declare = ImportTopK,
     .role = Role::kMovement,
     .inputs = {2},
     .most_outputs = 2,
     .static_inputs = {1},
     .needs_launch = true},
    {.type = "Unique",
     .declare = ImportUnique,
     .role = Role::kMovement,
     .most_outputs = 4,
     .needs_launch = true},
};

}  // namespace

absl::Span<const Operator> SelectionOperators() { return kSelectionOperators; }

}  // namespace fusegraph::onnx_import
