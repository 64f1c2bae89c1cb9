#include "fusegraph/backend/cuda/codegen/gemm_emitter.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "fusegraph/backend/cuda/codegen/block_tile.h"
#include "fusegraph/backend/cuda/codegen/device_library.h"
#include "fusegraph/backend/cuda/codegen/gemm_parts.h"
#include "fusegraph/backend/cuda/codegen/problem_writer.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/planner/program/traffic.h"
#include "fusegraph/planner/schedule/tensor_core_tiles.h"

namespace fusegraph::cuda {
namespace {

using absl::StrCat;
using planner::Address;
using planner::GemmKernel;
using planner::GemmTiles;
using planner::IndexExpr;

constexpr int kVector = GemmKernel::kVector;

class GemmEmitter {
 public:
  GemmEmitter(const GemmKernel& gemm, const Target& target, PhaseContext& context)
      : gemm_(gemm), tiles_(gemm.tiles), target_(target), context_(context), tile_(gemm, context) {}

  KernelFrame Emit(SourceWriter& out) && {
    const Address a = InTile(gemm_.a, tile_.first_row(), tiles_.rows, gemm_.rows);
    const Address b = InTile(gemm_.b, tile_.first_column(), tiles_.columns, gemm_.columns);
    tile_.EmitPlace(std::max(MagnitudeOf(a), MagnitudeOf(b)), out);
    DefineOperand("a", a, out);
    DefineOperand("b", b, out);
    out.Line("const Gemm<Problem, ", tiles_.wgmma ? "Warpgroup" : "Warp",
             "Multiplier<Problem>> gemm(shared);");
    out.Line("gemm.start(a, b);");
    tile_.EmitEpilogue("gemm.multiply(a, b);", out);

    KernelFrame frame = tile_.Frame(StrCat(kMultipliersSource, kGemmSource, Problem()));
    frame.resident_blocks = TwoBlocksFit(tiles_, target_) ? 2 : 0;
    frame.shared_bytes = ClaimedBytes(gemm_, target_);
    return frame;
  }

 private:
  // An operand in terms of y, the row in its tile; `step`, the slice; and x, its vector.
  Address InTile(const Address& operand, const IndexExpr& first, int tile, int64_t extent) const {
    const int64_t slices = tile_.steps() * (tiles_.depth / GemmTiles::kSlice);
    const IndexExpr slice = tile_.rank() * slices + IndexExpr::Variable(kStep, slices);
    const IndexExpr piece = IndexExpr::Variable(kX, GemmTiles::kSlice / kVector);
    return OperandAt(
        gemm_, operand, extent,
        {first + IndexExpr::Variable(kY, tile), slice * GemmTiles::kSlice + piece * kVector,
         tile_.first_column() / (gemm_.columns / gemm_.groups)});
  }

  void DefineOperand(std::string_view name, const Address& address, SourceWriter& out) {
    out.Line("const auto ", name, " = [=](Index y, Index step, Index x) {");
    out.Line("  return ", SpellSource(address, context_), ";");
    out.Line("};");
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
        is_fixed && tile_.blocks() <= int64_t{2} * target_.processors &&
        gemm_.columns * gemm_.depth * SizeOf(gemm_.dtype) <= target_.cache_bytes / 2;

    ProblemWriter problem(gemm_.dtype);
    problem.Define("kRows", tiles_.rows);
    problem.Define("kColumns", tiles_.columns);
    problem.Define("kThreads", tiles_.threads);
    problem.Define("kSlices", tiles_.depth / GemmTiles::kSlice);
    problem.Define("kSteps", tile_.steps());
    problem.Define("kStages", std::min<int64_t>(tiles_.stages, tile_.steps()));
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
  BlockTile tile_;
};

}  // namespace

KernelFrame EmitGemm(const GemmKernel& gemm, const Target& target, PhaseContext& context,
                     SourceWriter& out) {
  return GemmEmitter(gemm, target, context).Emit(out);
}

}  // namespace fusegraph::cuda
