#ifndef FUSEGRAPH_TESTS_SAVED_SAMPLE_H_
#define FUSEGRAPH_TESTS_SAVED_SAMPLE_H_

// A small graph with every kind of node and dim that a file can hold.

#include <cstdint>

#include "fusegraph/graph/graph.h"

namespace fusegraph::test {

// Its dims are batch, from 1 to 3, and length, from 2 to 5. format_1.fgx holds it, so it stays.
Graph SampleGraph();

NamedArrays SampleInputs(int64_t batch, int64_t length);

}  // namespace fusegraph::test

#endif  // FUSEGRAPH_TESTS_SAVED_SAMPLE_H_
