#include "fusegraph/ops/language/experts.h"

#include <cstdint>
#include <vector>

#include "absl/strings/str_cat.h"
#include "fusegraph/graph/ir/op_scope.h"
#include "fusegraph/graph/ir/primitives.h"
#include "fusegraph/ops/arithmetic.h"
#include "fusegraph/ops/indexing.h"
#include "fusegraph/ops/internal/arguments.h"
#include "fusegraph/ops/internal/contractions.h"
#include "fusegraph/ops/internal/coordinates.h"
#include "fusegraph/ops/matmul.h"
#include "fusegraph/ops/normalization.h"
#include "fusegraph/ops/selection/sort.h"
#include "fusegraph/ops/views.h"

namespace fusegraph {

RouteResult RouteToExperts(const Operand& logits, int64_t count, const RouteOptions& options) {
  ir::OpScope op("RouteToExperts", {logits});
  const Tensor x = compose::RequireFloats(op, logits, "the logits");
  if (count < 1) op.Fail(absl::StrCat("it must choose at least 1 expert, not ", count));
  const auto [greatest, experts] = TopK(x, count);
  return {Cast(experts, DType::kI32),
          options.renormalize ? Softmax(greatest)
                              : GatherElements(Softmax(x), experts, -1, {.clamp = true})};
}

// The planner finds the gather under the matmul, and stores none of it.
Tensor GroupedLinear(const Operand& x, const Operand& weights, const Operand& experts) {
  ir::OpScope op("GroupedLinear", {x, weights, experts});
  const std::vector<Tensor> factors = compose::RequireFactors(op, {x, weights});
  const Tensor chosen = compose::RequireTensor(op, experts, "the experts");
  if (factors[1].rank() != 3) return op.Fail("the weights must be [E, N, K]");
  const Shape rows = compose::Joined({chosen.shape(), {factors[1].shape()[2]}});
  RequireBroadcast(op, factors[0].shape(), rows, "the rows do not broadcast to ", rows);
  op.UseHeadroom();
  const Tensor matrices = SwapAxes(Gather(factors[1], chosen), -1, -2);
  return op.Finish(
      Squeeze(Matmul(Unsqueeze(AddBroadcast(op, factors[0], rows), {-2}), matrices), {-2}));
}

}  // namespace fusegraph
