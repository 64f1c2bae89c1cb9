#include "fusegraph/ops/vision/upsampling.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "fusegraph/graph/ir/op_scope.h"
#include "fusegraph/graph/ir/polynomial.h"
#include "fusegraph/graph/ir/primitives.h"
#include "fusegraph/ops/arithmetic.h"
#include "fusegraph/ops/convolution.h"
#include "fusegraph/ops/internal/arguments.h"
#include "fusegraph/ops/internal/contractions.h"
#include "fusegraph/ops/internal/coordinates.h"
#include "fusegraph/ops/internal/window.h"
#include "fusegraph/ops/logic.h"
#include "fusegraph/ops/reductions.h"
#include "fusegraph/ops/selection/scatter.h"
#include "fusegraph/ops/views.h"

namespace fusegraph {
namespace {

using compose::Along;
using compose::Coordinates;
using compose::Joined;
using compose::Part;
using compose::Slide;
using ir::OpScope;

int64_t FloorDiv(int64_t a, int64_t b) { return (Dim(a) / b).max(); }

// From `patches` [N, C, taps..., windows...]: each element gathers the taps that lie on it.
Tensor OverlapAdd(OpScope& op, const Tensor& patches, absl::Span<const Slide> slides) {
  if (!op.ok()) return op.Invalid();
  const int axes = static_cast<int>(slides.size());
  const int rank = 2 + 2 * axes;
  Shape shape = patches.shape();
  std::vector<compose::Lookup> lookups(rank, 0);
  lookups[1] = 1;
  std::vector<int> candidates;
  Tensor lands = op.Add(ir::Literal{1}, DType::kBool, {});
  for (int i = 0; i < axes; ++i) {
    const Slide& slide = slides[i];
    // Without dilation, only every stride-th tap can lie on an element.
    const int64_t step = slide.dilation == 1 ? slide.stride : 1;
    shape[2 + i] = slide.size;
    shape[2 + axes + i] = ir::CeilDiv(slide.taps, step);
    candidates.push_back(2 + axes + i);
    const DType dtype =
        compose::IndexDType(2 * (slide.size + slide.reach() + std::abs(slide.padding.before)));
    const Tensor at = Along(Coordinates(op, slide.size, dtype) + slide.padding.before, 2 + i, rank);
    const Tensor tap =
        Mod(at, step) +
        Along(Coordinates(op, shape[2 + axes + i], dtype), 2 + axes + i, rank) * step;
    const Tensor start = at - tap * slide.dilation;
    const Tensor window = start / slide.stride;
    const Tensor exists =
        LogicalAnd(GreaterEqual(start, 0), Less(window, SizeOperand(op, slide.outputs, dtype)));
    lands = LogicalAnd(lands, LogicalAnd(exists, LogicalAnd(Less(tap, slide.taps),
                                                            Equal(window * slide.stride, start))));
    lookups[2 + i] = tap;
    lookups[2 + axes + i] = window;
  }
  const DType wide = ir::Widened(patches.dtype());
  return Sum(Where(lands, Cast(compose::Take(op, patches, lookups, shape), wide), 0), candidates);
}

// The filters as [groups, C / groups, O / groups, taps...].
struct Problem {
  Tensor x;
  Tensor filters;
  std::vector<Slide> slides;  // Over the result.
  const ConvTransposeOptions& options;

