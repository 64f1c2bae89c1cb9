#ifndef FUSEGRAPH_PLANNER_MULTIPROCESSOR_H_
#define FUSEGRAPH_PLANNER_MULTIPROCESSOR_H_

#include <algorithm>
#include <cstdint>

#include "fusegraph/planner/target.h"

namespace fusegraph::planner {

// What the blocks on one of a GPU's multiprocessors share.
struct Multiprocessor {
  static constexpr int kRegisters = 65536;

  // Of a kind not listed here, the least that any has.
  explicit Multiprocessor(const Target& target)
      : shared_bytes((target.compute_capability == 90   ? 228
                      : target.compute_capability == 80 ? 164
                                                        : 100)
                     << 10),
        largest_cluster(target.compute_capability >= 90 ? 8 : 1) {}

  // How many blocks fit at once. The system takes a kilobyte of shared memory for each.
  int64_t Holds(int64_t block_shared_bytes, int threads, int registers_per_thread) const {
    return std::min<int64_t>(shared_bytes / (block_shared_bytes + 1024),
                             kRegisters / (threads * registers_per_thread));
  }

  int shared_bytes;
  int largest_cluster;
};

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_PLANNER_MULTIPROCESSOR_H_
