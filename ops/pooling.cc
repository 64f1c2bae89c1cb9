// Pooling is a reduction over a view of overlapping windows. There is no reshape on the way, so the
// planner is free to choose the order of the axes in memory.

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "fusegraph/graph/ir/op_scope.h"
#include "fusegraph/graph/ir/polynomial.h"
#include "fusegraph/graph/ir/primitives.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/ops/arithmetic.h"
#include "fusegraph/ops/convolution.h"
#include "fusegraph/ops/internal/arguments.h"
#include "fusegraph/ops/internal/coordinates.h"
#include "fusegraph/ops/internal/term_reductions.h"
#include "fusegraph/ops/internal/window.h"
#include "fusegraph/ops/logic.h"
#include "fusegraph/ops/views.h"

namespace fusegraph {
namespace {

using compose::kFirstSpatialAxis;
using compose::Slide;
using ir::OpScope;
using ir::ScalarOp;

// The windows of one pooling op.
class Windows {
 public:
  Windows(OpScope& op, const Tensor& x, const Dims& window, PoolOptions options)
      : op_(op), ceil_mode_(options.ceil_mode) {
    if (x.dtype() == DType::kBool) op.Fail("it takes numbers, not bools");
    if (options.strides.empty()) options.strides = window;
    slides_ = compose::ResolveWindow(op, x.shape(), window, options);
    op.UseHeadroom();
  }

  // [N, C, outputs..., taps...] in the dtype for arithmetic, with `fill` where `x` has no element.
  Tensor Of(const Tensor& x, Scalar fill) const {
    if (!op_.ok()) return op_.Invalid();
    Shape before(kFirstSpatialAxis);
    Shape after(kFirstSpatialAxis);
    ir::View view{.axes = {{.source = 0}, {.source = 1}}, .starts = Dims(rank())};
    Shape dims = {x.shape()[0], x.shape()[1]};
    for (int axis = kFirstSpatialAxis; const Slide& slide : slides_) {
      before.emplace_back(slide.padding.before);
      after.emplace_back(Overhang(slide));
      view.axes.push_back({.source = axis++, .step = slide.stride});
      dims.push_back(slide.outputs);
    }
    for (int axis = kFirstSpatialAxis; const Slide& slide : slides_) {
      view.axes.push_back({.source = axis++, .step = slide.dilation});
      dims.push_back(slide.taps);
    }
    const Tensor padded = PadBy(x, before, after, {.value = fill});
    return AddCast(op_, op_.Add(std::move(view), x.dtype(), dims, {padded}),
                   ir::Widened(x.dtype()));
  }

  // Leaves the taps' axes, with size 1.
  Tensor Fold(ScalarOp combiner, const Tensor& windows) const {
    std::vector<int> axes;
    for (int axis = rank(); axis < windows.rank(); ++axis) axes.push_back(axis);
    return compose::Fold(op_, combiner, windows, axes);
  }

  Tensor WithoutTaps(const Tensor& folded) const {
    if (!op_.ok()) return op_.Invalid();
    Shape dims = folded.shape();
    ir::View view{.starts = Dims(dims.size())};
    dims.resize(rank());
    for (int axis = 0; axis < rank(); ++axis) view.axes.push_back({.source = axis});
    return op_.Add(std::move(view), folded.dtype(), dims, {folded});
  }

  // How many taps of each window count, as a `dtype`.
  Operand Count(bool count_padding, DType dtype) const {
    int64_t uniform = 1;
    std::vector<Tensor> varying;
    for (size_t i = 0; i < slides_.size(); ++i) {
      const Slide& slide = slides_[i];
      const int64_t first = count_padding ? 0 : slide.padding.before;
      const Dim end = slide.padding.before + slide.size + (count_padding ? slide.padding.after : 0);
      if (first == 0 && Overhang(slide) <= (count_padding ? slide.padding.after : 0)) {
        uniform *= slide.taps;
        continue;
      }
      Shape dims(slides_.size() - i, 1);
      dims[0] = slide.outputs;
      const DType index_dtype = compose::IndexDType(2 * (slide.reach() + end + slide.span()));
      const Tensor start = op_.Add(ir::Iota{0}, index_dtype, dims) * slide.stride;
      const auto taps_before = [&](const Dim& bound) {
        return Clip(
            (SizeOperand(op_, bound + slide.dilation - 1, index_dtype) - start) / slide.dilation, 0,
            slide.taps);
      };
      varying.push_back(Cast(taps_before(end) - taps_before(first), dtype));
    }
    Operand count = uniform;
    for (const Tensor& factor : varying) count = count * factor;
    return count;
  }

