#include "fusegraph/backend/cuda/codegen/gemm_emitter.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "fusegraph/backend/cuda/codegen/device_library.h"
#include "fusegraph/backend/cuda/codegen/gemm_parts.h"
#include "fusegraph/backend/cuda/codegen/phase_emitter.h"
#include "fusegraph/backend/cuda/codegen/problem_writer.h"
#include "fusegraph/backend/cuda/codegen/spelling.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/planner/program/traffic.h"
#include "fusegraph/planner/schedule/tensor_core_tiles.h"

namespace fusegraph::cuda {
namespace {

using absl::StrCat;
using ir::CeilDiv;
using planner::Address;
using planner::GemmKernel;
using planner::GemmTiles;
using planner::IndexExpr;

constexpr int kVector = GemmKernel::kVector;

// The epilogue's loads are in flight while the GEMM is summed, and take registers from it.
constexpr int64_t kMostEarlyBytes = 128;

// Instructions of the epilogue after unrolling; bounds the time to compile.
constexpr int64_t kMostCodeSize = 1024;

class GemmEmitter {
 public:
  GemmEmitter(const GemmKernel& gemm, const Target& target, PhaseContext& context)
      : gemm_(gemm),
        tiles_(gemm.tiles),
        target_(target),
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
  }

  KernelFrame Emit(SourceWriter& out) && {
    const Address a = InTile(gemm_.a, first_row_, tiles_.rows, gemm_.rows);
    const Address b = InTile(gemm_.b, first_column_, tiles_.columns, gemm_.columns);
    Phase epilogue = MapEpilogue(gemm_, DealOutSums());
    const int64_t unroll = epilogue.extent(kUnroll);
    const std::string sums = context_.PointerTo(BufferOfTile(0));
    const bool loops = epilogue.extent(kStep) > 1;
    epilogue.meanwhile = {StrCat(loops ? "if (step == 0) " : "", "gemm.multiply(a, b);"),
                          StrCat("gemm.collect<", unroll, ">(",
                                 loops ? StrCat("step * ", unroll) : "0", ", ", sums, ");")};

    out.Line("using Index = ",
             IndexTypeFor(std::max({MagnitudeOf(epilogue), MagnitudeOf(a), MagnitudeOf(b)})), ";");
    out.Line("const Index block = blockIdx.x / ", tiles_.split, ", rank = blockIdx.x % ",
             tiles_.split, ";");
    DefineOperand("a", a, out);
    DefineOperand("b", b, out);
    out.Line("const Gemm<Problem, ", tiles_.wgmma ? "Warpgroup" : "Warp",
             "Multiplier<Problem>> gemm(shared);");
    out.Line("gemm.start(a, b);");
    out.Line("alignas(16) f32 ", sums, "[", unroll * kVector, "];");
    EmitPhase(epilogue, context_, out);

    return {.definitions =
                StrCat(DefinitionsFor(gemm_.epilogue), kCopiesSource, kMmaSource, kInboxSource,
                       kWgmmaSource, kMultipliersSource, kGemmSource, Problem()),
            .blocks = blocks(),
            .extent = gemm_.rows,
            .count_blocks =
                [tiles = tiles_, across = across_](int64_t rows) {
                  return CeilDiv(rows, tiles.rows) * across * tiles.split;
                },
            .threads = tiles_.threads,
            .cluster = tiles_.split,
            .resident_blocks = TwoBlocksFit(tiles_, target_) ? 2 : 0,
            .shared_bytes = ClaimedBytes(gemm_, target_)};
  }

 private:
  int64_t blocks() const { return down_ * across_ * tiles_.split; }

  // An operand in terms of y, the row in its tile; `step`, the slice; and x, its vector.
  Address InTile(const Address& operand, const IndexExpr& first, int tile, int64_t extent) const {
    const int64_t slices = steps_ * (tiles_.depth / GemmTiles::kSlice);
    const IndexExpr slice = rank_ * slices + IndexExpr::Variable(kStep, slices);
    const IndexExpr piece = IndexExpr::Variable(kX, GemmTiles::kSlice / kVector);
    return OperandAt(
        gemm_, operand, extent,
        {first + IndexExpr::Variable(kY, tile), slice * GemmTiles::kSlice + piece * kVector,
         first_column_ / (gemm_.columns / gemm_.groups)});
  }

