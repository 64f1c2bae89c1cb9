#ifndef FUSEGRAPH_BENCH_SWEEP_CASES_H_
#define FUSEGRAPH_BENCH_SWEEP_CASES_H_

// Seeded graphs of one or a few ops that ought to run at the speed of a copy.

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "fusegraph/graph/array.h"
#include "fusegraph/graph/graph.h"

namespace fusegraph::bench {

struct SweepCase {
  std::string description;
  Graph graph;

  // The inputs whose values matter. Any will do for the rest, with integers from 0 to 99.
  std::map<std::string, Array> arrays;
};

std::vector<std::string_view> SweepFamilies();

// Consecutive seeds take the families in turn.
std::string_view FamilyOf(uint64_t seed);

// It reads and writes about `bytes`.
absl::StatusOr<SweepCase> DrawCase(uint64_t seed, int64_t bytes);

}  // namespace fusegraph::bench

#endif  // FUSEGRAPH_BENCH_SWEEP_CASES_H_
