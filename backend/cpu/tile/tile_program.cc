#include "fusegraph/backend/cpu/tile/tile_program.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "fusegraph/backend/cpu/tile/addressing.h"
#include "fusegraph/backend/cpu/tile/emitter.h"
#include "fusegraph/backend/cpu/tile/estimate.h"
#include "fusegraph/backend/cpu/tile/interchange.h"
#include "fusegraph/backend/cpu/tile/peephole.h"
#include "fusegraph/backend/cpu/tile/register_allocation.h"
#include "fusegraph/backend/cpu/tile/work.h"
#include "fusegraph/planner/program/row_passes.h"

namespace fusegraph::cpu {
namespace {

using ir::ScalarOp;
using planner::Instruction;
using planner::LoopNest;
using planner::ValueId;
using Kind = Instruction::Kind;

// In elements. Larger tiles spread each operation's fixed cost better, until they leave the cache.
constexpr int kLargestTile = 1024;
constexpr int kSmallestTile = 256;
constexpr int64_t kMostHotBytes = 32 << 10;

// A transpose needs long runs both ways more than it needs the L1 cache.
constexpr int kTransposeFactor = 4;

// Up to here a band's values come back from the cache faster than they are computed again.
constexpr int64_t kMostKeptBytes = 1 << 20;

// In nanoseconds. A good program takes a fifth of this for each unit of work.
constexpr double kSlowTimePerWork = 0.1;
constexpr double kLeastTimeToSearch = 20e3;

// The estimate knows little of caches, so another order of loops has to win clearly.
constexpr double kMostTimeLeft = 0.5;

class NestCompiler {
 public:
  NestCompiler(const LoopNest& nest, const Tiling& tiling)
      : nest_(nest),
        passes_(SplitIntoPasses(nest)),
        values_(nest.instructions.size(), kNoRegister) {
    program_.tiling = tiling;
    program_.reduces = nest.reduces();
    nest_.ForEachExpr([&](planner::IndexExpr& expr) {
      expr = expr.Substitute(program_.tiling.variables).Recombined();
    });
    for (const Instruction& instruction : nest_.instructions) {
      const bool converts = instruction.kind == Kind::kCompute && instruction.op == ScalarOp::kCast;
      cheap_.push_back(instruction.kind == Kind::kLoad || instruction.kind == Kind::kIndex ||
                       (converts && cheap_[instruction.operands[0]]) || CentresALoad(instruction));
    }
  }

  TileProgram Compile() && {
    for (const planner::Pass& pass : passes_) CompilePass(pass);
    for (const planner::Store& store : nest_.stores) {
      if (store.per_row) Store(store, row_shape(), Stage::kBand);
    }
    RemoveUnusedOperations(program_);
    PairMaps(program_);
    BypassCache(nest_, program_);
    AllocateRegisters(program_);
    PacePrefetches(program_);
    return std::move(program_);
  }

 private:
  Shape full_shape() const { return program_.tiling.full_shape(); }
  Shape row_shape() const { return emit_.ShapeOf(program_.tiling.across()); }
  DType TypeOf(ValueId value) const { return nest_.instructions[value].dtype; }

  // As x - max(x) does.
  bool CentresALoad(const Instruction& instruction) const {
    const auto kind = [&](int i) { return nest_.instructions[instruction.operands[i]].kind; };
    return instruction.kind == Kind::kCompute && instruction.op == ScalarOp::kSub &&
           kind(0) == Kind::kLoad && kind(1) == Kind::kReduce;
  }

  void CompilePass(const planner::Pass& pass) {
    emit_.BeginPass();
    for (const auto& [value, lane] : std::exchange(totals_, {})) {
      values_[value] = emit_.Cast(values_[value], lane, TypeOf(value));
    }
    for (const ValueId value : pass.setup) values_[value] = Compute(nest_.instructions[value]);

    // Stores and reductions come as soon as they can, which frees their operands' slots.
    const std::vector<ValueId> body = MissingValues(pass);
    absl::flat_hash_map<planner::BufferId, ValueId> last_load;
    for (const ValueId value : body) last_load[nest_.instructions[value].address.buffer] = value;
    std::vector<std::pair<ValueId, int>> stores;
    for (const int i : pass.stores) {
      ValueId after = last_load[nest_.stores[i].address.buffer];
      ForEachUse(nest_.stores[i], [&](ValueId used) { after = std::max(after, used); });
      stores.emplace_back(after, i);
    }
    std::ranges::sort(stores);

    auto store = stores.begin();
    auto reduction = pass.reductions.begin();
    const auto consume_before = [&](ValueId next) {
      for (; store != stores.end() && store->first < next; ++store) {
        Store(nest_.stores[store->second], full_shape(), emit_.sweep_stage());
      }
      for (; reduction != pass.reductions.end() && *reduction < next; ++reduction)
        Reduce(*reduction);
    };
    for (const ValueId value : body) {
      consume_before(value);
      values_[value] = Compute(nest_.instructions[value]);
    }
    consume_before(static_cast<ValueId>(values_.size()));
  }

  // The part of a pass's body that it has to compute, because no earlier pass leaves it behind.
  std::vector<ValueId> MissingValues(const planner::Pass& pass) {
    std::vector<bool> needed(values_.size());
    const auto need = [&](ValueId value) { needed[value] = true; };
    for (const int store : pass.stores) ForEachUse(nest_.stores[store], need);
    for (const ValueId reduction : pass.reductions) ForEachUse(nest_.instructions[reduction], need);

    std::vector<ValueId> missing;
    for (const ValueId value : std::views::reverse(pass.body)) {
      if (!needed[value] || IsAvailable(value)) continue;
      missing.push_back(value);
      ForEachUse(nest_.instructions[value], need);
    }
    std::ranges::reverse(missing);
    return missing;
  }

