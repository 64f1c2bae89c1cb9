#ifndef FUSEGRAPH_OPS_INTERNAL_DROPOUT_MASK_H_
#define FUSEGRAPH_OPS_INTERNAL_DROPOUT_MASK_H_

// Where a dropout's mask comes from, and how it lies in a tensor. `noise` is the mask's dims.

#include <optional>

#include "fusegraph/graph/ir/op_scope.h"
#include "fusegraph/ops/dropout.h"

namespace fusegraph::compose {

struct DrawnMask {
  Tensor kept;  // A bool of the noise shape.
  Tensor next_state;
  std::optional<int> stream;
};

// The mask that `options` give or draw, for a ratio in [0, 1].
DrawnMask DrawMask(ir::OpScope& op, const Shape& noise, const DropoutOptions& options);

// The bool `kept` in a known `format`.
Tensor EncodeMask(ir::OpScope& op, const Tensor& kept, MaskFormat format);

// The size of a mask of `count` elements.
Dim MaskBytes(const Dim& count, MaskFormat format);

}  // namespace fusegraph::compose

#endif  // FUSEGRAPH_OPS_INTERNAL_DROPOUT_MASK_H_
