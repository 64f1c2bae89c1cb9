#ifndef FUSEGRAPH_BENCH_FORMAT_BOUND_H_
#define FUSEGRAPH_BENCH_FORMAT_BOUND_H_

#include "fusegraph/bench/profile.h"

namespace fusegraph::bench {

inline const char* BoundName(Profile::Roofline::Bound bound) {
  return bound == Profile::Roofline::Bound::kMemory ? "memory" : "arithmetic";
}

}  // namespace fusegraph::bench

#endif  // FUSEGRAPH_BENCH_FORMAT_BOUND_H_
