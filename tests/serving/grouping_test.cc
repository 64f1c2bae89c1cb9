#include "fusegraph/serving/triton/grouping.h"

#include <algorithm>
#include <array>
#include <random>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace fusegraph::triton {
namespace {

using testing::ElementsAre;
using testing::UnorderedElementsAre;

using Sizes = std::array<int64_t, 2>;  // Rows, and length.

std::vector<Job> JobsOf(const std::vector<Sizes>& requests) {
  std::vector<Job> jobs;
  jobs.reserve(requests.size());
  for (const Sizes& sizes : requests)
    jobs.push_back({sizes[0], sizes, static_cast<double>(sizes[1])});
  return jobs;
}

double CostOf(const std::vector<Group>& groups, const std::vector<Job>& jobs, double overhead) {
  double cost = 0;
  for (const Group& group : groups) {
    double rows = 0;
    double longest = 0;
    for (const int job : group) {
      rows += static_cast<double>(jobs[job].rows);
      longest = std::max(longest, jobs[job].work_per_row);
    }
    cost += group.empty() ? 0 : overhead + rows * longest;
  }
  return cost;
}

TEST(GroupingTest, NeverPadsADimThatMustBeExact) {
  const std::vector<Sizes> requests = {{1, 8}, {2, 5}, {3, 8}};
  EXPECT_THAT(GroupJobs(JobsOf(requests), {DimRole::kBatch, DimRole::kExact}, 1e30),
              ElementsAre(UnorderedElementsAre(0, 2), ElementsAre(1)));
  EXPECT_THAT(GroupJobs({}, {DimRole::kBatch, DimRole::kExact}, 0), testing::IsEmpty());
}

TEST(GroupingTest, CostsTheLeastOfAllPartitions) {
  std::mt19937 random(1);  // NOLINT(cert-msc32-c, cert-msc51-cpp)
  for (int trial = 0; trial < 40; ++trial) {
    std::vector<Sizes> requests(5);
    for (Sizes& sizes : requests)
      sizes = {std::uniform_int_distribution(1, 3)(random),
               std::uniform_int_distribution(1, 12)(random)};
    const std::vector<Job> jobs = JobsOf(requests);
    const double overhead = trial;
    double least = 1e30;
    for (int choice = 0; choice < 5 * 5 * 5 * 5 * 5; ++choice) {
      std::vector<Group> groups(5);
      for (int job = 0, rest = choice; job < 5; ++job, rest /= 5) groups[rest % 5].push_back(job);
      least = std::min(least, CostOf(groups, jobs, overhead));
    }
    const std::vector<Group> groups =
        GroupJobs(jobs, {DimRole::kBatch, DimRole::kPadded}, overhead);
    std::vector<int> all;
    for (const Group& group : groups) all.insert(all.end(), group.begin(), group.end());
    EXPECT_THAT(all, UnorderedElementsAre(0, 1, 2, 3, 4));
    EXPECT_EQ(CostOf(groups, jobs, overhead), least) << trial;
  }
}

TEST(CostModelTest, FindsTheOverheadAndFollowsItsChanges) {
  CostModel costs;
  for (const double overhead : {500.0, 20.0}) {
    for (int i = 0; i < 4000; ++i) costs.Record(i % 7 * 100, 1e-6 * (overhead + i % 7 * 100));
    EXPECT_NEAR(costs.overhead(), overhead, 0.01);
  }
}

}  // namespace
}  // namespace fusegraph::triton
