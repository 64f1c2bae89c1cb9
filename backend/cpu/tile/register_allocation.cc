#include "fusegraph/backend/cpu/tile/register_allocation.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"

namespace fusegraph::cpu {
namespace {

// Both a cache line and the most that a loop overruns by. The extra line also keeps slots from
// lying multiples of 4 KiB apart, where loads would wait for unrelated stores.
constexpr int64_t kLine = 64;

using Block = TileProgram::Block;

// Where each register is last read, counting all operations in order. What a loop reads from
// outside itself must last until the loop ends, and what it reads from an earlier pass's loop is
// kept.
std::vector<int> LastUses(const std::vector<Block>& blocks, TileProgram& program) {
  constexpr int kForever = std::numeric_limits<int>::max();
  std::vector<int> last_use(program.registers.size());
  std::vector<int> written(program.registers.size());
  int position = 0;
  for (const auto& [operations, stage] : blocks) {
    const int begin = position;
    const int end = begin + static_cast<int>(operations->size());
    for (const Operation& op : *operations) {
      for (const Register r : op.in) {
        RegisterInfo& info = program.registers[r];
        if (info.stage == Stage::kTile && written[r] < begin && !std::exchange(info.kept, true)) {
          program.kept.push_back(r);
        }
        const int until = info.stage == stage         ? position
                          : info.stage < Stage::kBand ? kForever
                                                      : end;
        last_use[r] = std::max(last_use[r], until);
      }
      if (op.out != kNoRegister) written[op.out] = position;
      ++position;
    }
  }
  return last_use;
}

void AssignSlots(const std::vector<Block>& blocks, const std::vector<int>& last_use,
                 TileProgram& program) {
  absl::flat_hash_map<int64_t, std::vector<int64_t>> free_slots;  // By size.
  absl::flat_hash_map<int, std::vector<Register>> ending;         // By position.
  int position = 0;
  const auto release = [&](auto may_go) {
    std::erase_if(ending[position], [&](Register r) {
      const RegisterInfo& info = program.registers[r];
      if (may_go(info)) free_slots[info.bytes].push_back(info.slot);
      return may_go(info);
    });
  };
  const auto place = [&](const Operation& op, RegisterInfo& out) {
    const int count = program.tiling.first_tile().Of(out.shape).size();
    out.bytes = RoundUp(RoundUp(count, kGranule) * out.element_size, kLine) + kLine;
    if (out.kept) return;
    if (std::holds_alternative<Operation::Map>(op.action)) {
      release([&](const RegisterInfo& in) {
        return in.element_size == out.element_size && in.shape == out.shape;
      });
    }
    if (std::vector<int64_t>& slots = free_slots[out.bytes]; slots.empty()) {
      out.slot = std::exchange(program.scratch_bytes, program.scratch_bytes + out.bytes);
    } else {
      out.slot = slots.back();
      slots.pop_back();
    }
    ending[last_use[op.out]].push_back(op.out);
  };

  for (const Block& block : blocks) {
    for (const Operation& op : *block.operations) {
      // An accumulator is written more than once.
      if (op.out != kNoRegister && program.registers[op.out].bytes == 0) {
        place(op, program.registers[op.out]);
      }
      release([](const RegisterInfo&) { return true; });
      ending.erase(position++);
    }
  }

  program.hot_bytes = program.scratch_bytes;
  for (const Register r : program.kept) {
    RegisterInfo& info = program.registers[r];
    info.slot = program.scratch_bytes;
    program.scratch_bytes += info.bytes * program.tiling.TilesAlong(program.tiling.sweep);
  }
}

void AllowBorrowing(const std::vector<Block>& blocks, const std::vector<int>& last_use,
                    const TileProgram& program) {
  absl::flat_hash_map<planner::BufferId, int> first_store;
  int position = 0;
  for (const Block& block : blocks) {
    for (const Operation& op : *block.operations) {
      if (const auto* store = std::get_if<Operation::Store>(&op.action)) {
        first_store.try_emplace(store->buffer, position);
      } else if (const auto* scatter = std::get_if<Operation::Scatter>(&op.action)) {
        first_store.try_emplace(scatter->buffer, position);
      }
      ++position;
    }
  }
  for (const Block& block : blocks) {
    for (Operation& op : *block.operations) {
      auto* load = std::get_if<Operation::Load>(&op.action);
      if (load == nullptr || program.registers[op.out].kept) continue;
      const auto store = first_store.find(load->buffer);
      load->may_borrow = store == first_store.end() || store->second > last_use[op.out];
    }
  }
}

// Null if the operation cannot write straight to memory, as a scan that overruns its rows cannot.
std::optional<Operation::Access>* DestinationOf(Operation& op, const Tiling& tiling) {
  if (auto* map = std::get_if<Operation::Map>(&op.action)) return &map->destination;
  auto* scan = std::get_if<Operation::Scan>(&op.action);
  return scan != nullptr && tiling.extent_x % kGranule == 0 ? &scan->destination : nullptr;
}

// A map or scan whose result is stored next can write it there itself.
void AimAtStores(std::vector<Operation>& operations, const TileProgram& program) {
  for (size_t i = 1; i < operations.size(); ++i) {
    std::optional<Operation::Access>* destination =
        DestinationOf(operations[i - 1], program.tiling);
    auto* store = std::get_if<Operation::Store>(&operations[i].action);
    const Register result = operations[i - 1].out;
    if (destination != nullptr && store != nullptr && operations[i].in.size() == 1 &&
        operations[i].in[0] == result && !program.registers[result].kept) {
      *destination = static_cast<const Operation::Access&>(*store);
      store->is_destination = true;
    }
  }
}

}  // namespace

void AllocateRegisters(TileProgram& program) {
  const std::vector<Block> blocks = program.Blocks();
  const std::vector<int> last_use = LastUses(blocks, program);
  AssignSlots(blocks, last_use, program);
  AllowBorrowing(blocks, last_use, program);
  for (const Block& block : blocks) AimAtStores(*block.operations, program);
}

}  // namespace fusegraph::cpu