  void DefineOperand(std::string_view name, const Address& address, SourceWriter& out) {
    out.Line("const auto ", name, " = [=](Index y, Index step, Index x) {");
    out.Line("  return ", SpellSource(address, context_), ";");
    out.Line("};");
  }

  // As `Gemm::collect` does.
  ThreadMapping DealOutSums() const {
    const int64_t owned_rows = CeilDiv(tiles_.rows, tiles_.split);
    const int64_t panels = tiles_.columns / kVector;
    const int64_t vectors = CeilDiv(owned_rows * panels, tiles_.threads);

    ThreadGrid grid;
    grid.extents[kBlock] = down_ * across_;
    grid.extents[kRank] = tiles_.split;
    grid.extents[kX] = tiles_.threads;
    grid.extents[kLane] = kVector / SumsPerPoint(gemm_);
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

  int64_t MostUnroll(int64_t lanes) const {
    int64_t bytes = 0;
    for (const planner::Traffic& access : TrafficOf(gemm_.epilogue)) {
      const bool is_early = !access.is_store() && access.address->buffer != GemmKernel::kSums;
      if (is_early && access.dense) bytes += lanes * SizeOf(access.dtype);
    }
    const int64_t size = lanes * std::ssize(gemm_.epilogue.instructions);
    return std::clamp<int64_t>(
        std::min(kMostEarlyBytes / std::max<int64_t>(bytes, 1), kMostCodeSize / size), 1, 8);
  }

  std::string Route(const Address& operand) const {
    if (context_.ChooseWidth(operand.buffer, kVector) == 1) return "Route::kNarrow";
    // Windows over few channels share most of a slice with the next row's.
    const int64_t step = StepAlong(operand, 0);
    const bool overlaps = step > 0 && step < std::min<int64_t>(gemm_.depth, GemmTiles::kSlice);
    const bool is_grouped = gemm_.groups > 1 && &operand == &gemm_.a;
    return overlaps || is_grouped ? "Route::kCached" : "Route::kDirect";
  }

  std::string Problem() const {
    // Only blocks that start before the kernel's predecessors end have time to spare. What would
    // not stay in the cache would be fetched twice.
    const bool is_fixed = context_.IsFixed(gemm_.b.buffer);
    const bool prefetches =
        is_fixed && blocks() <= int64_t{2} * target_.processors &&
        gemm_.columns * gemm_.depth * SizeOf(gemm_.dtype) <= target_.cache_bytes / 2;

    ProblemWriter problem(gemm_.dtype);
    problem.Define("kRows", tiles_.rows);
    problem.Define("kColumns", tiles_.columns);
    problem.Define("kThreads", tiles_.threads);
    problem.Define("kSlices", tiles_.depth / GemmTiles::kSlice);
    problem.Define("kSteps", steps_);
    problem.Define("kStages", std::min<int64_t>(tiles_.stages, steps_));
    problem.Define("kSplit", tiles_.split);
    problem.Define("kSharedBytes", SharedBytes(tiles_));
    problem.Define("kRouteOfA", Route(gemm_.a));
    problem.Define("kRouteOfB", Route(gemm_.b));
    problem.Define("kBIsFixed", is_fixed);
    problem.Define("kPrefetches", prefetches);
    if (tiles_.wgmma) problem.DefineWgmma("wgmma", tiles_.columns);
    return std::move(problem).Finish();
  }

  const GemmKernel& gemm_;
  const GemmTiles& tiles_;
  const Target& target_;
  PhaseContext& context_;
  const int64_t steps_;  // Of one block.
  const int64_t down_;   // Tiles.
  const int64_t across_;
  const IndexExpr rank_;
  IndexExpr first_row_;
  IndexExpr first_column_;
};

}  // namespace

KernelFrame EmitGemm(const GemmKernel& gemm, const Target& target, PhaseContext& context,
                     SourceWriter& out) {
  return GemmEmitter(gemm, target, context).Emit(out);
}

}  // namespace fusegraph::cuda
