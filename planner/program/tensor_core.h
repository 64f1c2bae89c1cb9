#ifndef FUSEGRAPH_PLANNER_PROGRAM_TENSOR_CORE_H_
#define FUSEGRAPH_PLANNER_PROGRAM_TENSOR_CORE_H_

// Generated GPU kernels for contractions, mostly of 16-bit floats. Unlike a library's, they overlap
// with their neighbours by programmatic dependent launch (PDL), and take any mask or epilogue.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "fusegraph/planner/program/library_call.h"
#include "fusegraph/planner/program/loop_nest.h"

namespace fusegraph::planner {

// How threads share attention. The queries of all heads that use one group of keys count together.
struct AttentionTiles {
  bool operator==(const AttentionTiles&) const = default;

  int queries = 64;  // Of a block: 16 or 32 for each of `query_warps`.
  int keys = 64;     // Of one step of a block: a multiple of 32 for each of `key_warps`.
  int query_warps = 4;
  int key_warps = 1;
  int stages = 2;  // Steps whose keys and values are in shared memory at once.
  int split = 1;   // Blocks that take the steps in turn, as a cluster.

  // FlashAttention-3, for sm_90. A tile is then 128 or 192 queries of one head, 16 for each warp,
  // and its keys are a multiple of 16.
  bool persistent = false;
};

// Attention in one kernel, which never stores the scores.
struct FlashAttention {
  AttentionCall call;
  AttentionTiles tiles;
};

// For a convolution with narrow groups: a box of pixels, whose input a block fetches just once.
struct HaloTile {
  bool operator==(const HaloTile&) const = default;

  int width = 1;
  int height = 1;  // A multiple of `run`.
  int planes = 1;
  int images = 1;
  int run = 1;           // Pixels one below the other that a thread sums together.
  int warp_columns = 8;  // 8 or 16.
};

// How threads share a GEMM.
struct GemmTiles {
  static constexpr int kSlice = 64;
  static constexpr int kPanel = 32;  // Columns that `permutes_columns` shuffles among themselves.

  enum class Pipeline : uint8_t {
    kMultistage,  // A block has one tile, and all its warps both fetch and multiply.

    // For sm_90: persistent blocks, in which the TMA fetches for two consumer warpgroups. Each of
    // those holds 64 or 128 rows, of a multiple of 16 columns.
    kCooperative,  // They share each tile.
    kPingPong,     // They take the tiles in turn.

    // For few rows. Each warp streams its own columns' weights, and decodes them in registers. A
    // block has any number of rows up to 64, and its step is a window of them in shared memory.
    kStreaming,
  };

  bool operator==(const GemmTiles&) const = default;

  bool streams() const { return pipeline == Pipeline::kStreaming; }
  bool persistent() const { return pipeline != Pipeline::kMultistage && !streams(); }

  int rows = 64;       // Of a block: 16, 32, or 64 for each 128 threads at most.
  int columns = 64;    // A multiple of 8.
  int depth = 64;      // Of one step: a multiple of `kSlice`.
  int threads = 128;   // A multiple of 128.
  int stages = 3;      // Steps whose operands are in shared memory at once.
  int split = 1;       // Split-K: blocks that share the depth, as a cluster.
  bool wgmma = false;  // Uses the asynchronous instructions that only sm_90 has.
  Pipeline pipeline = Pipeline::kMultistage;
  int multicast = 1;  // Persistent blocks that share `b`, as a cluster.

  // A persistent block fetches its columns in such an order that each thread gets the sums of eight
  // neighbours, which then need not pass through shared memory.
  bool permutes_columns = false;

  // If set, a block walks over such tiles. Of the rest only `columns`, `threads` and `stages`
  // count.
  std::optional<HaloTile> halo;

  // Streaming warps that lie side by side, each on a multiple of 16 columns. As many such sets as
  // the threads allow share the depth.
  int column_warps = 1;
  int depth_warps() const { return threads / 32 / column_warps; }
};

// A convolution's windows. Spatial axes begin with the last.
struct Im2col {
  struct Axis {
    int64_t size;
    int64_t outputs;
    int64_t taps;
    int64_t stride;
    int64_t dilation;
    int64_t padding;
    int64_t pitch;  // In the input's buffer.

    // How far the last window starts past the last element.
    int64_t overhang() const { return (outputs - 1) * stride - padding - (size - 1); }
  };

  int64_t images;
  int64_t channels;
  std::vector<Axis> axes;
  int64_t offset = 0;  // Of the input in its buffer.
  int64_t image_pitch = 0;
  int64_t channel_pitch = 1;
};

// sums[i, j] = a(i, k) * b(j, k), summed over k in f32, and then an epilogue. It is a matmul or,
// with the windows folded into `a`, a convolution.
struct GemmKernel {
  // A thread moves this many 16-bit elements along k at a time. From each multiple of it on they
  // are consecutive in memory, start at a multiple of it there, and agree on their guards. Halo
  // tiles need none of that.
  static constexpr int kVector = 8;

  // The buffer through which the epilogue loads the sums, as a row-major f32[rows, columns].
  static constexpr BufferId kSums = -1'000'000;

  // The buffer in which a prologue leaves `a`, as a row-major [rows, depth].
  static constexpr BufferId kRows = kSums - 1;

  DType dtype;  // Of `a`. The sums are i32 for i8.
  int64_t rows;
  int64_t columns;
  int64_t depth;

  // Variable 0 is i for `a` and j for `b`; variable 1 is k. Neither uses a value.
  Address a;
  Address b;

  // Equal runs of columns, each with an `a` of its own: variable 2 there. A tile lies within one.
  int64_t groups = 1;

  // `a` again: if it is a convolution's that is not pointwise.
  std::optional<Im2col> windows;

  // A flat nest over {rows, columns / n}, where n is 1 or 2. Its point (i, j) loads only
  // sums[i, n * j] up to sums[i, n * j + n - 1].
  LoopNest epilogue;

  GemmTiles tiles;

  // If set, `b` has codes: variable 1 there counts those, and variable 2 is the expert.
  std::optional<Decoding> decoding;

  // A nest with reductions, such as a norm, by which each streaming block computes `a` for itself.
  std::optional<LoopNest> prologue;
};

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_PLANNER_PROGRAM_TENSOR_CORE_H_
