#ifndef FUSEGRAPH_TESTS_SUPPORT_ORACLE_H_
#define FUSEGRAPH_TESTS_SUPPORT_ORACLE_H_

// A naive evaluator of graphs: node by node and element by element, with no code of the planner's
// or the back ends'. It gives all that the contracts allow, so comparing needs no tolerance.

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "fusegraph/graph/graph.h"
#include "fusegraph/tests/support/arrays.h"
#include "fusegraph/tests/support/interval.h"

namespace fusegraph::test {

// Row-major elements, by the name of each output and of each input that is assigned to.
using Allowed = std::map<std::string, std::vector<Interval>>;

// Whether a launch has an index that is out of range, and so must fail.
enum class StrayIndex : uint8_t { kNone, kPossible, kCertain };

// `inputs` has an array of the right shape for each input.
Allowed AskOracle(const Graph& graph, const Arrays& inputs, uint64_t seed = 0, uint64_t step = 0,
                  StrayIndex* stray = nullptr);

// Lists what in `results` is not allowed. Empty if all is well.
std::string DescribeViolations(const Arrays& results, const Allowed& allowed);

// Lists where the results of two plans differ although no reordered sum gives them leave to.
std::string DescribeDisagreements(const Arrays& results, const Arrays& others,
                                  const Allowed& allowed);

// How much a comparison proves.
struct Sharpness {
  void Count(const Allowed& allowed);

  int64_t elements = 0;
  int64_t exact = 0;
  int64_t unbounded = 0;
};

// Whether it has no sorts, scatters, control flow, dims that depend on data, or u64s.
bool OracleKnows(const Graph& graph);

}  // namespace fusegraph::test

#endif  // FUSEGRAPH_TESTS_SUPPORT_ORACLE_H_
