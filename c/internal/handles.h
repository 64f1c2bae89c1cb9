#ifndef FUSEGRAPH_C_INTERNAL_HANDLES_H_
#define FUSEGRAPH_C_INTERNAL_HANDLES_H_

// What the handles of c/graph.h and c/runtime.h point to.

#include <array>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "fusegraph/c/graph.h"
#include "fusegraph/c/internal/boundary.h"
#include "fusegraph/c/runtime.h"
#include "fusegraph/core.h"

struct fgGraph : fusegraph::c::Handle<fgGraph> {
  static constexpr char kType[] = "fgGraph_t";

  explicit fgGraph(fusegraph::Graph built);

  fusegraph::Graph graph;
  std::vector<fgNamedDim_t> named_dims;
  std::vector<std::vector<std::string>> dim_names;  // By slot and axis; empty for an integer.
};

struct fgPlan : fusegraph::c::Handle<fgPlan> {
  static constexpr char kType[] = "fgPlan_t";

  explicit fgPlan(fusegraph::Plan made) : plan(std::move(made)) {}

  fusegraph::Plan plan;
  std::mutex mutex;
  std::array<std::optional<std::string>, 4> reports;  // By format, once asked for.
};

struct fgDevice : fusegraph::c::Handle<fgDevice> {
  static constexpr char kType[] = "fgDevice_t";

  fusegraph::Device device;
};

namespace fusegraph::c {

PlanOptions PlanOptionsFrom(const fgPlanOptions_t* given);

}  // namespace fusegraph::c

#endif  // FUSEGRAPH_C_INTERNAL_HANDLES_H_
