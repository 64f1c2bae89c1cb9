// The constants here were measured on an H100 with //bench:suite.

#include "fusegraph/planner/schedule/gpu_schedule.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>
#include <optional>

#include "absl/algorithm/container.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/planner/gpu_traits.h"
#include "fusegraph/planner/program/row_passes.h"
#include "fusegraph/planner/program/traffic.h"
#include "fusegraph/planner/schedule/register_tiles.h"

namespace fusegraph::planner {
namespace {

using ir::CeilDiv;

constexpr int kMaxThreads = GpuShape::kMaxThreads;

constexpr int kThreads = 256;

// Where threads need not cooperate, small blocks hand their place on sooner.
constexpr int kSmallBlock = 128;

// A GPU starts about one block a nanosecond, in which time it can move 3 KB.
constexpr int kMinBlockBytes = 4096;

// What a thread should have in flight: enough to cover the memory's latency, and no more, since
// registers limit how many threads there are.
constexpr int kMapBytesInFlight = 32;
constexpr int kReduceBytesInFlight = 64;

// Values of a row that one thread can hold between passes without crowding out other blocks.
constexpr int kMaxKeptValues = 40;
constexpr int kMaxKeptValuesWhenLong = 56;
constexpr int kMaxRowThreads = 512;

constexpr int kTileSide = 64;
constexpr int kMaxStagedColumns = 256;
constexpr int kStagedBytesPerThread = 64;
constexpr int kStagedLoadBytes = 16384;
constexpr int kMaxStagedBytes = 65536;

int CeilPow2(int64_t n, int most) {
  return static_cast<int>(std::bit_ceil<uint64_t>(std::min<int64_t>(n, most)));
}

// The most values that are alive along the row between two passes; 0 if one pass visits it.
int CountKeptValues(const LoopNest& nest) {
  const std::vector<Pass> passes = SplitIntoPasses(nest);
  if (absl::c_count_if(passes, [](const Pass& pass) { return pass.visits_columns(); }) < 2)
    return 0;
  std::vector<int> born(nest.instructions.size(), -1);
  std::vector<int> last_use(nest.instructions.size(), -1);
  for (int pass = 0; pass < std::ssize(passes); ++pass) {
    const auto use = [&](ValueId value) { last_use[value] = pass; };
    for (const ValueId value : passes[pass].body) {
      if (born[value] >= 0) continue;
      born[value] = pass;
      ForEachUse(nest.instructions[value], use);
    }
    for (const ValueId value : passes[pass].reductions) ForEachUse(nest.instructions[value], use);
    for (const int store : passes[pass].stores) ForEachUse(nest.stores[store], use);
  }
  std::vector<int> alive(passes.size(), 0);
  for (size_t value = 0; value < born.size(); ++value) {
    for (int pass = born[value]; pass >= 0 && pass < last_use[value]; ++pass) ++alive[pass];
  }
  return std::max(*absl::c_max_element(alive), 1);
}

class ShapeChooser {
 public:
  ShapeChooser(const LoopNest& nest, const Target& target)
      : nest_(nest), target_(target), traffic_(TrafficOf(nest)) {
    int64_t loaded = 0;
    for (const Traffic& access : traffic_) {
      if (!access.dense) continue;
      widest_ = std::max(widest_, SizeOf(access.dtype));
      narrowest_ = std::min(narrowest_, SizeOf(access.dtype));
      if (!access.is_store()) loaded += access.bytes;
    }
    if (widest_ == 0) widest_ = narrowest_ = 2;  // Eight lanes, as suits Philox.
    load_bytes_ =
        static_cast<int>(std::max<int64_t>(loaded / (nest.rows() * nest.columns()), narrowest_));
  }

  GpuShape Choose() const {
    switch (nest_.traversal) {
      case Traversal::kFlat:
        return Flat();
      case Traversal::kTiled:
        return Tiled();
      case Traversal::kRow:
        return Row();
      case Traversal::kColumn:
        break;
    }
    return Column();
  }

 private:
  int MaxLanes() const {
    // Each lane of a column has its own accumulators, which also pass through shared memory.
    const int room = nest_.traversal == Traversal::kColumn ? 8 : kVectorBytes;
    const auto size = static_cast<int>(nest_.instructions.size());
    return std::min<int>(std::min(kVectorBytes / widest_, room),
                         std::bit_floor<unsigned>(std::max(GpuShape::kMaxCodeSize / size, 1)));
  }

