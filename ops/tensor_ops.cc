#include "fusegraph/ops/tensor_ops.h"

#include <algorithm>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "fusegraph/graph/ir/primitives.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/ops/internal/arguments.h"
#include "fusegraph/ops/internal/term_math.h"
#include "fusegraph/ops/internal/term_reductions.h"
#include "fusegraph/ops/reductions.h"

namespace fusegraph {
namespace {

using compose::Term;
using Operands = absl::Span<const Operand>;

// In the order of the enums.
constexpr std::string_view kOpTensorNames[] = {"add", "mul", "min", "max", "sqrt", "not"};
constexpr std::string_view kReduceTensorNames[] = {"add", "mul",   "min",   "max",         "amax",
                                                   "avg", "norm1", "norm2", "mul_no_zeros"};

template <typename Mode>
std::string_view NameIn(absl::Span<const std::string_view> names, Mode mode) {
  return static_cast<size_t>(mode) < names.size() ? names[static_cast<size_t>(mode)] : "unknown";
}

template <typename Mode>
std::optional<Mode> FindIn(absl::Span<const std::string_view> names, std::string_view name) {
  const auto found = absl::c_find(names, name);
  if (found == names.end()) return std::nullopt;
  return static_cast<Mode>(found - names.begin());
}

// Literal factors would only clutter a message.
std::vector<Operand> WithTensorFactors(Operands data, Operands factors) {
  std::vector<Operand> operands(data.begin(), data.end());
  for (const Operand& factor : factors) {
    if (factor.tensor() != nullptr) operands.push_back(factor);
  }
  return operands;
}

DType DefaultComputeDType(Operands data) {
  for (const DType candidate : {DType::kF64, DType::kF32, DType::kI64}) {
    for (const Operand& operand : data) {
      const Tensor* tensor = operand.tensor();
      if (tensor != nullptr && ir::Widened(tensor->dtype()) == candidate) return candidate;
    }
  }
  return DType::kI32;
}

// The declaration of an op whose destination is the last of `data`.
class TensorOp {
 public:
  TensorOp(std::string_view type, Operands data, Operands factors,
           std::optional<DType> compute_dtype)
      : op_(type, WithTensorFactors(data, factors)),
        destination_(compose::RequireTensor(op_, data.back(), "the destination")),
        formula_(op_, compose::Domain::kNumbers, data,
                 {compute_dtype.value_or(DefaultComputeDType(data)), destination_.dtype()}) {}

  ir::OpScope& op() { return op_; }
  compose::Formula& formula() { return formula_; }
  const Tensor& destination() const { return destination_; }

  // An operand that broadcasts to the destination.
  Term Read(const Operand& operand) {
    if (const Tensor* tensor = operand.tensor()) {
      RequireBroadcast(op_, tensor->shape(), destination_.shape(), tensor->shape(),
                       " does not broadcast to the destination");
    }
    return formula_.Read(operand);
  }

  Term Factor(const Operand& factor) {
    const Tensor* tensor = factor.tensor();
    if (tensor != nullptr && IsFloat(tensor->dtype()) && !IsFloat(formula_.compute_dtype())) {
      op_.Fail("a float factor needs a float compute_dtype");
    }
    return Read(factor);
  }

  // `value` as the new destination.
  Tensor Finish(const Term& value) { return formula_.Finish(value, destination_.shape()); }

  // The same with `beta` times the old destination added.
  Tensor Blend(const Term& value, const Operand& beta) {
    const Term weight = Factor(beta);
    if (IsLiteral(weight, 0)) return Finish(value);
    const Term sum = value + weight * formula_.Read(destination_);
    return Finish(weight.literal() ? sum : Where(weight == 0, value, sum));
  }

