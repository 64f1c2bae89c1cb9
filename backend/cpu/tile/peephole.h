#ifndef FUSEGRAPH_BACKEND_CPU_TILE_PEEPHOLE_H_
#define FUSEGRAPH_BACKEND_CPU_TILE_PEEPHOLE_H_

// Passes over a tile program that change only how fast it runs.

#include "fusegraph/backend/cpu/tile/tile_program.h"

namespace fusegraph::cpu {

// A nest that writes this much pushes its own output out of the last cache before it is read.
inline constexpr int64_t kLeastUncachedBytes = 32 << 20;

void RemoveUnusedOperations(TileProgram& program);

// Where one loop can do a map and the only map that uses it, leaves that one loop.
void PairMaps(TileProgram& program);

// Marks the stores that are better off not going through the cache.
void BypassCache(const planner::LoopNest& nest, TileProgram& program);

// Spreads the cache lines that streaming accesses ask for evenly over the operations' turns.
void PacePrefetches(TileProgram& program);

}  // namespace fusegraph::cpu

#endif  // FUSEGRAPH_BACKEND_CPU_TILE_PEEPHOLE_H_
