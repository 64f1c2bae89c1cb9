#include "fusegraph/backend/cuda/codegen/block_tile.h"

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "fusegraph/backend/cuda/codegen/device_library.h"
#include "fusegraph/backend/cuda/codegen/gemm_parts.h"
#include "fusegraph/backend/cuda/codegen/phase_emitter.h"
#include "fusegraph/backend/cuda/codegen/spelling.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/planner/program/traffic.h"

namespace fusegraph::cuda {
namespace {

using absl::StrCat;
using ir::CeilDiv;
using planner::GemmKernel;
using planner::IndexExpr;

// The epilogue's loads are in flight while the GEMM is summed, and take registers from it.
constexpr int64_t kMostEarlyBytes = 128;

// Instructions of the epilogue after unrolling; bounds the time to compile.
constexpr int64_t kMostCodeSize = 1024;

}  // namespace

BlockTile::BlockTile(const GemmKernel& gemm, PhaseContext& context)
    : gemm_(gemm),
      tiles_(gemm.tiles),
      context_(context),
      steps_(CeilDiv(gemm.depth, int64_t{tiles_.depth} * tiles_.split)),
      down_(CeilDiv(gemm.rows, tiles_.rows)),
      across_(CeilDiv(gemm.columns, tiles_.columns)),
      rank_(IndexExpr::Variable(kRank, tiles_.split)) {
  // Blocks that run at one time share a tile of the larger operand, which is then read once.
  const IndexExpr block = IndexExpr::Variable(kBlock, down_ * across_);
  const bool by_rows = gemm.rows >= gemm.columns || context.is_cropped();
  first_row_ = (by_rows ? block / across_ : block % down_) * tiles_.rows;
  first_column_ = (by_rows ? block % across_ : block / down_) * tiles_.columns;
  epilogue_ = MapEpilogue(gemm_, DealOutSums());
}

void BlockTile::EmitPlace(int64_t magnitude, SourceWriter& out) const {
  out.Line("using Index = ", IndexTypeFor(std::max(MagnitudeOf(epilogue_), magnitude)), ";");
  out.Line("const Index block = blockIdx.x / ", tiles_.split, ", rank = blockIdx.x % ",
           tiles_.split, ";");
}

void BlockTile::EmitEpilogue(std::string_view multiply, SourceWriter& out) {
  const int64_t unroll = epilogue_.extent(kUnroll);
  const std::string sums = context_.PointerTo(BufferOfTile(0));
  const bool loops = epilogue_.extent(kStep) > 1;
  epilogue_.meanwhile = {StrCat(loops ? "if (step == 0) " : "", multiply),
                         StrCat("gemm.sums().collect<", unroll, ">(",
                                loops ? StrCat("step * ", unroll) : "0", ", ", sums, ");")};
  out.Line("alignas(16) Problem::Sum ", sums, "[", unroll * GemmKernel::kVector, "];");
  EmitPhase(epilogue_, context_, out);
}

KernelFrame BlockTile::Frame(std::string_view definitions) const {
  return {.definitions = StrCat(DefinitionsFor(gemm_.epilogue), kCopiesSource, kMmaSource,
                                kInboxSource, kExchangeSource, kWgmmaSource, definitions),
          .blocks = blocks(),
          .extent = gemm_.rows,
          .count_blocks =
              [tiles = tiles_, across = across_](int64_t rows) {
                return CeilDiv(rows, tiles.rows) * across * tiles.split;
              },
          .threads = tiles_.threads,
          .cluster = tiles_.split};
}

// As `SumExchange::collect` does.
ThreadMapping BlockTile::DealOutSums() const {
  const int64_t owned_rows = CeilDiv(tiles_.rows, tiles_.split);
  const int64_t panels = tiles_.columns / GemmKernel::kVector;
  const int64_t vectors = CeilDiv(owned_rows * panels, tiles_.threads);

  ThreadGrid grid;
  grid.extents[kBlock] = down_ * across_;
  grid.extents[kRank] = tiles_.split;
  grid.extents[kX] = tiles_.threads;
  grid.extents[kLane] = GemmKernel::kVector / SumsPerPoint(gemm_);
  grid.extents[kStep] = CeilDiv(vectors, MostUnroll(grid.extents[kLane]));
  grid.extents[kUnroll] = CeilDiv(vectors, grid.extents[kStep]);

  const IndexExpr vector = grid.Join({kStep, kUnroll, kX});
  const IndexExpr row_in_tile = rank_ * owned_rows + vector / panels;
  const IndexExpr column =
      first_column_ / SumsPerPoint(gemm_) + vector % panels * grid.extents[kLane] + grid[kLane];
  ThreadMapping mapping{grid,
                        {first_row_ + row_in_tile, column},
                        {{~planner::VariableSet{0}, Within(vector, owned_rows * panels)}}};
  if (tiles_.rows % tiles_.split != 0) {
    mapping.edges.push_back({planner::Only(0), Within(row_in_tile, tiles_.rows)});
  }
  return mapping;
}

int64_t BlockTile::MostUnroll(int64_t lanes) const {
  int64_t bytes = 0;
  for (const planner::Traffic& access : TrafficOf(gemm_.epilogue)) {
    const bool is_early = !access.is_store() && access.address->buffer != GemmKernel::kSums;
    if (is_early && access.dense) bytes += lanes * SizeOf(access.dtype);
  }
  const int64_t size = lanes * std::ssize(gemm_.epilogue.instructions);
  return std::clamp<int64_t>(
      std::min(kMostEarlyBytes / std::max<int64_t>(bytes, 1), kMostCodeSize / size), 1, 8);
}

}  // namespace fusegraph::cuda
