#ifndef FUSEGRAPH_BENCH_MEASURE_ROOFLINE_H_
#define FUSEGRAPH_BENCH_MEASURE_ROOFLINE_H_

// The roofline model of Williams, Waterman and Patterson: a step takes at least as long as moving
// its bytes, and at least as long as its arithmetic.

#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "fusegraph/bench/measure/harness.h"
#include "fusegraph/bench/profile.h"

namespace fusegraph::bench {

// The best rates that a device sustains, which are below those of its data sheet.
struct Peaks {
  double bytes_per_second = 0;  // Read plus written, in a large copy.

  // In a large GEMM.
  double half_flops = 0;
  double tf32_flops = 0;
  double f32_flops = 0;
  double f64_flops = 0;
  double byte_flops = 0;  // Of 8-bit operands.
};

// Times a copy and, on a CPU, a GEMM. A GPU's FLOP rates are those of its architecture.
absl::StatusOr<Peaks> MeasurePeaks(Harness& harness);

// One for each of the steps of `plan`, which took `step_seconds`.
std::vector<Profile::Roofline> RooflinesOf(const Plan& plan, const Peaks& peaks,
                                           absl::Span<const double> step_seconds);

}  // namespace fusegraph::bench

#endif  // FUSEGRAPH_BENCH_MEASURE_ROOFLINE_H_
