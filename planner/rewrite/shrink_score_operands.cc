// What attention reads for each score is often made of far smaller things: a bias for each head and
// padding for each sequence, or ALiBi's slopes and positions. The kernel then gets those, and puts
// them together in its score mod.

#include <algorithm>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "absl/algorithm/container.h"
#include "fusegraph/graph/ir/score_mod.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/planner/rewrite/editor.h"
#include "fusegraph/planner/rewrite/passes.h"
#include "fusegraph/planner/rewrite/score_operand.h"
#include "fusegraph/planner/rewrite/survey.h"
#include "fusegraph/planner/schedule/engine.h"

namespace fusegraph::planner {
namespace {

using ir::Node;
using ir::ScalarOp;
using ir::ScoreMod;

// A smaller mask stays in the L2 cache, where reading it costs less than putting it together.
constexpr int64_t kLeastSplitElements = 4 << 20;

// An f32 of this many times another's size is not changed by adding that.
constexpr double kAbsorbingRatio = 0x1p26;

// How far to look into an operand.
constexpr int kMaxInlinedNodes = 48;
constexpr int kMaxTermDepth = 6;

// Tells which nodes a score mod computes for itself.
class Inliner {
 public:
  Inliner(const Node& attention, const Policy& policy)
      : op_(attention.op), crosses_ops_(policy.options.fusion == Fusion::kFull) {}

  bool CanOpen(const ScoreOperand& value) const {
    return value.node().Is<ir::Map>() && !value.finding().is_cut &&
           (crosses_ops_ || value.node().op == op_);
  }

  // Of what is read, if `value` is computed from its parts wherever they are much smaller.
  int64_t ElementsRead(const ScoreOperand& value) const {
    int nodes_left = kMaxInlinedNodes;
    return ElementsRead(value, nodes_left);
  }

 private:
  int64_t ElementsRead(const ScoreOperand& value, int& nodes_left) const {
    if (value.finding().uniform || value.IotaAxis()) return 0;
    if (!value.IsMatrix() || !CanOpen(value) || --nodes_left < 0) return value.elements();
    int64_t parts = 0;
    for (size_t i = 0; i < value.node().operands.size(); ++i) {
      parts += ElementsRead(value.Operand(i), nodes_left);
    }
    return 2 * parts <= value.elements() ? parts : value.elements();
  }

  const ir::OpId op_;
  const bool crosses_ops_;
};

// What leaves an additive mask for the score mod.
struct MovedTerms {
  // `value` where the condition is true, or where it is false, and elsewhere 0.
  struct Fill {
    ScoreOperand condition;
    double value;
    bool is_where_true;
  };

  std::vector<ScoreOperand> terms;
  std::optional<Fill> fill;
};

// A score mod under construction, and what it loads.
class ModBuilder {
 public:
  // Without an inliner, it loads each value as it is.
  ModBuilder(const Inliner* inliner, DType dtype) : inliner_(inliner), dtype_(dtype) {}

  // Starts with what `old` does, given its operands.
  void Copy(const ScoreMod& old, absl::Span<const ScoreOperand> operands) {
    std::vector<int> places;
    for (ScoreMod::Step step : old.steps) {
      for (int& operand : step.operands) operand = places[operand];
      const auto* load = std::get_if<ScoreMod::Load>(&step.kind);
      places.push_back(load != nullptr ? StepFor(operands[load->operand])
                                       : mod_.Add(std::move(step)));
    }
  }

  void AddToScore(const MovedTerms& moved) {
    if (moved.terms.empty() && !moved.fill) return;
    if (mod_.empty()) mod_.steps.emplace_back(ScoreMod::Score{}, dtype_);
    const int score = static_cast<int>(mod_.steps.size()) - 1;
    std::vector<int> addends;
    if (moved.fill) {
      const auto& [condition, value, is_where_true] = *moved.fill;
      const int if_true = Literal(is_where_true ? value : 0);
      const int if_false = Literal(is_where_true ? 0 : value);
      addends.push_back(
          mod_.Add({ir::Map{ScalarOp::kSelect}, dtype_, {StepFor(condition), if_true, if_false}}));
    }
    for (const ScoreOperand& term : moved.terms)
      addends.push_back(mod_.Cast(StepFor(term), dtype_));
    addends.push_back(score);
    int sum = addends[0];
    for (const int addend : absl::MakeSpan(addends).subspan(1)) {
      sum = mod_.Add({ir::Map{ScalarOp::kAdd}, dtype_, {sum, addend}});
    }
  }

  const ScoreMod& mod() const { return mod_; }
  absl::Span<const ScoreOperand> loaded() const { return loaded_; }

 private:
  int Literal(double value) {
    mod_.steps.emplace_back(ir::Literal{value}, dtype_);
    return static_cast<int>(mod_.steps.size()) - 1;
  }

  int StepFor(const ScoreOperand& value) {
    for (const auto& [known, step] : known_) {
      if (known == value) return step;
    }
    const int step = mod_.Add(Define(value));
    known_.emplace_back(value, step);
    return step;
  }

