#ifndef FUSEGRAPH_OPS_SELECTION_SCATTER_H_
#define FUSEGRAPH_OPS_SELECTION_SCATTER_H_

// Writing many elements at positions that are known only at run time. Updates meet their element in
// row-major order, on every device, so results repeat to the bit. Indices are as in `Gather`.

#include <cstdint>

#include "fusegraph/graph/tensor.h"
#include "fusegraph/ops/indexing.h"

namespace fusegraph {

// How an update meets what is there. Narrow dtypes accumulate in their compute type, and round
// once.
enum class ScatterMode : uint8_t { kReplace, kAdd, kMul, kMin, kMax };

struct ScatterOptions {
  ScatterMode mode = ScatterMode::kReplace;
  // An update whose index is out of range is dropped, and is no error.
  bool drop = false;
};

// `x`, with updates[i, j] at x[i, indices[i, j]] for axis 1, and so on. `indices` and `updates`
// have one shape, which is no larger than that of `x` along the other axes.
Tensor ScatterElements(const Operand& x, const Operand& indices, const Operand& updates, int axis,
                       const ScatterOptions& options = {});

// The reverse of `GatherND`: `indices` [I..., n] and `updates` [I..., rest...] go into
// `x` [n axes, rest...].
Tensor ScatterND(const Operand& x, const Operand& indices, const Operand& updates,
                 const ScatterOptions& options = {});

// The sums of the slices of `x` [I..., rest...] that have the same one of `segments` [I...], as
// [count, rest...]. The segments may come in any order.
Tensor SegmentSum(const Operand& x, const Operand& segments, const Dim& count,
                  const UpdateOptions& options = {});

}  // namespace fusegraph

#endif  // FUSEGRAPH_OPS_SELECTION_SCATTER_H_
