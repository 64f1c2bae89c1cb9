// Operators on sequences and optionals, which exist only at import.

#include <cstdint>
#include <utility>
#include <vector>

#include "fusegraph/graph/ir/polynomial.h"
#include "fusegraph/io/onnx/call.h"
#include "fusegraph/io/onnx/operator.h"
#include "fusegraph/io/onnx/operators/sequences.h"
#include "fusegraph/ops/internal/coordinates.h"
#include "fusegraph/ops/ops.h"

namespace fusegraph::onnx_import {
namespace {

using enum Datum::Kind;

Datum SequenceOf(Call& call) {
  Datum sequence = call.DatumAt(0);
  if (!sequence.is_sequence()) call.Fail("input 0 must be a sequence");
  return sequence;
}

Tensor Giving(Call& call, const Datum& datum) {
  call.Give(0, datum);
  return {};
}

// Input `i` as a place in `list`, which may be `beyond` its last. By default it is as late as can
// be.
std::vector<Tensor>::iterator PlaceIn(Call& call, int i, std::vector<Tensor>& list, int beyond) {
  const int64_t size = std::ssize(list);
  const int64_t place = call.StaticScalar(i).value_or(size - 1 + beyond).ToInt64();
  if (place < -size || place >= size + beyond)
    call.Fail("position ", place, " is out of range for ", size, " tensors");
  return list.begin() + (!call.ok() ? 0 : place < 0 ? place + size : place);
}

Tensor ImportSequenceEmpty(Call& call) {
  call.Ignore("dtype");
  return Giving(call, Datum(std::vector<Tensor>()));
}

Tensor ImportSequenceConstruct(Call& call) { return Giving(call, Datum(call.AllInputs())); }

Tensor ImportSequenceLength(Call& call) {
  const Datum sequence = SequenceOf(call);
  return call.builder().ValueOf(sequence.kind == kStack ? sequence.tensor.shape()[0]
                                                        : sequence.list.size());
}

Tensor ImportSequenceAt(Call& call) {
  Datum sequence = SequenceOf(call);
  if (sequence.kind == kStack || !call.IsStatic(1))
    return Gather(AsStack(call, sequence), *call.ScalarInput(1));
  const auto place = PlaceIn(call, 1, sequence.list, 0);
  return call.ok() ? *place : Tensor();
}

Tensor ImportSequenceInsert(Call& call) {
  const Datum sequence = SequenceOf(call);
  if (sequence.kind == kStack && !call.OptionalInput(2))
    return Giving(call, {Concat({sequence.tensor, Unsqueeze(call[1], {0})}, 0), kStack});
  std::vector<Tensor> list = AsList(call, sequence);
  list.insert(PlaceIn(call, 2, list, 1), call[1]);
  return Giving(call, Datum(std::move(list)));
}

Tensor ImportSequenceErase(Call& call) {
  std::vector<Tensor> list = AsList(call, SequenceOf(call));
  const auto place = PlaceIn(call, 1, list, 0);
  if (call.ok()) list.erase(place);
  return Giving(call, Datum(std::move(list)));
}

Tensor ImportSplitToSequence(Call& call) {
  const int axis = call.Axis(call.Int("axis").value_or(0), call[0].rank());
  const bool keeps_axis = call.Flag("keepdims", true);
  if (!call.ok()) return {};
  if (!call.OptionalInput(1)) {
    const Tensor stack = compose::MoveAxis(call[0], axis, 0);
    return Giving(call, {keeps_axis ? Unsqueeze(stack, {axis + 1}) : stack, kStack});
  }
  const Dim whole = call[0].shape()[axis];
  Shape sizes = *call.Sizes(1, whole);
  if (call[1].rank() == 0 && call.ok()) {
    const Dim each = sizes[0];
    call.op().RequireAtMost(1, each, "the size must be positive");
    if (!ir::CeilDiv(whole, each).known()) {
      call.op().RequireEqual(whole % each, 0, "parts whose count is not known must be of one size");
      Shape parted = call[0].shape();
      parted[axis] = each;
      parted.insert(parted.begin() + axis, whole / each);
      return Giving(call, {compose::MoveAxis(Reshape(call[0], parted), axis, 0), kStack});
    }
    const int64_t count = ir::CeilDiv(whole, each).max();
    if (!call.op().CountMoreOps(count)) return {};
    sizes.assign(count, each);
    if (count > 0) sizes.back() = whole - each * (count - 1);
  }
  return Giving(call, Datum(Split(call[0], axis, sizes)));
}

Tensor ImportConcatFromSequence(Call& call) {
  const Datum sequence = SequenceOf(call);
  const bool adds_axis = call.Flag("new_axis");
  if (sequence.kind != kStack && sequence.list.empty()) return call.Fail("the sequence is empty");
  const int rank = sequence.kind == kStack ? sequence.tensor.rank() - 1 : sequence.list[0].rank();
  const int axis = call.Axis(call.RequiredInt("axis"), rank + adds_axis);
  if (sequence.kind == kList)
    return adds_axis ? Stack(sequence.list, axis) : Concat(sequence.list, axis);
  Tensor moved = compose::MoveAxis(sequence.tensor, 0, axis);
  if (adds_axis || !call.ok()) return moved;
  const Shape shape = moved.shape();
  return Reshape(moved, compose::Joined({compose::Part(shape, 0, axis),
                                         {shape[axis] * shape[axis + 1]},
                                         compose::Part(shape, axis + 2)}));
}

Tensor ImportOptional(Call& call) {
  call.Ignore("type");
  return Giving(call, call.DatumAt(0));
}

Tensor ImportOptionalHasElement(Call& call) {
  return call.builder().Full(DType::kBool, {}, call.DatumAt(0).kind != kNothing);
}

Tensor ImportOptionalGetElement(Call& call) {
  return call.DatumAt(0).kind == kNothing ? call.Fail("the optional is empty")
                                          : Giving(call, call.DatumAt(0));
}

constexpr Operator kSequenceOperators[] = {
    {.type = "ConcatFromSequence", .declare = ImportConcatFromSequence, .role = Role::kStructure},
    {.type = "Optional", .declare = ImportOptional, .role = Role::kStructure, .inputs = {0, 1}},
    {.type = "OptionalGetElement", .declare = ImportOptionalGetElement, .role = Role::kStructure},
    {.type = "OptionalHasElement",
     .declare = ImportOptionalHasElement,
     .role = Role::kStructure,
     .inputs = {0, 1},
     .unread_inputs = {0}},
    {.type = "SequenceAt", .declare = ImportSequenceAt, .role = Role::kStructure, .inputs = {2}},
    {.type = "SequenceConstruct",
     .declare = ImportSequenceConstruct,
     .role = Role::kStructure,
     .inputs = {1, kAny}},
    {.type = "SequenceEmpty",
     .declare = ImportSequenceEmpty,
     .role = Role::kStructure,
     .inputs = {0}},
    {.type = "SequenceErase",
     .declare = ImportSequenceErase,
     .role = Role::kStructure,
     .inputs = {1, 2},
     .static_inputs = {1}},
    {.type = "SequenceInsert",
     .declare = ImportSequenceInsert,
     .role = Role::kStructure,
     .inputs = {2, 3},
     .static_inputs = {2}},
    {.type = "SequenceLength",
     .declare = ImportSequenceLength,
     .role = Role::kStructure,
     .unread_inputs = {0}},
    {.type = "SplitToSequence",
     .declare = ImportSplitToSequence,
     .role = Role::kStructure,
     .inputs = {1, 2},
     .static_inputs = {1}},
};

}  // namespace

Tensor AsStack(Call& call, const Datum& sequence) {
  if (sequence.kind == kStack) return sequence.tensor;
  if (sequence.list.empty())
    return call.Fail("an empty sequence or optional has no shape to go by");
  return Stack(sequence.list, 0);
}

std::vector<Tensor> AsList(Call& call, const Datum& sequence) {
  if (sequence.kind != kStack || !call.ok()) return sequence.list;
  const int64_t count = call.op().RequireKnown(sequence.tensor.shape()[0], "the sequence's length");
  std::vector<Tensor> list;
  for (int64_t i = 0; i < count && call.op().CountMoreOps(1); ++i)
    list.push_back(Gather(sequence.tensor, i));
  return list;
}

absl::Span<const Operator> SequenceOperators() { return kSequenceOperators; }

}  // namespace fusegraph::onnx_import
