#ifndef FUSEGRAPH_PLANNER_SCHEDULE_STREAMING_TILES_H_
#define FUSEGRAPH_PLANNER_SCHEDULE_STREAMING_TILES_H_

// Tiles for the kernel that streams weights past a few rows: device/streaming_gemm.cuh.

#include <cstdint>
#include <optional>
#include <vector>

#include "fusegraph/planner/program/gpu_shape.h"
#include "fusegraph/planner/schedule/tensor_core_tiles.h"

namespace fusegraph::planner {

// A warp's unit of work is 16 columns of one *chunk*: so many bytes of codes along the depth.
inline constexpr int kStreamedColumns = 16;
inline constexpr int kChunkBytes = 128;
inline int ChunkDepth(const GemmSizes& sizes) { return 8 * kChunkBytes / sizes.bits(); }

// For a matmul of plain 16-bit floats.
bool IsBetterStreamed(int64_t rows, int64_t columns, int64_t depth);

std::vector<GemmTiles> StreamingTiles(const GemmSizes& sizes, const Target& target);
double StreamingSeconds(const GemmSizes& sizes, const GemmTiles& tiles, const Target& target);

// A block's shared memory, in this order.
struct StreamingLayout {
  StreamingLayout(const GemmSizes& sizes, const GemmTiles& tiles);

  int64_t row_pitch;  // In a window.
  int64_t windows_at;
  int64_t scratch_at;  // For a prologue.
  int64_t inbox_at;
  int64_t bytes;
};

// What a block asks for: so much that no multiprocessor gets more than its share of them.
int64_t ClaimedStreamingBytes(const GemmSizes& sizes, const GemmTiles& tiles, const Target& target);

// How one block of so many threads runs a prologue, if it can.
std::optional<GpuShape> PrologueShape(const LoopNest& prologue, int threads);

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_PLANNER_SCHEDULE_STREAMING_TILES_H_
