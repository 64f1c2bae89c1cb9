#ifndef FUSEGRAPH_PLANNER_SCHEDULE_PERSISTENT_TILES_H_
#define FUSEGRAPH_PLANNER_SCHEDULE_PERSISTENT_TILES_H_

// The tiles of the persistent, warp-specialised kernels for sm_90, and their times.

#include <cstdint>
#include <vector>

#include "fusegraph/planner/schedule/tensor_core_tiles.h"

namespace fusegraph::planner {

// Whether the windows of a dense, channels-last input are within the TMA's limits.
bool SuitsTma(const Im2col& windows, int64_t groups);

// None where the kernel does not apply.
std::vector<GemmTiles> PersistentTiles(const GemmSizes& sizes, const Target& target);
std::vector<AttentionTiles> PersistentTiles(const AttentionSizes& sizes, const Target& target);

double PersistentSeconds(const GemmSizes& sizes, const GemmTiles& tiles, const Target& target);
double PersistentSeconds(const ir::Attention& attention, const AttentionSizes& sizes,
                         const AttentionTiles& tiles, const Target& target);

// What a block needs. The device code lays it out, and checks that it fits.
int64_t PersistentSharedBytes(const GemmTiles& tiles);

// The depths of a block's rings: as great as pays, within its shared memory.
struct AttentionStages {
  int queries = 1;
  int keys = 2;  // And values.
  int mask = 0;
  int64_t bytes = 0;  // Too many, if the tiles do not fit at all.
};
AttentionStages StagesOf(const AttentionSizes& sizes, const AttentionTiles& tiles,
                         const Target& target);

// The columns that an epilogue takes at a time.
int StripWidth(const GemmTiles& tiles);

int64_t CountPersistentBlocks(int64_t tiles, int cluster, const Target& target);

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_PLANNER_SCHEDULE_PERSISTENT_TILES_H_
