#ifndef FUSEGRAPH_PLANNER_LOWER_PROLOGUE_H_
#define FUSEGRAPH_PLANNER_LOWER_PROLOGUE_H_

// A GEMM with few rows may compute them in each of its blocks, and so spare a norm its own kernel.

#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "fusegraph/planner/dataflow/dataflow.h"
#include "fusegraph/planner/program/loop_nest.h"

namespace fusegraph::planner {

// The sorted `members` that the first operand of `contraction` is computed from, itself included.
std::vector<NodeId> PrologueOf(const Dataflow& flow, NodeId contraction,
                               absl::Span<const NodeId> members);

// `prologue` is that, and `stored` are the members that the group stores.
absl::StatusOr<LoopNest> LowerPrologue(const Dataflow& flow, NodeId contraction,
                                       absl::Span<const NodeId> prologue,
                                       absl::Span<const NodeId> members,
                                       absl::Span<const NodeId> stored);

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_PLANNER_LOWER_PROLOGUE_H_
