#include "fusegraph/planner/rewrite/score_operand.h"

#include <utility>

#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/planner/program/strides.h"

namespace fusegraph::planner {

ScoreOperand::ScoreOperand(absl::Span<const ir::Node> nodes, absl::Span<const Finding> findings,
                           NodeId id)
    : nodes_(nodes), findings_(findings), dims_(nodes[id].dims), id_(id), at_(VariablesOf(dims_)) {
  PassViews();
}

ScoreOperand ScoreOperand::Operand(size_t index) const {
  ScoreOperand operand = *this;
  operand.id_ = node().operands[index];
  operand.PassViews();
  return operand;
}

void ScoreOperand::PassViews() {
  if (!at_) return;
  std::optional<Origin> origin = Trace(nodes_, id_, *std::exchange(at_, std::nullopt));
  if (!origin) return;
  for (; id_ != origin->node; id_ = node().operands[0]) views_.push_back(id_);
  at_ = std::move(origin->at);
}

uint32_t ScoreOperand::axes() const {
  if (!at_) return (1U << dims_.size()) - 1;
  uint32_t axes = 0;
  for (size_t axis = 0; axis < at_->size(); ++axis) {
    if (finding().varying_axes >> axis & 1) axes |= (*at_)[axis].variables();
  }
  return axes;
}

int64_t ScoreOperand::elements() const {
  const uint32_t varying = axes();
  int64_t count = 1;
  for (size_t axis = 0; axis < dims_.size(); ++axis) {
    if (varying >> axis & 1) count *= dims_[axis];
  }
  return count;
}

std::optional<int> ScoreOperand::IotaAxis() const {
  const auto* iota = node().As<ir::Iota>();
  for (int axis = 0; iota != nullptr && at_ && axis < std::ssize(dims_); ++axis) {
    if ((*at_)[iota->axis] == IndexExpr::Variable(axis, dims_[axis])) return axis;
  }
  return std::nullopt;
}

NodeId ScoreOperand::Store(Editor& editor) const {
  NodeId whole = id_;
  for (auto view = views_.rbegin(); view != views_.rend(); ++view) {
    whole = editor.Add(nodes_[*view].kind, node().dtype, nodes_[*view].dims, {whole});
  }
  const bool has_excess = node().Is<ir::Map>() && ir::NumElements(node().dims) > elements();
  const bool is_read_in_place = !node().Is<ir::Literal, ir::Iota>() && !has_excess && at_ &&
                                AsStrided(Linearize(*at_, node().dims), dims_);
  if (is_read_in_place) return whole;
  return editor.Stretch(editor.Copy(editor.Narrow(whole, axes())), dims_);
}

}  // namespace fusegraph::planner
