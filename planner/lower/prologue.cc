#include "fusegraph/planner/lower/prologue.h"

#include <set>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status_macros.h"
#include "absl/types/span.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/planner/dataflow/operands.h"
#include "fusegraph/planner/lower/lower.h"
#include "fusegraph/planner/program/strides.h"
#include "fusegraph/planner/program/tensor_core.h"

namespace fusegraph::planner {

std::vector<NodeId> PrologueOf(const Dataflow& flow, NodeId contraction,
                               absl::Span<const NodeId> members) {
  const NodeId rows = flow.nodes[contraction].operands[0];
  if (!absl::c_binary_search(members, rows)) return {};
  std::set<NodeId> found = {rows};
  for (auto member = members.rbegin(); member != members.rend(); ++member) {
    if (!found.contains(*member)) continue;
    for (const NodeId read : flow.ReadsOf(*member)) {
      if (absl::c_binary_search(members, read)) found.insert(read);
    }
  }
  return {found.begin(), found.end()};
}

absl::StatusOr<LoopNest> LowerPrologue(const Dataflow& flow, NodeId contraction,
                                       absl::Span<const NodeId> prologue,
                                       absl::Span<const NodeId> members,
                                       absl::Span<const NodeId> stored) {
  const auto is_inside = [&](NodeId id) { return absl::c_binary_search(prologue, id); };
  const NodeId rows = flow.nodes[contraction].operands[0];
  for (const NodeId id : members) {
    const bool is_read =
        id != contraction && !is_inside(id) && absl::c_any_of(flow.ReadsOf(id), is_inside);
    if (is_read || (is_inside(id) && absl::c_linear_search(stored, id)))
      return absl::FailedPreconditionError("more than the matmul needs its operand");
  }
  const Strided operand = OperandOf(flow, contraction, 0);
  if (Strided dense = operand;
      operand.offset != 0 || !FitDense(dense, kRowMajor) ||
      ir::NumElements(operand.dims) != ir::NumElements(flow.nodes[rows].dims)) {
    return absl::FailedPreconditionError("the matmul reads only a part of its operand");
  }

  ABSL_ASSIGN_OR_RETURN(std::vector<LoopNest> nests, Lower(flow, prologue, {rows}));
  LoopNest& nest = nests.front();
  if (nests.size() > 1 || nest.traversal != Traversal::kRow || nest.stores[0].per_row ||
      nest.Count(Instruction::Kind::kScan) + nest.Count(Instruction::Kind::kPhilox) > 0) {
    return absl::FailedPreconditionError(
        "only work along rows, such as a norm, can precede a matmul");
  }
  for (const Instruction& load : nest.instructions) {
    const auto overwrites = [&](NodeId id) {
      return flow.facts[id].storage.buffer == load.address.buffer;
    };
    if (absl::c_any_of(stored, overwrites))
      return absl::FailedPreconditionError(
          "an update in place would overwrite what is yet to be read");
  }
  nest.stores[0].address.buffer = GemmKernel::kRows;
  return std::move(nest);
}

}  // namespace fusegraph::planner
