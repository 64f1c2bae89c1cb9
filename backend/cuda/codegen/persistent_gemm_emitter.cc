#include "fusegraph/backend/cuda/codegen/persistent_gemm_emitter.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "fusegraph/backend/cuda/codegen/device_library.h"
#include "fusegraph/backend/cuda/codegen/gemm_parts.h"
#include "fusegraph/backend/cuda/codegen/phase_emitter.h"
#include "fusegraph/backend/cuda/codegen/problem_writer.h"
#include "fusegraph/backend/cuda/codegen/spelling.h"
#include "fusegraph/backend/cuda/codegen/weights_emitter.h"
#include "fusegraph/graph/ir/element.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/planner/program/traffic.h"
#include "fusegraph/planner/schedule/persistent_tiles.h"
#include "fusegraph/planner/schedule/tensor_core_tiles.h"

namespace fusegraph::cuda {
namespace {

using absl::StrCat;
using ir::CeilDiv;
using planner::Address;
using planner::GemmKernel;
using planner::GemmTiles;
using planner::IndexExpr;

constexpr int kSlice = GemmTiles::kSlice;
constexpr int kConsumerWarps = 8;
constexpr int kStripRows = 16;
constexpr std::string_view kPlaceInBox = "Index block, Index step, Index y, Index x";
constexpr int kPanel = GemmTiles::kPanel;

// Of the band that blocks go down before they move across: about the side of a square that 132 of
// the largest tiles fill.
constexpr int kBandRows = 2048;

// Tiles, in whole clusters.
int64_t CountDown(int64_t rows, const GemmTiles& tiles) {
  return ir::RoundUp(CeilDiv(rows, tiles.rows), tiles.multicast);
}

class PersistentGemmEmitter {
 public:
  PersistentGemmEmitter(const GemmKernel& gemm, const Target& target, PhaseContext& context)
      : gemm_(gemm),
        tiles_(gemm.tiles),
        target_(target),
        context_(context),
        ping_pong_(tiles_.pipeline == GemmTiles::Pipeline::kPingPong),
        sizes_(planner::SizesOf(gemm)),
        strip_(planner::StripWidth(tiles_)),
        slice_depth_(planner::kSliceBytes / SizeOf(gemm.dtype)),
        steps_(CeilDiv(gemm.depth, slice_depth_)),
        down_(CountDown(gemm.rows, tiles_)),
        across_(CeilDiv(gemm.columns, tiles_.columns)),
        problem_(gemm.dtype) {}

