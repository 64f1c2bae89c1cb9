#ifndef FUSEGRAPH_TESTS_SUPPORT_RANDOM_GRAPH_H_
#define FUSEGRAPH_TESTS_SUPPORT_RANDOM_GRAPH_H_

// Seeded random graphs over every op family, dtype and kind of layout.

#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "fusegraph/graph/graph.h"
#include "fusegraph/tests/support/arrays.h"

namespace fusegraph::test {

// All that a graph depends on. Each step adapts to the tensors that it finds, so a recipe stays
// valid whichever steps are taken out.
struct Recipe {
  static Recipe FromSeed(uint64_t seed);

  uint64_t seed = 0;            // Of what the steps share: favoured ops, dtype and sizes.
  std::vector<uint64_t> steps;  // A seed each.
  int64_t max_elements = 0;     // Of an input.
  bool strided = true;
};

struct RandomGraph {
  Graph graph;
  Arrays inputs;
};

absl::StatusOr<RandomGraph> Cook(const Recipe& recipe);

// The simplest recipe found in `attempts` tries that still `fails`.
Recipe Shrink(Recipe recipe, absl::FunctionRef<bool(const Recipe&)> fails, int attempts);

}  // namespace fusegraph::test

#endif  // FUSEGRAPH_TESTS_SUPPORT_RANDOM_GRAPH_H_
