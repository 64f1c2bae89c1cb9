#include "fusegraph/backend/cuda/codegen/halo_emitter.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "fusegraph/backend/cuda/codegen/device_library.h"
#include "fusegraph/backend/cuda/codegen/gemm_parts.h"
#include "fusegraph/backend/cuda/codegen/phase_emitter.h"
#include "fusegraph/backend/cuda/codegen/problem_writer.h"
#include "fusegraph/backend/cuda/codegen/spelling.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/planner/schedule/halo_tiles.h"

namespace fusegraph::cuda {
namespace {

using absl::StrCat;
using ir::CeilDiv;
using planner::GemmKernel;
using planner::IndexExpr;

class HaloEmitter {
 public:
  HaloEmitter(const GemmKernel& gemm, const Target& target, PhaseContext& context)
      : gemm_(gemm),
        windows_(*gemm.windows),
        sizes_(HaloSizesOf(gemm)),
        layout_(sizes_, gemm.tiles, target),
        context_(context),
        problem_(gemm.dtype) {}

  KernelFrame Emit(SourceWriter& out) && {
    const Phase epilogue = MapEpilogue(gemm_, sizes_.planar ? DealOutPlanes() : DealOutRuns());
    const std::string input = context_.PointerTo(gemm_.a.buffer);
    const std::string filters = context_.PointerTo(gemm_.b.buffer);
    out.Line("using Index = ", IndexTypeFor(MagnitudeOf(epilogue)), ";");
    out.Line("Halo<Problem> halo(shared, ", input, " + ", windows_.offset, ", ", filters, " + ",
             gemm_.b.offset.constant(), ", ", context_.SpellCropped(gemm_.rows), ");");
    out.Line("halo.run([&](u32 row, Index rank, const f32* ", context_.PointerTo(BufferOfTile(0)),
             ") {");
    {
      const auto scope = out.Open();
      out.Line("const Index block = row / ", sizes_.planar ? layout_.lanes : 1, ";");
      EmitPhase(epilogue, context_, out);
    }
    out.Line("});");

    DefineOperands();
    DefineTiles();
    return {.definitions = StrCat(DefinitionsFor(gemm_.epilogue), kCopiesSource, kMmaSource,
                                  kHaloSource, std::move(problem_).Finish()),
            .blocks = layout_.CountBlocks(windows_.images),
            .extent = gemm_.rows,
            .count_blocks = [layout = layout_, pixels = gemm_.rows / windows_.images](
                                int64_t rows) { return layout.CountBlocks(CeilDiv(rows, pixels)); },
            .threads = gemm_.tiles.threads,
            .resident_blocks = static_cast<int>(layout_.resident_blocks),
            .shared_bytes = layout_.shared_bytes};
  }

 private:
  static constexpr int kVector = GemmKernel::kVector;

  // As `Halo::finish_runs` does. `block` is the run's first row, and `rank` the vector of columns.
  ThreadMapping DealOutRuns() const {
    const auto& [x, y, z] = layout_.axes;
    const int run = gemm_.tiles.halo->run;
    const bool is_ragged = y.outputs % run != 0;
    ThreadGrid grid;
    grid.extents[kBlock] = gemm_.rows - (is_ragged ? 0 : (run - 1) * x.outputs);
    grid.extents[kRank] = CeilDiv(gemm_.columns, kVector);
    grid.extents[kUnroll] = run;
    grid.extents[kLane] = kVector;
    ThreadMapping mapping{grid,
                          {grid[kBlock] + grid[kUnroll] * x.outputs, grid.Join({kRank, kLane})}};
    if (is_ragged) {
      const IndexExpr down = grid[kBlock] / x.outputs % y.outputs + grid[kUnroll];
      mapping.edges.push_back({planner::Only(0), Within(down, y.outputs)});
    }
    return mapping;
  }

  // As `Halo::finish_planes` does. `block` is the vector of rows, and `rank` that of columns.
  ThreadMapping DealOutPlanes() const {
    ThreadGrid grid;
    grid.extents[kBlock] = gemm_.rows / layout_.lanes;
    grid.extents[kRank] = CeilDiv(gemm_.columns, kVector);
    grid.extents[kUnroll] = kVector;
    grid.extents[kLane] = layout_.lanes;
    return {grid, {grid.Join({kBlock, kLane}), grid.Join({kRank, kUnroll})}};
  }