  int axes() const { return static_cast<int>(slides.size()); }
  int64_t channels() const { return options.groups * filters.dims()[2]; }
};

// One convolution gives all phases of the strides as channels, which are then shuffled into place
// (Shi et al., "Is the deconvolution layer the same as a convolutional layer?", 2016).
Tensor BySubpixels(OpScope& op, const Problem& problem) {
  const int axes = problem.axes();
  const Dims filter = problem.filters.dims();
  ConvOptions conv{.groups = filter[0], .allow_tf32 = problem.options.allow_tf32};
  Shape split = {filter[0], filter[1], filter[2]};
  Shape phases, taps, skipped;
  std::vector<int> tap_axes, order = {0};
  for (const Slide& slide : problem.slides) {
    taps.emplace_back(slide.taps / slide.stride);
    phases.emplace_back(slide.stride);
    tap_axes.push_back(static_cast<int>(split.size()));
    order.push_back(tap_axes.back() + 1);
    split.insert(split.end(), {taps.back(), phases.back()});
    // It need not compute what the padding cuts off.
    const int64_t overlap = slide.span() / slide.stride - 1;
    const int64_t first = std::min(FloorDiv(slide.padding.before, slide.stride), overlap);
    conv.dilations.push_back(slide.dilation);
    conv.padding.push_back(
        {overlap - first,
         std::max<int64_t>(overlap - FloorDiv(slide.padding.after, slide.stride), 0)});
    skipped.emplace_back(slide.padding.before - first * slide.stride);
  }
  order.insert(order.end(), {2, 1});
  order.insert(order.end(), tap_axes.begin(), tap_axes.end());
  const Dim count = phases.num_elements() * problem.channels();
  const Tensor filters = Transpose(Flip(Reshape(problem.filters, split), tap_axes), order);
  if (problem.options.bias) {
    const Tensor bias = Reshape(*problem.options.bias, {filter[0], 1, filter[2]});
    conv.bias = Reshape(BroadcastTo(bias, {filter[0], phases.num_elements(), filter[2]}), {count});
  }
  const Tensor all = Conv(problem.x, Reshape(filters, Joined({{count, filter[1]}, taps})), conv);
  if (!op.ok()) return op.Invalid();

  const Shape places = Part(all.shape(), 2);
  Shape shape = {all.shape()[0], problem.channels()};
  order = {0, 1, 2 + axes};
  for (int i = 0; i < axes; ++i) {
    order.insert(order.end(), {3 + axes + i, 2 + i});
    shape.push_back(places[i] * phases[i]);
  }
  Tensor y = Reshape(
      Transpose(Reshape(all, Joined({{shape[0], filter[0]}, phases, {filter[2]}, places})), order),
      shape);
  for (int i = 0; i < axes; ++i) y = AddNarrow(op, y, 2 + i, skipped[i], problem.slides[i].size);
  return y;
}

// A pointwise convolution gives each element's product with each tap.
Tensor ByOverlapAdd(OpScope& op, const Problem& problem) {
  const int axes = problem.axes();
  const Shape filter = problem.filters.shape();
  const Shape taps = Part(filter, 3);
  const DType wide = ir::Widened(problem.x.dtype());
  const Tensor filters =
      Reshape(compose::MoveAxis(problem.filters, 1, 2 + axes),
              Joined({{taps.num_elements() * problem.channels(), filter[1]}, Shape(axes, 1)}));
  const Tensor products = Conv(problem.x, filters,
                               {.groups = problem.options.groups,
                                .allow_tf32 = problem.options.allow_tf32,
                                .output_dtype = wide});
  const Shape input = problem.x.shape();
  Tensor y = OverlapAdd(
      op, Reshape(products, Joined({{input[0], problem.channels()}, taps, Part(input, 2)})),
      problem.slides);
  if (problem.options.bias) y = y + Along(Cast(*problem.options.bias, wide), 1, 2 + axes);
  return Cast(y, compose::ContractionDType(op, problem.x.dtype(), std::nullopt));
}

}  // namespace

Tensor ConvTranspose(const Operand& x, const Operand& filters,
                     const ConvTransposeOptions& options) {
  const std::vector<Operand> operands = compose::WithBias({x, filters}, options.bias);
  OpScope op("ConvTranspose", operands);
  const std::vector<Tensor> factors = compose::RequireFactors(op, operands);
  const Shape input = factors[0].shape();
  const Dims filter = factors[1].dims();
  if (input.size() != filter.size() || input.size() < 3 || input.size() > 5) {
    return op.Fail(
        "the operands must be [N, C, spatial...] and [C, O / groups, taps...], with 1 to 3 spatial "
        "axes");
  }
  const int64_t groups = options.groups;
  if (groups < 1 || filter[0] % groups != 0)
    return op.Fail(absl::StrCat(filter[0], " channels do not divide into ", groups, " groups"));
  op.RequireEqual(input[1], filter[0], "the filters take ", filter[0], " channels");
  compose::CheckBias(op, options.bias, Dim(filter[1]) * groups);

  const size_t axes = input.size() - 2;
  const Dims strides = compose::PerAxis(op, "strides", options.strides, axes, 1);
  const Dims dilations = compose::PerAxis(op, "dilations", options.dilations, axes, 1);
  const std::vector<Padding> padding = compose::PerAxis(op, "paddings", options.padding, axes, {});
  Problem problem{factors[0],
                  Reshape(factors[1], Joined({{groups, filter[0] / groups}, Part(filter, 1)})),
                  {},
                  options};
  bool has_whole_phases = true;
  for (size_t i = 0; i < axes; ++i) {
    constexpr int64_t kMost = 1 << 30;
    const auto [least, most] = std::minmax({filter[2 + i], strides[i], dilations[i]});
    const auto [low, high] = std::minmax(padding[i].before, padding[i].after);
    if (least < 1 || most > kMost || low < -kMost || high > kMost)
      return op.Fail("a size, stride, dilation or padding is out of range");
    Slide slide{0,          filter[2 + i], strides[i], filter[2 + i] == 1 ? 1 : dilations[i],
                padding[i], input[2 + i]};
    slide.size = (slide.outputs - 1) * slide.stride + slide.span() - slide.padding.before -
                 slide.padding.after;
    op.RequireAtMost(1, Dim::Min(slide.outputs, slide.size), "axis ", 2 + i,
                     " has no element, before or after");
    has_whole_phases &=
        slide.stride == 1 || (slide.dilation == 1 && slide.taps % slide.stride == 0);
    problem.slides.push_back(slide);
  }
  if (!op.ok()) return op.Invalid();
  return has_whole_phases ? BySubpixels(op, problem) : ByOverlapAdd(op, problem);
}

Tensor Col2Im(const Operand& columns, const Shape& size, const Dims& window,
              const PoolOptions& options) {
  OpScope op("Col2Im", {columns});
  const Tensor x = compose::RequireTensor(op, columns, "the columns");
  if (x.rank() != 3) return op.Fail("the columns must be [N, C * taps, windows]");
  const std::vector<Slide> slides =
      compose::ResolveWindow(op, Joined({{1, 1}, size}), window, options);
  Shape taps, windows;
  for (const Slide& slide : slides) {
    taps.emplace_back(slide.taps);
    windows.push_back(slide.outputs);
  }
  const Shape shape = x.shape();
  op.RequireEqual(shape[1] % taps.num_elements(), 0, "the rows do not divide into windows of ",
                  taps);
  op.RequireEqual(shape[2], windows.num_elements(), "there are ", windows, " windows");
  return Cast(
      OverlapAdd(op,
                 Reshape(x, Joined({{shape[0], shape[1] / taps.num_elements()}, taps, windows})),
                 slides),
      x.dtype());
}

Tensor MaxUnpool(const Operand& x, const Operand& indices, const Shape& size) {
  OpScope op("MaxUnpool", {x, indices});
  const Tensor values = compose::RequireTensor(op, x, "the operand");
  if (values.rank() < 3 || std::ssize(size) != values.rank() - 2)
    return op.Fail("the operand must be [N, C, spatial...], with a size for each spatial axis");
  const Shape planes = Part(values.shape(), 0, 2);
  const Shape flat = Joined({planes, {Part(values.shape(), 2).num_elements()}});
  const Tensor zeros = op.Add(ir::Literal{Scalar().As(values.dtype())}, values.dtype(),
                              Joined({planes, {size.num_elements()}}));
  return Reshape(ScatterElements(zeros, Reshape(indices, flat), Reshape(values, flat), 2),
                 Joined({planes, size}));
}

}  // namespace fusegraph
