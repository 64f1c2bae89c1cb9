#include "fusegraph/io/onnx/precision.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "fusegraph/graph/op_scope.h"
#include "fusegraph/io/onnx/operator.h"
#include "fusegraph/ops/arithmetic.h"
#include "fusegraph/ops/logic.h"

namespace fusegraph::onnx_import {
namespace {

constexpr float kHuge = 8192;
constexpr int kAttentionMask = 3;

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

// Whether each element of the result stems from single elements of the operands.
bool IsElementwise(const Node& node) {
  const Role role = node.op->role;
  return role == Role::kPointwise || role == Role::kCast || role == Role::kMovement;
}

bool IsOneOf(const Node& node, std::initializer_list<std::string_view> types) {
  return std::ranges::find(types, node.op->type) != types.end();
}

// By node: whether elementwise nodes lead from it to one of `types`, through values that have at
// most `most_uses`.
std::vector<bool> LeadsTo(const Model& model, std::initializer_list<std::string_view> types,
                          int most_uses) {
  std::vector<bool> values(model.values.size());
  std::vector<bool> nodes(model.nodes.size());
  for (size_t i = nodes.size(); i-- > 0;) {
    const Node& node = model.nodes[i];
    nodes[i] = std::ranges::any_of(node.outputs, [&](ValueId id) { return id >= 0 && values[id]; });
    if (!IsOneOf(node, types) && !(nodes[i] && IsElementwise(node))) continue;
    for (int k = 0; k < std::ssize(node.inputs); ++k) {
      const ValueId id = node.inputs[k];
      if (id == kAbsent || node.op->unread_inputs.contains(k)) continue;
      values[id] = model.values[id].uses <= most_uses;
    }
  }
  return nodes;
}

// By node: whether it is a step, other than the last, of a norm or softmax that is spelled out.
std::vector<bool> InsideNorms(const Model& model) {
  enum class Stage : uint8_t {
    kConstant,
    kStatistic,   // A reduction, a power or an exponential, and what follows from those alone.
    kNormalized,  // A statistic applied to something, and then scaled or shifted by constants.
    kOther,
  };
  std::vector<Stage> stages(model.values.size(), Stage::kConstant);
  for (const OnnxArgument& input : model.inputs) stages[model.ids.at(input.name)] = Stage::kOther;
  std::vector<size_t> producers(model.values.size());
  std::vector<bool> inside(model.nodes.size());

  for (size_t i = 0; i < model.nodes.size(); ++i) {
    const Node& node = model.nodes[i];
    std::vector<ValueId> variables;
    for (int k = 0; k < std::ssize(node.inputs); ++k) {
      const ValueId id = node.inputs[k];
      if (id == kAbsent || node.op->unread_inputs.contains(k)) continue;
      if (stages[id] != Stage::kConstant) variables.push_back(id);
    }
    const auto is_statistic = [&](ValueId id) { return stages[id] == Stage::kStatistic; };
    const bool squares = IsOneOf(node, {"Mul"}) && node.inputs[0] == node.inputs[1];
    Stage stage = Stage::kOther;
    if (variables.empty()) {
      stage = Stage::kConstant;
    } else if (node.op->role == Role::kReduction || squares || IsOneOf(node, {"Pow", "Exp"}) ||
               (IsElementwise(node) && std::ranges::all_of(variables, is_statistic))) {
      stage = Stage::kStatistic;
      inside[i] = true;
    } else if (node.op->role == Role::kPointwise && std::ranges::any_of(variables, is_statistic)) {
      stage = Stage::kNormalized;
      inside[i] = IsOneOf(node, {"Sub"});  // The centred value, which is used twice.
    } else if (IsOneOf(node, {"Add", "Cast", "Mul"}) && variables.size() == 1 &&
               stages[variables[0]] == Stage::kNormalized && model.values[variables[0]].uses == 1) {
      stage = Stage::kNormalized;
      inside[producers[variables[0]]] = true;
    }
    for (const ValueId id : node.outputs) {
      if (id == kAbsent) continue;
      stages[id] = stage;
      producers[id] = i;
    }
  }
  return inside;
}

// What a node's results inherit from the inputs whose elements it reads.
Imported Inherited(const Node& node, absl::Span<const Imported* const> inputs) {
  Imported traits{.is_constant = true};
  for (int i = 0; i < std::ssize(inputs); ++i) {
    if (inputs[i] == nullptr || node.op->unread_inputs.contains(i)) continue;
    traits.is_activation |= inputs[i]->is_activation;
    traits.is_huge |= inputs[i]->is_huge;
    traits.is_constant &= inputs[i]->is_constant;
  }
  return traits;
}

}  // namespace

bool HasHugeElement(const Array& array) {
  return array.dtype() == DType::kF32   ? HasHuge<float>(array.bytes())
         : array.dtype() == DType::kF64 ? HasHuge<double>(array.bytes())
                                        : false;
}

Precision::Precision(const Model& model, std::optional<DType> narrow)
    : model_(model), narrow_(narrow) {
  if (!narrow) return;
  makes_angles_ = LeadsTo(model, {"Sin", "Cos"}, kAny);
  keeps_f32_ = LeadsTo(model, {"Softmax", "LogSoftmax"}, 1);
  const std::vector<bool> inside_norms = InsideNorms(model);
  for (size_t i = 0; i < keeps_f32_.size(); ++i) keeps_f32_[i] = keeps_f32_[i] || inside_norms[i];
}

bool Precision::TakesNarrowOperands(int position, absl::Span<const Imported* const> inputs,
                                    const Imported& traits) const {
  switch (model_.nodes[position].op->role) {
    case Role::kProduct:
    case Role::kAttention:
      // Exporters multiply positions by frequencies with a MatMul.
      return traits.is_activation || !makes_angles_[position];
    case Role::kLookup:
      if (inputs[0]->is_constant && inputs[0]->tensor.rank() > 1 && !traits.is_constant) {
        return !traits.is_huge && !makes_angles_[position];
      }
      [[fallthrough]];
    case Role::kMovement:
      return !traits.is_huge && std::ranges::any_of(inputs, [](const Imported* input) {
        return input != nullptr && input->is_narrowed;
      });
    default:
      return false;
  }
}

Precision::Setting Precision::Prepare(int position, absl::Span<const Imported* const> inputs) {
  const Node& node = model_.nodes[position];
  const Role role = node.op->role;
  Setting setting{.traits = Inherited(node, inputs)};
  Imported& traits = setting.traits;
  bool narrow_operands = false;
  if (narrow_) {
    // Where the model has 16-bit values of its own, the node runs as written.
    const bool all_f32 = std::ranges::none_of(inputs, [&](const Imported* input) {
      return input != nullptr && input->model_dtype() == narrow_;
    });
    narrow_operands = all_f32 && TakesNarrowOperands(position, inputs, traits);
    traits.is_activation |= narrow_operands;
    traits.is_huge &= !narrow_operands && role != Role::kNorm;
    // Moving an f32 is no reason to round it.
    setting.rounds = traits.is_activation && !traits.is_huge && !keeps_f32_[position] &&
                     role != Role::kMovement && role != Role::kLookup;
    if (setting.rounds && all_f32 && !narrow_operands) setting.math.output_dtype = narrow_;
    setting.runs_narrow = all_f32 && role != Role::kCast;
  }
  for (int i = 0; i < std::ssize(inputs); ++i) {
    std::optional<Tensor>& tensor = setting.inputs.emplace_back();
    if (inputs[i] == nullptr) continue;
    const Imported& input = *inputs[i];
    // A 16-bit bias is one that the libraries can add as they multiply.
    const bool is_bias = setting.rounds && node.op->type == "Add" && input.is_constant &&
                         input.tensor.num_elements() > 1;
    if (narrow_operands) {
      tensor = role == Role::kAttention && i == kAttentionMask ? input.tensor : Narrow(input);
    } else {
      tensor = is_bias ? Cast(Narrow(input), input.model_dtype()) : Wide(input);
    }
  }
  return setting;
}

Imported Precision::Finish(const Setting& setting, int output, const Tensor& result) {
  Imported value = setting.traits;
  value.tensor = result;
  value.is_narrowed = setting.runs_narrow && result.dtype() == narrow_;
  if (setting.rounds && output == 0 && result.dtype() == DType::kF32) {
    value.tensor = Narrow(value);
    value.is_narrowed = true;
  }
  value.is_activation &= value.model_dtype() == DType::kF32;
  value.is_huge &= IsFloat(result.dtype());
  return value;
}

Tensor Precision::Wide(const Imported& value) {
  if (!value.is_narrowed) return value.tensor;
  Tensor wide = Cast(value.tensor, DType::kF32);
  before_widening_[ir::OpScope::IdOf(wide)] = value.tensor;
  return wide;
}

Tensor Precision::Narrow(const Imported& value) {
  const Tensor& x = value.tensor;
  if (!narrow_ || x.dtype() != DType::kF32) return x;
  const auto original = before_widening_.find(ir::OpScope::IdOf(x));
  if (original != before_widening_.end()) return original->second;
  if (!value.is_huge) return Cast(x, *narrow_);
  const double largest = narrow_ == DType::kF16 ? 65504 : 0x1.fep127;
  return Cast(Where(IsInf(x), x, Clip(x, -largest, largest)), *narrow_);
}

}  // namespace fusegraph::onnx_import
