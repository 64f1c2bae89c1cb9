#ifndef FUSEGRAPH_SERVING_TRITON_GROUPING_H_
#define FUSEGRAPH_SERVING_TRITON_GROUPING_H_

// Which requests of a batch share a launch. Padding a short request to a long one wastes work, but
// so does another launch.

#include <cstdint>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"

namespace fusegraph::triton {

// What becomes of a named dim when requests share a launch.
enum class DimRole : uint8_t {
  kBatch,   // Their sizes add up.
  kPadded,  // The shorter are padded with zeros.
  kExact,   // Their sizes must be equal.
};

// Time as a linear function of work, fitted by least squares to the recent launches.
class CostModel {
 public:
  void Record(double work, double seconds);

  // What a launch costs by itself, in units of work.
  double overhead() const { return overhead_; }

 private:
  // Exponentially weighted.
  double count_ = 0;
  double mean_work_ = 0;
  double mean_seconds_ = 0;
  double variance_ = 0;
  double covariance_ = 0;

  double overhead_ = 0;
};

struct Job {
  int64_t rows;
  absl::Span<const int64_t> sizes;  // For each named dim.
  double work_per_row;              // A launch's is the greatest of its jobs'.
};

// Indices of jobs.
using Group = absl::InlinedVector<int, 32>;

// The groups that do the least work in all, counting `overhead` for each. They are in the order of
// their first jobs, which have waited longest.
std::vector<Group> GroupJobs(absl::Span<const Job> jobs, absl::Span<const DimRole> roles,
                             double overhead);

}  // namespace fusegraph::triton

#endif  // FUSEGRAPH_SERVING_TRITON_GROUPING_H_
