#include "fusegraph/backend/cpu/tile/interchange.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

namespace fusegraph::cpu {
namespace {

using planner::LoopNest;
using planner::Traversal;

constexpr size_t kMostVariablesTried = 3;

std::vector<int> LongestVariables(const LoopNest& nest, int begin, int end) {
  std::vector<int> variables(end - begin);
  std::iota(variables.begin(), variables.end(), begin);
  std::ranges::stable_sort(variables, std::greater(), [&](int v) { return nest.extents[v]; });
  variables.resize(std::min(variables.size(), kMostVariablesTried));
  return variables;
}

// With `inner`, in that order, as the last variables before `end`.
LoopNest Interchanged(LoopNest nest, const std::vector<int>& inner, int end, Traversal traversal) {
  std::vector<int> order(nest.num_variables());
  std::iota(order.begin(), order.end(), 0);
  for (const int variable : inner) {
    const auto at = std::ranges::find(order, variable);
    std::rotate(at, at + 1, order.begin() + end);
  }
  Dims extents;
  planner::Coordinates old(order.size());
  for (const int variable : order) {
    old[variable] =
        planner::IndexExpr::Variable(static_cast<int>(extents.size()), nest.extents[variable]);
    extents.push_back(nest.extents[variable]);
  }
  nest.Substitute(old, std::move(extents), nest.num_parallel);
  nest.traversal = traversal;
  return nest;
}

}  // namespace

std::vector<LoopNest> Interchanges(const LoopNest& nest) {
  const int parallel = nest.num_parallel;
  const int all = nest.num_variables();
  const std::vector<int> longest = LongestVariables(nest, 0, parallel);
  std::vector<LoopNest> nests;
  for (const int x : longest) {
    if (nest.reduces()) {
      nests.push_back(Interchanged(nest, {x}, parallel, Traversal::kColumn));
      continue;
    }
    for (const int y : longest) {
      if (y != x) nests.push_back(Interchanged(nest, {y, x}, parallel, Traversal::kTiled));
    }
  }
  // A scan takes its columns in order.
  if (nest.Count(planner::Instruction::Kind::kScan) > 0) return nests;
  for (const int x : LongestVariables(nest, parallel, all)) {
    nests.push_back(Interchanged(nest, {x}, all, Traversal::kRow));
  }
  return nests;
}

}  // namespace fusegraph::cpu
