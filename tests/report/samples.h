#ifndef FUSEGRAPH_TESTS_REPORT_SAMPLES_H_
#define FUSEGRAPH_TESTS_REPORT_SAMPLES_H_

#include <string>
#include <vector>

#include "fusegraph/graph/graph.h"

namespace fusegraph::test {

// Residual blocks of a norm and two matmuls. Layer 3 has "layer3.norm", "layer3.up" and so on.
Graph Layers(int count);

// `count` ops with no repeats, and with edges that reach far back.
Graph Tangle(int count);

// Names that would end a string, a label, a comment, a line or an element.
const std::vector<std::string>& HostileNames();

// Has those names on an input, a constant, stored tensors and an output.
Graph HostileGraph();

}  // namespace fusegraph::test

#endif  // FUSEGRAPH_TESTS_REPORT_SAMPLES_H_
