#include "fusegraph/ops/concat.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "absl/strings/str_cat.h"
#include "fusegraph/graph/ir/op_scope.h"
#include "fusegraph/graph/ir/polynomial.h"
#include "fusegraph/graph/ir/primitives.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/ops/arithmetic.h"
#include "fusegraph/ops/indexing.h"
#include "fusegraph/ops/internal/arguments.h"
#include "fusegraph/ops/views.h"

namespace fusegraph {
namespace {

using ir::OpScope;

std::vector<Operand> AsOperands(absl::Span<const Tensor> tensors, SourceLocation where) {
  std::vector<Operand> operands;
  for (const Tensor& tensor : tensors) operands.emplace_back(tensor, where);
  return operands;
}

// The `count` elements that `options` put along `axis`, before `x` or else after it.
Tensor Margin(OpScope& op, const Tensor& x, int axis, const Dim& count, bool before,
              const PadOptions& options) {
  Shape shape = x.shape();
  const Dim size = std::exchange(shape[axis], count);

  if (options.mode == PadMode::kConstant) {
    if (const Tensor* value = options.value.tensor()) return AddBroadcast(op, *value, shape);
    return op.Add(ir::Literal{options.value.literal()->As(x.dtype())}, x.dtype(), shape);
  }
  if (!op.RequireAtMost(1, size, "axis ", axis, " has no elements to pad with"))
    return op.Invalid();
  if (options.mode == PadMode::kEdge || size == 1) {
    return BroadcastTo(AddNarrow(op, x, axis, before ? 0 : size - 1, 1), shape);
  }

  const bool wrap = options.mode == PadMode::kWrap;
  if (count.max() < size.min()) {
    if (wrap) return AddNarrow(op, x, axis, before ? size - count : 0, count);
    return Flip(AddNarrow(op, x, axis, before ? 1 : size - 1 - count, count), {axis});
  }
  // The margin may go round more than once.
  const DType dtype = compose::IndexDType(count + 2 * size);
  const Tensor steps = op.Add(ir::Iota{0}, dtype, {count});
  const Dim length = Dim::Max(wrap ? size : 2 * (size - 1), 1);
  const Operand period = SizeOperand(op, length, dtype);
  const Tensor phase =
      Fmod(steps + SizeOperand(op, (before ? -count : size) % length, dtype), period);
  return Gather(x, wrap ? phase : Minimum(phase, period - phase), axis, {.clamp = true});
}

Tensor PadAxis(OpScope& op, const Tensor& x, int axis, const Dim& before, const Dim& after,
               const PadOptions& options) {
  const Dim size = x.shape()[axis];
  op.RequireAtMost(Dim::Max(before, after), ir::kMaxElements,
                   "the padding overflows the limit of 2^44 elements");
  const Dim start = -Dim::Min(before, 0);
  const Dim count = size + Dim::Min(after, 0) - start;
  if (!op.RequireAtMost(0, count, "the padding removes more than the ", size, " elements of axis ",
                        axis)) {
    return op.Invalid();
  }
  const Tensor kept = count == size ? x : AddNarrow(op, x, axis, start, count);

  std::vector<Tensor> parts;
  if (before.max() > 0) parts.push_back(Margin(op, kept, axis, Dim::Max(before, 0), true, options));
  parts.push_back(kept);
  if (after.max() > 0) parts.push_back(Margin(op, kept, axis, Dim::Max(after, 0), false, options));
  return Concat(parts, axis);
}

}  // namespace

Tensor Concat(absl::Span<const Tensor> parts, int axis, SourceLocation where) {
  OpScope op("Concat", AsOperands(parts, where));
  if (op.ok()) axis = compose::ResolveAxis(op, axis, parts.front().rank());
  if (!op.ok()) return op.Invalid();
  const DType dtype = parts.front().dtype();
  Shape dims = parts.front().shape();
  for (const Tensor& part : parts.subspan(1)) {
    if (part.dtype() != dtype) return op.Fail("the dtypes differ");
    Shape others = part.shape();
    if (others.size() != dims.size()) return op.Fail("the ranks differ");
    const Dim size = std::exchange(others[axis], dims[axis]);
    op.RequireShape(others, dims, "the dims differ on another axis than ", axis);
    dims[axis] = dims[axis] + size;
    if (!op.CheckShape(dtype, dims)) return op.Invalid();
  }
  return parts.size() == 1 ? parts.front() : op.Add(ir::Concat{axis}, dtype, dims, parts);
}

Tensor Stack(absl::Span<const Tensor> parts, int axis, SourceLocation where) {
  OpScope op("Stack", AsOperands(parts, where));
  std::vector<Tensor> slabs;
  for (const Tensor& part : parts) {
    if (!op.RequireShape(part.shape(), parts.front().shape(), "the shapes differ"))
      return op.Invalid();
    slabs.push_back(Unsqueeze(part, {axis}));
  }
  return Concat(slabs, axis);
}

Tensor Pad(const Operand& x, const std::vector<Padding>& padding, const PadOptions& options) {
  Shape before;
  Shape after;
  for (const Padding& ends : padding) {
    before.emplace_back(ends.before);
    after.emplace_back(ends.after);
  }
  return PadBy(x, before, after, options);
}

Tensor PadBy(const Operand& x, const Shape& before, const Shape& after, const PadOptions& options) {
  const Tensor* value = options.value.tensor();
  OpScope op("Pad", value != nullptr ? std::vector{x, options.value} : std::vector{x});
  Tensor padded = compose::RequireTensor(op, x, "the operand");
  for (const size_t axes : {before.size(), after.size()}) {
    op.RequireEqual(axes, padded.rank(), "the padding has ", axes, " axes, not ", padded.rank());
  }
  if (options.mode > PadMode::kWrap) return op.Fail("the mode is unknown");
  if (value == nullptr) {
    CheckLiteralFits(op, *options.value.literal(), padded.dtype());
  } else if (value->dtype() != padded.dtype() || value->rank() != 0) {
    return op.Fail(
        absl::StrCat("the value must be a literal or ", ir::Describe(padded.dtype(), {})));
  }
  op.UseHeadroom();  // One axis may grow before another shrinks.
  for (int axis = 0; op.ok() && axis < std::ssize(before); ++axis) {
    padded = PadAxis(op, padded, axis, before[axis], after[axis], options);
  }
  return op.Finish(padded);
}

}  // namespace fusegraph