  int LanesDividing(int64_t extent) const {
    return static_cast<int>(std::gcd<int64_t>(MaxLanes(), extent));
  }

  int MaxUnroll(int lanes) const {
    return std::max(GpuShape::kMaxCodeSize / (lanes * static_cast<int>(nest_.instructions.size())),
                    1);
  }

  int UnrollFor(int bytes_in_flight, int lanes) const {
    const int unroll = std::clamp(bytes_in_flight / (lanes * load_bytes_), 1, 16);
    return static_cast<int>(std::bit_floor<unsigned>(std::min(unroll, MaxUnroll(lanes))));
  }

  bool Fills(const GpuShape& shape, int blocks_per_processor = 1) const {
    return CountBlocks(nest_, shape) >= int64_t{blocks_per_processor} * target_.processors;
  }

  // Scattered loads are absorbed by the L1 cache, but scattered stores each go to the L2. So lanes
  // pay only as long as the stores stay whole vectors.
  bool StoresStayWhole(int lanes) const {
    const Coordinates at =
        Delinearize(IndexExpr::Variable(0, CeilDiv(nest_.rows(), lanes)) * lanes +
                        IndexExpr::Variable(1, lanes),
                    nest_.extents);
    return absl::c_all_of(nest_.stores, [&](const Store& store) {
      const IndexExpr first = store.address.offset.Substitute(at) - IndexExpr::Variable(1, lanes);
      return first.StrideOf(1) == 0 && first.IsMultipleOf(lanes);
    });
  }

  GpuShape Flat() const {
    GpuShape shape{.lanes = MaxLanes(), .threads_x = kSmallBlock};
    while (shape.lanes > 1 && (shape.lanes > nest_.rows() || !StoresStayWhole(shape.lanes))) {
      shape.lanes /= 2;
    }
    shape.unroll = UnrollFor(kMapBytesInFlight, shape.lanes);
    while (shape.unroll > 1 && !Fills(shape, 16)) shape.unroll /= 2;
    return shape;
  }

  GpuShape Tiled() const {
    const int64_t width = nest_.extents.back();
    const int64_t height = nest_.extents.end()[-2];
    GpuShape shape{.lanes = LanesDividing(width)};
    if (height <= 8) {  // Whole, so that what runs along it stays contiguous.
      shape.threads_x = kThreads;
      shape.unroll = static_cast<int>(height);
      return shape;
    }
    const int tile_height = CeilPow2(height, widest_ > 4 ? kTileSide / 2 : kTileSide);
    const int tile_width = CeilPow2(width, kTileSide * kTileSide / CeilPow2(height, kTileSide));
    shape.threads_x = std::min(tile_width / shape.lanes, kThreads);
    // Single elements take so many registers for their addresses that more threads do better.
    const int threads = shape.lanes == 1 ? 2 * kThreads : kThreads;
    shape.threads_y = std::min(threads / shape.threads_x, tile_height);
    shape.unroll = std::min(tile_height / shape.threads_y, MaxUnroll(shape.lanes));
    return shape;
  }

  GpuShape Row() const {
    // Shifting a row wastes up to a vector, which only long rows can afford. But Philox needs whole
    // vectors at almost any price, since a call costs the same for one element as for eight.
    const int64_t columns = nest_.columns();
    const bool draws = nest_.Count(Instruction::Kind::kPhilox) > 0;
    const bool shifts = columns >= int64_t{draws ? 2 : 16} * MaxLanes();
    if (!draws || !shifts) {
      if (const std::optional<GpuShape> staged = StagedRows()) return *staged;
    }
    const int lanes = shifts ? MaxLanes() : LanesDividing(columns);
    const int64_t vectors =
        columns % lanes == 0 ? columns / lanes : CeilDiv(columns + lanes - 1, lanes);
    const int kept = CountKeptValues(nest_);
    GpuShape shape = ResidentRow(lanes, vectors, kept).value_or(StreamedRow(lanes, kept));
    shape.threads_y = std::max(kSmallBlock / shape.threads_x, 1);
    while (shape.threads() <= kThreads && shape.threads_y * columns * load_bytes_ < kMinBlockBytes)
      shape.threads_y *= 2;
    while (shape.threads_y % 2 == 0 && shape.threads() > 2 * kWarp && !Fills(shape))
      shape.threads_y /= 2;
    return shape;
  }

