#include "fusegraph/ops/vision/sampling.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "fusegraph/graph/builder.h"
#include "fusegraph/graph/ir/op_scope.h"
#include "fusegraph/graph/ir/primitives.h"
#include "fusegraph/ops/arithmetic.h"
#include "fusegraph/ops/control_flow.h"
#include "fusegraph/ops/convolution.h"
#include "fusegraph/ops/indexing.h"
#include "fusegraph/ops/internal/arguments.h"
#include "fusegraph/ops/internal/contractions.h"
#include "fusegraph/ops/internal/coordinates.h"
#include "fusegraph/ops/internal/interpolation.h"
#include "fusegraph/ops/internal/window.h"
#include "fusegraph/ops/logic.h"
#include "fusegraph/ops/reductions.h"
#include "fusegraph/ops/views.h"

namespace fusegraph {
namespace {

using compose::Along;
using compose::Coordinates;
using compose::Joined;
using compose::Part;
using compose::RequireFloats;
using compose::Sampling;
using compose::Taps;
using ir::OpScope;

constexpr int kMostCubicAxes = 3;
constexpr int kMostLinearAxes = 6;

Taps Bordered(OpScope& op, Taps taps, const Dim& size, const GridSampleOptions& options) {
  if (options.border == Border::kZeros) return compose::WithinAxis(op, std::move(taps), size);
  if (options.border == Border::kEdge) return taps;
  const Operand period =
      SizeOperand(op, Dim::Max(2 * size - (options.align_corners ? 2 : 0), 1), DType::kI32);
  for (compose::Tap& tap : taps) {
    const Tensor turn = Mod(tap.index, period);
    tap.index = Minimum(turn, period - turn - (options.align_corners ? 0 : 1));
  }
  return taps;
}

// The operands of an op on regions. Its tensors broadcast to [R, C, bins down, bins across].
struct Regions {
  Regions(OpScope& op, const Operand& image, const Operand& boxes, const Operand& images,
          const Dims& size)
      : x(RequireFloats(op, image, "the image")), dtype(ir::Widened(x.dtype())) {
    const Tensor corners = RequireFloats(op, boxes, "the boxes");
    const Tensor numbers = compose::RequireTensor(op, images, "the images' numbers");
    if (x.rank() != 4 || corners.rank() != 2 || numbers.rank() != 1)
      op.Fail("the operands must be [N, C, H, W], [R, 4] and [R]");
    if (size.size() != 2 || std::min(size[0], size[1]) < 1)
      op.Fail("the size must be two positive numbers");
    if (!op.ok()) return;
    const Dim count = corners.shape()[0];
    op.RequireShape(Joined({corners.shape(), numbers.shape()}), {count, 4, count},
                    "the boxes and their images must be [R, 4] and [R]");
    shape = {count, x.shape()[1], size[0], size[1]};
    number = Along(
        compose::FromFront(op, BroadcastTo(numbers, {count}), x.shape()[0], /*check=*/true), 0, 4);
    for (int i = 0; i < 2; ++i) {
      starts[i] = Along(Cast(Gather(corners, 1 - i, 1), dtype), 0, 4);
      ends[i] = Along(Cast(Gather(corners, 3 - i, 1), dtype), 0, 4);
      bins[i] = Along(Coordinates(op, size[i], dtype), 2 + i, 4);
    }
  }

