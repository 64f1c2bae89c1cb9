// Operators that resample images.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <vector>

#include "fusegraph/graph/ir/element.h"
#include "fusegraph/graph/ir/primitives.h"
#include "fusegraph/io/onnx/call.h"
#include "fusegraph/io/onnx/operator.h"
#include "fusegraph/io/onnx/operators/windows.h"
#include "fusegraph/ops/internal/coordinates.h"
#include "fusegraph/ops/internal/window.h"
#include "fusegraph/ops/ops.h"

namespace fusegraph::onnx_import {
namespace {

// An input that is there and not empty. Before opset 13, Resize has no other way to leave one out.
bool Has(Call& call, int i) { return call.OptionalInput(i) && call[i].shape().num_elements() != 0; }

// floor(size * scale), with the product in f32 as ONNX Runtime has it. For a named dim the scale is
// taken for the simplest fraction that rounds to it.
Dim Scaled(Call& call, const Dim& size, double scale) {
  constexpr int64_t kFinest = 1 << 12;
  if (!(scale > 0 && scale <= 0x1p30)) call.Fail("the scale ", scale, " is out of range");
  if (!call.ok()) return 1;
  if (size.known())
    return Scalar(std::floor(static_cast<float>(size.max()) * static_cast<float>(scale))).ToInt64();
  for (int64_t bottom = 1; bottom <= kFinest; ++bottom) {
    const double top = std::round(scale * ir::Real(bottom));
    if (static_cast<float>(top / ir::Real(bottom)) == static_cast<float>(scale))
      return size * static_cast<int64_t>(top) / bottom;
  }
  call.Fail("the scale ", scale, " needs the dim ", size, " to have a size");
  return 1;
}

Tensor ResizeByScales(Call& call, int input, const std::vector<int>& axes, ResizeOptions options) {
  Shape shape = call[0].shape();
  if (call[input].shape() != Shape{axes.size()})
    return call.Fail("there must be ", axes.size(), " scales");
  const std::vector<double> scales = *call.StaticFloats(input);
  options.scales.assign(shape.size(), 0);
  for (size_t i = 0; i < axes.size() && call.ok(); ++i) {
    options.scales[axes[i]] = scales[i];
    shape[axes[i]] = Scaled(call, shape[axes[i]], scales[i]);
  }
  return Resize(call[0], shape, options);
}

Tensor ResizeToSizes(Call& call, const std::vector<int>& axes, int fit, ResizeOptions options) {
  Shape shape = call[0].shape();
  const Shape sizes = *call.Sizes(3);
  if (sizes.size() != axes.size()) return call.Fail("there must be ", axes.size(), " sizes");
  std::vector<float> ratios;
  for (size_t i = 0; i < axes.size(); ++i) {
    if (fit == 0) {
      shape[axes[i]] = sizes[i];
      continue;
    }
    const auto known = [&](const Dim& dim) {
      return static_cast<float>(call.op().RequireKnown(dim, "to keep the aspect ratio, a size"));
    };
    ratios.push_back(known(sizes[i]) / std::max(known(shape[axes[i]]), 1.0f));
  }
  if (ratios.empty() || !call.ok()) return Resize(call[0], shape, options);
  const float scale = fit < 0 ? std::ranges::min(ratios) : std::ranges::max(ratios);
  options.scales.assign(shape.size(), 0);
  for (const int axis : axes) {
    options.scales[axis] = scale;
    shape[axis] = Scalar(std::round(scale * static_cast<float>(shape[axis].max()))).ToInt64();
  }
  return Resize(call[0], shape, options);
}

// The region for all axes, from the starts and then the ends along `axes`.
Tensor RegionOf(Call& call, const std::vector<int>& axes) {
  if (!Has(call, 1)) return call.Fail("tf_crop_and_resize needs a region");
  const Tensor given = Reshape(call[1], {2, axes.size()});
  std::vector<Tensor> columns(call[0].rank(), compose::Coordinates(call.op(), 2, given.dtype()));
  for (size_t i = 0; i < axes.size(); ++i) columns[axes[i]] = Gather(given, i, 1);
  return Stack(columns, 1);
}

Tensor ImportUpsample(Call& call) {
  using enum Interpolation;
  const ResizeOptions options{
      .mode = call.Choice<Interpolation>(
          "mode", {{"nearest", kNearest}, {"linear", kLinear}, {"bilinear", kLinear}}),
      .alignment = Alignment::kAsymmetric,
      .rounding = Rounding::kDown};
  return ResizeByScales(call, 1, AxesFrom(0, call[0].rank()), options);
}

Tensor ImportResize(Call& call) {
  if (call.opset() < 11)
    return call.OptionalInput(1) ? ImportUpsample(call) : call.Fail("it needs scales");
  using enum Alignment;
  const std::optional<Dims> listed = call.Ints("axes");
  const std::vector<int> axes =
      listed ? call.AxisList(*listed, call[0].rank()) : AxesFrom(0, call[0].rank());
  const auto alignment = call.Choice<std::optional<Alignment>>(
      "coordinate_transformation_mode", {{"half_pixel", kHalfPixel},
                                         {"half_pixel_symmetric", kHalfPixelSymmetric},
                                         {"pytorch_half_pixel", kPytorchHalfPixel},
                                         {"align_corners", kCorners},
                                         {"asymmetric", kAsymmetric},
                                         {"tf_half_pixel_for_nn", kCenters},
                                         {"tf_crop_and_resize", std::nullopt}});
  const ResizeOptions options{
      .mode = call.Choice<Interpolation>("mode", {{"nearest", Interpolation::kNearest},
                                                  {"linear", Interpolation::kLinear},
                                                  {"cubic", Interpolation::kCubic}}),
      .alignment = alignment.value_or(kHalfPixel),
      .rounding =
          call.Choice<Rounding>("nearest_mode", {{"round_prefer_floor", Rounding::kHalfDown},
                                                 {"round_prefer_ceil", Rounding::kHalfUp},
                                                 {"floor", Rounding::kDown},
                                                 {"ceil", Rounding::kUp}}),
      .antialias = call.Flag("antialias"),
      .cubic_coefficient = call.Float("cubic_coeff_a").value_or(-0.75),
      .exclude_outside = call.Flag("exclude_outside"),
      .region = alignment ? std::nullopt : std::optional(RegionOf(call, axes)),
      .fill = call.Float("extrapolation_value").value_or(0)};
  const int fit = call.Choice<int>("keep_aspect_ratio_policy",
                                   {{"stretch", 0}, {"not_larger", -1}, {"not_smaller", 1}});
  if (Has(call, 2) == Has(call, 3)) return call.Fail("it needs either scales or sizes");
  return Has(call, 2) ? ResizeByScales(call, 2, axes, options)
                      : ResizeToSizes(call, axes, fit, options);
}

Tensor ImportAffineGrid(Call& call) {
  const bool aligned = call.Int("align_corners").value_or(0) != 0;
  const Shape size = call.Sizes(1).value_or(Shape());
  const int axes = static_cast<int>(size.size()) - 2;
  if (axes != 2 && axes != 3) return call.Fail("the size must have 4 or 5 elements");
  const Tensor theta = compose::RequireFloats(call.op(), call[0], "theta");
  call.op().RequireShape(theta.shape(), {size[0], axes, axes + 1}, "theta does not suit the size");
  if (!call.ok()) return {};
  const DType real = ir::Widened(theta.dtype());
  const auto column = [&](int i) {
    return Unsqueeze(Cast(Gather(theta, i, 2), real), AxesFrom(1, 1 + axes));
  };
  Tensor grid = column(axes);
  for (int axis = 0; axis < axes; ++axis) {
    const Tensor count = AddSize(call.op(), size[2 + axis], real);
    const Tensor twice =
        compose::Along(compose::Coordinates(call.op(), size[2 + axis], real), 1 + axis, axes + 2) *
        2;
    grid = grid + column(axes - 1 - axis) *
                      ((aligned ? twice / Maximum(count - 1, 1) : (twice + 1) / count) - 1);
  }
  return Cast(grid, theta.dtype());
}

Tensor ImportGridSample(Call& call) {
  using enum Interpolation;
  return GridSample(call[0], call[1],
                    {call.Choice<Interpolation>("mode", {{"linear", kLinear},
                                                         {"bilinear", kLinear},
                                                         {"nearest", kNearest},
                                                         {"cubic", kCubic},
                                                         {"bicubic", kCubic}}),
                     call.Choice<Border>("padding_mode", {{"zeros", Border::kZeros},
                                                          {"border", Border::kEdge},
                                                          {"reflection", Border::kReflect}}),
                     call.Flag("align_corners")});
}

Tensor ImportRoiAlign(Call& call) {
  const bool aligned = call.Choice<bool>(
      "coordinate_transformation_mode",
      {{"", call.opset() >= 16}, {"half_pixel", true}, {"output_half_pixel", false}});
  return RoiAlign(call[0], call[1], call[2],
                  {call.Int("output_height").value_or(1), call.Int("output_width").value_or(1)},
                  {.scale = call.Float("spatial_scale").value_or(1),
                   .sampling_ratio = call.Int("sampling_ratio").value_or(0),
                   .aligned = aligned,
                   .maximum = call.Choice<bool>("mode", {{"avg", false}, {"max", true}})});
}

Tensor ImportMaxRoiPool(Call& call) {
  return RoiPool(call[0], Slice(call[1], 1, {1}), Cast(Gather(call[1], 0, 1), DType::kI64),
                 call.Ints("pooled_shape").value_or(Dims()),
                 call.Float("spatial_scale").value_or(1));
}

Tensor ImportDeformConv(Call& call) {
  const auto [x, conv] = ConvolutionOf(call, call[0], call[1], 0);
  return DeformConv(
      x, call[1], call[2],
      {call.OptionalInput(4), call.Int("offset_group").value_or(1), call.OptionalInput(3),
       conv.strides, conv.dilations, conv.padding, conv.groups, conv.allow_tf32});
}

// The attribute "pads", which has those before each axis and then those after.
std::vector<Padding> PaddingOf(Call& call, size_t count) {
  const Dims pads = call.Ints("pads").value_or(Dims(2 * count));
  if (pads.size() != 2 * count) call.Fail("there are ", pads.size(), " pads for ", count, " axes");
  if (std::ranges::any_of(pads, [](int64_t pad) { return pad < 0 || pad >> 31; }))
    call.Fail("a pad is out of range");
  std::vector<Padding> padding(count);
  for (size_t i = 0; i < count && call.ok(); ++i) padding[i] = {pads[i], pads[count + i]};
  return padding;
}

Tensor ImportConvTranspose(Call& call) {
  if (call[1].rank() != call[0].rank() || call[0].rank() < 3)
    return call.Fail("the operand and the filters must be of one rank, 3 or more");
  const Dims filters = call[1].dims();
  const Dims taps(filters.begin() + 2, filters.end());
  const size_t count = taps.size();
  if (SizesPerAxis(call, "kernel_shape", count, taps) != taps)
    call.Fail("kernel_shape is not that of the filters");
  ConvTransposeOptions options{.bias = call.OptionalInput(2),
                               .strides = SizesPerAxis(call, "strides", count, Dims(count, 1)),
                               .dilations = SizesPerAxis(call, "dilations", count, Dims(count, 1)),
                               .padding = PaddingOf(call, count),
                               .groups = call.Int("group").value_or(1),
                               .allow_tf32 = call.allow_tf32()};
  enum Mode : uint8_t { kAsGiven, kUpper, kLower };
  const Mode mode = call.Choice<Mode>("auto_pad", {{"NOTSET", kAsGiven},
                                                   {"", kAsGiven},
                                                   {"VALID", kAsGiven},
                                                   {"SAME_UPPER", kUpper},
                                                   {"SAME_LOWER", kLower}});
  const Dims extra = call.Ints("output_padding").value_or(Dims(count));
  const Dims sizes = call.Ints("output_shape").value_or(Dims());
  if (extra.size() != count ||
      (!sizes.empty() && sizes.size() != count && sizes.size() != count + 2)) {
    return call.Fail("output_padding and output_shape must have an entry for each spatial axis");
  }
  for (size_t i = 0; i < count && call.ok(); ++i) {
    Padding& padding = options.padding[i];
    if (extra[i] < 0 || extra[i] >> 31) return call.Fail("output_padding is out of range");
    if (!sizes.empty() || mode != kAsGiven) {
      const Dim size = call[0].shape()[2 + i];
      const Dim wanted =
          sizes.empty() ? size * options.strides[i] : sizes[sizes.size() - count + i];
      const int64_t total =
          call.op().RequireKnown((size - 1) * options.strides[i] + extra[i] +
                                     (taps[i] - 1) * options.dilations[i] + 1 - wanted,
                                 "the padding");
      padding.before = std::max<int64_t>(mode == kUpper ? total / 2 : total - total / 2, 0);
      padding.after = total - padding.before;
    }
    padding.after -= extra[i];
  }
  return ConvTranspose(call[0], call[1], options);
}

Tensor ImportCol2Im(Call& call) {
  const Shape size = *call.Sizes(1);
  const Dims ones(size.size(), 1);
  return Col2Im(call[0], size, *call.StaticInts(2),
                {SizesPerAxis(call, "strides", size.size(), ones),
                 SizesPerAxis(call, "dilations", size.size(), ones), PaddingOf(call, size.size())});
}

// The indices count through the whole of the smallest tensor that pools to the operand. A larger
// output is that one, padded.
Tensor ImportMaxUnpool(Call& call) {
  if (call[0].rank() < 3) return call.Fail("the operand must be [N, C, spatial...]");
  Shape shape = call[0].shape();
  const size_t count = shape.size() - 2;
  const Dims taps = SizesPerAxis(call, "kernel_shape", count, {});
  const Dims strides = SizesPerAxis(call, "strides", count, Dims(count, 1));
  const std::vector<Padding> padding = PaddingOf(call, count);
  for (size_t i = 0; i < count && call.ok(); ++i)
    shape[2 + i] = (shape[2 + i] - 1) * strides[i] + taps[i] - padding[i].before - padding[i].after;
  const Shape flat = {1, 1, call[0].shape().num_elements()};
  const Tensor y = Reshape(
      MaxUnpool(Reshape(call[0], flat), Reshape(call[1], flat), {shape.num_elements()}), shape);
  Shape after = call.Sizes(2).value_or(shape);
  if (after.size() != shape.size()) return call.Fail("output_shape has another rank");
  for (size_t axis = 0; axis < shape.size(); ++axis) after[axis] = after[axis] - shape[axis];
  return PadBy(y, Shape(shape.size()), after);
}

constexpr Operator kVisionOperators[] = {
    {.type = "Col2Im",
     .declare = ImportCol2Im,
     .inputs = {3},
     .since = 18,
     .static_inputs = {1, 2}},
    {.type = "ConvTranspose",
     .declare = ImportConvTranspose,
     .role = Role::kContraction,
     .inputs = {2, 3}},
    {.type = "DeformConv", .declare = ImportDeformConv, .inputs = {3, 5}, .needs_launch = true},
    {.type = "AffineGrid",
     .declare = ImportAffineGrid,
     .role = Role::kExact,
     .inputs = {2},
     .static_inputs = {1}},
    {.type = "GridSample", .declare = ImportGridSample, .inputs = {2}},
    {.type = "MaxRoiPool", .declare = ImportMaxRoiPool, .inputs = {2}, .needs_launch = true},
    {.type = "MaxUnpool",
     .declare = ImportMaxUnpool,
     .role = Role::kMovement,
     .inputs = {2, 3},
     .static_inputs = {2}},
    {.type = "Resize", .declare = ImportResize, .inputs = {1, 4}, .static_inputs = {2, 3}},
    {.type = "RoiAlign", .declare = ImportRoiAlign, .inputs = {3}, .needs_launch = true},
    {.type = "Upsample", .declare = ImportUpsample, .inputs = {2}, .static_inputs = {1}},
};

}  // namespace

absl::Span<const Operator> VisionOperators() { return kVisionOperators; }

}  // namespace fusegraph::onnx_import
