#ifndef FUSEGRAPH_OPS_INDEXING_H_
#define FUSEGRAPH_OPS_INDEXING_H_

// Reading and writing at positions that are known only at run time. Indices are of any integer
// dtype, and no value of theirs can reach outside a tensor.
//
// One that is out of range is an error: from `Build` if it is known then, and otherwise a
// kOutOfRange from the launch, as `Instance::Launch` describes.

#include "absl/types/span.h"
#include "fusegraph/graph/tensor.h"
#include "fusegraph/ops/math_options.h"

namespace fusegraph {

struct GatherOptions {
  // An index that is out of range picks the nearest element, and is no error.
  bool clamp = false;
};

struct UpdateOptions {
  // A patch that does not fit changes nothing, and is no error.
  bool drop = false;
};

// Each element's coordinate along `axis`; `x` gives only the dims. The default dtype is i32, or
// i64 for an axis too long for that.
Tensor GenIndex(const Operand& x, int axis, const MathOptions& options = {});

// NumPy's take: the dims of `indices` stand in place of `axis`, and a literal index removes it.
// A negative index counts from the end.
Tensor Gather(const Operand& x, const Operand& indices, int axis = 0,
              const GatherOptions& options = {});

// Element (i, j) is x[i, indices[i, j]] for axis 1, and so on. `indices` has the rank of `x` and is
// no larger along the other axes. Its values are treated as in `Gather`.
Tensor GatherElements(const Operand& x, const Operand& indices, int axis,
                      const GatherOptions& options = {});

// Each row along the last axis of `indices` holds coordinates on that many axes of `x`, and picks
// the slice there: [B..., I..., n] of [B..., n axes, rest...] gives [B..., I..., rest...], where B
// is the `batch_dims` leading axes that both share. The values are treated as in `Gather`.
Tensor GatherND(const Operand& x, const Operand& indices, int batch_dims = 0,
                const GatherOptions& options = {});

// `x` with 0 above, or below, a diagonal of its last two axes. Diagonal k, a literal or a
// one-element tensor, has the elements (i, i + k).
Tensor Tril(const Operand& x, const Operand& diagonal = 0);
Tensor Triu(const Operand& x, const Operand& diagonal = 0);

// `x` with `patch`, of the same dtype and rank and no larger, laid over it from `starts`: a literal
// or a one-element tensor for each axis. A start may not be negative, or put the patch past the
// end. Assigned back to `x`, an update or a chain of them writes the patches alone.
Tensor UpdateSlice(const Operand& x, const Operand& patch, absl::Span<const Operand> starts,
                   const UpdateOptions& options = {});

struct OneHotOptions {
  // Where the new axis goes.
  int axis = -1;
  DType dtype = DType::kF32;
};

// 1 at each of `indices` along a new axis of `depth`, and 0 elsewhere. A negative index counts from
// the end, and one that is out of range gives only zeros.
Tensor OneHot(const Operand& indices, const Dim& depth, const OneHotOptions& options = {});

// start, start + step, ... up to but without `stop`. They are literals, or one-element tensors of
// one dtype. A length that follows from neither constants nor named dims is read back.
Tensor Range(const Operand& start, const Operand& stop, const Operand& step = 1);

}  // namespace fusegraph

#endif  // FUSEGRAPH_OPS_INDEXING_H_