  // Packed loads take fewer registers than the values made from them, at the price of making those
  // again in each pass. That pays where registers are short: in long rows, and in shifted ones.
  bool PrefersKeepingLoads(int lanes, int kept) const {
    constexpr size_t kCheapInstructions = 64;
    const int64_t columns = nest_.columns();
    const bool short_of_registers =
        columns % lanes != 0 || columns * kept > int64_t{kMaxKeptValues} * kThreads;
    return load_bytes_ < 4 * kept && short_of_registers &&
           nest_.instructions.size() <= kCheapInstructions &&
           nest_.Count(Instruction::Kind::kPhilox) + nest_.Count(Instruction::Kind::kScan) == 0;
  }

  // Covers the row in one step: with few idle threads, and near the right amount in flight.
  std::optional<GpuShape> ResidentRow(int lanes, int64_t vectors, int kept) const {
    const bool keeps_loads = PrefersKeepingLoads(lanes, kept);
    const int registers = keeps_loads ? static_cast<int>(CeilDiv(load_bytes_, 2)) : kept;
    const int usual = UnrollFor(kReduceBytesInFlight, lanes);
    const bool few = nest_.rows() * vectors < int64_t{usual} * kMaxThreads * target_.processors;
    std::optional<GpuShape> best;
    double best_penalty = std::numeric_limits<double>::infinity();
    for (int cluster = 1; cluster <= (kept > 0 ? LargestCluster() : 1); cluster *= 2) {
      const int room = cluster > 1 || keeps_loads ? kMaxKeptValuesWhenLong : kMaxKeptValues;
      const int most =
          std::clamp(kept > 0 ? room / (lanes * registers) : 2 * usual, 1, MaxUnroll(lanes));
      // A cluster's barrier is slow, so its threads should have all the work that they can hold.
      const double wanted = few ? 1 : cluster > 1 ? most : usual;
      for (int unroll = 1; unroll <= most; ++unroll) {
        const int64_t threads = FitToWarps(CeilDiv(vectors, int64_t{unroll} * cluster));
        // A warp should touch whole cache lines: within one row, or over several short ones.
        const bool short_rows = vectors * lanes * widest_ <= kLineBytes;
        const bool scattered =
            unroll > 1 && threads * lanes * widest_ < (short_rows ? kSectorBytes : kLineBytes);
        if (threads > kMaxThreads || scattered || (cluster > 1 && threads < kSmallBlock)) continue;
        double penalty =
            static_cast<double>(threads * unroll * cluster) / static_cast<double>(vectors);
        // Idle threads matter little while there is room for them.
        if (nest_.rows() * vectors <= int64_t{kThreads} * target_.processors) penalty /= 4;
        penalty += 0.15 * std::abs(std::log2(unroll / wanted));
        if (threads > kWarp) penalty += 0.15;  // A barrier.
        if (cluster > 1) penalty += 0.3 + 0.01 * cluster + (threads > kThreads ? 0.15 : 0);
        if (threads > kMaxRowThreads && !few) penalty += keeps_loads ? 0.1 : 0.5;
        if (penalty >= best_penalty) continue;
        best_penalty = penalty;
        best = {.lanes = lanes,
                .unroll = unroll,
                .threads_x = static_cast<int>(threads),
                .cluster = cluster,
                .keeps_loads = keeps_loads};
      }
    }
    return kept == 0 && best && best->threads_x > kThreads && !few ? std::nullopt : best;
  }

  GpuShape StreamedRow(int lanes, int kept) const {
    GpuShape shape{
        .lanes = lanes, .unroll = UnrollFor(kReduceBytesInFlight, lanes), .threads_x = kThreads};
    // With several passes, wide blocks keep the rows in flight few enough to stay in the L2.
    if (kept > 0 || !Fills(shape, 2)) shape.threads_x = kMaxThreads;
    if (kept > 0 && LargestCluster() > 1) {
      const int64_t per_step = int64_t{shape.threads_x} * lanes * shape.unroll;
      shape.cluster = CeilPow2(CeilDiv(nest_.columns(), 4 * per_step), LargestCluster());
    }
    return shape;
  }

