#include "fusegraph/ops/language/sample.h"

#include <limits>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "fusegraph/graph/ir/op_scope.h"
#include "fusegraph/graph/ir/primitives.h"
#include "fusegraph/ops/arithmetic.h"
#include "fusegraph/ops/indexing.h"
#include "fusegraph/ops/internal/coordinates.h"
#include "fusegraph/ops/logic.h"
#include "fusegraph/ops/normalization.h"
#include "fusegraph/ops/random.h"
#include "fusegraph/ops/reductions.h"
#include "fusegraph/ops/selection/sort.h"
#include "fusegraph/ops/views.h"

namespace fusegraph {
namespace {

// A setting as floats that broadcast to `logits`.
Tensor ForEachRow(ir::OpScope& op, const Operand& setting, const Tensor& logits,
                  std::string_view role) {
  if (const Scalar* literal = setting.literal()) {
    if (!(literal->ToDouble() >= 0)) op.Fail(absl::StrCat(role, " must be at least 0"));
    return op.Add(ir::Literal{literal->As(logits.dtype())}, logits.dtype(), {});
  }
  const Tensor given = compose::RequireFloats(op, setting, role);
  const Shape rows = compose::Part(logits.shape(), 0, logits.rank() - 1);
  RequireBroadcast(op, given.shape(), rows, role, " does not broadcast to ", rows);
  return Unsqueeze(Cast(given, logits.dtype()), {-1});
}

}  // namespace

Tensor Sample(const Operand& logits, const SampleOptions& options) {
  std::vector<Operand> operands = {logits};
  if (options.temperature) operands.push_back(*options.temperature);
  if (options.top_p) operands.push_back(*options.top_p);
  ir::OpScope op("Sample", operands);
  Tensor x = compose::RequireFloats(op, logits, "the logits");
  if (x.rank() == 0) return op.Fail("the logits have rank 0");
  if (options.top_k.value_or(1) < 1) op.Fail("top_k must be at least 1");
  if (!op.ok()) return op.Invalid();

  const Dim vocabulary = x.shape().back();
  const Dim count = options.top_k ? Dim::Min(*options.top_k, vocabulary) : vocabulary;
  std::optional<SortResult> likeliest;
  if (options.top_p || count != vocabulary) x = likeliest.emplace(TopK(x, count)).values;
  x = Cast(x, ir::Widened(x.dtype()));

  // The greatest becomes 0, so that no temperature makes it overflow.
  const Tensor temperature = ForEachRow(op, options.temperature.value_or(1), x, "the temperature");
  const Tensor greatest = Max(x, {-1}, {.keep_dims = true});
  Tensor scaled = Where(Equal(x, greatest), 0, (x - greatest) / temperature);
  if (options.top_p) {
    const Tensor before = CumSum(Softmax(scaled), -1, {.exclusive = true});
    const Tensor is_kept = LogicalOr(Less(before, ForEachRow(op, *options.top_p, x, "top_p")),
                                     Equal(compose::Coordinates(op, count), 0));
    scaled = Where(is_kept, scaled, -std::numeric_limits<double>::infinity());
  }
  Tensor drawn =
      Where(Greater(temperature, 0),
            RandomCategorical(scaled, 1, {.state = options.state, .stream = options.stream}),
            ArgMax(x, {-1}, {.keep_dims = true}));
  if (likeliest) drawn = GatherElements(likeliest->indices, drawn, -1, {.clamp = true});
  return Cast(Squeeze(drawn, {-1}), DType::kI32);
}

}  // namespace fusegraph