  KernelFrame Emit(SourceWriter& out) && {
    const Address a =
        OperandAt(gemm_, gemm_.a, gemm_.rows,
                  {RowInBox(down_, tiles_.rows, false), DepthInBox(8 * SizeOf(gemm_.dtype))});
    const WeightsEmitter b(gemm_, RowInBox(across_, tiles_.columns, tiles_.permutes_columns),
                           DepthInBox(sizes_.bits()), context_);
    Phase epilogue = ChooseEpilogue();
    const std::string sums = context_.PointerTo(BufferOfTile(0));
    const bool loops = epilogue.extent(kStep) > 1;
    epilogue.meanwhile = {StrCat(loops ? "if (step == 0) " : "", "gemm.multiply();"),
                          StrCat("gemm.collect(", loops ? "step" : "0", ", ", sums, ");")};

    out.Line("using Index = ",
             IndexTypeFor(std::max({MagnitudeOf(epilogue), MagnitudeOf(a), b.magnitude()})), ";");
    out.Line("if (threadIdx.x == 0) map0.prefetch()",
             sizes_.decodes() ? ";" : ", map1.prefetch();");
    const bool has_experts = sizes_.expert_rows() > 0;
    if (has_experts) out.Line("await_predecessors();");
    out.Line(
        "PersistentGemm<Problem> gemm(shared, ",
        has_experts ? SpellRowsInUse(*gemm_.decoding, context_) : context_.SpellCropped(gemm_.rows),
        ");");
    if (has_experts) out.Line("i32 expert;");
    const bool by_windows = gemm_.windows && SuitsTma(*gemm_.windows, gemm_.groups);
    DefineOperand("a", SpellSource(a, context_), a.buffer, "kAIsNarrow",
                  by_windows ? CopyWindows() : CopyRows(), out);
    if (sizes_.decodes()) {
      b.Emit(kPlaceInBox, out);
      b.Define(problem_);
      problem_.Define("kBIsNarrow", true);
    } else {
      DefineOperand("b", b.SpellCodes(), gemm_.b.buffer, "kBIsNarrow", CopyColumns(), out);
    }
    out.Line("const auto begin = [&](Place place) {");
    if (has_experts)
      out.Line("  expert = ",
               SpellExpertOf(*gemm_.decoding, StrCat("place.down * ", tiles_.rows), context_), ";");
    out.Line("};");
    // Sums then stay in their registers. A kernel that is slow anyway is not worth compiling so.
    epilogue.unrolls_steps = tiles_.permutes_columns && !is_narrow_;
    out.Line("if (gemm.is_producer()) return gemm.produce(a, b, begin);");
    out.Line("gemm.consume([&](Place place) {");
    {
      const auto scope = out.Open();
      out.Line("const Index block = place.down, rank = place.across;");
      out.Line("alignas(16) Problem::Sum ", sums, "[", strip_ / 2, "];");
      EmitPhase(epilogue, context_, out);
    }
    out.Line("});");

    DefineTiles();
    return {.definitions = StrCat(
                DefinitionsFor(gemm_.epilogue), kCopiesSource, kWgmmaSource, kPipelineSource,
                kTmaSource,
                sizes_.decodes() ? StrCat(kPairsSource, kDecodeSource, kDecodedBoxSource) : "",
                kPersistentGemmSource, std::move(problem_).Finish()),
            .blocks = planner::CountPersistentBlocks(down_ * across_, tiles_.multicast, target_),
            .extent = gemm_.rows,
            .count_blocks =
                [tiles = tiles_, across = across_, &target = target_](int64_t rows) {
                  return planner::CountPersistentBlocks(CountDown(rows, tiles) * across,
                                                        tiles.multicast, target);
                },
            .threads = tiles_.threads,
            .cluster = tiles_.multicast,
            .resident_blocks = 1,
            .shared_bytes = planner::PersistentSharedBytes(tiles_),
            .tensor_maps = std::move(maps_)};
  }

 private:
  // The TMA is slow to fill rows with zeros, and nobody asks for their sums.
  int box_rows() const { return static_cast<int>(std::min<int64_t>(tiles_.rows, gemm_.rows)); }

  // A place in a box is in terms of `block`, its tile; y, the row in that; `step`, the slice; and
  // x, its 16 bytes.
  static IndexExpr RowInBox(int64_t tiles, int tile, bool permuted) {
    IndexExpr y = IndexExpr::Variable(kY, tile);
    if (permuted) y = y / kPanel * kPanel + y / 2 % 4 * 8 + y / 8 % 4 * 2 + y % 2;
    return IndexExpr::Variable(kBlock, tiles) * tile + y;
  }

  IndexExpr DepthInBox(int bits) const {
    const int piece = 8 * planner::kVectorBytes / bits;
    return IndexExpr::Variable(kStep, steps_) * slice_depth_ +
           IndexExpr::Variable(kX, slice_depth_ / piece) * piece;
  }

  // `copy` is a statement that starts the TMA, if it can fetch the operand.
  void DefineOperand(std::string_view name, std::string_view source, planner::BufferId buffer,
                     std::string_view flag, const std::optional<std::string>& copy,
                     SourceWriter& out) {
    const bool is_narrow = context_.ChooseWidth(buffer, slice_depth_ / 8) == 1 || !copy;
    problem_.Define(flag, is_narrow);
    is_narrow_ |= is_narrow;
    out.Line("const auto ", name, " = [&](",
             is_narrow ? kPlaceInBox : "Shared to, Shared full, Index block, Index step", ") {");
    out.Line("  ", is_narrow ? StrCat("return ", source) : *copy, ";");
    out.Line("};");
  }

  // Returns whether the TMA can fetch it, which is unless its rows are broadcast. The map counts in
  // units of 16 bits.
  bool MapMatrix(const Address& matrix, int64_t rows, int box_rows) {
    const auto units = [&](int64_t elements) { return elements * SizeOf(gemm_.dtype) / 2; };
    const int64_t pitch = rows > 1 ? matrix.offset.Recombined().StrideOf(0).value_or(0) : 0;
    const bool fits = rows == 1 || pitch > 0;
    maps_.push_back({.buffer = matrix.buffer,
                     .offset = units(matrix.offset.constant()),
                     .dims = {units(gemm_.depth), pitch > 0 ? rows : 1},
                     .strides = {units(pitch > 0 ? pitch : gemm_.depth)},
                     .box = {box_rows}});
    return fits;
  }