  int LargestCluster() const {
    return nest_.Count(Instruction::Kind::kScan) > 0 ? 1 : planner::LargestCluster(target_);
  }

  std::optional<GpuShape> StagedRows() const {
    const int64_t columns = nest_.columns();
    if (columns > kMaxStagedColumns || columns * narrowest_ % kVectorBytes == 0)
      return std::nullopt;
    GpuShape shape{.lanes = LanesDividing(columns),
                   .threads_x = CeilPow2(CeilDiv(columns * widest_, kStagedBytesPerThread), kWarp)};
    shape.unroll = static_cast<int>(CeilDiv(columns / shape.lanes, shape.threads_x));
    shape.threads_y = kThreads / shape.threads_x;
    const int64_t rounds = kStagedLoadBytes / (shape.threads_y * columns * load_bytes_);
    shape.staged_rows = shape.threads_y * static_cast<int>(std::max<int64_t>(rounds, 1));
    const bool worthwhile = Fills(shape) && shape.unroll <= MaxUnroll(shape.lanes) &&
                            !StagedTraffic(nest_, shape).empty();
    return worthwhile ? std::optional(shape) : std::nullopt;
  }

  // How many rows lie side by side in all dense accesses.
  int64_t ContiguousRows() const {
    int variable = nest_.num_parallel - 1;
    int64_t rows = nest_.extents[variable];
    const auto continues = [&](const Traffic& access) {
      return !access.dense || access.address->offset.StrideOf(variable) == rows;
    };
    while (variable-- > 0 && rows % MaxLanes() != 0 && absl::c_all_of(traffic_, continues)) {
      rows *= nest_.extents[variable];
    }
    return rows;
  }

  GpuShape Column() const {
    const int64_t columns = nest_.columns();
    const int64_t inner = ContiguousRows();
    const int kept = CountKeptValues(nest_);
    if (kept > 0) {
      if (const std::optional<GpuShape> resident = ResidentColumn(inner, kept)) return *resident;
    }
    GpuShape shape{.lanes = LanesDividing(inner)};
    shape.unroll =
        static_cast<int>(std::min<int64_t>(UnrollFor(kReduceBytesInFlight, shape.lanes), columns));
    if (nest_.Count(Instruction::Kind::kScan) > 0) return shape;

    // A warp reads a few hundred bytes across, or several whole columns if they are narrower.
    const int64_t across = inner / shape.lanes;
    const int width = std::clamp(256 / (shape.lanes * widest_), kWarp / 2, 2 * kWarp);
    shape.threads_x = static_cast<int>(across < 2 * width ? across : width);
    shape.threads_y = kThreads / shape.threads_x;
    // Short columns go to fewer threads, each with more of its own.
    while (shape.threads_y > 1 && columns < int64_t{shape.threads_y} * shape.unroll &&
           Fills(shape, 4)) {
      shape.threads_y /= 2;
      shape.threads_x *= 2;
    }
    // Few rows go to narrower blocks, down to a sector, and then to taller ones.
    const int narrowest = std::max(kSectorBytes / (shape.lanes * widest_), 1);
    while (!Fills(shape, kept > 0 ? 4 : 1) && shape.threads_x > narrowest &&
           shape.threads_y < columns) {
      shape.threads_x = std::max((shape.threads_x + 1) / 2, narrowest);
      shape.threads_y = kThreads / shape.threads_x;
    }
    while (!Fills(shape) && CountSteps(nest_, shape) > 2 && 2 * shape.threads() <= kMaxThreads) {
      shape.threads_y *= 2;
    }
    const int64_t each = CeilDiv(columns, shape.threads_y);
    shape.unroll = static_cast<int>(CeilDiv(each, CeilDiv(each, shape.unroll)));
    return shape;
  }

