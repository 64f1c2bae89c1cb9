#ifndef FUSEGRAPH_OPS_INTERNAL_PHILOX_H_
#define FUSEGRAPH_OPS_INTERNAL_PHILOX_H_

// What the ops that draw from Philox share.

#include <optional>

#include "fusegraph/graph/ir/op_scope.h"

namespace fusegraph::compose {

// `given`, or else the graph's next one.
int ChooseStream(ir::OpScope& op, std::optional<int> given);

// The {seed, step} to draw from: `given`, or else the launch's, whose step counts only if it
// `evolves`.
Tensor PhiloxState(ir::OpScope& op, const std::optional<Tensor>& given, bool evolves);

}  // namespace fusegraph::compose

#endif  // FUSEGRAPH_OPS_INTERNAL_PHILOX_H_
