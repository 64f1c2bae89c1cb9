#ifndef FUSEGRAPH_OPS_INDEXING_H_
#define FUSEGRAPH_OPS_INDEXING_H_

// Reading and writing at positions that are known only at run time. Indices are of any integer
// dtype, and no value of theirs can reach outside a tensor.

#include "absl/types/span.h"
#include "fusegraph/graph/tensor.h"
#include "fusegraph/ops/math_options.h"

namespace fusegraph {

// Each element's coordinate along `axis`; `x` gives only the dims. The default dtype is i32, or
// i64 for an axis too long for that.
Tensor GenIndex(const Operand& x, int axis, const MathOptions& options = {});

// NumPy's take: the dims of `indices` stand in place of `axis`, and a literal index removes it.
// A negative index counts from the end; one that is still out of range is clamped.
Tensor Gather(const Operand& x, const Operand& indices, int axis = 0);

// Element (i, j) is x[i, indices[i, j]] for axis 1, and so on. `indices` has the rank of `x` and is
// no larger along the other axes. Its values are treated as in `Gather`.
Tensor GatherElements(const Operand& x, const Operand& indices, int axis);

// Each row along the last axis of `indices` holds coordinates on that many axes of `x`, and picks
// the slice there: [B..., I..., n] of [B..., n axes, rest...] gives [B..., I..., rest...], where B
// is the `batch_dims` leading axes that both share. The values are treated as in `Gather`.
Tensor GatherND(const Operand& x, const Operand& indices, int batch_dims = 0);

// `x` with 0 above, or below, a diagonal of its last two axes. Diagonal k, a literal or a
// one-element tensor, has the elements (i, i + k).
Tensor Tril(const Operand& x, const Operand& diagonal = 0);
Tensor Triu(const Operand& x, const Operand& diagonal = 0);

// `x` with `patch`, of the same dtype and rank and no larger, laid over it from `starts`: a literal
// or a one-element tensor for each axis. If a start is negative or puts the patch past the end,
// nothing changes. Assign(x, UpdateSlice(x, ...)) writes the patch alone.
Tensor UpdateSlice(const Operand& x, const Operand& patch, absl::Span<const Operand> starts);

}  // namespace fusegraph

#endif  // FUSEGRAPH_OPS_INDEXING_H_
