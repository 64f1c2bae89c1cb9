#include "fusegraph/planner/schedule/streaming_tiles.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <optional>
#include <vector>

#include "fusegraph/graph/ir/element.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/planner/gpu_traits.h"

namespace fusegraph::planner {
namespace {

using ir::CeilDiv;
using ir::Real;

constexpr int kUnitBytes = kStreamedColumns * kChunkBytes;
constexpr int kMostUnitsInFlight = 8;  // Of a warp.
constexpr int kMostWarpUnits = 7;      // Side by side. Its code is unrolled over them.
// Decoding nibbles takes nearly as long as reading them, and more in flight only delay its start.
constexpr int kMostNibbleBytesInFlight = 48 << 10;
constexpr int kMostPrologueVectors = 8;
constexpr int kScratchBytes = 512;
constexpr double kCyclesPerSecond = 1.7e9;

// f32 has no tensor cores here. Past this many rows, decoding first and cuBLASLt are faster.
constexpr int64_t kMostF32Rows = 32;

int64_t CountStreamingBlocks(const GemmSizes& sizes, const GemmTiles& tiles) {
  return CeilDiv(sizes.rows, tiles.rows) * CeilDiv(sizes.columns, tiles.columns) * tiles.split;
}

int64_t WindowsOf(const GemmSizes& sizes, const GemmTiles& tiles) {
  return CeilDiv(sizes.depth, int64_t{tiles.depth} * tiles.split);
}

int WarpUnits(const GemmTiles& tiles) {
  return tiles.columns / tiles.column_warps / kStreamedColumns;
}

// That a warp takes in all.
int64_t UnitsOf(const GemmSizes& sizes, const GemmTiles& tiles) {
  return WindowsOf(sizes, tiles) * (tiles.depth / ChunkDepth(sizes) / tiles.depth_warps()) *
         WarpUnits(tiles);
}

int ScaleBytesOfUnit(const GemmSizes& sizes) {
  if (!sizes.coding || sizes.coding->linear.group == 0) return 0;
  const ir::Linear& linear = sizes.coding->linear;
  return static_cast<int>(CeilDiv(ChunkDepth(sizes), linear.group)) * kStreamedColumns *
         SizeOf(sizes.coding->scales) * (linear.has_zero_points ? 2 : 1);
}

int64_t WavesOf(const GemmSizes& sizes, const GemmTiles& tiles, const Target& target) {
  return BlocksPerProcessor(CountStreamingBlocks(sizes, tiles), tiles.split, target);
}

// Two blocks of this much shared memory fill a multiprocessor.
int64_t HalfRoom(const Target& target) { return GpuTraits::Of(target).shared_bytes / 2 - 1024; }

// That a warp issues for one unit.
double InstructionsOfUnit(const GemmSizes& sizes, const GemmTiles& tiles) {
  const double weights = kStreamedColumns * ChunkDepth(sizes) / Real(kWarp);  // Of a lane.
  if (sizes.dtype == DType::kF32) return 40 + weights * (4 + 1.2 * tiles.rows);
  const double fragments = Real(CeilDiv(tiles.rows, 8));
  const double products = fragments * weights * SizeOf(sizes.dtype) / 16;
  const double decoding = !sizes.decodes() ? 0 : sizes.bits() == 4 ? 2 : 2.5;
  const bool shares_rows = products <= 16;
  return 40 + weights * decoding + products * (3 + (shares_rows ? 1.0 / WarpUnits(tiles) : 1)) +
         ScaleBytesOfUnit(sizes) / 16.0;
}

double PrologueSeconds(const LoopNest& nest) {
  double instructions = 0;
  for (const Instruction& instruction : nest.instructions) {
    if (instruction.kind != Instruction::Kind::kLiteral) instructions += 1;
  }
  return 0.2e-6 * nest.Count(Instruction::Kind::kReduce) +
         Real(nest.rows() * nest.columns()) * instructions / (128 * kCyclesPerSecond);
}

// Gives `tiles` the longest window and the most stages that there is room for.
bool FitPipeline(const GemmSizes& sizes, GemmTiles& tiles, const Target& target) {
  const int64_t turn = int64_t{ChunkDepth(sizes)} * tiles.depth_warps();
  const int64_t turns = CeilDiv(sizes.depth, turn * tiles.split);
  if ((tiles.split - 1) * turns * turn >= sizes.depth) return false;
  // A prologue fills one window. Any other waits in registers while the one before it is in use.
  const int64_t most_bytes =
      sizes.prologue != nullptr ? HalfRoom(target) / 2 : std::min(32 << 10, 128 * tiles.threads);
  const int64_t turn_bytes = turn * tiles.rows * SizeOf(sizes.dtype);
  const int64_t most_turns = most_bytes / turn_bytes;
  if (most_turns == 0 || (sizes.prologue != nullptr && most_turns < turns)) return false;
  const int64_t windows = CeilDiv(turns, most_turns >= turns ? turns : CeilDiv(most_turns, 2));
  tiles.depth = static_cast<int>(CeilDiv(turns, windows) * turn);

  const int64_t units = UnitsOf(sizes, tiles);
  const int of_all_warps = kUnitBytes * tiles.column_warps * tiles.depth_warps();
  const int most_stages =
      sizes.bits() == 4 ? std::max(kMostNibbleBytesInFlight / of_all_warps, 2) : kMostUnitsInFlight;
  tiles.stages = static_cast<int>(std::min<int64_t>({units, most_stages, kMostUnitsInFlight}));
  while (tiles.stages > 0 && StreamingLayout(sizes, tiles).bytes > HalfRoom(target)) --tiles.stages;
  return tiles.stages >= std::min<int64_t>(units, 2);
}

std::vector<int> PlausibleRows(const GemmSizes& sizes) {
  const int64_t all = sizes.expert_rows() > 0 ? sizes.expert_rows() : sizes.rows;
  std::vector<int> heights;
  for (const int most : {8, 32, 64}) {
    const auto rows = static_cast<int>(CeilDiv(all, CeilDiv(all, most)));
    const bool suits = sizes.dtype == DType::kF32 ? most == 8 : most > 8;
    if (suits && (heights.empty() || rows != heights.back())) heights.push_back(rows);
  }
  return heights;
}

}  // namespace

StreamingLayout::StreamingLayout(const GemmSizes& sizes, const GemmTiles& tiles) {
  // A warp's loads of four lanes to a row then meet each bank once.
  const int lane_bytes = ChunkDepth(sizes) * SizeOf(sizes.dtype) / kWarp;
  row_pitch = int64_t{tiles.depth} * SizeOf(sizes.dtype) + 4 * lane_bytes;
  windows_at = int64_t{tiles.column_warps} * tiles.depth_warps() * tiles.stages *
               (kUnitBytes + ScaleBytesOfUnit(sizes));
  scratch_at = windows_at + std::min<int64_t>(WindowsOf(sizes, tiles), 2) * tiles.rows * row_pitch;
  const int64_t end = scratch_at + kScratchBytes;
  inbox_at = tiles.split > 1 ? end : 0;
  const int64_t panel = CeilDiv(tiles.rows, tiles.split) * 32 + 16;
  bytes =
      std::max(end, inbox_at + 16 + panel * tiles.split * tiles.depth_warps() * tiles.columns / 8);
}

bool IsBetterStreamed(int64_t rows, int64_t columns, int64_t depth) {
  // One row can also be a reduction, which fuses more and starts sooner.
  const int64_t least_weights = rows == 1 ? 1 << 22 : 1 << 20;
  return rows <= 8 && std::min(columns, depth) >= 512 && columns * depth >= least_weights;
}

std::vector<GemmTiles> StreamingTiles(const GemmSizes& sizes, const Target& target) {
  std::vector<GemmTiles> all;
  const bool is_f32 = sizes.dtype == DType::kF32;
  if (ir::IsFloat8(sizes.dtype) ||
      (is_f32 && sizes.rows > kMostF32Rows && sizes.expert_rows() == 0))
    return all;
  GemmTiles tiles{.pipeline = GemmTiles::Pipeline::kStreaming};
  for (const int rows : PlausibleRows(sizes)) {
    if (sizes.prologue != nullptr && rows < sizes.rows) continue;
    tiles.rows = rows;
    const int most_split = sizes.prologue != nullptr ? 1 : std::min(LargestCluster(target), 4);
    for (const int warps : {4, 8, 16}) {
      tiles.threads = warps * kWarp;
      if (sizes.prologue != nullptr && !PrologueShape(*sizes.prologue, tiles.threads)) continue;
      // Two blocks of 16 warps leave a thread 64 registers.
      const int sums = is_f32 ? 2 * rows : 4 * static_cast<int>(CeilDiv(rows, 8));
      const int most_units = std::min((warps > 8 ? 16 : 32) / sums, kMostWarpUnits);
      for (tiles.column_warps = 1; tiles.column_warps <= warps; ++tiles.column_warps) {
        if (4 * tiles.column_warps * tiles.depth_warps() < 3 * warps) continue;
        for (int units = 1; units <= most_units; ++units) {
          tiles.columns = units * tiles.column_warps * kStreamedColumns;
          if (tiles.columns >= sizes.columns + kStreamedColumns) break;
          for (tiles.split = 1; tiles.split <= most_split; tiles.split *= 2) {
            if (tiles.split > 1 && CountStreamingBlocks(sizes, tiles) > 2 * target.processors)
              break;
            if (FitPipeline(sizes, tiles, target)) all.push_back(tiles);
          }
        }
      }
    }
  }
  return all;
}

// Fitted to about 700 tilings of the matmuls of Llama, on an H200.
double StreamingSeconds(const GemmSizes& sizes, const GemmTiles& tiles, const Target& target) {
  const double blocks = Real(WavesOf(sizes, tiles, target));
  const int warps = tiles.column_warps * tiles.depth_warps();
  const double units = Real(UnitsOf(sizes, tiles));
  const double windows = Real(WindowsOf(sizes, tiles));

  // A scheduler with one warp idles while that waits.
  const double abreast = Real(CeilDiv(warps, 4)) * std::min(blocks, 2.0);
  const double issue = blocks * Real(CeilDiv(warps, 4)) * units * InstructionsOfUnit(sizes, tiles) *
                       (1.35 + 0.5 / abreast) / kCyclesPerSecond;
  const double row_bytes = windows * tiles.depth * tiles.rows * SizeOf(sizes.dtype);
  const double fetch =
      blocks * (warps * units * kUnitBytes + 1.6 * row_bytes) / GpuTraits::kFetchBytesPerSecond;
  const double latency = std::ceil(blocks / 2) * (units - tiles.stages) / tiles.stages * 0.9e-6;
  const double memory = sizes.bytes / (0.93 * target.bytes_per_second);
  const auto fourth = [](double x) { return x * x * x * x; };
  const double prologue = sizes.prologue != nullptr ? blocks * PrologueSeconds(*sizes.prologue) : 0;
  return 1.2e-6 + (tiles.split > 1 ? 0.1e-6 : 0) + (blocks - 1) * 1.2e-6 + windows * 0.2e-6 +
         tiles.depth_warps() * 0.12e-6 + prologue +
         std::sqrt(std::sqrt(fourth(issue) + fourth(fetch) + fourth(latency) + fourth(memory)));
}

int64_t ClaimedStreamingBytes(const GemmSizes& sizes, const GemmTiles& tiles,
                              const Target& target) {
  // Blocks start wherever an earlier kernel leaves room, and all would wait for a crowded place.
  const int64_t needed = StreamingLayout(sizes, tiles).bytes;
  const int64_t waves = WavesOf(sizes, tiles, target);
  if (!GpuTraits::Of(target).has_pdl || waves > 2) return needed;
  return std::max(needed, HalfRoom(target) + (waves == 1 ? 1024 : 0));
}

std::optional<GpuShape> PrologueShape(const LoopNest& prologue, int threads) {
  constexpr int kLanes = GemmKernel::kVector;
  if (prologue.columns() % kLanes != 0 || prologue.rows() > threads) return std::nullopt;
  GpuShape shape{.lanes = kLanes};
  shape.threads_y = static_cast<int>(std::bit_ceil<uint64_t>(prologue.rows()));
  shape.threads_x = threads / shape.threads_y;
  const int64_t vectors = CeilDiv(prologue.columns(), int64_t{kLanes} * shape.threads_x);
  if (vectors * threads > int64_t{kMostPrologueVectors} * 256 || vectors > kMostPrologueVectors ||
      vectors * kLanes * std::ssize(prologue.instructions) > GpuShape::kMaxCodeSize) {
    return std::nullopt;
  }
  shape.unroll = static_cast<int>(vectors);
  return shape;
}

}  // namespace fusegraph::planner
