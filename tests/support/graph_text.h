#ifndef FUSEGRAPH_TESTS_SUPPORT_GRAPH_TEXT_H_
#define FUSEGRAPH_TESTS_SUPPORT_GRAPH_TEXT_H_

#include <string>
#include <vector>

#include "fusegraph/graph/graph.h"
#include "fusegraph/tests/support/arrays.h"

namespace fusegraph::test {

// Whether a result depends on each node.
std::vector<bool> LiveNodes(const Graph& graph);

// The live nodes, a line each, with the declared ops that they come from and the inputs' values.
std::string DescribeGraph(const Graph& graph, const Arrays& inputs);

}  // namespace fusegraph::test

#endif  // FUSEGRAPH_TESTS_SUPPORT_GRAPH_TEXT_H_
