#ifndef FUSEGRAPH_OPS_INTERNAL_ARGUMENTS_H_
#define FUSEGRAPH_OPS_INTERNAL_ARGUMENTS_H_

// Checks of the arguments that many ops share. Each records an error in `op`, so what it returns
// means nothing unless `op.ok()` afterwards.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/types/span.h"
#include "fusegraph/graph/ir/op_scope.h"
#include "fusegraph/ops/axes.h"

namespace fusegraph::compose {

// `operand`, which may not be a literal. `role` names it in the message.
Tensor RequireTensor(ir::OpScope& op, const Operand& operand, std::string_view role);

// `axis` counted from the front.
int ResolveAxis(ir::OpScope& op, int axis, int rank);

// The same for several distinct axes, in the order given.
std::vector<int> ResolveAxisList(ir::OpScope& op, absl::Span<const int> axes, int rank);

// The same in ascending order.
std::vector<int> ResolveAxes(ir::OpScope& op, const Axes& axes, int rank);

// "[2, 3]".
std::string Bracketed(const Dims& dims);

// The narrower of i32 and i64 that holds `largest`.
DType IndexDType(const Dim& largest);

}  // namespace fusegraph::compose

#endif  // FUSEGRAPH_OPS_INTERNAL_ARGUMENTS_H_