  std::optional<std::string> CopyRows() {
    if (!MapMatrix(gemm_.a, gemm_.rows, box_rows())) return std::nullopt;
    return StrCat("map0.copy(to, full, step * kSlice, block * ", tiles_.rows, ")");
  }

  std::optional<std::string> CopyColumns() {
    const int part = tiles_.columns / tiles_.multicast;
    // Experts that follow each other make one matrix.
    const int64_t experts = sizes_.coding ? sizes_.coding->experts : 1;
    const bool are_adjacent =
        experts == 1 ||
        gemm_.b.offset.StrideOf(2) == gemm_.columns * gemm_.b.offset.StrideOf(0).value_or(0);
    const int64_t columns = are_adjacent ? experts * gemm_.columns : gemm_.columns;
    if (!MapMatrix(gemm_.b, columns, part) || !are_adjacent || columns >> 31 != 0)
      return std::nullopt;
    const auto first = [&](int unit) {
      return StrCat(experts > 1 ? StrCat("expert * ", gemm_.columns / unit, " + ") : "", "block * ",
                    tiles_.columns / unit, " + gemm.rank() * ", part / unit);
    };
    if (tiles_.permutes_columns) {
      // Column 8 * i + 2 * j + k of a panel goes to row 8 * j + 2 * i + k.
      backend::TensorMap& map = maps_.back();
      const int64_t pitch = map.strides[0];
      map.dims = {map.dims[0], 2, 4, 4, columns / kPanel};
      map.strides = {pitch, 8 * pitch, 2 * pitch, kPanel * pitch};
      map.box = {2, 4, 4, part / kPanel};
      return StrCat("map1.multicast_panels<", tiles_.multicast, ">(to, full, step * kSlice, ",
                    first(kPanel), ")");
    }
    return StrCat("map1.multicast<", tiles_.multicast, ">(to, full, step * kSlice, ", first(1),
                  ")");
  }

  std::optional<std::string> CopyWindows() {
    const planner::Im2col& windows = *gemm_.windows;
    backend::TensorMap& map = maps_.emplace_back(backend::TensorMap{
        gemm_.a.buffer, windows.offset, {windows.channels}, {windows.channels}, {box_rows()}});
    const int64_t slices = CeilDiv(windows.channels, kSlice);
    const IndexExpr step = IndexExpr::Variable(kStep, steps_);
    IndexExpr pixel = IndexExpr::Variable(kBlock, down_) * tiles_.rows;
    IndexExpr tap = step / slices;
    std::vector<std::string> starts;
    std::vector<std::string> taps;
    const auto spell = [](const IndexExpr& expr) { return StrCat("i32(", SpellIndex(expr), ")"); };
    for (const planner::Im2col::Axis& axis : windows.axes) {
      map.dims.push_back(axis.size);
      map.strides.push_back(map.strides.back() * axis.size);
      map.windows.push_back({static_cast<int>(-axis.padding), static_cast<int>(axis.overhang()),
                             static_cast<int>(axis.stride)});
      starts.push_back(spell(pixel % axis.outputs * axis.stride - axis.padding));
      taps.push_back(spell(tap % axis.taps * axis.dilation));
      pixel = pixel / axis.outputs;
      tap = tap / axis.taps;
    }
    map.dims.push_back(windows.images);
    return StrCat("map0.copy_windows(to, full, ", spell(step % slices * kSlice), ", ", spell(pixel),
                  ", {", absl::StrJoin(starts, ", "), "}, {", absl::StrJoin(taps, ", "), "})");
  }

