#include "fusegraph/backend/cpu/tile/unrolling.h"

#include <cstdint>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "fusegraph/backend/cpu/tile/tiling.h"
#include "fusegraph/planner/program/strides.h"

namespace fusegraph::cpu {
namespace {

using planner::IndexExpr;
using planner::Instruction;
using planner::LoopNest;
using planner::ValueId;
using Kind = Instruction::Kind;

constexpr int64_t kMostColumns = 49;
constexpr int64_t kMostInstructions = 1024;
constexpr int64_t kLeastRows = 64;
constexpr int64_t kLeastTile = 1024;

// Folding a run takes about as long as loading this many elements one by one.
constexpr int64_t kLeastRun = 6;

// One reduced axis is a run of memory, or a column of a tile as wide as the last parallel axis.
bool FillsTilesAlready(const LoopNest& nest) {
  if (nest.num_variables() - nest.num_parallel > 1 || nest.num_parallel == 0) return false;
  return ReducesAcrossRows(nest)
             ? nest.extents[nest.num_parallel - 1] * nest.columns() >= kLeastTile
             : nest.columns() >= kLeastRun;
}

bool ReducesSmallWindows(const LoopNest& nest) {
  const auto is_plain = [](const Instruction& instruction) {
    return instruction.kind == Kind::kReduce ? SizeOf(instruction.dtype) >= 4
                                             : instruction.kind != Kind::kScan;
  };
  return nest.reduces() && !FillsTilesAlready(nest) && nest.columns() <= kMostColumns &&
         nest.columns() * std::ssize(nest.instructions) <= kMostInstructions &&
         nest.rows() >= kLeastRows && absl::c_all_of(nest.instructions, is_plain) &&
         absl::c_all_of(nest.stores, [](const planner::Store& store) { return store.per_row; });
}

class Unroller {
 public:
  explicit Unroller(const LoopNest& nest) : nest_(nest), dependences_(Dependences(nest)) {
    const Dims extents(nest.extents.begin(), nest.extents.begin() + nest.num_parallel);
    const auto window = absl::MakeSpan(nest.extents).subspan(nest.num_parallel);
    for (int64_t column = 0; column < nest.columns(); ++column) {
      planner::Coordinates variables = planner::VariablesOf(extents);
      for (IndexExpr& at : Delinearize(IndexExpr(column), window)) {
        variables.push_back(std::move(at));
      }
      columns_.push_back(nest);
      columns_.back().Substitute(variables, extents, nest.num_parallel);
    }
    flat_ = {.extents = extents, .num_parallel = nest.num_parallel};
    emitted_.assign(columns_.size(), std::vector<ValueId>(nest.instructions.size(), kNotYet));
  }

  LoopNest Run() && {
    for (const planner::Store& store : columns_.front().stores) {
      planner::Address address = store.address;
      EmitValuesIn(address, 0);
      flat_.stores.push_back({std::move(address), Emit(store.value, 0)});
    }
    return std::move(flat_);
  }

 private:
  static constexpr ValueId kNotYet = -1;

  ValueId Append(Instruction instruction) {
    flat_.instructions.push_back(std::move(instruction));
    return static_cast<ValueId>(flat_.instructions.size()) - 1;
  }

  void EmitValuesIn(IndexExpr& expr, size_t column) {
    if (!expr.has_values()) return;
    std::vector<ValueId> renamed(nest_.instructions.size());
    expr.ForEachAtom([&](const planner::IndexAtom& atom) {
      if (atom.kind != planner::IndexAtom::Kind::kValue) return;
      renamed[atom.parameter] = Emit(static_cast<ValueId>(atom.parameter), column);
    });
    expr = expr.RenameValues(renamed);
  }

  void EmitValuesIn(planner::Address& address, size_t column) {
    EmitValuesIn(address.offset, column);
    for (IndexExpr& guard : address.guards) EmitValuesIn(guard, column);
  }

  // Depth first, so that few values are alive at once. `kMostInstructions` bounds the recursion.
  ValueId Emit(ValueId value, size_t column) {
    if ((dependences_[value] & nest_.reduced_variables()) == 0) column = 0;
    ValueId& emitted = emitted_[column][value];
    if (emitted != kNotYet) return emitted;
    Instruction instruction = columns_[column].instructions[value];
    if (instruction.kind != Kind::kReduce) {
      for (ValueId& operand : instruction.operands) operand = Emit(operand, column);
      EmitValuesIn(instruction.index, column);
      EmitValuesIn(instruction.address, column);
      return emitted = Append(std::move(instruction));
    }
    ValueId total = Emit(instruction.operands[0], 0);
    for (size_t next = 1; next < columns_.size(); ++next) {
      const ValueId term = Emit(instruction.operands[0], next);
      total = Append({Kind::kCompute, instruction.dtype, instruction.op, {total, term}});
    }
    return emitted = total;
  }

  const LoopNest& nest_;
  const std::vector<planner::VariableSet> dependences_;
  std::vector<LoopNest> columns_;  // The nest at each setting of its reduced variables.
  std::vector<std::vector<ValueId>> emitted_;
  LoopNest flat_;
};

}  // namespace

std::optional<LoopNest> UnrollWindows(const LoopNest& nest) {
  if (!ReducesSmallWindows(nest)) return std::nullopt;
  return Unroller(nest).Run();
}

}  // namespace fusegraph::cpu
