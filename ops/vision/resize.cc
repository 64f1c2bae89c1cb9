#include "fusegraph/ops/vision/resize.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "fusegraph/graph/ir/op_scope.h"
#include "fusegraph/graph/ir/polynomial.h"
#include "fusegraph/graph/ir/primitives.h"
#include "fusegraph/ops/arithmetic.h"
#include "fusegraph/ops/indexing.h"
#include "fusegraph/ops/internal/arguments.h"
#include "fusegraph/ops/internal/coordinates.h"
#include "fusegraph/ops/internal/interpolation.h"
#include "fusegraph/ops/logic.h"
#include "fusegraph/ops/reductions.h"

namespace fusegraph {
namespace {

using compose::Along;
using compose::Sampling;
using compose::Taps;
using ir::OpScope;

// Up to so many taps in all, the axes are interpolated in one pass.
constexpr size_t kMostJointTaps = 8;

// One axis that is resampled. Coordinates are in f32 unless the operand is f64, so that ties fall
// as they do in ONNX Runtime and PyTorch.
class Resampler {
 public:
  Resampler(OpScope& op, const Tensor& x, const Shape& shape, int axis, DType dtype,
            const ResizeOptions& options)
      : op_(op),
        options_(options),
        axis_(axis),
        rank_(x.rank()),
        from_(x.shape()[axis]),
        to_(shape[axis]),
        dtype_(dtype) {
    if (!options.scales.empty() && options.scales[axis] != 0) {
      scale_ = options.scales[axis];
    } else if (const std::optional<Dim> times = ir::DimAlgebra::ExactQuotient(to_, from_);
               times && times->known()) {
      scale_ = ir::Real(times->max());
    } else if (from_.known() > 0 && to_.known()) {
      scale_ = ir::Real(to_.max()) / ir::Real(from_.max());
    }
  }

  bool changes() const {
    if (options_.region) return from_ != to_ || !SpansWholeAxis();
    return from_ != to_ || scale_.value_or(1) != 1 ||
           (options_.alignment == Alignment::kCenters && !Times());
  }

  // The factor, if each element is only repeated.
  std::optional<int64_t> Times() const {
    const auto times = static_cast<int64_t>(std::min(scale_.value_or(0), 0x1p30));
    if (options_.mode != Interpolation::kNearest || options_.region || scale_ != ir::Real(times) ||
        to_ != from_ * times)
      return std::nullopt;
    const bool floors =
        options_.alignment == Alignment::kAsymmetric || options_.alignment == Alignment::kCenters;
    const bool repeats = floors ? options_.rounding == Rounding::kDown
                                : options_.alignment != Alignment::kCorners &&
                                      options_.rounding <= Rounding::kHalfUp;
    return repeats ? std::optional(times) : std::nullopt;
  }

  bool is_widened() const {
    return options_.antialias && options_.mode != Interpolation::kNearest && scale_.value_or(0) < 1;
  }

  Taps TapsOf() const {
    const Tensor at = Along(Positions(), axis_, rank_);
    if (options_.mode == Interpolation::kNearest)
      return {{Cast(Nearest(at), compose::IndexDType(from_))}};
    Taps taps = options_.mode == Interpolation::kLinear
                    ? compose::LinearTaps(at)
                    : compose::CubicTaps(at, options_.cubic_coefficient);
    if (!options_.exclude_outside) return taps;
    taps = compose::WithinAxis(op_, std::move(taps), from_);
    Operand total = 0;
    for (const compose::Tap& tap : taps) total = total + Where(*tap.is_inside, *tap.weight, 0);
    for (compose::Tap& tap : taps) tap.weight = *tap.weight / total;
    return taps;
  }

  // With the taps along an axis of their own, since there may be many.
  Tensor Filtered(const Tensor& x) const {
    if (!scale_) return op_.Fail("antialiasing needs a scale, or sizes that are known");
    const bool is_linear = options_.mode == Interpolation::kLinear;
    const int64_t reach =
        Scalar(std::min(std::ceil((is_linear ? 1 : 2) / *scale_), 0x1p30)).ToInt64();
    const Tensor at = Along(Positions(), 0, 2);
    const Tensor place = Floor(at) + (compose::Coordinates(op_, 2 * reach, dtype_) + (1 - reach));
    const Tensor distance = (place - at) * *scale_;
    Tensor weights = is_linear ? Maximum(1 - Abs(distance), 0)
                               : compose::CubicWeight(distance, options_.cubic_coefficient);
    if (options_.exclude_outside) weights = Where(IsInside(place), weights, 0);
    weights = weights / Sum(weights, {1}, {.keep_dims = true});
    const Tensor taps =
        Gather(x, Cast(Maximum(place, 0), compose::IndexDType(from_)), axis_, {.clamp = true});
    return Sum(Cast(taps, dtype_) * Along(weights, axis_, rank_ + 1), {axis_ + 1});
  }

  Tensor IsInside() const { return Along(IsInside(Positions()), axis_, rank_); }

 private:
  Tensor Size(const Dim& dim) const { return AddSize(op_, dim, dtype_); }
  Tensor End(int which) const {
    return Cast(Gather(Gather(*options_.region, which), axis_), dtype_);
  }
  Tensor IsInside(const Tensor& at) const {
    return LogicalAnd(GreaterEqual(at, 0), LessEqual(at, Size(from_ - 1)));
  }