 private:
  ir::OpScope op_;
  Tensor destination_;
  compose::Formula formula_;
};

Term Combine(OpTensorMode mode, const Term& a, const Term& b, bool propagate_nan) {
  switch (mode) {
    case OpTensorMode::kAdd:
      return a + b;
    case OpTensorMode::kMul:
      return a * b;
    case OpTensorMode::kMin:
      return Minimum(a, b, propagate_nan);
    case OpTensorMode::kMax:
      return Maximum(a, b, propagate_nan);
    case OpTensorMode::kSqrt:
      return Sqrt(a);
    case OpTensorMode::kNot:
      return 1 - a;
  }
  return a.formula().Adopt(a.formula().op().Fail("the mode is unknown"));
}

std::vector<int> ShrunkAxes(TensorOp& call, const Operand& a) {
  constexpr std::string_view kUnfit =
      "the destination must have the source's rank, and on each axis its dim or 1";
  const Shape from = compose::RequireTensor(call.op(), a, "the source").shape();
  const Shape to = call.destination().shape();
  if (from.size() != to.size()) call.op().Fail(kUnfit);
  if (!RequireBroadcast(call.op(), to, from, kUnfit)) return {};
  std::vector<int> axes;
  for (int axis = 0; axis < std::ssize(from); ++axis) {
    if (to[axis] == 1 && from[axis] != 1) axes.push_back(axis);
  }
  return axes;
}

}  // namespace

Tensor TransformTensor(const Operand& x, const Operand& y, const BlendOptions& options) {
  TensorOp call("TransformTensor", {x, y}, {options.alpha, options.beta}, options.compute_dtype);
  call.op().RequireShape(compose::RequireTensor(call.op(), x, "the source").shape(),
                         call.destination().shape(), "the dims differ");
  return AddTensor(x, y, options);
}

Tensor AddTensor(const Operand& x, const Operand& y, const BlendOptions& options) {
  TensorOp call("AddTensor", {x, y}, {options.alpha, options.beta}, options.compute_dtype);
  return call.Blend(call.Factor(options.alpha) * call.Read(x), options.beta);
}

Tensor SetTensor(const Operand& y, const Operand& value, const FillOptions& options) {
  TensorOp call("SetTensor", {y}, {value}, options.compute_dtype);
  if (value.literal() != nullptr && !options.compute_dtype) {
    CheckLiteralFits(call.op(), *value.literal(), call.destination().dtype());
  }
  return call.Finish(call.Factor(value));
}

Tensor ScaleTensor(const Operand& y, const Operand& alpha, const FillOptions& options) {
  TensorOp call("ScaleTensor", {y}, {alpha}, options.compute_dtype);
  return call.Finish(call.Factor(alpha) * call.Read(y));
}

std::string_view NameOf(OpTensorMode mode) { return NameIn(kOpTensorNames, mode); }

std::optional<OpTensorMode> ParseOpTensorMode(std::string_view name) {
  return FindIn<OpTensorMode>(kOpTensorNames, name);
}

Tensor OpTensor(OpTensorMode mode, const Operand& a, const Operand& b, const Operand& c,
                const OpTensorOptions& options) {
  const bool unary = mode == OpTensorMode::kSqrt || mode == OpTensorMode::kNot;
  TensorOp call("OpTensor", unary ? std::vector{a, c} : std::vector{a, b, c},
                {options.alpha1, options.alpha2, options.beta}, options.compute_dtype);
  const Term first = call.Factor(options.alpha1) * call.Read(a);
  const Term second = unary ? first : call.Factor(options.alpha2) * call.Read(b);
  return call.Blend(Combine(mode, first, second, options.propagate_nan), options.beta);
}

std::string_view NameOf(ReduceTensorMode mode) { return NameIn(kReduceTensorNames, mode); }

std::optional<ReduceTensorMode> ParseReduceTensorMode(std::string_view name) {
  return FindIn<ReduceTensorMode>(kReduceTensorNames, name);
}

Tensor ReduceTensor(ReduceTensorMode mode, const Operand& a, const Operand& c,
                    const ReduceTensorOptions& options) {
  TensorOp call("ReduceTensor", {a, c}, {options.alpha, options.beta}, options.compute_dtype);
  const std::vector<int> axes = ShrunkAxes(call, a);
  const Term reduced = Reduce(mode, call.formula().Read(a), axes, options.propagate_nan);
  return call.Blend(call.Factor(options.alpha) * reduced, options.beta);
}

Tensor ReduceTensorIndices(ReduceTensorMode mode, const Operand& a, const Operand& c,
                           const ReduceTensorOptions& options) {
  TensorOp call("ReduceTensorIndices", {a, c}, {}, options.compute_dtype);
  const std::vector<int> axes = ShrunkAxes(call, a);
  const Term values = call.formula().Read(a);
  const ArgOptions search{.keep_dims = true,
                          .propagate_nan = options.propagate_nan,
                          .output_dtype = options.index_dtype};
  if (mode == ReduceTensorMode::kMin) return ArgMin(values.tensor(), axes, search);
  if (mode == ReduceTensorMode::kMax) return ArgMax(values.tensor(), axes, search);
  if (mode == ReduceTensorMode::kAmax) return ArgMax(Abs(values).tensor(), axes, search);
  return call.op().Fail(absl::StrCat(NameOf(mode), " has no indices; min, max and amax do"));
}

}  // namespace fusegraph
