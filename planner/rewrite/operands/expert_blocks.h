#ifndef FUSEGRAPH_PLANNER_REWRITE_OPERANDS_EXPERT_BLOCKS_H_
#define FUSEGRAPH_PLANNER_REWRITE_OPERANDS_EXPERT_BLOCKS_H_

#include <cstdint>
#include <optional>

#include "fusegraph/planner/rewrite/editor.h"
#include "fusegraph/planner/target.h"

namespace fusegraph::planner {

// Rows that each choose an expert, in the blocks of an `ir::Linear`. Where many choose alike they
// are sorted, and each expert's are padded to whole blocks (as in vLLM's `moe_align_block_size`).
class ExpertBlocks {
 public:
  // `chosen` is an i32[rows] of numbers below `experts`, each of which has `bytes` of weights.
  ExpertBlocks(Editor& editor, NodeId chosen, int64_t experts, int64_t bytes, const Target& target);

  int64_t rows() const { return rows_; }  // Of a block.
  NodeId operand() const { return operand_; }

  // Between the given order of rows and that of the blocks.
  NodeId Sorted(NodeId matrix) const { return Permuted(matrix, sources_); }
  NodeId Unsorted(NodeId matrix) const { return Permuted(matrix, places_); }

 private:
  void Sort(NodeId chosen, int64_t experts);
  NodeId Permuted(NodeId matrix, std::optional<NodeId> indices) const;

  Editor& editor_;
  int64_t rows_ = 1;
  NodeId operand_;
  std::optional<NodeId> places_;
  std::optional<NodeId> sources_;
};

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_PLANNER_REWRITE_OPERANDS_EXPERT_BLOCKS_H_
