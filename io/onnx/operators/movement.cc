// Operators that reorder, pick, join or repeat elements.

#include <algorithm>
#include <string>
#include <tuple>
#include <utility>
#include <variant>
#include <vector>

#include "fusegraph/graph/ir/polynomial.h"
#include "fusegraph/graph/ir/primitives.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/io/onnx/call.h"
#include "fusegraph/io/onnx/messages.h"
#include "fusegraph/io/onnx/operator.h"
#include "fusegraph/ops/internal/coordinates.h"
#include "fusegraph/ops/ops.h"

namespace fusegraph::onnx_import {
namespace {

int AxisOfFirstInput(Call& call) { return call.Axis(call.Int("axis").value_or(0), call[0].rank()); }

Tensor ImportTranspose(Call& call) {
  const std::optional<Dims> order = call.Ints("perm");
  return order ? Transpose(call[0], call.AxisList(*order, call[0].rank())) : Transpose(call[0]);
}

Tensor ImportTile(Call& call) { return Tile(call[0], *call.Sizes(1)); }

Tensor ImportConcat(Call& call) {
  const int axis = call.Axis(call.RequiredInt("axis"), call[0].rank());
  return call.num_inputs() == 2 && call.CacheOf(0) ? call.Extended(0, call[1], axis)
                                                   : Concat(call.AllInputs(), axis);
}

using Bound = std::variant<Dim, SizeEvaluator::Unknown>;

// Entry `i` of a Slice whose start or end depends on data. The axis bounds its length.
Tensor SliceAtRunTime(Call& call, const Tensor& x, int axis, size_t i, const Bound& start,
                      const Bound& stop, int64_t step) {
  if (step == 0) return call.Fail("the step is 0");
  step = std::clamp(step, -ir::kMaxElements, ir::kMaxElements);
  const Dim size = x.shape()[axis];
  const Tensor length = call.builder().ValueOf(size);
  const auto place = [&](int input, int least) {
    const Tensor given = Cast(Gather(Reshape(call[input], {-1}), i), DType::kI64);
    return Minimum(Maximum(Where(Less(given, 0), given + length, given), least),
                   step > 0 ? length : length - 1);
  };
  const Tensor first = place(1, 0);
  const Tensor distance = place(2, step > 0 ? 0 : -1) - first;

  Dim most = size;
  const auto* from = std::get_if<SizeEvaluator::Unknown>(&start);
  const auto* to = std::get_if<SizeEvaluator::Unknown>(&stop);
  if (from != nullptr && to != nullptr && from->node == to->node && from->index == to->index &&
      (to->offset > from->offset) == (step > 0)) {
    most = Dim::Min(most, std::abs(to->offset - from->offset));
  }
  const Dim count = AddDataDim(call.op(), (distance + (step > 0 ? step - 1 : step + 1)) / step,
                               ir::CeilDiv(most, std::abs(step)));
  return Gather(x, first + compose::Coordinates(call.op(), count, DType::kI64) * step, axis,
                {.clamp = true});
}

Tensor ImportSlice(Call& call) {
  const Shape dims = call[0].shape();
  const std::vector<Bound> starts = call.PartialSizes(1);
  const std::vector<Bound> stops = call.PartialSizes(2);
  const std::optional<Dims> listed = call.StaticInts(3);
  const Dims steps = call.StaticInts(4).value_or(Dims(starts.size(), 1));
  if (starts.size() > dims.size()) return call.Fail("there are more starts than axes");
  const std::vector<int> axes = listed ? call.AxisList(*listed, call[0].rank())
                                       : AxesFrom(0, static_cast<int>(starts.size()));
  if (starts.size() != axes.size() || stops.size() != axes.size() || steps.size() != axes.size()) {
    return call.Fail("the starts, ends, axes and steps differ in length");
  }
  Tensor x = call[0];
  std::vector<SliceRange> ranges(dims.size());
  for (size_t i = 0; i < axes.size() && call.ok(); ++i) {
    const Dim* start = std::get_if<Dim>(&starts[i]);
    const Dim* stop = std::get_if<Dim>(&stops[i]);
    if (start == nullptr || stop == nullptr) {
      x = SliceAtRunTime(call, x, axes[i], i, starts[i], stops[i], steps[i]);
      continue;
    }
    // Unlike Python, ONNX moves a start before the axis onto its first element even for a step
    // back.
    ranges[axes[i]] = {steps[i] < 0 ? Dim::Max(*start, -dims[axes[i]]) : *start, *stop, steps[i]};
  }
  return Slice(x, ranges);
}

Tensor ImportSplit(Call& call) {
  const int axis = AxisOfFirstInput(call);
  const int count = call.num_outputs();
  std::optional<Shape> sizes = call.OptionalInput(1) && call.ok()
                                   ? call.Sizes(1, call[0].shape()[axis])
                                   : call.Ints("split");
  if (call.Int("num_outputs").value_or(count) != count) {
    return call.Fail("num_outputs is not the count of outputs, ", count);
  }
  if (!call.ok()) return {};
  if (!sizes || sizes->empty()) {
    const Dim whole = call[0].shape()[axis];
    if (call.opset() < 18)
      call.op().RequireEqual(whole % count, 0, whole, " does not divide into ", count,
                             " equal parts");
    const Dim each = call.opset() < 18 ? whole / count : ir::CeilDiv(whole, count);
    const auto end_of = [&](int parts) {
      return call.opset() < 18 ? each * parts : Dim::Min(each * parts, whole);
    };
    sizes.emplace();
    for (int i = 0; i < count; ++i) sizes->push_back(end_of(i + 1) - end_of(i));
  }
  if (std::ssize(*sizes) != count) {
    return call.Fail("there are ", sizes->size(), " sizes for ", count, " outputs");
  }
  const std::vector<Tensor> parts = Split(call[0], axis, *sizes);
  for (int i = 1; i < count; ++i) call.Give(i, parts[i]);
  return parts.front();
}

// ONNX lets one end crop past the last element, into the padding that the other end adds.
void CropWithin(const Dim& size, Dim& before, Dim& after) {
  for (const auto& [crop, margin] : {std::tie(before, after), std::tie(after, before)}) {
    const Dim excess = -(crop + size);
    if (excess.min() <= 0 || !ir::DimAlgebra::IsAtMost(excess, margin)) continue;
    margin = margin - excess;
    crop = -size;
  }
}

Tensor ImportPad(Call& call) {
  const int rank = call[0].rank();
  const Shape pads = *call.Sizes(1);
  const std::optional<Dims> listed = call.StaticInts(3);
  const std::vector<int> axes = listed ? call.AxisList(*listed, rank) : AxesFrom(0, rank);
  if (pads.size() != 2 * axes.size()) {
    return call.Fail("there are ", pads.size(), " pads for ", axes.size(), " axes");
  }
  Shape before(rank);
  Shape after(rank);
  for (size_t i = 0; i < axes.size(); ++i) {
    before[axes[i]] = pads[i];
    after[axes[i]] = pads[axes.size() + i];
    CropWithin(call[0].shape()[axes[i]], before[axes[i]], after[axes[i]]);
  }
  PadOptions options{.mode = call.Choice<PadMode>("mode", {{"constant", PadMode::kConstant},
                                                           {"edge", PadMode::kEdge},
                                                           {"reflect", PadMode::kReflect},
                                                           {"wrap", PadMode::kWrap}})};
  if (options.mode == PadMode::kConstant && call.OptionalInput(2)) {
    const Tensor value = *call.ScalarInput(2);
    // Before opset 11 it was a float attribute.
    options.value = call.opset() < 11 ? Cast(value, call[0].dtype()) : value;
  }
  return PadBy(call[0], before, after, options);
}

Tensor ImportGather(Call& call) {
  const int axis = AxisOfFirstInput(call);
  const GatherOptions options{.clamp = call.clamp_indices()};
  const std::optional<Scalar> index = call.LiteralInput(1);
  if (!index || !index->is_integer() || call[1].shape().num_elements() != 1 || !call.ok()) {
    return Gather(call[0], call[1], axis, options);
  }
  // One known index makes a view.
  return Unsqueeze(Gather(call[0], *index, axis, options), AxesFrom(axis, axis + call[1].rank()));
}

Tensor ImportGatherElements(Call& call) {
  return GatherElements(call[0], call[1], AxisOfFirstInput(call), {.clamp = call.clamp_indices()});
}

Tensor ImportGatherND(Call& call) {
  return GatherND(call[0], call[1], call.Axis(call.Int("batch_dims").value_or(0), call[0].rank()),
                  {.clamp = call.clamp_indices()});
}

Tensor ImportTrilu(Call& call) {
  Operand diagonal = 0;
  if (const auto tensor = call.ScalarInput(1)) diagonal = *tensor;
  if (const auto literal = call.LiteralInput(1)) diagonal = *literal;
  return call.Flag("upper", true) ? Triu(call[0], diagonal) : Tril(call[0], diagonal);
}

// The block size of an image, or 0 after an error.
int64_t BlockSize(Call& call) {
  const int64_t size = call.RequiredInt("blocksize");
  if (size < 1 || size > 1 << 20) call.Fail("the block size ", size, " is out of range");
  if (call[0].rank() != 4) call.Fail("the operand must be of rank 4");
  return call.ok() ? size : 0;
}

Tensor ImportDepthToSpace(Call& call) {
  const int64_t b = BlockSize(call);
  const std::string mode = call.String("mode").value_or("DCR");
  if (mode != "DCR" && mode != "CRD") call.Fail("the mode ", Quoted(mode), " is unknown");
  if (!call.ok()) return {};
  const Shape dims = call[0].shape();
  const Dim &n = dims[0], &h = dims[2], &w = dims[3];
  const Dim c = dims[1] / (b * b);
  call.op().RequireEqual(dims[1] % (b * b), 0, "the channels do not divide into blocks of ", b * b);
  const Tensor blocks = mode == "DCR"
                            ? Transpose(Reshape(call[0], {n, b, b, c, h, w}), {0, 3, 4, 1, 5, 2})
                            : Transpose(Reshape(call[0], {n, c, b, b, h, w}), {0, 1, 4, 2, 5, 3});
  return call.ok() ? Reshape(blocks, {n, c, h * b, w * b}) : blocks;
}

Tensor ImportSpaceToDepth(Call& call) {
  const int64_t b = BlockSize(call);
  if (!call.ok()) return {};
  const Shape dims = call[0].shape();
  const Dim &n = dims[0], &c = dims[1];
  const Dim h = dims[2] / b, w = dims[3] / b;
  call.op().RequireShape({dims[2] % b, dims[3] % b}, {0, 0},
                         "the image does not divide into blocks of side ", b);
  const Tensor blocks = Transpose(Reshape(call[0], {n, c, h, b, w, b}), {0, 3, 5, 1, 2, 4});
  return call.ok() ? Reshape(blocks, {n, c * b * b, h, w}) : blocks;
}

Tensor ImportReverseSequence(Call& call) {
  const int rank = call[0].rank();
  const int batch = call.Axis(call.Int("batch_axis").value_or(1), rank);
  const int time = call.Axis(call.Int("time_axis").value_or(0), rank);
  if (batch == time || call[1].rank() != 1)
    return call.Fail("it needs two axes, and a vector of lengths");
  const Shape shape = call[0].shape();
  const Tensor lengths = compose::Along(
      Cast(AddBoundsCheck(call.op(), call[1], 0, shape[time], "the length"), DType::kI64), batch,
      rank);
  const Tensor at =
      compose::Along(compose::Coordinates(call.op(), shape[time], DType::kI64), time, rank);
  return GatherElements(call[0], BroadcastTo(Where(Less(at, lengths), lengths - 1 - at, at), shape),
                        time, {.clamp = true});
}

constexpr Operator kMovementOperators[] = {
    {.type = "Concat",
     .declare = ImportConcat,
     .role = Role::kMovement,
     .inputs = {1, kAny},
     .pasts = {{0, 0}}},
    {.type = "DepthToSpace", .declare = ImportDepthToSpace, .role = Role::kMovement},
    {.type = "Gather", .declare = ImportGather, .role = Role::kLookup, .inputs = {2}},
    {.type = "GatherElements",
     .declare = ImportGatherElements,
     .role = Role::kMovement,
     .inputs = {2}},
    {.type = "GatherND", .declare = ImportGatherND, .role = Role::kLookup, .inputs = {2}},
    {.type = "Pad",
     .declare = ImportPad,
     .role = Role::kMovement,
     .inputs = {2, 4},
     .static_inputs = {1, 3}},
    {.type = "ReverseSequence",
     .declare = ImportReverseSequence,
     .role = Role::kMovement,
     .inputs = {2}},
    {.type = "Slice",
     .declare = ImportSlice,
     .role = Role::kMovement,
     .inputs = {3, 5},
     .static_inputs = {1, 2, 3, 4}},
    {.type = "SpaceToDepth", .declare = ImportSpaceToDepth, .role = Role::kMovement},
    {.type = "Split",
     .declare = ImportSplit,
     .role = Role::kMovement,
     .inputs = {1, 2},
     .most_outputs = kAny,
     .static_inputs = {1}},
    {.type = "Tile",
     .declare = ImportTile,
     .role = Role::kMovement,
     .inputs = {2},
     .static_inputs = {1}},
    {.type = "Transpose", .declare = ImportTranspose, .role = Role::kMovement},
    {.type = "Trilu",
     .declare = ImportTrilu,
     .role = Role::kMovement,
     .inputs = {1, 2},
     .since = 14},
};

}  // namespace

absl::Span<const Operator> MovementOperators() { return kMovementOperators; }

}  // namespace fusegraph::onnx_import