  // As `PersistentGemm::collect` does, with `lanes` sums to a vector. `block` and `rank` are the
  // tile's place, y the warp and `step` its strip.
  ThreadMapping DealOutSums(int64_t lanes, bool by_columns) const {
    const int64_t own_rows = ping_pong_ ? tiles_.rows : tiles_.rows / 2;
    const int64_t strips_across = tiles_.columns / strip_;
    const int64_t vectors_across = strip_ / lanes;
    ThreadGrid grid;
    grid.extents[kBlock] = down_;
    grid.extents[kRank] = across_;
    grid.extents[kY] = kConsumerWarps;
    grid.extents[kX] = planner::kWarp;
    grid.extents[kStep] = own_rows / 64 * strips_across;
    grid.extents[kUnroll] = kStripRows * vectors_across / planner::kWarp;
    grid.extents[kLane] = lanes / SumsPerPoint(gemm_);

    const IndexExpr vector = grid.Join({kUnroll, kX});
    IndexExpr down = by_columns ? vector % kStripRows : vector / vectors_across;
    IndexExpr across = by_columns ? vector / kStripRows : vector % vectors_across;
    if (tiles_.permutes_columns) {
      down = grid[kUnroll] / (strip_ / kPanel) * 8 + grid[kX] / 4;
      across = grid[kUnroll] % (strip_ / kPanel) * 4 + grid[kX] % 4;
    }
    const IndexExpr row = grid[kBlock] * tiles_.rows + grid[kY] / 4 * (ping_pong_ ? 0 : own_rows) +
                          grid[kStep] / strips_across * 64 + grid[kY] % 4 * kStripRows + down;
    const IndexExpr strip = grid[kRank] * strips_across + grid[kStep] % strips_across;
    const IndexExpr along = strip * vectors_across + across;
    return {grid, {row, along * grid.extents[kLane] + grid[kLane]}};
  }

  // With the widest vectors whose stores are whole. Where there are none, as with an odd width, a
  // warp's single elements are neighbours in memory instead.
  Phase ChooseEpilogue() {
    const Address& result = gemm_.epilogue.stores.front().address;
    const bool by_columns =
        !tiles_.permutes_columns && StepAlong(result, 0) == 1 && StepAlong(result, 1) > 1;
    for (int64_t lanes = by_columns ? SumsPerPoint(gemm_) : GemmKernel::kVector;; lanes /= 2) {
      Phase phase = MapEpilogue(gemm_, DealOutSums(lanes, by_columns));
      const auto is_whole = [&](const planner::Store& store) {
        const std::optional<IndexExpr> first =
            FirstOfRun(store.address.offset, phase.extent(kLane));
        return first && first->IsMultipleOf(phase.extent(kLane));
      };
      const bool may_narrow = !tiles_.permutes_columns && phase.extent(kLane) > 1;
      if (may_narrow && absl::c_none_of(phase.nest.stores, is_whole)) continue;
      problem_.Define("kLanes", lanes);
      problem_.Define("kByColumns", by_columns);
      return phase;
    }
  }

  void DefineTiles() {
    problem_.Define("kRows", tiles_.rows);
    problem_.Define("kBoxRows", box_rows());
    problem_.Define("kColumns", tiles_.columns);
    problem_.Define("kStrip", strip_);
    problem_.Define("kSteps", steps_);
    problem_.Define("kStages", tiles_.stages);
    problem_.Define("kPingPong", ping_pong_);
    problem_.Define("kPermutesColumns", tiles_.permutes_columns);
    problem_.Define("kCluster", tiles_.multicast);
    problem_.Define("kClustersInBand", kBandRows / (tiles_.rows * tiles_.multicast));
    problem_.Define("kTilesAcross", across_);
    problem_.Define("kSharedBytes", planner::PersistentSharedBytes(tiles_));
    problem_.Define("kDecodes", sizes_.decodes());
    // Partial sums of 8-bit floats need registers of their own.
    const bool halves = ir::IsFloat8(gemm_.dtype) && tiles_.columns > 128;
    problem_.Define("kWgmmaColumns", tiles_.columns / (halves ? 2 : 1));
    problem_.DefineWgmma("wgmma", tiles_.columns / (halves ? 2 : 1));
  }

  const GemmKernel& gemm_;
  const GemmTiles& tiles_;
  const Target& target_;
  PhaseContext& context_;
  const bool ping_pong_;
  const planner::GemmSizes sizes_;
  const int strip_;
  const int slice_depth_;
  const int64_t steps_;
  const int64_t down_;  // Tiles.
  const int64_t across_;
  bool is_narrow_ = false;  // Whether either operand is.
  ProblemWriter problem_;
  std::vector<backend::TensorMap> maps_;
};

}  // namespace

KernelFrame EmitPersistentGemm(const GemmKernel& gemm, const Target& target, PhaseContext& context,
                               SourceWriter& out) {
  return PersistentGemmEmitter(gemm, target, context).Emit(out);
}

}  // namespace fusegraph::cuda
