#include "fusegraph/backend/cpu/tile/peephole.h"

#include <algorithm>
#include <ranges>
#include <type_traits>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "fusegraph/backend/cpu/simd/prefetcher.h"
#include "fusegraph/backend/cpu/simd/uncached.h"

namespace fusegraph::cpu {
namespace {

// A band and the next one share the L2 cache with what is kept between passes.
constexpr int64_t kMostBandBytesAhead = 384 << 10;

// Makes `second` do the work of `first`, which is its input at `position`, if a loop can.
void Absorb(const Operation& first, Operation& second, int position) {
  auto& map = std::get<Operation::Map>(second.action);
  const MapFn loop = FindPair(*std::get<Operation::Map>(first.action).op, *map.op, position);
  if (loop == nullptr || first.shape != second.shape) return;
  map = {loop};
  second.in.erase(second.in.begin() + position);
  second.in.insert(second.in.begin(), first.in.begin(), first.in.end());
}

int64_t BytesStored(const planner::LoopNest& nest) {
  int64_t bytes = 0;
  for (const planner::Store& store : nest.stores) {
    const planner::Range range = store.address.offset.range();
    const int64_t points = nest.rows() * (store.per_row ? 1 : nest.columns());
    bytes +=
        std::min(points, range.max - range.min + 1) * SizeOf(nest.instructions[store.value].dtype);
  }
  return bytes;
}

bool Reads(const planner::LoopNest& nest, planner::BufferId buffer) {
  return std::ranges::any_of(nest.instructions, [&](const planner::Instruction& instruction) {
    return instruction.kind == planner::Instruction::Kind::kLoad &&
           instruction.address.buffer == buffer;
  });
}

Operation::Access* StreamOf(Operation& op) {
  Operation::Access* access = std::visit(
      []<typename Action>(Action& action) -> Operation::Access* {
        if constexpr (std::is_base_of_v<Operation::Access, Action>) return &action;
        return nullptr;
      },
      op.action);
  return access != nullptr && access->streams ? access : nullptr;
}

// Of a tile's operations.
struct Demand {
  int64_t lines = 0;
  int64_t turns = 0;
};

Demand DemandOf(std::vector<Operation>& operations, const Tiling& tiling) {
  Demand demand;
  for (Operation& op : operations) {
    demand.turns += op.turns;
    if (const Operation::Access* access = StreamOf(op)) {
      demand.lines +=
          tiling.first_tile().Of(op.shape).size() * access->element_size / kCacheLine + 1;
    }
  }
  return demand;
}

// A pass that only finds a maximum, or only scales and stores, has no work with which to hide its
// wait for memory. So the slowest pass asks for what all of them will need next. Gives that pass.
TileProgram::Pass* PrefetchInSlowestPass(TileProgram& program) {
  const Tiling& tiling = program.tiling;
  if (program.passes.size() < 2 || tiling.TilesAlong(tiling.sweep) == 1) return nullptr;
  int64_t lines = 0;
  for (TileProgram::Pass& pass : program.passes) lines += DemandOf(pass.per_tile, tiling).lines;
  if (lines * kCacheLine * tiling.TilesAlong(tiling.sweep) > kMostBandBytesAhead) return nullptr;

  TileProgram::Pass* slowest = &*std::ranges::max_element(
      program.passes, {},
      [&](TileProgram::Pass& pass) { return DemandOf(pass.per_tile, tiling).turns; });
  std::vector<Operation> prefetches;
  for (TileProgram::Pass& pass : program.passes) {
    for (Operation& op : pass.per_tile) {
      Operation::Access* access = StreamOf(op);
      if (access == nullptr || &pass == slowest) continue;
      if (op.in.size() > (op.out == kNoRegister ? 1 : 0)) continue;  // Its index needs registers.
      prefetches.push_back(
          {.shape = op.shape, .action = Operation::Prefetch{*access, &pass < slowest}});
      access->streams = false;
    }
  }
  slowest->per_tile.insert(slowest->per_tile.begin(), prefetches.begin(), prefetches.end());
  return slowest;
}

}  // namespace

void RemoveUnusedOperations(TileProgram& program) {
  std::vector<bool> used(program.registers.size());
  const auto unused = [&](const Operation& op) { return op.out != kNoRegister && !used[op.out]; };
  for (const TileProgram::Block& block : program.Blocks() | std::views::reverse) {
    for (const Operation& op : *block.operations | std::views::reverse) {
      if (unused(op)) continue;
      for (const Register r : op.in) used[r] = true;
    }
    std::erase_if(*block.operations, unused);
  }
}

void PairMaps(TileProgram& program) {
  std::vector<int> uses(program.registers.size());
  for (const TileProgram::Block& block : program.Blocks()) {
    for (const Operation& op : *block.operations) {
      for (const Register r : op.in) ++uses[r];
    }
  }
  for (const TileProgram::Block& block : program.Blocks()) {
    absl::flat_hash_map<Register, const Operation*> single;  // This block's, by their outputs.
    for (Operation& op : *block.operations) {
      const auto* map = std::get_if<Operation::Map>(&op.action);
      for (int i = 0; map != nullptr && map->op && i < std::ssize(op.in); ++i) {
        if (const auto first = single.find(op.in[i]); first != single.end())
          Absorb(*first->second, op, i);
      }
      if (map != nullptr && map->op && uses[op.out] == 1) single[op.out] = &op;
    }
  }
  RemoveUnusedOperations(program);
}

void BypassCache(const planner::LoopNest& nest, TileProgram& program) {
  if (!kHasUncachedStores || BytesStored(nest) < kLeastUncachedBytes) return;
  for (const TileProgram::Block& block : program.Blocks()) {
    for (Operation& op : *block.operations) {
      auto* store = std::get_if<Operation::Store>(&op.action);
      if (store != nullptr) store->uncached = store->streams && !Reads(nest, store->buffer);
    }
  }
}

void PacePrefetches(TileProgram& program) {
  const Tiling& tiling = program.tiling;
  const Stage stage = tiling.TilesAlong(tiling.sweep) > 1 ? Stage::kTile : Stage::kBand;
  const TileProgram::Pass* slowest = PrefetchInSlowestPass(program);
  Demand total;
  for (const TileProgram::Block& block : program.Blocks()) {
    if (block.stage != stage) continue;
    const Demand demand = DemandOf(*block.operations, tiling);
    total.lines += demand.lines;
    if (slowest == nullptr || block.operations == &slowest->per_tile) total.turns += demand.turns;
  }
  program.prefetch_quota =
      static_cast<int>(CeilDiv(total.lines, std::max<int64_t>(total.turns, 1)));
}

}  // namespace fusegraph::cpu
