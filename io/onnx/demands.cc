#include "fusegraph/io/onnx/demands.h"

#include <algorithm>
#include <cstdint>

#include "fusegraph/io/onnx/operator.h"

namespace fusegraph::onnx_import {
namespace {

// Whether each element of the result stems from single elements of the operands.
bool IsElementwise(const Node& node) {
  const Role role = node.op->role;
  return role == Role::kPointwise || role == Role::kCast || role == Role::kMovement;
}

bool IsPower(const Node& node) { return Squares(node) || IsOneOf(node, {"Pow", "Exp"}); }

// What a value is made from.
struct Source {
  enum class Stage : uint8_t {
    kConstant,
    kStatistic,   // A reduction, a power or an exponential, and what follows from those alone.
    kNormalized,  // A statistic applied to something, and then scaled or shifted by constants.
    kOther,
  };

  Stage stage = Stage::kConstant;
  int producer = -1;
};

// Where a value goes, by any of its uses.
struct Sinks {
  void Join(const Sinks& other) {
    contraction |= other.contraction;
    divisor |= other.divisor;
    bare_pole |= other.bare_pole;
    exponential |= other.exponential;
    angles |= other.angles;
    scaling |= other.scaling;
    reduction |= other.reduction;
  }

  bool contraction = false;
  bool divisor = false;    // A pole, with no squaring on the way.
  bool bare_pole = false;  // A pole, with no epsilon on the way.
  bool exponential = false;
  bool angles = false;
  bool scaling = false;    // By a constant, as the next arithmetic.
  bool reduction = false;  // As its only use.
};

class DemandAnalysis {
 public:
  explicit DemandAnalysis(const Model& model)
      : model_(model),
        sources_(model.values.size()),
        sinks_(model.values.size()),
        demands_(model.nodes.size()) {}

  std::vector<Demand> Run() && {
    for (const OnnxArgument& input : model_.inputs) {
      sources_[model_.ids.at(input.name)].stage = Stage::kOther;
    }
    const int count = static_cast<int>(demands_.size());
    for (int position = 0; position < count; ++position) FollowForward(position);
    for (int position = count; position-- > 0;) FollowBackward(position);
    return std::move(demands_);
  }

 private:
  using Stage = Source::Stage;

  bool IsConstant(ValueId id) const {
    return id != kAbsent && sources_[id].stage == Stage::kConstant;
  }

  bool HasConstant(const Node& node) const {
    return std::ranges::any_of(node.inputs, [&](ValueId id) { return IsConstant(id); });
  }

  void FollowForward(int position) {
    const Node& node = model_.nodes[position];
    std::vector<ValueId> variables;
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      if (Reads(node, i) && !IsConstant(node.inputs[i])) variables.push_back(node.inputs[i]);
    }
    const auto is_statistic = [&](ValueId id) { return sources_[id].stage == Stage::kStatistic; };
    const auto ends_here = [&](ValueId id) {
      return sources_[id].stage == Stage::kNormalized && model_.values[id].uses == 1;
    };
    Stage stage = Stage::kOther;
    if (variables.empty()) {
      stage = Stage::kConstant;
    } else if (node.op->role == Role::kReduction || IsPower(node) ||
               (IsElementwise(node) && std::ranges::all_of(variables, is_statistic))) {
      stage = Stage::kStatistic;
      demands_[position].inside_norm = true;
    } else if ((node.op->role == Role::kPointwise &&
                std::ranges::any_of(variables, is_statistic)) ||
               (IsOneOf(node, {"Add", "Cast", "Mul"}) && variables.size() == 1 &&
                ends_here(variables[0]))) {
      stage = Stage::kNormalized;
      demands_[position].inside_norm = IsOneOf(node, {"Sub"});  // The centred value.
      for (const ValueId id : variables) {
        if (ends_here(id)) demands_[sources_[id].producer].inside_norm = true;
      }
    }
    for (const ValueId id : node.outputs) {
      if (id != kAbsent) sources_[id] = {stage, position};
    }
  }