  ScoreMod::Step Define(const ScoreOperand& value) {
    const Node& node = value.node();
    if (value.finding().uniform) return {ir::Literal{*value.finding().uniform}, node.dtype};
    if (const std::optional<int> axis = value.IotaAxis()) return {ir::Iota{*axis}, node.dtype};
    if (inliner_ == nullptr || std::ssize(known_) >= kMaxInlinedNodes || !ShouldOpen(value)) {
      loaded_.push_back(value);
      return {ScoreMod::Load{mod_.operands++}, node.dtype};
    }
    ScoreMod::Step step{*node.As<ir::Map>(), node.dtype};
    for (size_t i = 0; i < node.operands.size(); ++i) {
      step.operands.push_back(StepFor(value.Operand(i)));
    }
    return step;
  }

  bool ShouldOpen(const ScoreOperand& value) const {
    if (!inliner_->CanOpen(value)) return false;
    const Node& node = value.node();
    const ScoreOperand first = value.Operand(0);
    const bool widens =
        IsMap(node, ScalarOp::kCast) && SizeOf(first.node().dtype) < SizeOf(node.dtype);
    return widens || first.IotaAxis() || inliner_->ElementsRead(value) < value.elements();
  }

  const Inliner* inliner_;
  DType dtype_;
  ScoreMod mod_;
  std::vector<ScoreOperand> loaded_;
  std::vector<std::pair<ScoreOperand, int>> known_;
};

// Declares one attention anew.
class OperandShrinker {
 public:
  OperandShrinker(const Rewritten& graph, absl::Span<const Finding> findings, const Node& node,
                  const Policy& policy, Editor& editor, Ranges& ranges)
      : nodes_(graph.nodes),
        findings_(findings),
        node_(node),
        old_(*node.As<ir::Attention>()),
        policy_(policy),
        editor_(editor),
        ranges_(ranges),
        inliner_(node, policy) {}

  NodeId Shrink() {
    if (old_.has_mask && policy_.options.fusion == Fusion::kFull) {
      if (const std::optional<Split> split = SplitMask()) {
        const ModBuilder builder = BuildMod(&inliner_, split->moved);
        if (HasEngine(builder.mod())) return Declare(builder, split->kept, /*is_split=*/true);
      }
    }
    ModBuilder builder = BuildMod(&inliner_, {});
    if (!ir::IsSmall(builder.mod())) builder = BuildMod(nullptr, {});
    return Declare(builder, old_.has_mask ? std::optional(Mask()) : std::nullopt,
                   /*is_split=*/false);
  }

 private:
  // The terms of an additive mask: one that stays the mask, and those for the score mod.
  struct Split {
    std::optional<ScoreOperand> kept;
    MovedTerms moved;
  };

  ScoreOperand OperandAt(int index) const { return {nodes_, findings_, node_.operands[index]}; }
  ScoreOperand Mask() const { return OperandAt(old_.mask_operand()); }

  // Widenings are passed, and so is the rounding of a sum to the dtype of its terms.
  std::vector<ScoreOperand> TermsOf(const ScoreOperand& value, int depth_left) const {
    const Node& node = value.node();
    if (depth_left == 0 || !inliner_.CanOpen(value) || node.dtype == DType::kF64) return {value};
    if (IsMap(node, ScalarOp::kAdd)) {
      std::vector<ScoreOperand> terms = TermsOf(value.Operand(0), depth_left - 1);
      const std::vector<ScoreOperand> more = TermsOf(value.Operand(1), depth_left - 1);
      terms.insert(terms.end(), more.begin(), more.end());
      return terms;
    }
    if (!IsMap(node, ScalarOp::kCast) || !IsFloat(value.Operand(0).node().dtype)) return {value};
    std::vector<ScoreOperand> terms = TermsOf(value.Operand(0), depth_left - 1);
    const bool holds_terms = absl::c_all_of(terms, [&](const ScoreOperand& term) {
      return node.dtype == term.node().dtype || node.dtype == ir::Widened(term.node().dtype);
    });
    return holds_terms ? terms : std::vector{value};
  }

  // where(padding, fill, bias) is a sum too, if adding the bias to the fill leaves that as it is.
  // Then `term` becomes the bias.
  std::optional<MovedTerms::Fill> TakeFillFrom(ScoreOperand& term) const {
    if (!inliner_.CanOpen(term) || !IsMap(term.node(), ScalarOp::kSelect)) return std::nullopt;
    const ScoreOperand condition = term.Operand(0);
    for (const int side : {1, 2}) {
      const std::optional<Scalar> fill = term.Operand(side).finding().uniform;
      const ScoreOperand bias = term.Operand(3 - side);
      if (!fill || condition.IsMatrix() || !bias.IsMatrix()) continue;
      const double largest = ranges_.Of(bias.id()).magnitude();
      if (largest < ValueRange::Whole(bias.node().dtype).high &&
          fill->ToDouble() < -largest * kAbsorbingRatio) {
        term = bias;
        return MovedTerms::Fill{condition, fill->ToDouble(), side == 1};
      }
    }
    return std::nullopt;
  }

