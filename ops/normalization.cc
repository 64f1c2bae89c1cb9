#include "fusegraph/ops/normalization.h"

#include <cstdint>
#include <numeric>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "fusegraph/graph/ir/op_scope.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/ops/arithmetic.h"
#include "fusegraph/ops/convolution.h"
#include "fusegraph/ops/internal/arguments.h"
#include "fusegraph/ops/internal/coordinates.h"
#include "fusegraph/ops/internal/term_math.h"
#include "fusegraph/ops/internal/term_reductions.h"
#include "fusegraph/ops/logic.h"
#include "fusegraph/ops/reductions.h"
#include "fusegraph/ops/views.h"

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

std::vector<Operand> WithScaleAndBias(std::vector<Operand> operands, const NormOptions& options) {
  if (options.scale) operands.emplace_back(*options.scale);
  if (options.bias) operands.emplace_back(*options.bias);
  return operands;
}

// `operands` start with the one that is normalized.
Formula NormFormula(OpScope& op, const std::vector<Operand>& operands, const NormOptions& options) {
  const DType dtype = compose::RequireTensor(op, operands[0], "the operand").dtype();
  if (!(options.epsilon >= 0)) {
    op.Fail(absl::StrCat("epsilon must be at least 0, not ", options.epsilon));
  }
  return {
      op, Domain::kFloats, operands, {options.compute_dtype, options.output_dtype.value_or(dtype)}};
}

// Rows up to this length stay on a GPU's chip between passes.
constexpr int64_t kLongRow = 3 << 17;

struct Moments {
  Term deviation;  // Of each element.
  Term variance;
};

// About the mean, or else about 0. The mean comes off first, since E[x^2] - E[x]^2 would cancel.
Moments MomentsOf(const Term& x, const std::vector<int>& axes, bool centre) {
  Formula& formula = x.formula();
  const auto mean = [&](const Term& terms) { return Reduce(Mode::kAvg, terms, axes); };
  const Dims dims = formula.op().ok() ? x.tensor().shape().known().value_or(Dims()) : Dims();
  if (!centre || dims.empty() || compose::CountAlong(dims, axes).max() <= kLongRow ||
      SizeOf(formula.compute_dtype()) < 4) {
    const Term deviation = centre ? x - mean(x) : x;
    return {deviation, mean(deviation * deviation)};
  }
  // A long row is read once for both moments, about the mean of a sample. With a sixteenth of the
  // row that lies within four deviations of the true mean, and little is left to cancel.
  const int longest = std::ranges::max(axes, {}, [&](int axis) { return dims[axis]; });
  const Tensor sample = Slice(x.tensor(), longest, {.stop = ir::CeilDiv(dims[longest], 16)});
  const Term pivot = mean(formula.Adopt(sample));
  const Term shifted = x - pivot;
  const Term shift = mean(shifted);
  return {x - (pivot + shift), Maximum(mean(shifted * shifted) - shift * shift, 0)};
}

Tensor Normalize(std::string_view type, bool centre, const Operand& x, const Axes& axes,
                 const NormOptions& options) {
  const std::vector<Operand> operands = WithScaleAndBias({x}, options);
  OpScope op(type, operands);
  const Tensor source = compose::RequireTensor(op, x, "the operand");
  if (!op.RequireShape(compose::CommonShape(op, operands), source.shape(),
                       "the scale and bias must broadcast to the operand's dims")) {
    return op.Invalid();
  }
  Formula formula = NormFormula(op, operands, options);
  const std::vector<int> resolved = compose::ResolveAxes(op, axes, source.rank());

  const auto [deviation, variance] = MomentsOf(formula.Read(x), resolved, centre);
  Term y = deviation * (1 / Sqrt(variance + options.epsilon));
  if (options.scale) y = y * formula.Read(*options.scale);
  if (options.bias) y = y + formula.Read(*options.bias);
  return formula.Finish(y);
}

// The dims of the first of `operands`, which is [N, C, spatial...] while the others are [C].
Shape CheckChannels(OpScope& op, absl::Span<const Operand> operands) {
  Shape dims = compose::RequireTensor(op, operands[0], "the operand").shape();
  if (dims.size() < 2) op.Fail("the operand must be [N, C, spatial...]");
  for (const Operand& operand : operands.subspan(1)) {
    if (!op.ok()) break;
    op.RequireShape(compose::RequireTensor(op, operand, "a statistic").shape(), {dims[1]},
                    "what is given for each channel must be [", dims[1], "]");
  }
  return dims;
}

