#include "fusegraph/backend/cuda/codegen/streaming_gemm_emitter.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "fusegraph/backend/cuda/codegen/block_tile.h"
#include "fusegraph/backend/cuda/codegen/device_library.h"
#include "fusegraph/backend/cuda/codegen/gemm_parts.h"
#include "fusegraph/backend/cuda/codegen/phase_emitter.h"
#include "fusegraph/backend/cuda/codegen/problem_writer.h"
#include "fusegraph/backend/cuda/codegen/spelling.h"
#include "fusegraph/backend/cuda/codegen/weights_emitter.h"
#include "fusegraph/graph/ir/element.h"
#include "fusegraph/planner/program/traffic.h"
#include "fusegraph/planner/schedule/streaming_tiles.h"

namespace fusegraph::cuda {
namespace {

using absl::StrCat;
using planner::Address;
using planner::GemmKernel;
using planner::IndexExpr;

// Of what a prologue reads and no step writes, such as a norm's scale.
constexpr int64_t kMostPrefetchedBytes = 256 << 10;

class StreamingGemmEmitter {
 public:
  StreamingGemmEmitter(const GemmKernel& gemm, const Target& target, PhaseContext& context)
      : gemm_(gemm),
        tiles_(gemm.tiles),
        target_(target),
        context_(context),
        sizes_(planner::SizesOf(gemm)),
        layout_(sizes_, tiles_),
        tile_(gemm, context),
        chunks_(tiles_.depth / planner::ChunkDepth(sizes_)),
        weights_(gemm, tile_.first_column() + IndexExpr::Variable(kY, tiles_.columns),
                 DepthAt(tile_.steps() * chunks_, planner::ChunkDepth(sizes_),
                         planner::ChunkDepth(sizes_) / 8),
                 context) {}

  KernelFrame Emit(SourceWriter& out) && {
    const int vector = planner::kVectorBytes / SizeOf(gemm_.dtype);
    const Address a = OperandAt(gemm_, gemm_.a, gemm_.rows,
                                {tile_.first_row() + IndexExpr::Variable(kY, tiles_.rows),
                                 DepthAt(tile_.steps(), tiles_.depth, vector), 0});
    const std::optional<Phase> prologue = MapPrologue();
    tile_.EmitPlace(
        std::max({MagnitudeOf(a), weights_.magnitude(), prologue ? MagnitudeOf(*prologue) : 0}),
        out);
    if (sizes_.expert_rows() > 0) ChooseExpert(out);
    constexpr std::string_view kParameters = "Index y, Index step, Index x";
    out.Line("const auto a = [&](", kParameters, ") { return ",
             prologue ? "Source{}" : SpellSource(a, context_), "; };");
    weights_.Emit(kParameters, out);
    out.Line("StreamingGemm<Problem> gemm(shared);");
    if (prologue) PrefetchForPrologue(out);
    out.Line("gemm.start(b);");
    if (prologue) {
      const auto scope = out.Open();
      out.Line("auto* const ", context_.PointerTo(BufferOfTile(1)), " = gemm.rows();");
      out.Line("u8* const scratch = shared + ", layout_.scratch_at, ";");
      EmitPhase(*prologue, context_, out);
    }
    tile_.EmitEpilogue("gemm.multiply(a, b);", out);

    const bool is_narrow = !prologue && context_.ChooseWidth(a.buffer, vector) == 1;
    KernelFrame frame =
        tile_.Frame(StrCat(prologue ? kCollectivesSource : "", kPairsSource, kDecodeSource,
                           kStreamingGemmSource, Problem(is_narrow)));
    frame.resident_blocks = 2;
    frame.shared_bytes = ClaimedStreamingBytes(sizes_, tiles_, target_);
    return frame;
  }

 private:
  // For a block that takes `count` steps of `step` along the depth: `x` is the piece in one.
  IndexExpr DepthAt(int64_t count, int64_t step, int64_t piece) const {
    return (tile_.rank() * count + IndexExpr::Variable(kStep, count)) * step +
           IndexExpr::Variable(kX, step / piece) * piece;
  }

  void ChooseExpert(SourceWriter& out) {
    const std::string row = SpellIndex(tile_.first_row());
    out.Line("await_predecessors();");
    out.Line("const i32 expert = ", SpellExpertOf(*gemm_.decoding, row, context_), ";");
    out.Line("if (", row, " >= ", SpellRowsInUse(*gemm_.decoding, context_), ") return;");
  }

  std::optional<Phase> MapPrologue() const {
    if (!gemm_.prologue) return std::nullopt;
    planner::Kernel::Part part{*gemm_.prologue,
                               *planner::PrologueShape(*gemm_.prologue, tiles_.threads)};
    Address& result = part.nest.stores[0].address;
    IndexExpr k = result.offset % gemm_.depth;
    // As `StreamingGemm::permuted`.
    if (sizes_.bits() == 4 && ir::IsHalf(gemm_.dtype)) k = k / 8 * 8 + k % 4 * 2 + k / 4 % 2;
    result.offset = result.offset / gemm_.depth * (layout_.row_pitch / SizeOf(gemm_.dtype)) + k;
    result.buffer = BufferOfTile(1);
    Phase phase = std::move(MapToThreads(part).phases.front());
    phase.loads_at_outset = true;
    return phase;
  }

  void PrefetchForPrologue(SourceWriter& out) {
    for (const planner::Traffic& access : TrafficOf(*gemm_.prologue)) {
      const planner::BufferId buffer = access.address->buffer;
      if (access.is_store() || !context_.IsFixed(buffer)) continue;
      const int64_t bytes = context_.ElementsOf(buffer) * SizeOf(access.dtype);
      if (bytes <= kMostPrefetchedBytes)
        out.Line("prefetch_together(", context_.PointerTo(buffer), ", ", bytes, ");");
    }
  }

  std::string Problem(bool is_narrow) const {
    ProblemWriter problem(gemm_.dtype);
    weights_.Define(problem);
    problem.Define("kRows", tiles_.rows);
    problem.Define("kColumns", tiles_.columns);
    problem.Define("kDepth", gemm_.depth);
    problem.Define("kThreads", tiles_.threads);
    problem.Define("kColumnWarps", tiles_.column_warps);
    problem.Define("kDepthWarps", tiles_.depth_warps());
    problem.Define("kWindowChunks", chunks_);
    problem.Define("kSteps", tile_.steps());
    problem.Define("kStages", tiles_.stages);
    problem.Define("kSplit", tiles_.split);
    problem.Define("kRowPitch", layout_.row_pitch);
    problem.Define("kWindowsOffset", layout_.windows_at);
    problem.Define("kInboxOffset", layout_.inbox_at);
    problem.Define("kSharedBytes", layout_.bytes);
    problem.Define("kRouteOfA", is_narrow ? "Route::kNarrow" : "Route::kDirect");
    problem.Define("kBIsFixed", weights_.are_fixed());
    problem.Define("kHasPrologue", gemm_.prologue.has_value());
    return std::move(problem).Finish();
  }

  const GemmKernel& gemm_;
  const planner::GemmTiles& tiles_;
  const Target& target_;
  PhaseContext& context_;
  const planner::GemmSizes sizes_;
  const planner::StreamingLayout layout_;
  BlockTile tile_;
  const int64_t chunks_;  // Of a window.
  const WeightsEmitter weights_;
};

}  // namespace

KernelFrame EmitStreamingGemm(const GemmKernel& gemm, const Target& target, PhaseContext& context,
                              SourceWriter& out) {
  return StreamingGemmEmitter(gemm, target, context).Emit(out);
}

}  // namespace fusegraph::cuda
