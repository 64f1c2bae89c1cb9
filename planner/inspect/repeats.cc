#include "fusegraph/planner/inspect/repeats.h"

#include <algorithm>
#include <numeric>

namespace fusegraph::planner {
namespace {

// An unfused transformer layer has about a hundred steps.
constexpr int kMaxPeriod = 512;

}  // namespace

std::vector<PlanDescription::Repeat> FindRepeats(absl::Span<const int> kinds) {
  const auto size = static_cast<int>(kinds.size());
  // From each position on: the fewest rows, and the repeat that they start with.
  std::vector<int> rows(size + 1);
  std::vector<PlanDescription::Repeat> choices(size);
  // How many positions in a row, from the current one on, equal the one a period later.
  std::vector<int> matches(kMaxPeriod + 1);
  for (int first = size - 1; first >= 0; --first) {
    rows[first] = rows[first + 1] + 1;
    choices[first] = {first, 1, 1};
    for (int period = std::min(kMaxPeriod, size - 1 - first); period > 0; --period) {
      matches[period] = kinds[first] == kinds[first + period] ? matches[period] + 1 : 0;
      const int count = matches[period] / period + 1;
      const int folded = 1 + period + rows[first + period * count];
      if (period * (count - 1) < 2 || folded > rows[first]) continue;
      rows[first] = folded;
      choices[first] = {first, period, count};
    }
  }
  std::vector<PlanDescription::Repeat> repeats;
  for (int next = 0; next < size; next += choices[next].period * choices[next].count) {
    if (choices[next].count > 1) repeats.push_back(choices[next]);
  }
  return repeats;
}

std::vector<int> RepresentativesOf(const PlanDescription& plan) {
  std::vector<int> representatives(plan.steps.size());
  std::iota(representatives.begin(), representatives.end(), 0);
  for (const auto& [first, period, count] : plan.repeats) {
    for (int i = 0; i < period * count; ++i) representatives[first + i] = first + i % period;
  }
  return representatives;
}

}  // namespace fusegraph::planner