  bool SpansWholeAxis() const {
    return KnownValue(op_, End(0)) == Scalar(0.0) && KnownValue(op_, End(1)) == Scalar(1.0);
  }

  Tensor Positions() const {
    const Tensor i = compose::Coordinates(op_, to_, dtype_);
    const Tensor is_single = Equal(Size(to_), 1);
    if (options_.region) {
      const Tensor last = Size(from_ - 1);
      return Where(is_single, (End(0) + End(1)) * 0.5 * last,
                   End(0) * last + i * (End(1) - End(0)) * last / Size(to_ - 1));
    }
    const Tensor scale = scale_ ? op_.Add(ir::Literal{Scalar(*scale_).As(dtype_)}, dtype_, {})
                                : Size(to_) / Size(from_);
    Tensor half_pixel = (i + 0.5) / scale - 0.5;
    switch (options_.alignment) {
      case Alignment::kHalfPixel:
        return half_pixel;
      case Alignment::kHalfPixelSymmetric:
        return Size(from_) / 2 * (1 - Size(to_) / (scale * Size(from_))) + half_pixel;
      case Alignment::kPytorchHalfPixel:
        return Where(is_single, 0, half_pixel);
      case Alignment::kCorners:
        return Where(is_single, 0, i * Size(from_ - 1) / Size(to_ - 1));
      case Alignment::kAsymmetric:
        return i / scale;
      case Alignment::kCenters:
        return (i + 0.5) / scale;
    }
    return op_.Fail("the alignment is unknown");
  }

  Tensor Nearest(const Tensor& at) const {
    if (options_.rounding == Rounding::kUp) return Ceil(at);
    Tensor below = Floor(at);
    if (options_.rounding == Rounding::kDown) return below;
    const Tensor rest = at - below;
    return Where(
        options_.rounding == Rounding::kHalfUp ? GreaterEqual(rest, 0.5) : Greater(rest, 0.5),
        below + 1, below);
  }

  OpScope& op_;
  const ResizeOptions& options_;
  int axis_;
  int rank_;
  Dim from_;
  Dim to_;
  DType dtype_;
  std::optional<double> scale_;
};

void CheckOptions(OpScope& op, const Tensor& x, const Shape& shape, const ResizeOptions& options) {
  if (std::ssize(shape) != x.rank())
    op.Fail(absl::StrCat("the shape ", shape, " has another rank"));
  if (!options.scales.empty() && std::ssize(options.scales) != x.rank())
    op.Fail("there must be a scale for each axis");
  if (std::ranges::any_of(options.scales,
                          [](double scale) { return !(scale >= 0) || std::isinf(scale); })) {
    op.Fail("a scale must be positive and finite");
  }
  if (options.region && options.region->shape() != Shape{2, x.rank()})
    op.Fail("the region must be [2, rank]");
  if (options.mode > Interpolation::kCubic || options.rounding > Rounding::kUp)
    op.Fail("a mode is unknown");
  if (x.dtype() == DType::kBool && options.mode != Interpolation::kNearest)
    op.Fail("bools cannot be interpolated");
  op.CheckShape(x.dtype(), shape);
}

}  // namespace

Tensor Resize(const Operand& x, const Shape& shape, const ResizeOptions& options) {
  OpScope op("Resize", {x});
  const Tensor source = compose::RequireTensor(op, x, "the operand");
  CheckOptions(op, source, shape, options);
  if (!op.ok()) return op.Invalid();
  op.UseHeadroom();
  const bool is_nearest = options.mode == Interpolation::kNearest;
  const bool is_wide = source.dtype() == DType::kF64 ||
                       (!is_nearest && IsInteger(source.dtype()) && SizeOf(source.dtype()) >= 4);
  const DType real = is_wide ? DType::kF64 : DType::kF32;

  Tensor y = source;
  std::map<int, Taps> pending;
  size_t joint_taps = 1;
  const auto apply_pending = [&] {
    if (pending.empty() || !op.ok()) return;
    std::vector<Sampling> axes;
    Shape next = y.shape();
    for (int axis = 0; axis < y.rank(); ++axis) {
      axes.push_back(pending.contains(axis) ? Sampling(pending[axis]) : Sampling(axis));
      if (pending.contains(axis)) next[axis] = shape[axis];
    }
    y = compose::Interpolate(op, y, axes, next, is_nearest ? y.dtype() : real);
    pending.clear();
    joint_taps = 1;
  };
  std::optional<Tensor> is_inside;
  for (int axis = source.rank(); axis-- > 0 && op.ok();) {
    const Resampler resampler(op, source, shape, axis, real, options);
    if (!resampler.changes()) continue;
    if (options.region)
      is_inside = is_inside ? LogicalAnd(*is_inside, resampler.IsInside()) : resampler.IsInside();
    if (const std::optional<int64_t> times = resampler.Times()) {
      y = compose::Repeat(op, y, axis, *times);
    } else if (resampler.is_widened()) {
      y = resampler.Filtered(y);
    } else {
      Taps taps = resampler.TapsOf();
      if (joint_taps * taps.size() > kMostJointTaps) apply_pending();
      joint_taps *= taps.size();
      pending[axis] = std::move(taps);
    }
  }
  apply_pending();
  if (is_inside) y = AddMap(op, ir::ScalarOp::kSelect, {*is_inside, y, options.fill});
  return op.Finish(y.dtype() == source.dtype() ? y : Identity(y, {.output_dtype = source.dtype()}));
}

}  // namespace fusegraph
