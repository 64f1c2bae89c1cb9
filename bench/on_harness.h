#ifndef FUSEGRAPH_BENCH_ON_HARNESS_H_
#define FUSEGRAPH_BENCH_ON_HARNESS_H_

// `ComparePlans` and `ProfilePlan`, on a harness that the caller has set up.

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "fusegraph/bench/compare.h"
#include "fusegraph/bench/measure/harness.h"
#include "fusegraph/bench/measure/roofline.h"
#include "fusegraph/bench/profile.h"

namespace fusegraph::bench {

absl::StatusOr<Comparison> CompareOn(Harness& harness, absl::Span<const NamedPlan> plans,
                                     double seconds);
absl::StatusOr<Profile> ProfileOn(Harness& harness, const Executable& executable, double seconds);
absl::StatusOr<Profile> ProfileOn(Harness& harness, Trial& trial, const Peaks& peaks,
                                  double seconds);

}  // namespace fusegraph::bench

#endif  // FUSEGRAPH_BENCH_ON_HARNESS_H_
