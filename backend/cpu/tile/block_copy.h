#ifndef FUSEGRAPH_BACKEND_CPU_TILE_BLOCK_COPY_H_
#define FUSEGRAPH_BACKEND_CPU_TILE_BLOCK_COPY_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "fusegraph/backend/runtime/backend.h"
#include "fusegraph/planner/program/loop_nest.h"

namespace fusegraph::cpu {

// A nest that only copies runs of memory, as each part of a concatenation does. It needs no tiles.
// A *unit* is one run, or a part of a long one.
class BlockCopy {
 public:
  static std::optional<BlockCopy> Of(const planner::LoopNest& nest);

  int64_t units() const;
  void RunUnits(int64_t begin, int64_t end, backend::Addresses addresses) const;

 private:
  // In bytes.
  struct Offsets {
    int64_t from = 0;
    int64_t to = 0;
  };
  struct Axis {
    int64_t extent;
    Offsets stride;
  };

  Offsets StartOf(int64_t run) const;

  planner::BufferId from_ = -1;
  planner::BufferId to_ = -1;
  Offsets origin_;
  std::vector<Axis> axes_;  // Innermost first, and at least one.
  int64_t run_bytes_ = 0;
};

}  // namespace fusegraph::cpu

#endif  // FUSEGRAPH_BACKEND_CPU_TILE_BLOCK_COPY_H_
