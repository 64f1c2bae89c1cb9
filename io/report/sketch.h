#ifndef FUSEGRAPH_IO_REPORT_SKETCH_H_
#define FUSEGRAPH_IO_REPORT_SKETCH_H_

// What a drawing of a plan holds, before it is spelled in DOT.

#include <vector>

#include "fusegraph/planner/inspect/description.h"

namespace fusegraph::report {

struct Sketch {
  static constexpr int kNone = -1;

  // An op within a step, a whole step, or an argument.
  struct Node {
    int step = kNone;
    int op = kNone;
    int tensor = kNone;
  };

  struct Edge {
    int from;
    int to;
  };

  // Edges run from earlier nodes to later ones, and a step's nodes stand together. The later rounds
  // of a repeat have none.
  std::vector<Node> nodes;
  std::vector<Edge> edges;

  int edges_left_out = 0;
};

Sketch SketchOf(const PlanDescription& plan);

}  // namespace fusegraph::report

#endif  // FUSEGRAPH_IO_REPORT_SKETCH_H_
