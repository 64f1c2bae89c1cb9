#include "fusegraph/serving/triton/grouping.h"

#include <algorithm>
#include <compare>
#include <limits>
#include <numeric>

namespace fusegraph::triton {
namespace {

constexpr double kRememberedLaunches = 256;
constexpr double kInfinite = std::numeric_limits<double>::infinity();

std::strong_ordering CompareExactSizes(const Job& a, const Job& b,
                                       absl::Span<const DimRole> roles) {
  for (size_t dim = 0; dim < roles.size(); ++dim) {
    if (roles[dim] == DimRole::kExact && a.sizes[dim] != b.sizes[dim])
      return a.sizes[dim] <=> b.sizes[dim];
  }
  return std::strong_ordering::equal;
}

// A place in the sorted jobs where a group may end, with the best grouping of the jobs before it.
struct Cut {
  size_t position = 0;
  int64_t rows = 0;
  double cost = 0;
  size_t previous = 0;
};

}  // namespace

void CostModel::Record(double work, double seconds) {
  count_ = std::min(count_ + 1, kRememberedLaunches);
  const double weight = 1 / count_;
  const double more_work = work - mean_work_;
  const double more_seconds = seconds - mean_seconds_;
  mean_work_ += weight * more_work;
  mean_seconds_ += weight * more_seconds;
  variance_ = (1 - weight) * (variance_ + weight * more_work * more_work);
  covariance_ = (1 - weight) * (covariance_ + weight * more_work * more_seconds);

  // Launches that are all much alike say nothing of the slope.
  if (variance_ <= 0.01 * mean_work_ * mean_work_) return;
  overhead_ = covariance_ > 0 ? std::max(mean_seconds_ * variance_ / covariance_ - mean_work_, 0.0)
                              : std::numeric_limits<float>::max();
}

std::vector<Group> GroupJobs(absl::Span<const Job> jobs, absl::Span<const DimRole> roles,
                             double overhead) {
  Group order(jobs.size());
  std::iota(order.begin(), order.end(), 0);
  const auto compare = [&](int a, int b) -> std::partial_ordering {
    const std::strong_ordering by_sizes = CompareExactSizes(jobs[a], jobs[b], roles);
    return std::is_neq(by_sizes) ? by_sizes : jobs[a].work_per_row <=> jobs[b].work_per_row;
  };
  std::ranges::sort(order, [&](int a, int b) { return std::is_lt(compare(a, b)); });

  // Dynamic programming. Jobs that cost the same stay together, so there are few cuts.
  std::vector<Cut> cuts(1);
  int64_t rows = 0;
  for (size_t end = 1; end <= order.size(); ++end) {
    const Job& longest = jobs[order[end - 1]];
    rows += longest.rows;
    if (end < order.size() && std::is_eq(compare(order[end - 1], order[end]))) continue;
    Cut best{end, rows, kInfinite};
    for (size_t i = cuts.size(); i-- > 0;) {
      if (std::is_neq(CompareExactSizes(jobs[order[cuts[i].position]], longest, roles))) break;
      const double cost =
          cuts[i].cost + overhead + static_cast<double>(rows - cuts[i].rows) * longest.work_per_row;
      if (cost <= best.cost) best = {end, rows, cost, i};
    }
    cuts.push_back(best);
  }

  std::vector<Group> groups;
  for (size_t i = cuts.size() - 1; i > 0; i = cuts[i].previous) {
    groups.emplace_back(order.begin() + cuts[cuts[i].previous].position,
                        order.begin() + cuts[i].position);
  }
  std::ranges::sort(groups, {}, [](const Group& group) { return std::ranges::min(group); });
  return groups;
}

}  // namespace fusegraph::triton
