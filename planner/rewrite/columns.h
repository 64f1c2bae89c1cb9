#ifndef FUSEGRAPH_PLANNER_REWRITE_COLUMNS_H_
#define FUSEGRAPH_PLANNER_REWRITE_COLUMNS_H_

#include <vector>

#include "absl/types/span.h"
#include "fusegraph/planner/program/policy.h"
#include "fusegraph/planner/rewrite/editor.h"

namespace fusegraph::planner {

// The columns of an `ir::Matmul` of rank 2, or of an `ir::Linear`: each of its operands after the
// first, as [columns, rest].
std::vector<NodeId> ColumnsOf(const ir::Node& contraction, Editor& editor);

// A contraction like `like`, with these columns.
NodeId WithColumns(const ir::Node& like, absl::Span<const NodeId> columns, Editor& editor);

// The rows of equal matrices in turn.
NodeId Interleaved(std::vector<NodeId> matrices, Editor& editor);

// Whether a generated GEMM could combine neighbouring columns in its epilogue.
bool CanGateInEpilogue(const ir::Node& contraction, const Editor& editor, const Policy& policy);

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_PLANNER_REWRITE_COLUMNS_H_