// With no `groups`, there is one for each channel.
Tensor NormalizeGroups(std::string_view type, const Operand& x, std::optional<int64_t> groups,
                       NormOptions options) {
  const std::vector<Operand> operands = WithScaleAndBias({x}, options);
  OpScope op(type, operands);
  const Shape dims = CheckChannels(op, operands);
  if (!op.ok()) return op.Invalid();
  if (groups && !op.RequireEqual(*groups < 1 ? 1 : dims[1] % *groups, 0, dims[1],
                                 " channels do not divide into ", *groups, " groups")) {
    return op.Invalid();
  }
  op.UseHeadroom();  // For the axis of groups.
  Shape grouped = dims;
  if (groups) {
    grouped[1] = grouped[1] / *groups;
    grouped.insert(grouped.begin() + 1, *groups);
  }
  Shape per_channel(grouped.begin() + 1, grouped.begin() + (groups ? 3 : 2));
  per_channel.resize(grouped.size() - 1, 1);
  if (options.scale) options.scale = Reshape(*options.scale, per_channel);
  if (options.bias) options.bias = Reshape(*options.bias, per_channel);
  std::vector<int> axes(grouped.size() - 2);
  std::iota(axes.begin(), axes.end(), 2);
  if (!groups) return LayerNorm(x, axes, options);
  return Reshape(LayerNorm(Reshape(x, grouped), axes, options), dims);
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

Tensor BatchNorm(const Operand& x, const Operand& mean, const Operand& variance,
                 const NormOptions& options) {
  const std::vector<Operand> operands = WithScaleAndBias({x, mean, variance}, options);
  OpScope op("BatchNorm", operands);
  const Shape dims = CheckChannels(op, operands);
  Formula formula = NormFormula(op, operands, options);
  if (!op.ok()) return op.Invalid();
  const auto along_channels = [&](const Term& values) {
    ir::View view{.axes = std::vector<ir::View::Axis>(dims.size()), .starts = {0}};
    view.axes[1].source = 0;
    const Tensor tensor = values.tensor();
    return formula.Adopt(op.Add(std::move(view), tensor.dtype(), dims, {tensor}));
  };

  // All else happens on [C], which leaves a form that folds into a convolution's weights.
  const Term deviation = Sqrt(formula.Read(variance) + options.epsilon);
  const Term factor = (options.scale ? formula.Read(*options.scale) : 1) / deviation;
  const Term centre = along_channels(formula.Read(mean));
  Term y = formula.Read(x) - centre;
  y = y * along_channels(factor);
  if (options.bias) y = y + along_channels(formula.Read(*options.bias));
  return formula.Finish(y);
}

Tensor GroupNorm(const Operand& x, int64_t groups, const NormOptions& options) {
  return NormalizeGroups("GroupNorm", x, groups, options);
}

Tensor InstanceNorm(const Operand& x, const NormOptions& options) {
  return NormalizeGroups("InstanceNorm", x, std::nullopt, options);
}

Tensor LpNormalize(const Operand& x, const Axes& axes, double p, double epsilon) {
  ir::OpScope op("LpNormalize", {x});
  const Tensor source = compose::RequireFloats(op, x, "the operand");
  if (!(p > 0)) op.Fail("p must be positive");
  const Tensor wide = Cast(source, ir::Widened(source.dtype()));
  const Tensor norm =
      Maximum(Pow(Sum(Pow(Abs(wide), p), axes, {.keep_dims = true}), 1 / p), epsilon);
  return Cast(wide / Where(Equal(norm, 0), 1, norm), source.dtype());
}

Tensor LocalResponseNorm(const Operand& x, int64_t size, const LocalResponseOptions& options) {
  ir::OpScope op("LocalResponseNorm", {x});
  const Tensor source = compose::RequireFloats(op, x, "the operand");
  const Shape shape = source.shape();
  if (shape.size() < 2) return op.Fail("the operand must be [N, C, spatial...]");
  if (size < 1) return op.Fail("the size must be positive");
  const Tensor wide = Cast(source, ir::Widened(source.dtype()));
  const Tensor squares =
      Reshape(Square(wide), {shape[0], 1, shape[1], compose::Part(shape, 2).num_elements()});
  const Tensor mean = AveragePool(
      squares, {size, 1},
      {.strides = {1}, .padding = {{(size - 1) / 2, size / 2}, {}}, .count_padding = true});
  return Cast(wide / Pow(Reshape(mean, shape) * options.alpha + options.bias, options.beta),
              source.dtype());
}

}  // namespace fusegraph
