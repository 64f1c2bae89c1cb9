#include "fusegraph/ops/internal/window.h"

#include <algorithm>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "fusegraph/graph/ir/polynomial.h"
#include "fusegraph/graph/ir/shape.h"

namespace fusegraph::compose {
namespace {

using ir::OpScope;

void CheckRange(OpScope& op, std::string_view name, int64_t value, int least) {
  if (value < least || value > ir::kMaxElements) {
    op.Fail(absl::StrCat("a ", name, " of ", value, " is outside [", least, ", 2^44]"));
  }
}

Dim CountOutputs(const Slide& slide, bool ceil_mode) {
  const Dim end = slide.padding.before + slide.size;
  const Dim room = end + slide.padding.after - slide.span() + (ceil_mode ? slide.stride - 1 : 0);
  // In ceil mode, no window starts in the padding at the end.
  const Dim count = room / slide.stride + 1;
  return Dim::Max(
      ceil_mode ? Dim::Max(Dim::Min(count, ir::CeilDiv(end, slide.stride)), count - 1) : count, 0);
}

}  // namespace

std::vector<Slide> ResolveWindow(OpScope& op, const Shape& shape, const Dims& taps,
                                 const PoolOptions& options) {
  if (shape.size() < 3 || shape.size() > 5) {
    op.Fail("the operand must be [N, C, spatial...], with 1 to 3 spatial axes");
  }
  if (taps.empty()) op.Fail("the window has no size");
  if (!op.ok()) return {};
  const size_t axes = shape.size() - kFirstSpatialAxis;
  const Dims sizes = PerAxis(op, "window sizes", taps, axes, 1);
  const Dims strides = PerAxis(op, "strides", options.strides, axes, 1);
  const Dims dilations = PerAxis(op, "dilations", options.dilations, axes, 1);
  const std::vector<Padding> padding = PerAxis(op, "paddings", options.padding, axes, {});

  std::vector<Slide> slides;
  Shape padded = shape;
  for (size_t i = 0; i < axes; ++i) {
    const size_t axis = kFirstSpatialAxis + i;
    Slide slide{shape[axis], sizes[i], strides[i], dilations[i], padding[i]};
    CheckRange(op, "window size", slide.taps, 1);
    CheckRange(op, "stride", slide.stride, 1);
    CheckRange(op, "dilation", slide.dilation, 1);
    CheckRange(op, "padding", slide.padding.before, 0);
    CheckRange(op, "padding", slide.padding.after, 0);
    if (op.ok() && slide.taps - 1 > ir::kMaxElements / slide.dilation) {
      op.Fail("the dilated window overflows the limit of 2^44 elements");
    }
    if (!op.ok()) return {};

    padded[axis] = padded[axis] + slide.padding.before + slide.padding.after;
    slide.outputs = CountOutputs(slide, options.ceil_mode);
    op.RequireAtMost(Dim::Min(slide.size, 1), slide.outputs, "the window spans ", slide.span(),
                     " elements, but axis ", axis, " has ", padded[axis], " with its padding");
    // Steps that are never taken stay small, so that index arithmetic cannot overflow on them.
    if (slide.taps == 1) slide.dilation = 1;
    if (slide.outputs.max() <= 1) slide.stride = std::min(slide.stride, padded[axis].max() + 1);
    slides.push_back(slide);
  }
  if (!ir::CheckInnerShape(DType::kF32, padded.known().value_or(Dims())).ok()) {
    op.Fail("the padded operand overflows the limit of 2^48 elements");
  }
  return slides;
}

}  // namespace fusegraph::compose
