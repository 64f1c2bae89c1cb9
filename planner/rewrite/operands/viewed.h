#ifndef FUSEGRAPH_PLANNER_REWRITE_OPERANDS_VIEWED_H_
#define FUSEGRAPH_PLANNER_REWRITE_OPERANDS_VIEWED_H_

#include <optional>
#include <vector>

#include "fusegraph/planner/index/index_expr.h"
#include "fusegraph/planner/rewrite/editor.h"

namespace fusegraph::planner {

// A node behind views. Those commute with maps, so a pattern of maps can be followed through them.
class Viewed {
 public:
  Viewed(const Editor& editor, NodeId id);

  NodeId id() const { return id_; }
  const ir::Node& node() const { return (*editor_)[id_]; }
  DType dtype() const { return node().dtype; }
  bool Is(ir::ScalarOp op) const;
  bool IsLiteral(Scalar value) const;

  // An operand with the node's dims, behind the same views and its own.
  Viewed Operand(size_t index) const;

  // Where the element at `at` is in the node, unless that is too complex to follow.
  std::optional<Coordinates> Locate(Coordinates at) const;

  // The variables that the element at `at` may change with.
  VariableSet DependenceAt(const Coordinates& at) const;

  // Adds the views, and gives the node as it is seen through them.
  NodeId Declare(Editor& editor) const;

 private:
  void PassViews();
  VariableSet DependenceAt(const Coordinates& at, int& budget) const;

  const Editor* editor_;
  NodeId id_;
  std::vector<NodeId> views_;  // The outermost first.
};

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_PLANNER_REWRITE_OPERANDS_VIEWED_H_
