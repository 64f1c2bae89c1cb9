#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "fusegraph/graph/shape.h"
#include "fusegraph/planner/rewrite/editor.h"
#include "fusegraph/planner/rewrite/passes.h"
#include "fusegraph/planner/rewrite/survey.h"

namespace fusegraph::planner {
namespace {

using enum ir::ScalarOp;
using ir::Node;

// Follows one product's result from sole user to sole user.
class Folder {
 public:
  Folder(Editor& editor, absl::Span<const Finding> findings, NodeId id)
      : editor_(editor),
        findings_(findings),
        id_(id),
        product_(editor[id]),
        wide_(ir::Widened(product_.dtype)) {}

  void Fold() {
    const bool has_bias = product_.operands.size() > 2;
    if (has_bias && !findings_[product_.operands[2]].is_constant) return;

    // The chain must end in the product's own dtype, or folding would add a rounding.
    std::vector<NodeId> chain = {id_};
    size_t length = 0;
    bool has_arithmetic = false;
    for (NodeId next = findings_[id_].sole_user; next >= 0; next = findings_[next].sole_user) {
      const bool is_arithmetic = OtherOperand(next, chain.back()).has_value();
      if (findings_[next].is_cut || !(is_arithmetic || PassesThrough(editor_[next]))) break;
      has_arithmetic |= is_arithmetic;
      chain.push_back(next);
      if (has_arithmetic && editor_[next].dtype == product_.dtype) length = chain.size();
    }
    if (length == 0) return;

    editor_.WorkFor(id_);
    if (has_bias) bias_ = editor_.Cast(product_.operands[2], wide_);
    for (size_t i = 1; i < length; ++i) {
      if (const auto other = OtherOperand(chain[i], chain[i - 1])) Apply(chain[i], *other);
    }
    std::vector<NodeId> operands = {product_.operands[0], ScaledWeights()};
    if (bias_) operands.push_back(editor_.Cast(*bias_, product_.dtype));
    editor_.Replace(chain[length - 1],
                    editor_.Add(product_.kind, product_.dtype, product_.dims, operands));
  }

 private:
  bool is_conv() const { return product_.Is<ir::Conv>(); }
  int ChannelAxis(const Node& node) const { return is_conv() ? 1 : std::ssize(node.dims) - 1; }
  int64_t channels() const { return product_.dims[ChannelAxis(product_)]; }

  bool PassesThrough(const Node& node) const {
    if (IsMap(node, kCast)) return node.dtype == product_.dtype || node.dtype == wide_;
    return node.Is<ir::Reshape>() && !is_conv() && !node.dims.empty() &&
           node.dims.back() == channels();
  }

  // A small factor would push f16 weights among the subnormals. Batch norm is worth that risk, as
  // its factors only undo the size of the weights.
  bool CanScale(NodeId factor) const {
    if (const std::optional<Scalar>& known = findings_[factor].uniform) {
      if (!std::isnormal(known->ToDouble())) return false;
    }
    const bool is_safe =
        product_.dtype != DType::kF16 || (is_conv() && findings_[factor].varying_axes != 0);
    return is_safe && findings_[product_.operands[1]].is_constant &&
           (is_conv() || product_.dims.size() == 2);
  }

  // The constant per-channel operand with which `id` shifts or scales `value`.
  std::optional<NodeId> OtherOperand(NodeId id, NodeId value) const {
    const Node& node = editor_[id];
    const bool commutes = IsMap(node, kAdd) || IsMap(node, kMul);
    if (!commutes && !((IsMap(node, kSub) || IsMap(node, kDiv)) && node.operands[0] == value)) {
      return std::nullopt;
    }
    const NodeId other = node.operands[node.operands[0] == value ? 1 : 0];
    const Finding& finding = findings_[other];
    const bool per_channel = (finding.varying_axes & ~(1U << ChannelAxis(node))) == 0;
    const bool shifts = IsMap(node, kAdd) || IsMap(node, kSub);
    if (!finding.is_constant || !per_channel || !(shifts || CanScale(other))) return std::nullopt;
    return other;
  }

  void Apply(NodeId id, NodeId other) {
    const ir::ScalarOp op = editor_[id].As<ir::Map>()->op;
    NodeId vector =
        editor_.Reshape(editor_.Narrow(other, 1U << ChannelAxis(editor_[id])), {channels()});
    // A literal is never set up, and a bias must be in memory.
    if (findings_[other].uniform) vector = editor_.Copy(vector);
    const auto combined = [&](std::optional<NodeId> so_far, Scalar identity) {
      return editor_.Map(op, {so_far ? *so_far : editor_.Fill(vector, identity), vector});
    };
    const bool scales = op == kMul || op == kDiv;
    if (scales) scale_ = combined(scale_, 1);
    if (bias_ || !scales) bias_ = !bias_ && op == kAdd ? vector : combined(bias_, 0);
    editor_.Absorb(id);
  }

  NodeId ScaledWeights() {
    const NodeId weights = product_.operands[1];
    if (!scale_) return weights;
    const NodeId factors = editor_.Spread(*scale_, editor_[weights].dims, {is_conv() ? 0 : 1});
    return editor_.Cast(editor_.Map(kMul, {editor_.Cast(weights, wide_), factors}), product_.dtype);
  }

  Editor& editor_;
  const absl::Span<const Finding> findings_;
  const NodeId id_;
  const Node& product_;
  const DType wide_;

  // The chain so far is product * scale + bias. Both are vectors of the wide dtype.
  std::optional<NodeId> scale_;
  std::optional<NodeId> bias_;
};

}  // namespace

void FoldIntoWeights(Rewritten& graph) {
  const std::vector<Finding> findings = Survey(graph);
  Editor editor(graph);
  for (NodeId id = 0; id < std::ssize(findings); ++id) {
    const Node& node = editor[id];
    if (node.Is<ir::Matmul, ir::Conv>() && IsFloat(node.dtype) && ir::Product(node.dims) > 0 &&
        node.dtype == editor[node.operands[0]].dtype && !findings[id].is_constant) {
      Folder(editor, findings, id).Fold();
    }
  }
  std::move(editor).Commit(Editor::Repeats::kMerge);
}

}  // namespace fusegraph::planner
