#include "fusegraph/planner/schedule/loop_order.h"

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "fusegraph/planner/program/strides.h"
#include "fusegraph/planner/program/traffic.h"

namespace fusegraph::planner {
namespace {

// A tile's long side must be at least this to be worth making.
constexpr int64_t kMinTileSide = 16;

// A variable, and a factor of its extent by which some expression divides it.
std::optional<std::pair<int, int64_t>> FindDividedVariable(const LoopNest& nest) {
  std::optional<std::pair<int, int64_t>> found;
  const auto inspect = [&](const IndexAtom& atom) {
    if (atom.kind != IndexAtom::Kind::kDiv && atom.kind != IndexAtom::Kind::kMod) return;
    for (const auto& [coefficient, inner] : atom.operand.terms()) {
      if (inner->kind != IndexAtom::Kind::kVariable || atom.parameter % coefficient != 0) continue;
      const int64_t factor = atom.parameter / std::abs(coefficient);
      const int64_t extent = nest.extents[inner->parameter];
      if (factor > 1 && factor < extent && extent % factor == 0) found = {inner->parameter, factor};
    }
  };
  nest.ForEachExpr([&](const IndexExpr& expr) { expr.ForEachAtom(inspect); });
  return found;
}

void SplitVariables(LoopNest& nest) {
  while (const auto divided = FindDividedVariable(nest)) {
    const auto [variable, factor] = *divided;
    Dims extents = nest.extents;
    extents[variable] /= factor;
    extents.insert(extents.begin() + variable + 1, factor);
    Coordinates old = VariablesOf(extents);
    old[variable] = old[variable] * factor + old[variable + 1];
    old.erase(old.begin() + variable + 1);
    nest.Substitute(old, extents, nest.num_parallel + (variable < nest.num_parallel ? 1 : 0));
  }
}

// New variable i is old variable order[i].
void Permute(LoopNest& nest, const std::vector<int>& order) {
  if (absl::c_is_sorted(order)) return;
  Dims extents;
  Coordinates old(order.size());
  for (const int variable : order) {
    old[variable] = IndexExpr::Variable(static_cast<int>(extents.size()), nest.extents[variable]);
    extents.push_back(nest.extents[variable]);
  }
  nest.Substitute(old, extents, nest.num_parallel);
}

std::vector<int> Identity(int size) {
  std::vector<int> order(size);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

// Follows the largest store or, as reductions mostly read, the largest access of any kind.
void SortVariables(LoopNest& nest) {
  const std::vector<Traffic> traffic = TrafficOf(nest);
  const auto weight = [&](const Traffic& access) {
    return std::pair(access.is_store() && access.bytes > 0 && !nest.reduces(), access.bytes);
  };
  const Address& leader = *std::ranges::max_element(traffic, {}, weight)->address;
  Dims steps;
  for (int variable = 0; variable < nest.num_variables(); ++variable) {
    const int64_t step = StepAlong(leader, variable);
    steps.push_back(step == 0 ? std::numeric_limits<int64_t>::max() : step);
  }
  const auto coarser = [&](int a, int b) { return steps[a] > steps[b]; };
  std::vector<int> order = Identity(nest.num_variables());
  const auto first_reduced = order.begin() + nest.num_parallel;
  std::stable_sort(order.begin(), first_reduced, coarser);
  if (nest.Count(Instruction::Kind::kScan) == 0) {
    std::stable_sort(first_reduced, order.end(), coarser);
  }
  Permute(nest, order);
}

// Merges variable `outer` with the next one, if that makes no expression more complex.
bool MergeWithNext(LoopNest& nest, int outer) {
  const int64_t inner_extent = nest.extents[outer + 1];
  Dims extents = nest.extents;
  extents[outer] *= inner_extent;
  extents.erase(extents.begin() + outer + 1);
  Coordinates old = VariablesOf(extents);
  const IndexExpr merged = old[outer];
  old[outer] = merged / inner_extent;
  old.insert(old.begin() + outer + 1, merged % inner_extent);

  bool harmless = true;
  std::as_const(nest).ForEachExpr([&](const IndexExpr& expr) {
    if (!harmless || nest.extents[outer] == 1 || inner_extent == 1) return;
    const auto outer_stride = expr.StrideOf(outer);
    const auto inner_stride = expr.StrideOf(outer + 1);
    harmless = outer_stride && inner_stride ? *outer_stride == *inner_stride * inner_extent
                                            : expr.Substitute(old).size() < expr.size();
  });
  if (harmless) nest.Substitute(old, extents, nest.num_parallel - (outer < nest.num_parallel));
  return harmless;
}

void MergeVariables(LoopNest& nest) {
  for (int outer = 0; outer + 1 < nest.num_variables();) {
    if (outer + 1 == nest.num_parallel || !MergeWithNext(nest, outer)) ++outer;
  }
  if (nest.num_parallel > 0) return;
  Dims extents = nest.extents;
  extents.insert(extents.begin(), 1);
  const Coordinates variables = VariablesOf(extents);
  nest.Substitute(absl::MakeSpan(variables).subspan(1), extents, 1);
}

Traversal ChooseForReduction(const LoopNest& nest) {
  int64_t along_row = 0;
  int64_t across_rows = 0;
  for (const Traffic& access : TrafficOf(nest)) {
    const int last = nest.num_variables() - 1;
    int64_t column_step = StepAlong(*access.address, last);
    const bool is_gathered = column_step == 0 && (access.variables & Only(last)) != 0 &&
                             access.address->offset.has_values();
    if (is_gathered) column_step = std::numeric_limits<int64_t>::max();
    const int64_t row_step = StepAlong(*access.address, nest.num_parallel - 1);
    if (column_step == 0 || row_step == 0) continue;
    (row_step < column_step ? across_rows : along_row) += access.bytes;
  }
  return across_rows > along_row ? Traversal::kColumn : Traversal::kRow;
}

// Finds the variable along which the accesses run that do not follow the last one, and brings it
// next to that.
Traversal ChooseForMap(LoopNest& nest) {
  const int last = nest.num_variables() - 1;
  Dims votes(nest.num_variables());
  for (const Traffic& access : TrafficOf(nest)) {
    if (access.address->offset.has_values() || StepAlong(*access.address, last) <= 1) continue;
    for (int variable = 0; variable < last; ++variable) {
      if (StepAlong(*access.address, variable) == 1) votes[variable] += access.bytes;
    }
  }
  const auto other = static_cast<int>(absl::c_max_element(votes) - votes.begin());
  if (votes[other] == 0 || std::max(nest.extents[other], nest.extents[last]) < kMinTileSide) {
    return Traversal::kFlat;
  }
  std::vector<int> order = Identity(nest.num_variables());
  std::rotate(order.begin() + other, order.begin() + other + 1, order.end() - 1);
  if (nest.extents[last] < kMinTileSide) std::swap(order[last - 1], order[last]);
  Permute(nest, order);
  return Traversal::kTiled;
}

}  // namespace

void OrderLoops(LoopNest& nest) {
  SplitVariables(nest);
  SortVariables(nest);
  MergeVariables(nest);
  nest.traversal = nest.reduces() ? ChooseForReduction(nest) : ChooseForMap(nest);
}

}  // namespace fusegraph::planner