  Tensor x;
  DType dtype;
  Shape shape;
  Tensor number;
  // Down, and then across.
  std::array<Tensor, 2> starts;
  std::array<Tensor, 2> ends;
  std::array<Tensor, 2> bins;
};

// Folds what `sample` gives for each place in a grid of `counts`, which differ between bins. The
// loop goes on for as long as the largest grid needs.
Tensor FoldGrids(
    const Tensor& first, const std::array<Tensor, 2>& counts,
    absl::FunctionRef<Tensor(const Tensor& sum, const std::array<Tensor, 2>& place)> fold) {
  const Tensor across = Cast(Maximum(counts[1], 0), DType::kI64);
  const Tensor totals = Cast(Maximum(counts[0], 0), DType::kI64) * across;
  const Tensor most = Max(totals);
  const auto body = [&](const Tensor& i, const Tensors& sum) -> Iteration {
    const Tensor next =
        fold(sum[0], {Cast(i / across, first.dtype()), Cast(Fmod(i, across), first.dtype())});
    return {.carried = {Where(Less(i, totals), next, sum[0])}, .go_on = Less(i + 1, most)};
  };
  GraphBuilder builder = *GraphBuilder::Of(first);
  return Loop(builder, {first}, body, {.condition = Greater(most, 0)}).carried[0];
}

}  // namespace

Tensor GridSample(const Operand& x, const Operand& grid, const GridSampleOptions& options) {
  OpScope op("GridSample", {x, grid});
  const Tensor image = compose::RequireTensor(op, x, "the image");
  const Tensor places = RequireFloats(op, grid, "the grid");
  const int axes = image.rank() - 2;
  if (axes < 1 || places.rank() != image.rank() || places.shape().back() != axes) {
    return op.Fail("the operands must be [N, C, spatial...] and [N, outputs..., axes]");
  }
  if (options.mode > Interpolation::kCubic || options.border > Border::kReflect)
    op.Fail("a mode is unknown");
  const bool is_nearest = options.mode == Interpolation::kNearest;
  const int most = options.mode == Interpolation::kCubic ? kMostCubicAxes : kMostLinearAxes;
  if (!is_nearest && axes > most)
    op.Fail(absl::StrCat("this mode takes ", most, " spatial axes at most"));
  if (!op.RequireEqual(places.shape()[0], image.shape()[0], "the batches differ"))
    return op.Invalid();

  const DType real =
      image.dtype() == DType::kF64 || places.dtype() == DType::kF64 ? DType::kF64 : DType::kF32;
  std::vector<Sampling> samplings = {0, 1};
  for (int axis = 0; axis < axes; ++axis) {
    const Dim size = image.shape()[2 + axis];
    const Tensor shifted = Unsqueeze(Cast(Gather(places, axes - 1 - axis, -1), real), {1}) + 1;
    const Tensor at = options.align_corners ? shifted * 0.5 * AddSize(op, size - 1, real)
                                            : (shifted * AddSize(op, size, real) - 1) * 0.5;
    Taps taps;
    if (is_nearest) {
      taps.push_back({Cast(Round(at), DType::kI32)});
    } else {
      taps = options.mode == Interpolation::kLinear ? compose::LinearTaps(at)
                                                    : compose::CubicTaps(at, -0.75);
    }
    samplings.emplace_back(Bordered(op, std::move(taps), size, options));
  }
  const Shape shape = Joined({Part(image.shape(), 0, 2), Part(places.shape(), 1, 1 + axes)});
  return Cast(compose::Interpolate(op, image, samplings, shape, is_nearest ? image.dtype() : real),
              image.dtype());
}

Tensor RoiAlign(const Operand& x, const Operand& boxes, const Operand& images, const Dims& size,
                const RoiAlignOptions& options) {
  OpScope op("RoiAlign", {x, boxes, images});
  const Regions regions(op, x, boxes, images, size);
  if (options.sampling_ratio < 0) op.Fail("the sampling ratio is negative");
  if (!op.ok()) return op.Invalid();
  const DType dtype = regions.dtype;
  std::array<Tensor, 2> starts, bin_sizes, counts;
  for (int i = 0; i < 2; ++i) {
    const double offset = options.aligned ? 0.5 : 0;
    starts[i] = regions.starts[i] * options.scale - offset;
    const Tensor extent = regions.ends[i] * options.scale - offset - starts[i];
    bin_sizes[i] = (options.aligned ? extent : Maximum(extent, 1)) / size[i];
    // A box that is not finite has no samples.
    counts[i] = options.sampling_ratio > 0 ? AddSize(op, options.sampling_ratio, dtype)
                                           : Where(IsFinite(bin_sizes[i]), Ceil(bin_sizes[i]), 0);
  }

  const auto combine = [&](const Tensor& a, const Tensor& b) {
    return options.maximum ? Maximum(a, b) : a + b;
  };
  const auto add_sample = [&](const Tensor& sum, const std::array<Tensor, 2>& place) {
    std::vector<Sampling> samplings = {Taps{{regions.number}}, 1};
    for (int i = 0; i < 2; ++i) {
      const Tensor length = AddSize(op, regions.x.shape()[2 + i], dtype);
      const Tensor at =
          starts[i] + regions.bins[i] * bin_sizes[i] + (place[i] + 0.5) * bin_sizes[i] / counts[i];
      Taps taps = compose::LinearTaps(Clip(at, 0, length - 1));
      taps[0].is_inside = taps[1].is_inside =
          LogicalAnd(GreaterEqual(at, -1), LessEqual(at, length));
      samplings.emplace_back(std::move(taps));
    }
    Tensor total = sum;
    for (const Tensor& term : compose::WeightedTaps(op, regions.x, samplings, regions.shape, dtype))
      total = combine(total, term);
    return total;
  };
  Tensor total =
      op.Add(ir::Literal{options.maximum ? -std::numeric_limits<double>::infinity() : 0.0}, dtype,
             regions.shape);
  constexpr int64_t kMostUnrolled = 4;
  if (const int64_t ratio = options.sampling_ratio; ratio > 0 && ratio <= kMostUnrolled) {
    for (int64_t i = 0; i < ratio * ratio; ++i)
      total = add_sample(total, {AddSize(op, i / ratio, dtype), AddSize(op, i % ratio, dtype)});
  } else if (op.ok()) {
    total = FoldGrids(total, counts, add_sample);
  }
  const Tensor samples = Maximum(counts[0], 0) * Maximum(counts[1], 0);
  return Cast(Where(Equal(samples, 0), 0, options.maximum ? total : total / samples),
              regions.x.dtype());
}

Tensor RoiPool(const Operand& x, const Operand& boxes, const Operand& images, const Dims& size,
               double scale) {
  OpScope op("RoiPool", {x, boxes, images});
  const Regions regions(op, x, boxes, images, size);
  if (!op.ok()) return op.Invalid();
  std::array<Tensor, 2> firsts, counts;
  for (int i = 0; i < 2; ++i) {
    const auto pixel = [&](const Tensor& corner) {
      return Sign(corner) * Floor(Abs(corner) * scale + 0.5);
    };
    const Tensor start = pixel(regions.starts[i]);
    const Tensor bin_size = Maximum(pixel(regions.ends[i]) - start + 1, 1) / size[i];
    const Tensor length = AddSize(op, regions.x.shape()[2 + i], regions.dtype);
    firsts[i] = Clip(start + Floor(regions.bins[i] * bin_size), 0, length);
    counts[i] = Clip(start + Ceil((regions.bins[i] + 1) * bin_size), 0, length) - firsts[i];
  }
  const auto add_pixel = [&](const Tensor& greatest, const std::array<Tensor, 2>& place) {
    const auto at = [&](int i) { return Cast(firsts[i] + place[i], DType::kI32); };
    return Maximum(greatest, Cast(compose::Take(op, regions.x, {regions.number, 1, at(0), at(1)},
                                                regions.shape),
                                  regions.dtype));
  };
  const Tensor least =
      op.Add(ir::Literal{-std::numeric_limits<double>::infinity()}, regions.dtype, regions.shape);
  if (!op.ok()) return op.Invalid();
  return Cast(
      Where(Greater(Minimum(counts[0], counts[1]), 0), FoldGrids(least, counts, add_pixel), 0),
      regions.x.dtype());
}

// Samples each tap into a column, and multiplies the filters by those.
Tensor DeformConv(const Operand& x, const Operand& filters, const Operand& offsets,
                  const DeformConvOptions& options) {
  const std::vector<Operand> factors = compose::WithBias({x, filters}, options.bias);
  OpScope op("DeformConv", factors);
  const Tensor image = RequireFloats(op, x, "the image");
  const Tensor moves = RequireFloats(op, offsets, "the offsets");
  // It checks the operands and gives the shape, and nothing uses it.
  const Shape shape =
      Conv(x, filters,
           {options.bias, options.strides, options.dilations, options.padding, options.groups})
          .shape();
  if (!op.ok()) return op.Invalid();
  const Dims filter = filters.tensor()->dims();
  const Dims window(filter.begin() + 2, filter.end());
  const std::vector<compose::Slide> slides = compose::ResolveWindow(
      op, image.shape(), window, {options.strides, options.dilations, options.padding});
  const int axes = static_cast<int>(slides.size());
  const int64_t channels = filter[1] * options.groups;
  const int64_t runs = options.offset_groups;
  const int64_t taps = ir::NumElements(window);
  const Shape outputs = Part(shape, 2);
  if (runs < 1 || channels % runs != 0)
    return op.Fail(absl::StrCat(channels, " channels do not divide into ", runs, " offset groups"));
  const auto per_tap = [&](const Tensor& given, int64_t count, std::string_view role) {
    const Shape wanted = Joined({{shape[0], runs * taps * count}, outputs});
    op.RequireShape(given.shape(), wanted, role, " must be ", wanted);
    return Cast(Reshape(given, Joined({{shape[0], runs, 1, taps, count}, outputs})),
                ir::Widened(image.dtype()));
  };

  // The samples are [N, runs, channels of a run, taps, outputs...].
  const Tensor by_axis = per_tap(moves, axes, "the offsets");
  const DType real = by_axis.dtype();
  std::vector<Sampling> samplings = {0, 1, 2};
  for (int axis = 0; axis < axes; ++axis) {
    const compose::Slide& slide = slides[axis];
    const Tensor tap =
        Fmod(Coordinates(op, taps) / ir::NumElements(absl::MakeSpan(window).subspan(axis + 1)),
             slide.taps);
    const Tensor start = Coordinates(op, slide.outputs, real) * slide.stride - slide.padding.before;
    const Tensor at = Along(start, 4 + axis, 4 + axes) +
                      Along(Cast(tap, real) * slide.dilation, 3, 4 + axes) +
                      Gather(by_axis, axis, 4);
    samplings.emplace_back(compose::WithinAxis(op, compose::LinearTaps(at), slide.size));
  }
  const Shape front = {shape[0], runs, channels / runs};
  Tensor samples = compose::Interpolate(op, Reshape(image, Joined({front, Part(image.shape(), 2)})),
                                        samplings, Joined({front, {taps}, outputs}), real);
  if (options.mask) samples = samples * Gather(per_tap(*options.mask, 1, "the mask"), 0, 4);

  const Tensor columns =
      Reshape(Cast(samples, image.dtype()), Joined({{shape[0], channels * taps}, outputs}));
  return Conv(columns, Reshape(filters, Joined({{filter[0], filter[1] * taps}, Shape(axes, 1)})),
              {.bias = options.bias, .groups = options.groups, .allow_tf32 = options.allow_tf32});
}

}  // namespace fusegraph
