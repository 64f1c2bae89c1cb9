#include "fusegraph/ops/internal/philox.h"

#include <optional>

#include "absl/strings/str_cat.h"
#include "fusegraph/graph/ir/draft.h"
#include "fusegraph/graph/ir/op_scope.h"
#include "fusegraph/graph/ir/primitives.h"
#include "fusegraph/ops/logic.h"

namespace fusegraph::compose {

int ChooseStream(ir::OpScope& op, std::optional<int> given) {
  constexpr int kStreamCount = 1 << 20;
  if (!op.ok()) return 0;
  const int stream = given ? *given : op.draft().next_random_stream++;
  if (stream < 0 || stream >= kStreamCount)
    op.Fail(absl::StrCat("stream ", stream, " is outside [0, 2^20)"));
  return stream;
}

Tensor PhiloxState(ir::OpScope& op, const std::optional<Tensor>& given, bool evolves) {
  if (given) {
    if (given->dtype() == DType::kI64 && given->dims() == Dims{2}) return *given;
    return op.Fail("a Philox state must be an i64[2] of {seed, step}");
  }
  Tensor state = AddRandomState(op);
  return evolves ? state : Where(Equal(op.Add(ir::Iota{0}, DType::kI32, {2}), 0), state, 0);
}

}  // namespace fusegraph::compose
