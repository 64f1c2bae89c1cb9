#ifndef FUSEGRAPH_PLANNER_SCHEDULE_F32_ATTENTION_TILES_H_
#define FUSEGRAPH_PLANNER_SCHEDULE_F32_ATTENTION_TILES_H_

// Where the generated kernel for attention in f32 is used, and in which tiles. Of `AttentionTiles`
// it varies the queries, the keys and the warps that share the queries.

#include <cstdint>
#include <optional>
#include <vector>

#include "fusegraph/planner/schedule/tensor_core_tiles.h"

namespace fusegraph::planner {

inline bool IsF32(const FlashAttention& attention) {
  return attention.call.queries.dtype == DType::kF32;
}

// The fastest tiles. Nothing where the kernel does not apply, or where a library's two matmuls
// and a softmax are faster and their scores are not huge.
std::optional<AttentionTiles> ChooseF32AttentionTiles(const ir::Attention& attention,
                                                      const AttentionSizes& sizes,
                                                      bool has_libraries, const Target& target);

// As their namesakes in tensor_core_tiles.h.
double EstimateF32Seconds(const FlashAttention& attention, const Target& target);
std::vector<AttentionTiles> AlternativeF32Tiles(const FlashAttention& attention,
                                                const Target& target);
int64_t F32SharedBytes(const AttentionSizes& sizes, const AttentionTiles& tiles);

// How many lanes of a warp share a query: 8 or 16. A step has 4 or 8 keys for each of them.
int F32RowLanes(const AttentionSizes& sizes);

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_PLANNER_SCHEDULE_F32_ATTENTION_TILES_H_