 private:
  // How far the windows reach past the last element, at most.
  int64_t Overhang(const Slide& slide) const {
    const Dim exact = slide.reach() - slide.padding.before - slide.size;
    return std::max<int64_t>(
        exact.known().value_or(slide.padding.after + (ceil_mode_ ? slide.stride - 1 : 0)), 0);
  }

  int rank() const { return kFirstSpatialAxis + static_cast<int>(slides_.size()); }

  OpScope& op_;
  const bool ceil_mode_;
  std::vector<Slide> slides_;
};

Scalar LeastOf(DType dtype) { return ir::IdentityOf(ScalarOp::kMax, dtype); }

}  // namespace

Tensor MaxPool(const Operand& x, const Dims& window, const PoolOptions& options) {
  OpScope op("MaxPool", {x});
  const Tensor source = compose::RequireTensor(op, x, "the operand");
  const Windows windows(op, source, window, options);
  if (!op.ok()) return op.Invalid();
  const Tensor greatest = windows.Fold(ScalarOp::kMax, windows.Of(source, LeastOf(source.dtype())));
  return op.Finish(AddCast(op, windows.WithoutTaps(greatest), source.dtype()));
}

Tensor MaxPoolIndices(const Operand& x, const Dims& window, const PoolOptions& options) {
  OpScope op("MaxPoolIndices", {x});
  const Tensor source = compose::RequireTensor(op, x, "the operand");
  const Windows windows(op, source, window, options);
  if (!op.ok()) return op.Invalid();
  const Tensor values = windows.Of(source, LeastOf(source.dtype()));
  Tensor is_greatest = Equal(values, windows.Fold(ScalarOp::kMax, values));
  if (IsFloat(values.dtype())) is_greatest = LogicalOr(is_greatest, IsNan(values));

  // The padding's position comes after every element's, so it loses ties.
  Shape plane = source.shape();
  plane[0] = plane[1] = 1;
  const Dim count = plane.num_elements();
  const DType dtype = compose::IndexDType(count);
  const Scalar none = count.max();
  const Tensor positions = Reshape(op.Add(ir::Iota{0}, dtype, {count}), plane);
  const Tensor first = windows.WithoutTaps(
      windows.Fold(ScalarOp::kMin, Where(is_greatest, windows.Of(positions, none), none)));
  return op.Finish(AddCast(op, Where(Equal(first, none), -1, first), DType::kI64));
}

Tensor AveragePool(const Operand& x, const Dims& window, const PoolOptions& options) {
  OpScope op("AveragePool", {x});
  const Tensor source = compose::RequireTensor(op, x, "the operand");
  if (!IsFloat(source.dtype())) op.Fail("it takes floats; Cast the operand");
  const Windows windows(op, source, window, options);
  const Tensor sum = windows.WithoutTaps(windows.Fold(ScalarOp::kAdd, windows.Of(source, 0)));
  if (!op.ok()) return op.Invalid();
  const Tensor mean = sum / windows.Count(options.count_padding, sum.dtype());
  return op.Finish(AddCast(op, mean, source.dtype()));
}

Tensor LpPool(const Operand& x, const Dims& window, double p, const PoolOptions& options) {
  OpScope op("LpPool", {x});
  const Tensor source = compose::RequireFloats(op, x, "the operand");
  if (!(p > 0)) op.Fail("p must be positive");
  const Windows windows(op, source, window, options);
  const Tensor sum =
      windows.WithoutTaps(windows.Fold(ScalarOp::kAdd, Pow(Abs(windows.Of(source, 0)), p)));
  return op.Finish(AddCast(op, Pow(sum, 1 / p), source.dtype()));
}

}  // namespace fusegraph
