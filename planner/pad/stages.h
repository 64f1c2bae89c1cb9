#ifndef FUSEGRAPH_PLANNER_PAD_STAGES_H_
#define FUSEGRAPH_PLANNER_PAD_STAGES_H_

// A graph that has dims to read back, as several that have none.

#include <string>
#include <vector>

#include "fusegraph/graph/graph.h"

namespace fusegraph::planner {

// Stages pass tensors by name, as outputs and inputs. The data dims of one are named dims of those
// after it. The last has all the whole graph's arguments, in their order and before any other.
struct Stage {
  Graph graph;
  // Of any stage but the last: its last argument is an i64 vector of these dims' sizes.
  std::vector<std::string> found_dims;
};

// Each stage does no more than the sizes that it finds need.
std::vector<Stage> SplitIntoStages(const Graph& graph);

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_PLANNER_PAD_STAGES_H_
