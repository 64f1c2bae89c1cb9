#ifndef FUSEGRAPH_BACKEND_CPU_TILE_TILE_PROGRAM_H_
#define FUSEGRAPH_BACKEND_CPU_TILE_TILE_PROGRAM_H_

// What a loop nest is compiled to: operations that each run one vector loop over a tile.
//
// A register is a pointer to a tile's worth of values. It points at its slot in the thread's
// scratch memory, unless a load or a store has found the tile lying densely in a buffer.

#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "fusegraph/backend/cpu/simd/folds.h"
#include "fusegraph/backend/cpu/simd/lanes.h"
#include "fusegraph/backend/cpu/simd/moves.h"
#include "fusegraph/backend/cpu/tile/tile_expr.h"
#include "fusegraph/backend/cpu/tile/tiling.h"
#include "fusegraph/planner/program/loop_nest.h"

namespace fusegraph::cpu {

inline constexpr Register kNoRegister = -1;

// How often a value has to be computed. A plane is all tiles at one z.
enum class Stage : uint8_t { kOnce, kPlane, kBand, kTile };

struct RegisterInfo {
  int element_size;
  Shape shape;
  Stage stage;
  bool splat = false;  // A uniform value, repeated to fill a granule.
  bool kept = false;   // Has a slot for each tile of a band, so that later passes find it.
  int64_t slot = 0;    // An offset in the scratch memory.
  int64_t bytes = 0;   // Of one slot.
};

struct Operation {
  // A pattern of elements in a buffer.
  struct Access {
    planner::BufferId buffer;
    int element_size;
    TileIndex index;
    bool streams = false;   // Is the first to touch memory that is not likely to be in the cache.
    bool uncached = false;  // Writes pieces that are whole cache lines straight to memory.
  };

  struct Map {
    MapFn loop;
    std::optional<LaneOp> op;  // If the loop is one scalar op's.
    // Where the result is stored next. If the tile is dense there, it goes straight to it.
    std::optional<Access> destination;
  };
  // Every element becomes these bits.
  struct Fill {
    uint64_t bits;
  };
  // Repeats the input along the axes that it lacks.
  struct Expand {};
  struct Load : Access {
    bool may_borrow = false;  // Nothing overwrites the elements while they are in use.
  };

  struct Store : Access {
    bool is_destination = false;  // Of the map or scan before it.
  };
  // Queues what another pass will touch at this place in the band, or in the next band.
  struct Prefetch : Access {
    bool in_next_band = false;
  };
  // Inputs: i64 offsets, then perhaps a mask.
  struct Gather {
    planner::BufferId buffer;
  };
  // Input: for each row of the tile, the i64 offset at which x is 0. Rows are runs of memory.
  struct GatherRows {
    planner::BufferId buffer;
  };
  // Inputs: the values, then as for a gather.
  struct Scatter {
    planner::BufferId buffer;
  };
  // The index itself, as integers.
  struct Ramp {
    TileIndex index;
  };
  // Inputs: a uniform seed and step. Positions are consecutive along x or along y.
  struct Philox {
    int stream;
    TileIndex position;
  };
  struct Fold {
    FoldFn loop;
  };
  // Inputs: the values, and the sums so far, which it updates.
  struct Scan {
    ScanFn loop;
    std::optional<Access> destination;  // As a map's.
  };

  using Action = std::variant<Map, Fill, Expand, Load, Store, Prefetch, Gather, GatherRows, Scatter,
                              Ramp, Philox, Fold, Scan>;

  Shape shape;  // Of the elements that it works on.
  Register out = kNoRegister;
  absl::InlinedVector<Register, 4> in;  // Ends with those that its index refers to.
  const Moves* moves = nullptr;         // For the elements that it writes.
  Action action;

  // Its rough time, in simple loops over a whole tile. Prefetches go out at each turn.
  int turns = 0;
};

struct TileProgram {
  struct Pass {
    std::vector<Operation> per_band;  // Sees the first tile of what is swept.
    std::vector<Operation> per_tile;
  };

  struct Block {
    std::vector<Operation>* operations;
    Stage stage;
  };

  // All operations, in the order in which they first run.
  std::vector<Block> Blocks();

  Tiling tiling;
  std::vector<RegisterInfo> registers;
  std::vector<Operation> once;       // Sees the tiling's first tile.
  std::vector<Operation> per_plane;  // Sees the plane's.
  std::vector<Pass> passes;

  std::vector<Register> kept;
  int64_t scratch_bytes = 0;
  int64_t hot_bytes = 0;  // The part of the scratch memory that every tile uses.

  // Whether one thread must sweep the whole of a band.
  bool reduces = false;

  // How many of the next tile's cache lines are asked for at each turn of an operation.
  int prefetch_quota = 0;
};

TileProgram CompileNest(const planner::LoopNest& nest, const Tiling& tiling);

// With the largest tiles whose work stays in the L1 cache, and with the loops interchanged if their
// order would make a far slower program.
TileProgram CompileNest(const planner::LoopNest& nest, int threads);

}  // namespace fusegraph::cpu

#endif  // FUSEGRAPH_BACKEND_CPU_TILE_TILE_PROGRAM_H_
