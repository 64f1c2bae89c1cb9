#ifndef FUSEGRAPH_PLANNER_REWRITE_SCORE_OPERAND_H_
#define FUSEGRAPH_PLANNER_REWRITE_SCORE_OPERAND_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/types/span.h"
#include "fusegraph/planner/index/index_expr.h"
#include "fusegraph/planner/rewrite/editor.h"
#include "fusegraph/planner/rewrite/survey.h"

namespace fusegraph::planner {

// The axes of attention's scores.
enum ScoreAxis : int { kScoreBatch, kScoreHead, kScoreQuery, kScoreKey };

// A value that has an element for each of attention's scores, such as a mask or a part of one. It
// is a node behind the views that broadcast it to [B, H, Q, K].
class ScoreOperand {
 public:
  // `id` has the dims of the scores.
  ScoreOperand(absl::Span<const ir::Node> nodes, absl::Span<const Finding> findings, NodeId id);

  NodeId id() const { return id_; }
  const ir::Node& node() const { return nodes_[id_]; }
  const Finding& finding() const { return findings_[id_]; }
  const Dims& dims() const { return dims_; }

  // Of a node that is a map.
  ScoreOperand Operand(size_t index) const;

  // The axes of the scores that it varies along, as bits, and how many elements those span.
  uint32_t axes() const;
  int64_t elements() const;
  bool VariesAlong(ScoreAxis axis) const { return (axes() >> axis & 1) != 0; }
  bool IsMatrix() const { return VariesAlong(kScoreQuery) && VariesAlong(kScoreKey); }

  // If its elements are their own coordinates, along which axis of the scores.
  std::optional<int> IotaAxis() const;

  // Declares it as a [B, H, Q, K] that takes up no more memory than its `elements`.
  NodeId Store(Editor& editor) const;

  bool operator==(const ScoreOperand& other) const {
    return id_ == other.id_ && views_ == other.views_;
  }

 private:
  void PassViews();

  absl::Span<const ir::Node> nodes_;
  absl::Span<const Finding> findings_;
  Dims dims_;
  NodeId id_;
  std::vector<NodeId> views_;      // The outermost first.
  std::optional<Coordinates> at_;  // In the node, unless the views are too complex to follow.
};

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_PLANNER_REWRITE_SCORE_OPERAND_H_
