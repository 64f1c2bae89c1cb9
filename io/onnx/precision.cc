#include "fusegraph/io/onnx/precision.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "fusegraph/graph/ir/draft.h"
#include "fusegraph/graph/ir/element.h"
#include "fusegraph/graph/ir/op_scope.h"
#include "fusegraph/io/onnx/operator.h"
#include "fusegraph/ops/arithmetic.h"
#include "fusegraph/ops/logic.h"

namespace fusegraph::onnx_import {
namespace {

using planner::ValueRange;

constexpr float kHuge = 8192;
constexpr double kLeastNormalF16 = 0x1p-14;

// What a contraction's result is taken to stay below, since no 16-bit run of the model is finite
// otherwise. It leaves room for a bias and for a norm's result to be added.
constexpr double kLargestF16Product = 64000;
constexpr double kLargestBf16Product = 0x1p48;

// A sum that is scaled down by this still resolves 1.5e-5.
constexpr double kMostExcess = 256;

// Larger constants are not read again at each import.
constexpr int64_t kMostScannedElements = 1 << 16;

constexpr int kAttentionMask = 3;
constexpr int kAttentionScores = 3;

template <typename Float>
bool HasHuge(absl::Span<const std::byte> bytes) {
  int found = 0;  // No early exit, so that the loop is vectorised.
  for (size_t at = 0; at < bytes.size(); at += sizeof(Float)) {
    Float x;
    std::memcpy(&x, bytes.data() + at, sizeof x);
    found |= (std::abs(x) >= kHuge) & (std::abs(x) <= std::numeric_limits<Float>::max());
  }
  return found != 0;
}

bool IsNarrow(const Imported* value) { return ir::IsHalf(value->tensor.dtype()); }

// What is finite stays so.
Tensor Saturated(const Tensor& x, DType half) {
  const double largest = ValueRange::Whole(half).high;
  return Cast(Where(IsInf(x), x, Clip(x, -largest, largest)), half);
}

bool OnlyMoves(const Node& node) {
  return node.op->role == Role::kMovement || node.op->role == Role::kLookup;
}

bool Multiplies(const Node& node) {
  return node.op->role == Role::kContraction || node.op->role == Role::kAttention;
}

// Whether autocast may give an f32 for 16-bit activations. Its lists are AT_FORALL_FP32 and the two
// after it in ATen/autocast_mode.h. An f32 parameter promotes too, unlike a number.
bool PromotesInAutocast(const Node& node, absl::Span<const Imported* const> floats) {
  if (node.op->role == Role::kNorm) return !IsOneOf(node, {"BatchNormalization"});
  const auto is_parameter = [](const Imported* x) {
    return x->is_constant && x->model_dtype == DType::kF32 && x->tensor.rank() > 0;
  };
  // Autocast would round h * h, but not h ** 2.
  return node.op->role == Role::kReduction || Squares(node) ||
         IsOneOf(node, {"Exp", "Log", "Pow", "Reciprocal", "Softplus", "Tan"}) ||
         std::ranges::any_of(floats, is_parameter);
}

// What a node's results inherit from the inputs whose elements it reads.
Imported Inherited(const Node& node, absl::Span<const Imported* const> inputs) {
  Imported traits{.is_half_in_autocast = true, .is_constant = true};
  for (int i = 0; i < std::ssize(inputs); ++i) {
    if (!Reads(node, i)) continue;
    const Imported& input = *inputs[i];
    traits.is_activation |= input.is_activation;
    traits.is_huge |= input.is_huge;
    traits.is_constant &= input.is_constant;
    if (IsFloat(input.model_dtype) && !input.is_constant) {
      traits.is_half_in_autocast &= input.is_half_in_autocast;
    }
  }
  return traits;
}

}  // namespace

bool HasHugeElement(const Array& array) {
  return array.dtype() == DType::kF32   ? HasHuge<float>(array.bytes())
         : array.dtype() == DType::kF64 ? HasHuge<double>(array.bytes())
                                        : false;
}

Precision::Precision(const Model& model, const ir::Dag& dag, std::optional<DType> narrow)
    : model_(model),
      dag_(dag),
      narrow_(narrow),
      ranges_(std::make_shared<planner::Ranges>(
          [&dag](ir::NodeId id) -> const ir::Node& { return dag.nodes[id]; },
          [&dag](const ir::Constant& constant) -> const Array& {
            return dag.constants[constant.array];
          })) {}

Imported Precision::Input(const Tensor& tensor, DType model_dtype) {
  const bool is_half = ir::IsHalf(tensor.dtype());
  if (tensor.dtype() == DType::kBF16) AssumeInRange(tensor);
  return {tensor, model_dtype, /*is_activation=*/is_half, /*is_half_in_autocast=*/is_half};
}

Imported Precision::Constant(const Tensor& tensor, bool is_huge) {
  const DType dtype = tensor.dtype();
  if (tensor.num_elements() > kMostScannedElements && IsFloat(dtype)) {
    const bool is_modest = dtype == DType::kF32 && !is_huge;
    ranges_->Assume(ir::OpScope::IdOf(tensor),
                    is_modest ? ValueRange::Within(kHuge) : ValueRange::Whole(dtype));
  }
  return {.tensor = tensor, .model_dtype = dtype, .is_huge = is_huge, .is_constant = true};
}

Precision::Setting Precision::Prepare(int position, absl::Span<const Imported* const> inputs) {
  const Node& node = model_.nodes[position];
  const Role role = node.op->role;
  Setting setting{.position = position, .traits = Inherited(node, inputs)};
  Imported& traits = setting.traits;

  Floats floats;
  for (int i = 0; i < std::ssize(inputs); ++i) {
    const bool is_mask = role == Role::kAttention && i == kAttentionMask;
    if (Reads(node, i) && IsFloat(inputs[i]->model_dtype) && !is_mask) floats.push_back(inputs[i]);
  }
  const auto is_like_first = [&](const Imported* x) {
    return x->model_dtype == floats[0]->model_dtype;
  };
  if (role != Role::kExact && !floats.empty() && std::ranges::all_of(floats, is_like_first)) {
    traits.model_dtype = floats[0]->model_dtype;
    // A norm's further results have dtypes of their own.
    const bool is_simple = role != Role::kNorm || node.outputs.size() == 1;
    if (traits.model_dtype == DType::kF32) setting.half = narrow_;
    if (ir::IsHalf(traits.model_dtype) && is_simple) setting.half = traits.model_dtype;
  }

  bool narrow_operands = false;
  if (setting.half) {
    traits.is_activation |= ir::IsHalf(traits.model_dtype) && !traits.is_constant;
    traits.is_half_in_autocast &= !PromotesInAutocast(node, floats);
    traits.is_huge &= role != Role::kNorm;
    setting.rounding = RoundingOf(setting, floats);
    narrow_operands = TakesNarrowOperands(setting, floats);
    if (narrow_operands) {
      traits.is_activation |= traits.model_dtype == DType::kF32;
      traits.is_huge = false;
      if (role == Role::kLookup) traits.is_half_in_autocast = floats[0]->is_half_in_autocast;
    } else if (IsSureToRound(setting, floats)) {
      setting.math.output_dtype = setting.half;
    }
  }

  for (int i = 0; i < std::ssize(inputs); ++i) {
    std::optional<Tensor>& tensor = setting.inputs.emplace_back();
    if (inputs[i] == nullptr) continue;
    const Imported& input = *inputs[i];
    // A 16-bit bias is one that the libraries can add as they multiply.
    const auto is_bias = [&] {
      return setting.rounding != Rounding::kNever && IsOneOf(node, {"Add"}) && input.is_constant &&
             input.tensor.shape().num_elements().max() > 1 &&
             ranges_->Of(ir::OpScope::IdOf(input.tensor)).StaysFiniteIn(*setting.half);
    };
    if (!setting.half || !Reads(node, i)) {
      tensor = AsInModel(input);
    } else if (std::ranges::find(floats, &input) == floats.end()) {
      tensor = input.tensor;
    } else if (narrow_operands) {
      tensor = Rounded(input, *setting.half);
    } else {
      tensor = Widened(is_bias() ? Rounded(input, *setting.half) : input.tensor);
    }
  }
  return setting;
}

Imported Precision::Finish(const Setting& setting, int output, const Tensor& result) {
  const Node& node = model_.nodes[setting.position];
  const Role role = node.op->role;
  const DType dtype = result.dtype();
  Imported value = setting.traits;
  value.tensor = result;
  const bool has_own_dtype = !setting.half || !IsFloat(dtype) ||
                             (role == Role::kNorm && output > 0) ||
                             (role == Role::kCast && dtype != value.model_dtype);
  if (has_own_dtype) {
    value.is_activation &= dtype == DType::kF32 && value.model_dtype == DType::kF32;
    value.model_dtype = dtype;
  } else if (Multiplies(node) && dtype == setting.half) {
    const bool is_scores = role == Role::kAttention ? output == kAttentionScores
                                                    : DemandAt(setting.position).gives_scores;
    value.is_half_in_autocast = true;
    if (is_scores) {
      value.tensor = Unrounded(result);
    } else if (output == 0) {
      AssumeInRange(result);
    }
  } else if (dtype == DType::kF32 && output == 0) {
    value.tensor = Held(setting, result);
  }
  if (ir::IsHalf(value.model_dtype)) {
    value.is_activation = !value.is_constant;
    value.is_half_in_autocast = true;
  }
  value.is_half_in_autocast &= IsNarrow(&value);
  value.is_huge &= IsFloat(dtype);
  return value;
}

Tensor Precision::AsInModel(const Imported& value) {
  if (value.tensor.dtype() == value.model_dtype) return value.tensor;
  return IsNarrow(&value) ? Widened(value.tensor) : Rounded({value.tensor}, value.model_dtype);
}

Tensor Precision::Narrow(const Imported& value) {
  return narrow_ && value.model_dtype == DType::kF32 ? Rounded(value, *narrow_) : AsInModel(value);
}

const Demand& Precision::DemandAt(int position) {
  if (demands_.empty()) demands_ = DemandsOf(model_);
  return demands_[position];
}

Precision::Rounding Precision::RoundingOf(const Setting& setting, const Floats& floats) {
  const Node& node = model_.nodes[setting.position];
  const Demand& demand = DemandAt(setting.position);
  const Imported& traits = setting.traits;
  // Moving an f32 is no reason to round it.
  if (OnlyMoves(node) || Multiplies(node)) return Rounding::kNever;
  if (traits.is_constant && ir::IsHalf(traits.model_dtype)) return Rounding::kAlways;

  const bool all_narrow = std::ranges::all_of(floats, IsNarrow);
  const bool has_epsilon = std::ranges::any_of(floats, [&](const Imported* x) {
    const double size = IsNarrow(x) ? 0 : std::abs(LiteralOf(x->tensor).value_or(0));
    return setting.half == DType::kF16 && size > 0 && size < kLeastNormalF16;
  });
  if (!traits.is_activation || demand.feeds_pole || (demand.feeds_exponential && !all_narrow)) {
    return Rounding::kNever;
  }
  if (demand.feeds_contraction && !traits.is_huge) return Rounding::kAlways;
  if (demand.inside_norm || has_epsilon) return Rounding::kNever;
  // In an f32 model a product or quotient can stay wide at little cost, so it does.
  const bool may_grow = traits.model_dtype == DType::kF32 && IsOneOf(node, {"Div", "Mul"});
  const bool as_in_autocast =
      traits.is_half_in_autocast && !may_grow && (all_narrow || node.op->role == Role::kNorm);
  return as_in_autocast ? Rounding::kAlways : Rounding::kIfItFits;
}

bool Precision::TakesNarrowOperands(const Setting& setting, const Floats& floats) {
  const Node& node = model_.nodes[setting.position];
  const Demand& demand = DemandAt(setting.position);
  const Imported& traits = setting.traits;
  const bool is_stored_narrow = ir::IsHalf(traits.model_dtype);
  if (Multiplies(node)) {
    // Exporters multiply positions by frequencies with a MatMul.
    return !demand.gives_divisor &&
           (is_stored_narrow || traits.is_activation || !demand.feeds_angles);
  }
  const auto can_round = [&](const Imported* x) {
    if (IsNarrow(x)) return true;
    if (demand.feeds_pole) return false;
    return (demand.feeds_contraction && !x->is_huge) || Fits(x->tensor, *setting.half);
  };
  if (node.op->role == Role::kLookup && !is_stored_narrow && floats[0]->is_constant &&
      floats[0]->tensor.rank() > 1 && !traits.is_constant) {
    return !demand.feeds_angles && can_round(floats[0]);  // An embedding.
  }
  if (OnlyMoves(node)) {
    return std::ranges::any_of(floats, IsNarrow) && std::ranges::all_of(floats, can_round);
  }
  return is_stored_narrow && setting.rounding == Rounding::kAlways &&
         std::ranges::all_of(floats, IsNarrow);
}

// The f32 `result` of a node, with the rounding that it can bear.
Tensor Precision::Held(const Setting& setting, const Tensor& result) {
  const DType half = *setting.half;
  if (setting.rounding == Rounding::kNever) return result;
  if (setting.rounding == Rounding::kAlways || Fits(result, half)) return Rounded({result}, half);
  if (setting.traits.is_huge) return result;
  // Few f32s are beyond bf16, and by less than a rounding.
  if (half == DType::kBF16) return Saturated(result, half);

  // A residual stream outgrows f16 by no more than its count of terms. Scaled by a power of two it
  // keeps its digits, and takes half the bytes of an f32.
  const double size = ranges_->Of(ir::OpScope::IdOf(result)).magnitude();
  const double excess = size / ValueRange::Whole(half).high;
  const bool is_sum = IsOneOf(model_.nodes[setting.position], {"Add", "Sub", "Sum"});
  if (!is_sum || excess < 1 || excess >= kMostExcess) return result;
  const double scale = std::ldexp(2, std::ilogb(excess));
  return Cast(Cast(result * (1 / scale), half), DType::kF32) * scale;
}

// The cheaper formulas must be chosen before the result's range is known.
bool Precision::IsSureToRound(const Setting& setting, const Floats& floats) {
  if (setting.rounding != Rounding::kIfItFits) return setting.rounding == Rounding::kAlways;
  const Node& node = model_.nodes[setting.position];
  return IsOneOf(node, {"HardSigmoid", "Sigmoid", "Softmax", "Softsign", "Tanh"}) ||
         (IsOneOf(node, {"Gelu", "HardSwish", "Mish", "Softplus", "Swish"}) &&
          Fits(floats[0]->tensor, *setting.half));
}

// Whether rounding `x` gives no new infinity, and does not leave all of it among the subnormals.
bool Precision::Fits(const Tensor& x, DType half) {
  if (!x.valid() || std::isinf(LiteralOf(x).value_or(0))) return true;
  const ValueRange range = ranges_->Of(ir::OpScope::IdOf(x));
  const double size = range.magnitude();
  return range.StaysFiniteIn(half) && (half != DType::kF16 || size == 0 || size >= kLeastNormalF16);
}

void Precision::AssumeInRange(const Tensor& x) {
  const bool is_f16 = x.dtype() == DType::kF16;
  ranges_->Assume(ir::OpScope::IdOf(x),
                  ValueRange::Within(is_f16 ? kLargestF16Product : kLargestBf16Product));
}

std::optional<double> Precision::LiteralOf(const Tensor& x) const {
  if (!x.valid()) return std::nullopt;
  const ir::Node* node = &dag_.nodes[ir::OpScope::IdOf(x)];
  if (node->Is<ir::Reshape>()) node = &dag_.nodes[node->operands[0]];  // Its name.
  const auto* literal = node->As<ir::Literal>();
  return literal != nullptr ? std::optional(literal->value.ToDouble()) : std::nullopt;
}

Tensor Precision::Widened(const Tensor& x) {
  if (!ir::IsHalf(x.dtype())) return x;
  // Operators look for literals, such as a power's exponent.
  const std::optional<double> literal = LiteralOf(x);
  Tensor wide = literal
                    ? ir::OpScope("Cast", {x}).Add(ir::Literal{*literal}, DType::kF32, x.shape())
                    : Cast(x, DType::kF32);
  before_widening_[ir::OpScope::IdOf(wide)] = x;
  return wide;
}

Tensor Precision::Rounded(const Imported& value, DType half) {
  const Tensor& x = value.tensor;
  if (x.dtype() != DType::kF32) return x;
  const auto original = before_widening_.find(ir::OpScope::IdOf(x));
  if (original != before_widening_.end() && original->second.dtype() == half) {
    return original->second;
  }
  return value.is_huge ? Saturated(x, half) : Cast(x, half);
}

// `x` is a matmul or a rounding, maybe reshaped. Gives the f32 that it rounds.
Tensor Precision::Unrounded(const Tensor& x) const {
  ir::OpScope op("Cast", {x});
  if (!op.ok()) return x;
  ir::NodeId id = ir::OpScope::IdOf(x);
  while (dag_.nodes[id].Is<ir::Reshape>()) id = dag_.nodes[id].operands[0];
  const ir::Node last = dag_.nodes[id];
  op.UseHeadroom();
  const Tensor wide = op.Add(last.kind, DType::kF32, last.shape());
  if (op.ok()) op.draft().dag.Edit().nodes.back().operands = last.operands;
  return op.Finish(op.Add(ir::Reshape{}, DType::kF32, x.shape(), {wide}));
}

}  // namespace fusegraph::onnx_import
