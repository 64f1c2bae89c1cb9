#include "fusegraph/ops/normalization.h"

#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "fusegraph/graph/shape.h"
#include "fusegraph/ops/arguments.h"
#include "fusegraph/ops/term_math.h"
#include "fusegraph/ops/term_reductions.h"

namespace fusegraph {
namespace {

using compose::Domain;
using compose::Formula;
using compose::Term;
using ir::OpScope;
using Mode = ReduceTensorMode;

// Declares an op that is `body` of the operand less its maximum, and of the resolved axes.
Tensor ShiftedByMax(std::string_view type, const Operand& x, const Axes& axes,
                    const MathOptions& options,
                    absl::FunctionRef<Term(const Term&, const std::vector<int>&)> body) {
  OpScope op(type, {x});
  Formula formula(op, Domain::kFloats, {x}, options);
  if (!op.ok()) return op.Invalid();
  const std::vector<int> resolved = compose::ResolveAxes(op, axes, x.tensor()->rank());
  const Term logits = formula.Read(x);
  return formula.Finish(body(logits - Reduce(Mode::kMax, logits, resolved), resolved));
}

Tensor Normalize(std::string_view type, bool centre, const Operand& x, const Axes& axes,
                 const NormOptions& options) {
  std::vector<Operand> operands = {x};
  if (options.scale) operands.emplace_back(*options.scale);
  if (options.bias) operands.emplace_back(*options.bias);
  OpScope op(type, operands);
  const Tensor source = compose::RequireTensor(op, x, "the operand");
  if (compose::CommonDims(op, operands) != source.dims()) {
    return op.Fail("the scale and bias must broadcast to the operand's dims");
  }
  if (!(options.epsilon >= 0)) {
    return op.Fail(absl::StrCat("epsilon must be at least 0, not ", options.epsilon));
  }
  Formula formula(op, Domain::kFloats, operands,
                  {options.compute_dtype, options.output_dtype.value_or(source.dtype())});
  const std::vector<int> resolved = compose::ResolveAxes(op, axes, source.rank());

  // The mean comes off first: E[x^2] - E[x]^2 would cancel.
  Term y = formula.Read(x);
  if (centre) y = y - Reduce(Mode::kAvg, y, resolved);
  y = y * (1 / Sqrt(Reduce(Mode::kAvg, y * y, resolved) + options.epsilon));
  if (options.scale) y = y * formula.Read(*options.scale);
  if (options.bias) y = y + formula.Read(*options.bias);
  return formula.Finish(y);
}

}  // namespace

Tensor Softmax(const Operand& x, const Axes& axes, const MathOptions& options) {
  return ShiftedByMax("Softmax", x, axes, options, [](const Term& x, const std::vector<int>& axes) {
    const Term weights = Exp(x);
    return weights * (1 / Reduce(Mode::kAdd, weights, axes));
  });
}

Tensor LogSoftmax(const Operand& x, const Axes& axes, const MathOptions& options) {
  // The logarithm of a sum near 1 magnifies any error in it.
  return ShiftedByMax("LogSoftmax", x, axes, options,
                      [](const Term& x, const std::vector<int>& axes) {
                        return x - Log(Reduce(Mode::kAdd, PreciseExp(x), axes));
                      });
}

Tensor LayerNorm(const Operand& x, const Axes& axes, const NormOptions& options) {
  return Normalize("LayerNorm", /*centre=*/true, x, axes, options);
}

Tensor RmsNorm(const Operand& x, const Axes& axes, const NormOptions& options) {
  return Normalize("RmsNorm", /*centre=*/false, x, axes, options);
}

}  // namespace fusegraph