  int ChooseWidth(planner::BufferId buffer, bool may, int width) {
    return may && width > 1 ? context_.ChooseWidth(buffer, width) : 1;
  }

  void DefineOperands() {
    // Tiles and slabs overshoot the input, by less than their own size.
    int64_t magnitude = (windows_.images + layout_.tile_images) * windows_.image_pitch +
                        (2 * windows_.channels + kVector) * windows_.channel_pitch;
    for (size_t i = 0; i < layout_.axes.size(); ++i) {
      const auto& [size, outputs, taps, stride, dilation, padding, pitch] = layout_.axes[i];
      magnitude += (outputs * stride + 2 * layout_.reach[i] + padding) * pitch;
      problem_.DefineType(std::string(1, "XYZ"[i]),
                          StrCat("HaloAxis<",
                                 absl::StrJoin({size, outputs, taps, stride, dilation, padding,
                                                layout_.tile[i], pitch},
                                               ", "),
                                 ">"));
    }
    const int64_t group_inputs = windows_.channels / gemm_.groups;
    problem_.DefineType("Offset", IndexTypeFor(magnitude));
    problem_.Define("kImagePitch", windows_.image_pitch);
    problem_.Define("kChannelPitch", StrCat(windows_.channel_pitch, "ll"));
    problem_.Define("kChannels", windows_.channels);
    problem_.Define("kColumns", gemm_.columns);
    problem_.Define("kGroupInputs", group_inputs);
    problem_.Define("kGroupOutputs", gemm_.columns / gemm_.groups);
    problem_.Define("kFetchesVectors",
                    ChooseWidth(gemm_.a.buffer, layout_.fetches_vectors, kVector) > 1);
    problem_.Define("kPixelWidth",
                    ChooseWidth(gemm_.a.buffer, !layout_.fetches_vectors, layout_.pixel_width));
    problem_.Define("kFilterWidth", ChooseWidth(gemm_.b.buffer, group_inputs % 2 == 0, 2));
    problem_.Define("kFiltersAreFixed", context_.IsFixed(gemm_.b.buffer));
  }

  void DefineTiles() {
    problem_.Define("kImages", layout_.tile_images);
    problem_.Define("kRun", gemm_.tiles.halo->run);
    problem_.Define("kMixesGroups", layout_.mixes_groups);
    problem_.Define("kBundleInputs", layout_.bundle_inputs);
    problem_.Define("kBundleOutputs", layout_.bundle_outputs);
    problem_.Define("kBundles", layout_.bundles);
    problem_.Define("kSlabs", layout_.slabs);
    problem_.Define("kWarpOutputs", gemm_.tiles.halo->warp_columns / kVector);
    problem_.Define("kThreads", gemm_.tiles.threads);
    problem_.Define("kStages", gemm_.tiles.stages);
    problem_.Define("kPlanar", sizes_.planar);
    problem_.Define("kLanes", layout_.lanes);
    problem_.Define("kSwizzle", layout_.swizzle);
    problem_.Define("kPixelPitch", layout_.pixel_pitch);
    problem_.Define("kRowPitch", layout_.row_pitch);
    problem_.Define("kBandPitch", layout_.band_pitch);
    problem_.Define("kPlanePitch", layout_.plane_pitch);
    problem_.Define("kVectorPitch", layout_.vector_pitch);
    problem_.Define("kSumsPitch", layout_.sums_pitch);
    problem_.Define("kSharedBytes", layout_.shared_bytes);
  }

  const GemmKernel& gemm_;
  const planner::Im2col& windows_;
  const planner::HaloSizes sizes_;
  const planner::HaloLayout layout_;
  PhaseContext& context_;
  ProblemWriter problem_;
};

}  // namespace

KernelFrame EmitHalo(const GemmKernel& gemm, const Target& target, PhaseContext& context,
                     SourceWriter& out) {
  return HaloEmitter(gemm, target, context).Emit(out);
}

}  // namespace fusegraph::cuda