  std::optional<GpuShape> ResidentColumn(int64_t inner, int kept) const {
    const bool scans = nest_.Count(Instruction::Kind::kScan) > 0;
    for (int lanes = LanesDividing(inner); lanes >= 1; lanes /= 2) {
      const int most = std::min(MaxUnroll(lanes), std::max(kMaxKeptValues / (lanes * kept), 1));
      const int64_t threads_y = CeilDiv(nest_.columns(), most);
      const int64_t threads_x = std::max<int64_t>(2 * kSectorBytes / (lanes * widest_),
                                                  std::bit_floor<uint64_t>(kThreads / threads_y));
      if (threads_x * threads_y > kMaxThreads || (scans && threads_y > 1)) continue;
      return GpuShape{.lanes = lanes,
                      .unroll = static_cast<int>(CeilDiv(nest_.columns(), threads_y)),
                      .threads_x = static_cast<int>(threads_x),
                      .threads_y = static_cast<int>(threads_y)};
    }
    return std::nullopt;
  }

  const LoopNest& nest_;
  const Target& target_;
  const std::vector<Traffic> traffic_;

  // Element sizes among the dense accesses, and the bytes that they load per point.
  int widest_ = 0;
  int narrowest_ = kVectorBytes;
  int load_bytes_ = 0;
};

}  // namespace

GpuShape ChooseGpuShape(const LoopNest& nest, const Target& target) {
  if (SuitsRegisterTiles(nest)) return RankRegisterTiles(nest, target).front();
  return ShapeChooser(nest, target).Choose();
}

int64_t FitToWarps(int64_t threads) {
  return threads <= kWarp ? CeilPow2(threads, kWarp) : ir::RoundUp(threads, kWarp);
}

int64_t CountBlocks(const LoopNest& nest, const GpuShape& shape) {
  if (const Dims& tile = shape.register_tile; !tile.empty()) {
    int64_t threads = 1;
    for (size_t i = 0; i < tile.size(); ++i) threads *= CeilDiv(nest.extents[i], tile[i]);
    return CeilDiv(threads, shape.threads());
  }
  const int64_t width = int64_t{shape.lanes} * shape.threads_x;
  switch (nest.traversal) {
    case Traversal::kFlat:
      return CeilDiv(nest.rows(), width * shape.unroll);
    case Traversal::kTiled: {
      const int64_t x = nest.extents.back();
      const int64_t y = nest.extents.end()[-2];
      return nest.rows() / (x * y) * CeilDiv(x, width) *
             CeilDiv(y, int64_t{shape.threads_y} * shape.unroll);
    }
    case Traversal::kRow:
      return CeilDiv(nest.rows(), std::max(shape.staged_rows, shape.threads_y)) * shape.cluster;
    case Traversal::kColumn:
      break;
  }
  return CeilDiv(nest.rows(), width);
}

int64_t CountSteps(const LoopNest& nest, const GpuShape& shape) {
  if (!shape.register_tile.empty()) return 1;
  const int64_t columns = nest.columns();
  if (nest.traversal != Traversal::kRow)
    return CeilDiv(columns, int64_t{shape.threads_y} * shape.unroll);
  const int64_t shift = columns % shape.lanes == 0 ? 0 : shape.lanes - 1;
  return CeilDiv(columns + shift,
                 int64_t{shape.lanes} * shape.threads_x * shape.unroll * shape.cluster);
}

std::vector<Traffic> StagedTraffic(const LoopNest& nest, const GpuShape& shape) {
  const bool tiled = nest.traversal == Traversal::kTiled;
  if ((!tiled && shape.staged_rows == 0) || !shape.register_tile.empty()) return {};
  const int64_t points = tiled ? int64_t{shape.threads()} * shape.lanes * shape.unroll
                               : shape.staged_rows * nest.columns();
  const int last = nest.num_variables() - 1;
  std::vector<Traffic> staged;
  int64_t room = kMaxStagedBytes;
  for (const Traffic& access : TrafficOf(nest)) {
    const Address& address = *access.address;
    const bool suits = tiled ? StepAlong(address, last) > 1 && StepAlong(address, last - 1) == 1
                             : access.dense && StepAlong(address, last) == 1;
    const auto has_values = [](const IndexExpr& expr) { return expr.has_values(); };
    const int64_t bytes = points * SizeOf(access.dtype);
    if (!suits || bytes > room || has_values(address.offset) ||
        absl::c_any_of(address.guards, has_values)) {
      continue;
    }
    room -= bytes;
    staged.push_back(access);
  }
  return staged;
}

}  // namespace fusegraph::planner
