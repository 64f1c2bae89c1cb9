#ifndef FUSEGRAPH_PLANNER_TENSOR_CORE_H_
#define FUSEGRAPH_PLANNER_TENSOR_CORE_H_

// Generated GPU kernels for products of 16-bit floats. Unlike a library's, they overlap with their
// neighbours through programmatic edges, and take any mask or epilogue.

#include <cstdint>
#include <string>

#include "fusegraph/planner/library_call.h"
#include "fusegraph/planner/loop_nest.h"

namespace fusegraph::planner {

// How a block's threads share attention.
struct AttentionTiles {
  int queries = 64;
  int keys = 64;
};

// Attention in one kernel, which never stores the scores.
struct FusedAttention {
  AttentionCall call;
  AttentionTiles tiles;
};

// How a block's threads share a product.
struct ProductTiles {
  int rows = 64;
  int columns = 64;
  int depth = 64;
};

// sums[i, j] = a(i, k) * b(j, k), summed over k in f32, and then an epilogue. It is a matmul or,
// with the windows folded into `a`, a convolution.
struct TiledProduct {
  // A thread moves this many elements along k at a time. From each multiple of it on they are
  // consecutive in memory, start at a multiple of it there, and agree on their guards.
  static constexpr int kVector = 8;

  // The buffer through which the epilogue loads the sums, as a row-major f32[rows, columns].
  static constexpr BufferId kSums = -1'000'000;

  DType dtype;
  int64_t rows;
  int64_t columns;
  int64_t depth;  // A multiple of `kVector`.

  // Variable 0 is i for `a` and j for `b`; variable 1 is k. Neither uses a value.
  Address a;
  Address b;

  // A flat nest over {rows, columns / n}, where n is 1 or 2. Its point (i, j) loads only
  // sums[i, n * j] up to sums[i, n * j + n - 1].
  LoopNest epilogue;

  ProductTiles tiles;
};

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_PLANNER_TENSOR_CORE_H_