  // A kernel loads its mask a vector at a time, and a score mod's operands one by one. So no matrix
  // that must be read leaves the mask.
  std::optional<Split> SplitMask() const {
    const ScoreOperand mask = Mask();
    if (!IsFloat(mask.node().dtype) || mask.elements() < kLeastSplitElements) return std::nullopt;
    const int64_t matrix = mask.dims()[kScoreQuery] * mask.dims()[kScoreKey];
    Split split;
    for (ScoreOperand term : TermsOf(mask, kMaxTermDepth)) {
      if (!split.moved.fill) split.moved.fill = TakeFillFrom(term);
      const bool is_computed = term.VariesAlong(kScoreHead) && inliner_.ElementsRead(term) < matrix;
      if (!term.IsMatrix() || is_computed) {
        split.moved.terms.push_back(term);
      } else if (std::exchange(split.kept, term)) {
        return std::nullopt;
      }
    }
    const bool gains = split.kept ? 2 * split.kept->elements() <= mask.elements()
                                  : mask.IsMatrix() && !old_.has_spans;
    return gains ? std::optional(std::move(split)) : std::nullopt;
  }

  ModBuilder BuildMod(const Inliner* inliner, const MovedTerms& added) const {
    std::vector<ScoreOperand> operands;
    operands.reserve(old_.score_mod.operands);
    for (int i = 0; i < old_.score_mod.operands; ++i)
      operands.push_back(OperandAt(old_.mod_operand(i)));
    ModBuilder builder(inliner, ir::Widened(node_.dtype));
    builder.Copy(old_.score_mod, operands);
    builder.AddToScore(added);
    return builder;
  }

  bool HasEngine(const ScoreMod& mod) const {
    Node node = node_;
    std::get<ir::Attention>(node.kind).score_mod = mod;
    return !RankEngines(node, nodes_[node.operands[0]], nodes_[node.operands[1]], policy_).empty();
  }

  NodeId Declare(const ModBuilder& builder, const std::optional<ScoreOperand>& mask,
                 bool is_split) {
    ir::Attention attention = old_;
    attention.score_mod = builder.mod();
    attention.has_mask = mask.has_value();
    const auto old_operands = absl::MakeSpan(node_.operands);
    std::vector<NodeId> operands(old_operands.begin(), old_operands.begin() + old_.mask_operand());
    if (mask) operands.push_back(mask->Store(editor_));
    operands.insert(operands.end(), old_operands.begin() + old_.length_operand(),
                    old_operands.begin() + old_.mod_operand(0));
    for (const ScoreOperand& value : builder.loaded()) operands.push_back(value.Store(editor_));
    if (old_.has_spans) {
      const NodeId spans = old_operands[old_.spans_operand()];
      operands.push_back(is_split ? NeverPlain(spans) : spans);
    }
    return editor_.Add(std::move(attention), node_.dtype, node_.dims, operands);
  }

  // That a sum is 0 says nothing of its terms.
  NodeId NeverPlain(NodeId spans) {
    const NodeId distinct = editor_.Narrow(spans, findings_[spans].varying_axes);
    const NodeId bounds = editor_.Slice(distinct, 3, 0, ir::Attention::kSpanFields - 1);
    return editor_.Stretch(editor_.Pad(bounds, 3, 0, 1), nodes_[spans].dims);
  }

  const absl::Span<const Node> nodes_;
  const absl::Span<const Finding> findings_;
  const Node& node_;
  const ir::Attention& old_;
  const Policy& policy_;
  Editor& editor_;
  Ranges& ranges_;
  const Inliner inliner_;
};

}  // namespace

void ShrinkScoreOperands(Rewritten& graph, const Policy& policy) {
  const auto has_score_operands = [&](const Node& node) {
    const auto* attention = node.As<ir::Attention>();
    if (attention == nullptr || ir::NumElements(node.dims) == 0 ||
        graph.nodes[node.operands[1]].dims[2] == 0) {
      return false;
    }
    return attention->score_mod.operands > 0 ||
           (attention->has_mask && policy.options.fusion == Fusion::kFull);
  };
  if (absl::c_none_of(graph.nodes, has_score_operands)) return;
  const std::vector<Finding> findings = Survey(graph);
  Editor editor(graph);
  Ranges ranges = editor.MakeRanges();
  for (NodeId id = 0; id < std::ssize(findings); ++id) {
    if (!has_score_operands(graph.nodes[id])) continue;
    editor.WorkFor(id);
    editor.Replace(
        id, OperandShrinker(graph, findings, graph.nodes[id], policy, editor, ranges).Shrink());
  }
  std::move(editor).Commit(policy.options.fusion == Fusion::kFull ? Editor::Repeats::kMerge
                                                                  : Editor::Repeats::kKeep);
}

}  // namespace fusegraph::planner
