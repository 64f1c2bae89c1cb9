#ifndef FUSEGRAPH_PLANNER_CONTROL_REGIONS_H_
#define FUSEGRAPH_PLANNER_CONTROL_REGIONS_H_

// Which branch or body each node runs in, as in Click's global code motion ("Global code motion /
// global value numbering", 1995): as deep within branches as its users allow, and outside any loop
// that it does not depend on.

#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "fusegraph/graph/ir/dag.h"

namespace fusegraph::planner {

// Region 0 is outside all constructs. An `If` has two more, one after the other, and a `While` one.
struct Regions {
  std::vector<std::vector<ir::NodeId>> members;  // In ascending order. Dead nodes are in none.
  absl::flat_hash_map<ir::NodeId, int> first_of;
};

absl::StatusOr<Regions> FindRegions(absl::Span<const ir::Node> nodes,
                                    absl::Span<const ir::Result> results);

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_PLANNER_CONTROL_REGIONS_H_