  // Keeps the value if that is worth while and there is room.
  bool IsAvailable(ValueId value) {
    if (values_[value] == kNoRegister) return false;
    const RegisterInfo& info = emit_.info(values_[value]);
    if (info.stage != Stage::kTile || kept_.contains(values_[value])) return true;
    const Tiling& tiling = program_.tiling;
    const int64_t bytes = RoundUp(tiling.first_tile().Of(info.shape).size(), kGranule) *
                          info.element_size * tiling.TilesAlong(tiling.sweep);
    if (cheap_[value] || kept_bytes_ + bytes > kMostKeptBytes) return false;
    kept_bytes_ += bytes;
    kept_.insert(values_[value]);
    return true;
  }

  Register Compute(const Instruction& instruction) {
    absl::InlinedVector<Register, 3> in;
    for (const ValueId operand : instruction.operands) in.push_back(values_[operand]);
    switch (instruction.kind) {
      case Kind::kLiteral:
        return emit_.Literal(instruction.literal, instruction.dtype);
      case Kind::kIndex:
        return addressing_.Index(instruction.index, instruction.dtype);
      case Kind::kLoad:
        return addressing_.Load(instruction.address, instruction.dtype);
      case Kind::kPhilox:
        return addressing_.Philox(instruction.index, instruction.stream, in[0], in[1]);
      case Kind::kScan:
        return Scan(in[0], instruction.dtype);
      default:
        break;
    }
    const DType last = TypeOf(instruction.operands.back());
    if (instruction.op == ScalarOp::kBitcast) return in[0];
    if (instruction.op == ScalarOp::kCast) return emit_.Cast(in[0], last, instruction.dtype);
    return emit_.Compute(instruction.op, last, in);
  }

  Register Scan(Register operand, DType lane) {
    const Register sums = emit_.Accumulator(0, SumOf(lane), row_shape());
    return emit_.Emit(Operation::Scan{FindScan(lane, program_.tiling.sweep)}, SizeOf(lane),
                      full_shape(), emit_.sweep_stage(),
                      {emit_.Expand(operand, full_shape()), sums});
  }

  // Folds each tile, and combines the tiles' results in order.
  void Reduce(ValueId value) {
    const Instruction& reduce = nest_.instructions[value];
    const DType lane = LaneOf(reduce.dtype);
    const Axis sweep = program_.tiling.sweep;
    Register partial = emit_.Expand(values_[reduce.operands[0]], full_shape());
    if (full_shape() & sweep) {
      partial = emit_.Emit(Operation::Fold{FindFold(reduce.op, lane, sweep)}, SizeOf(lane),
                           row_shape(), emit_.sweep_stage(), {partial});
    }
    if (emit_.sweep_stage() != Stage::kTile) {
      values_[value] = partial;
      return;
    }
    const DType wide = reduce.op == ScalarOp::kAdd ? SumOf(lane) : lane;
    const Register total =
        emit_.Accumulator(ir::IdentityOf(reduce.op, reduce.dtype), wide, row_shape());
    const MapFn combine = wide == lane ? FindMap(reduce.op, lane) : FindWideningAdd();
    emit_.Append({.shape = row_shape(),
                  .out = total,
                  .in = {total, partial},
                  .action = Operation::Map{combine}},
                 SizeOf(wide), Stage::kTile);
    values_[value] = total;
    if (wide != lane) totals_.emplace_back(value, wide);
  }

  void Store(const planner::Store& store, Shape shape, Stage stage) {
    addressing_.Store(store.address, values_[store.value], TypeOf(store.value), shape, stage);
  }

  LoopNest nest_;  // Its expressions are over x, y and z.
  const std::vector<planner::Pass> passes_;
  std::vector<Register> values_;
  std::vector<bool> cheap_;  // Values that cost no more to get again than to keep.
  absl::flat_hash_set<Register> kept_;
  int64_t kept_bytes_ = 0;
  std::vector<std::pair<ValueId, DType>> totals_;  // This pass's sums, still in a wider type.

  TileProgram program_;
  Emitter emit_{program_};
  Addressing addressing_{nest_, values_, emit_};
};

TileProgram CompileInOrder(const LoopNest& nest, int threads) {
  const int factor = nest.traversal == planner::Traversal::kTiled ? kTransposeFactor : 1;
  for (int size = kLargestTile;; size /= 2) {
    TileProgram program = CompileNest(nest, ChooseTiling(nest, factor * size, threads));
    if (program.hot_bytes <= factor * kMostHotBytes || size == kSmallestTile) return program;
  }
}

}  // namespace

std::vector<TileProgram::Block> TileProgram::Blocks() {
  std::vector<Block> blocks = {{&once, Stage::kOnce}, {&per_plane, Stage::kPlane}};
  for (Pass& pass : passes) {
    blocks.push_back({&pass.per_band, Stage::kBand});
    blocks.push_back({&pass.per_tile, Stage::kTile});
  }
  return blocks;
}

TileProgram CompileNest(const LoopNest& nest, const Tiling& tiling) {
  return NestCompiler(nest, tiling).Compile();
}

TileProgram CompileNest(const LoopNest& nest, int threads) {
  TileProgram program = CompileInOrder(nest, threads);
  const double time = EstimateNanoseconds(program);
  if (time < std::max(kLeastTimeToSearch, kSlowTimePerWork * WorkOf(nest))) return program;
  double to_beat = kMostTimeLeft * time;
  for (const LoopNest& other : Interchanges(nest)) {
    TileProgram rival = CompileInOrder(other, threads);
    if (const double rival_time = EstimateNanoseconds(rival); rival_time < to_beat) {
      to_beat = rival_time;
      program = std::move(rival);
    }
  }
  return program;
}

}  // namespace fusegraph::cpu
