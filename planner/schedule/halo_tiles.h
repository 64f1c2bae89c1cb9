#ifndef FUSEGRAPH_PLANNER_SCHEDULE_HALO_TILES_H_
#define FUSEGRAPH_PLANNER_SCHEDULE_HALO_TILES_H_

// The tiles of the kernel for convolutions with narrow groups, and their times. Its terms are those
// of backend/cuda/codegen/device/halo.cuh.

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "fusegraph/planner/program/tensor_core.h"
#include "fusegraph/planner/target.h"

namespace fusegraph::planner {

struct HaloSizes {
  Im2col windows;
  int64_t groups;
  int64_t columns;
  double bytes;         // Of the operands and results, each counted once.
  double epilogue = 0;  // Its instructions for each sum.
  bool planar = false;  // Whether the result's pixels, and not its channels, are neighbours.
};

HaloSizes HaloSizesOf(const GemmKernel& gemm);

// What follows from a choice of tiles.
struct HaloLayout {
  HaloLayout(const HaloSizes& sizes, const GemmTiles& tiles, const Target& target);

  int64_t CountTiles(int64_t images) const;
  int64_t CountBlocks(int64_t images) const;

  std::array<Im2col::Axis, 3> axes;  // x, y and z, of which the last two may be idle.
  std::array<int64_t, 3> tile;
  std::array<int64_t, 3> reach;  // Of the input under a tile.
  int64_t tile_images;
  int64_t runs;  // Of a tile.

  bool mixes_groups;
  int64_t bundle_inputs;  // Vectors.
  int64_t bundle_outputs;
  int64_t bundles;  // Of a slab.
  int64_t slabs;

  bool fetches_vectors;
  int pixel_width;  // Otherwise, the pixels that one load brings.
  int lanes;        // The pixels that a planar epilogue takes at once.

  // Of a stage, in vectors.
  int64_t swizzle;  // How many neighbours change places; with 1, pixels are padded instead.
  int64_t pixel_pitch;
  int64_t row_pitch;
  int64_t band_pitch;
  int64_t plane_pitch;

  // Of the sums, in floats: from one vector of columns to the next, and from one half of them all
  // to the other or, if planar, from one column to the next.
  int64_t vector_pitch;
  int64_t sums_pitch;

  int64_t shared_bytes;
  int64_t resident_blocks;  // Of a multiprocessor. With none the tiles do not fit.
  int64_t most_walkers;     // Blocks that share a slab's tiles.
};

// The fastest first, and none where the kernel does not apply.
std::vector<GemmTiles> RankHaloTiles(const HaloSizes& sizes, const Target& target);

double HaloSeconds(const HaloSizes& sizes, const GemmTiles& tiles, const Target& target);

// For people.
std::string DescribeHaloTiles(const GemmTiles& tiles);

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_PLANNER_SCHEDULE_HALO_TILES_H_
