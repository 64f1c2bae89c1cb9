#ifndef FUSEGRAPH_BACKEND_CPU_TILE_ESTIMATE_H_
#define FUSEGRAPH_BACKEND_CPU_TILE_ESTIMATE_H_

#include "fusegraph/backend/cpu/tile/tile_program.h"

namespace fusegraph::cpu {

// Roughly how long one core takes. It tells a tiling of tiny patches or of divisions for each
// element from a good one, and no finer than that.
double EstimateNanoseconds(const TileProgram& program);

}  // namespace fusegraph::cpu

#endif  // FUSEGRAPH_BACKEND_CPU_TILE_ESTIMATE_H_
