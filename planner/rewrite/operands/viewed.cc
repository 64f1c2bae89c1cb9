#include "fusegraph/planner/rewrite/operands/viewed.h"

#include <cstdint>
#include <optional>

#include "absl/algorithm/container.h"
#include "fusegraph/planner/index/views.h"
#include "fusegraph/planner/rewrite/editor.h"
#include "fusegraph/planner/rewrite/survey.h"

namespace fusegraph::planner {
namespace {

// Every user of a longer chain would follow it anew.
constexpr size_t kMostViews = 64;
constexpr int kMostMaps = 32;
constexpr int64_t kMostAtoms = 64;  // In one coordinate.

}  // namespace

Viewed::Viewed(const Editor& editor, NodeId id) : editor_(&editor), id_(id) { PassViews(); }

void Viewed::PassViews() {
  for (; node().is_view() && views_.size() < kMostViews; id_ = node().operands[0])
    views_.push_back(id_);
}

bool Viewed::Is(ir::ScalarOp op) const { return IsMap(node(), op); }

bool Viewed::IsLiteral(Scalar value) const {
  const auto* literal = node().As<ir::Literal>();
  return literal != nullptr && literal->value == value.As(dtype());
}

Viewed Viewed::Operand(size_t index) const {
  Viewed operand = *this;
  operand.id_ = node().operands[index];
  operand.PassViews();
  return operand;
}

std::optional<Coordinates> Viewed::Locate(Coordinates at) const {
  for (const NodeId id : views_) {
    const ir::Node& view = (*editor_)[id];
    at = ThroughView(view, (*editor_)[view.operands[0]], at);
    if (absl::c_any_of(at, [](const IndexExpr& e) { return e.size() > kMostAtoms; }))
      return std::nullopt;
  }
  return at;
}

VariableSet Viewed::DependenceAt(const Coordinates& at) const {
  int budget = kMostMaps;
  return DependenceAt(at, budget);
}

VariableSet Viewed::DependenceAt(const Coordinates& at, int& budget) const {
  if (node().Is<ir::Literal>()) return 0;
  VariableSet variables = 0;
  if (node().Is<ir::Map>() && budget-- > 0) {
    for (size_t i = 0; i < node().operands.size(); ++i)
      variables |= Operand(i).DependenceAt(at, budget);
    return variables;
  }
  const Coordinates inside = Locate(at).value_or(at);
  for (const IndexExpr& coordinate : inside) variables |= coordinate.variables();
  return variables;
}

NodeId Viewed::Declare(Editor& editor) const {
  NodeId seen = id_;
  for (auto view = views_.rbegin(); view != views_.rend(); ++view)
    seen = editor.Add(editor[*view].kind, dtype(), editor[*view].dims, {seen});
  return seen;
}

}  // namespace fusegraph::planner
