#ifndef FUSEGRAPH_BACKEND_CUDA_CODEGEN_BLOCK_TILE_H_
#define FUSEGRAPH_BACKEND_CUDA_CODEGEN_BLOCK_TILE_H_

// What the GEMM kernels have in common in which a cluster has one tile, and its blocks each sum a
// part of the depth.

#include <cstdint>
#include <string_view>

#include "fusegraph/backend/cuda/codegen/kernel_frame.h"
#include "fusegraph/backend/cuda/codegen/phase_values.h"
#include "fusegraph/backend/cuda/codegen/source_writer.h"
#include "fusegraph/backend/cuda/codegen/thread_map.h"
#include "fusegraph/planner/program/tensor_core.h"

namespace fusegraph::cuda {

class BlockTile {
 public:
  BlockTile(const planner::GemmKernel& gemm, PhaseContext& context);

  int64_t blocks() const { return down_ * across_ * tiles_.split; }
  int64_t steps() const { return steps_; }  // Of one block.

  // In terms of `block` and `rank`.
  const planner::IndexExpr& first_row() const { return first_row_; }
  const planner::IndexExpr& first_column() const { return first_column_; }
  const planner::IndexExpr& rank() const { return rank_; }

  // Defines those two and `Index`, which holds the epilogue's expressions and `magnitude`.
  void EmitPlace(int64_t magnitude, SourceWriter& out) const;

  // `multiply` is the statement that leaves the sums in `gemm.sums()`. The epilogue's loads go
  // first.
  void EmitEpilogue(std::string_view multiply, SourceWriter& out);

  // All but its shared memory and resident blocks.
  KernelFrame Frame(std::string_view definitions) const;

 private:
  ThreadMapping DealOutSums() const;
  int64_t MostUnroll(int64_t lanes) const;

  const planner::GemmKernel& gemm_;
  const planner::GemmTiles& tiles_;
  PhaseContext& context_;
  const int64_t steps_;
  const int64_t down_;  // Tiles.
  const int64_t across_;
  const planner::IndexExpr rank_;
  planner::IndexExpr first_row_;
  planner::IndexExpr first_column_;
  Phase epilogue_;
};

}  // namespace fusegraph::cuda

#endif  // FUSEGRAPH_BACKEND_CUDA_CODEGEN_BLOCK_TILE_H_