  void FollowBackward(int position) {
    const Node& node = model_.nodes[position];
    Sinks after;
    bool all_multiplied = true;
    for (const ValueId id : node.outputs) {
      if (id == kAbsent) continue;
      after.Join(sinks_[id]);
      all_multiplied &= sinks_[id].contraction;
    }
    after.contraction = all_multiplied;

    Demand& demand = demands_[position];
    demand.feeds_contraction = after.contraction;
    demand.feeds_pole = after.divisor || after.bare_pole;
    demand.feeds_exponential = after.exponential;
    demand.feeds_angles = after.angles;
    demand.inside_norm |= after.reduction && IsOneOf(node, {"Mul"});  // A dot product's terms.
    if (IsOneOf(node, {"Gemm", "MatMul"})) {
      // Scores are sums of products of activations, are scaled, and go to a softmax. Any two will
      // do.
      const bool has_weights = IsConstant(node.inputs[0]) || IsConstant(node.inputs[1]);
      demand.gives_scores = !has_weights + after.scaling + after.exponential >= 2;
    }
    demand.gives_divisor = node.op->role == Role::kContraction && after.divisor &&
                           std::ranges::any_of(absl::MakeSpan(node.inputs).subspan(0, 2),
                                               [&](ValueId id) { return IsStatistic(id); });
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      if (Reads(node, i)) sinks_[node.inputs[i]].Join(SinksOfInput(position, i, after));
    }
  }

  bool IsStatistic(ValueId id) const { return sources_[id].stage == Stage::kStatistic; }

  Sinks SinksOfInput(int position, int i, const Sinks& after) const {
    const Node& node = model_.nodes[position];
    const Role role = node.op->role;
    const bool is_only_use = model_.values[node.inputs[i]].uses == 1;
    if (role == Role::kContraction && demands_[position].gives_divisor) return {.divisor = true};
    if (role == Role::kContraction || role == Role::kAttention) {
      return {.contraction = role == Role::kContraction || i < 3};
    }
    Sinks sinks{.exponential = IsOneOf(node, {"Exp", "LogSoftmax", "ReduceLogSumExp", "Softmax"}),
                .angles = IsOneOf(node, {"Cos", "Sin"}),
                .reduction = role == Role::kReduction && is_only_use};
    if (role == Role::kNorm || (IsOneOf(node, {"Where"}) && i == 0)) return sinks;
    if (IsElementwise(node)) {
      sinks.exponential |= after.exponential;
      sinks.angles |= after.angles;
    }
    sinks.scaling = role == Role::kMovement ? after.scaling
                                            : IsOneOf(node, {"Div", "Mul"}) && HasConstant(node);
    sinks.contraction = after.contraction && KeepsOverflows(node, is_only_use);
    if (HasPoleAtZero(node, i)) {
      sinks.divisor = sinks.bare_pole = true;
    } else if (!IsOneOf(node, {"Cos", "Exp", "Sigmoid", "Softplus"})) {  // These are not 0 at 0.
      const bool squares = IsPower(node) || IsOneOf(node, {"ReduceL2", "ReduceSumSquare"});
      const bool adds_epsilon = IsOneOf(node, {"Add", "Clip", "Max"}) && HasConstant(node);
      sinks.divisor = after.divisor && !squares;
      sinks.bare_pole = after.bare_pole && !adds_epsilon;
    }
    return sinks;
  }

  // Whether an element of the operand that overflows either does so in the result too, or is read
  // by nothing.
  static bool KeepsOverflows(const Node& node, bool is_only_use) {
    if (IsOneOf(node, {"Concat", "Expand", "Flatten", "Identity", "Reshape", "Squeeze", "Tile",
                       "Transpose", "Unsqueeze"})) {
      return true;
    }
    return is_only_use && IsOneOf(node, {"Gather", "MaxPool", "Pad", "Relu", "Slice", "Split"});
  }

  bool HasPoleAtZero(const Node& node, int i) const {
    if (IsOneOf(node, {"Div", "Mod"})) return i == 1;
    if (i != 0) return false;
    if (!IsOneOf(node, {"Pow"}))
      return IsOneOf(node, {"Log", "Reciprocal", "ReduceLogSum", "Sqrt"});
    const std::optional<Array>& exponent = model_.values[node.inputs[1]].constant;
    return !exponent || exponent->num_elements() != 1 || (*exponent)[0].ToDouble() < 1;
  }

  const Model& model_;
  std::vector<Source> sources_;  // By value.
  std::vector<Sinks> sinks_;     // By value.
  std::vector<Demand> demands_;
};

}  // namespace

std::vector<Demand> DemandsOf(const Model& model) { return DemandAnalysis(model).Run(); }

bool IsOneOf(const Node& node, std::initializer_list<std::string_view> types) {
  return std::ranges::find(types, node.op->type) != types.end();
}

bool Reads(const Node& node, int i) {
  return node.inputs[i] != kAbsent && !node.op->unread_inputs.contains(i);
}

bool Squares(const Node& node) {
  return IsOneOf(node, {"Mul"}) && node.inputs[0] == node.inputs[1];
}

}  // namespace fusegraph::onnx_import
