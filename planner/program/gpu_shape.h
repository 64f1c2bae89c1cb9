#ifndef FUSEGRAPH_PLANNER_PROGRAM_GPU_SHAPE_H_
#define FUSEGRAPH_PLANNER_PROGRAM_GPU_SHAPE_H_

#include "fusegraph/graph/tensor_spec.h"

namespace fusegraph::planner {

inline constexpr int kWarp = 32;

// The most that one thread moves in one instruction.
inline constexpr int kVectorBytes = 16;

// How a GPU's threads share a loop nest. The x axis is the one that memory runs along: all
// elements for kFlat, the last variable for kTiled, columns for kRow and rows for kColumn. The y
// axis is the other one.
struct GpuShape {
  static constexpr int kMaxThreads = 1024;

  // Instructions after unrolling; bounds the time to compile.
  static constexpr int kMaxCodeSize = 4096;

  bool operator==(const GpuShape&) const = default;

  int threads() const { return threads_x * threads_y; }

  // Consecutive elements along x that a thread handles as one vector. If this does not
  // divide the rows of a kRow nest, each row's vectors are shifted to where memory is aligned.
  int lanes = 1;

  // Vectors that a thread loads before it uses any: along x for kFlat and kRow, else along y.
  int unroll = 1;

  int threads_x = 256;
  int threads_y = 1;

  // kRow: blocks that share each row, as a thread block cluster.
  int cluster = 1;

  // kRow: if above 0, a block moves this many whole rows through shared memory, so that its global
  // accesses are wide and aligned however short or odd the rows are.
  int staged_rows = 0;

  // kRow: between passes a thread keeps only what it loaded, still packed, and computes the rest
  // again. Twice as much of a 16-bit row then fits in registers.
  bool keeps_loads = false;

  // Unless empty, a thread takes this many points along each parallel variable, with all their
  // columns, as straight-line code. Of the other fields only `threads_x` then counts.
  Dims register_tile;
};

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_PLANNER_PROGRAM_GPU_SHAPE_H_
