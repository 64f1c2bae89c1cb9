#include "fusegraph/backend/cuda/codegen/unroll_and_jam.h"

#include <tuple>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "fusegraph/graph/ir/element.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/planner/program/row_passes.h"

namespace fusegraph::cuda {
namespace {

using ir::ScalarOp;
using planner::Address;
using planner::IndexAtom;
using planner::IndexExpr;
using planner::Instruction;
using planner::LoopNest;
using planner::ValueId;
using Kind = Instruction::Kind;

class Jammer {
 public:
  Jammer(const LoopNest& nest, const Dims& tile)
      : nest_(nest), dependences_(Dependences(nest)), box_(nest.extents), point_(box_.size()) {
    for (int i = 0; i < nest.num_parallel; ++i) {
      const bool divides = nest.extents[i] % tile[i] == 0;
      jammed_.extents.push_back(divides ? nest.extents[i] / tile[i]
                                        : nest.extents[i] - tile[i] + 1);
      corner_.push_back(IndexExpr::Variable(i, jammed_.extents[i]) * (divides ? tile[i] : 1));
      box_[i] = tile[i];
    }
    corner_.resize(box_.size());
    jammed_.num_parallel = nest.num_parallel;
  }

  LoopNest Run() && {
    // Columns go outside rows, so that each window's elements are soon done with.
    for (const planner::Pass& pass : SplitIntoPasses(nest_)) {
      ForEachRow([&] { Copy(pass.setup); });
      ForEachColumn([&] {
        ForEachRow([&] {
          Copy(pass.body);
          for (const ValueId id : pass.reductions) Fold(id);
          for (const int store : pass.stores) Copy(nest_.stores[store]);
        });
      });
    }
    for (const planner::Store& store : nest_.stores) {
      if (store.per_row) ForEachRow([&] { Copy(store); });
    }
    jammed_.RemoveDeadInstructions();
    return std::move(jammed_);
  }

 private:
  void ForEachPoint(int variable, int end, absl::FunctionRef<void()> visit) {
    if (variable == end) return visit();
    for (int64_t& at = point_[variable] = 0; at < box_[variable]; ++at) {
      ForEachPoint(variable + 1, end, visit);
    }
  }
  void ForEachRow(absl::FunctionRef<void()> visit) { ForEachPoint(0, nest_.num_parallel, visit); }
  void ForEachColumn(absl::FunctionRef<void()> visit) {
    ForEachPoint(nest_.num_parallel, nest_.num_variables(), visit);
  }

  // The same at all points that agree on what the value depends on.
  std::pair<ValueId, int64_t> KeyOf(ValueId id) const {
    int64_t position = 0;
    for (int i = 0; i < nest_.num_variables(); ++i) {
      if ((dependences_[id] & planner::Only(i)) != 0) position = position * box_[i] + point_[i];
    }
    return {id, position};
  }

  ValueId Here(ValueId id) const { return copies_.at(KeyOf(id)); }

  IndexExpr Here(const IndexExpr& expr) const {
    return expr.Rewrite([&](const IndexAtom& leaf) {
      return leaf.kind == IndexAtom::Kind::kValue
                 ? IndexExpr::Value(Here(static_cast<ValueId>(leaf.parameter)), leaf.range)
                 : corner_[leaf.parameter] + point_[leaf.parameter];
    });
  }

  Address Here(const Address& address) const {
    Address here{address.buffer, Here(address.offset)};
    for (const IndexExpr& guard : address.guards) here.guards.push_back(Here(guard));
    std::erase(here.guards, IndexExpr(1));
    return here;
  }

  static bool IsNever(const Address& address) {
    return absl::c_linear_search(address.guards, IndexExpr(0));
  }

  void Copy(const planner::Store& store) {
    Address address = Here(store.address);
    if (!IsNever(address)) jammed_.stores.push_back({std::move(address), Here(store.value)});
  }

  void Copy(absl::Span<const ValueId> ids) {
    for (const ValueId id : ids) {
      if (copies_.contains(KeyOf(id))) continue;
      Instruction copy = nest_.instructions[id];
      for (ValueId& operand : copy.operands) operand = Here(operand);
      copy.index = Here(copy.index);
      copy.address = Here(copy.address);
      const ValueId value = Simplified(std::move(copy));
      copies_[KeyOf(id)] = value;
    }
  }

  void Fold(ValueId id) {
    // Rows that share a reduction fold it once.
    for (int i = 0; i < nest_.num_parallel; ++i) {
      if ((dependences_[id] & planner::Only(i)) == 0 && point_[i] != 0) return;
    }
    const Instruction& reduce = nest_.instructions[id];
    const auto so_far = copies_.find(KeyOf(id));
    Instruction link = reduce;
    link.operands = {so_far != copies_.end()
                         ? so_far->second
                         : Literal(reduce.dtype, ir::IdentityOf(reduce.op, reduce.dtype)),
                     Here(reduce.operands[0])};
    const Instruction& term = jammed_.instructions[link.operands[1]];
    if (reduce.op == ScalarOp::kAdd && IsExactProduct(term)) {
      link.operands = {link.operands[0], term.operands[0], term.operands[1]};
    }
    const ValueId value = Intern(std::move(link));
    copies_[KeyOf(id)] = value;
  }

  static bool Is(const Instruction& instruction, ScalarOp op) {
    return instruction.kind == Kind::kCompute && instruction.op == op;
  }

  // An f32 has room for all digits of the product of two 16-bit floats.
  bool IsExactProduct(const Instruction& term) const {
    return Is(term, ScalarOp::kMul) && term.dtype == DType::kF32 &&
           absl::c_all_of(term.operands, [&](ValueId id) {
             const Instruction& factor = jammed_.instructions[id];
             return Is(factor, ScalarOp::kCast) &&
                    ir::IsHalf(jammed_.instructions[factor.operands[0]].dtype);
           });
  }

  ValueId Simplified(Instruction instruction) {
    if (instruction.kind == Kind::kIndex && instruction.index.is_constant()) {
      return Literal(instruction.dtype, instruction.index.constant());
    }
    if (IsNever(instruction.address)) return Literal(instruction.dtype, 0);
    if (!Is(instruction, ScalarOp::kSelect)) return Intern(std::move(instruction));

    const auto operand = [&](int i) -> const Instruction& {
      return jammed_.instructions[instruction.operands[i]];
    };
    if (operand(0).kind == Kind::kLiteral) {
      return instruction.operands[operand(0).literal.ToInt64() != 0 ? 1 : 2];
    }
    // A load pads with zeros by itself.
    const bool pads_a_load = operand(0).kind == Kind::kIndex && operand(2).kind == Kind::kLiteral &&
                             operand(2).literal == Scalar(0).As(instruction.dtype) &&
                             absl::c_linear_search(operand(1).address.guards, operand(0).index);
    return pads_a_load ? instruction.operands[1] : Intern(std::move(instruction));
  }

  ValueId Literal(DType dtype, Scalar value) {
    return Intern({.kind = Kind::kLiteral, .dtype = dtype, .literal = value.As(dtype)});
  }

  ValueId Intern(Instruction instruction) {
    const auto& [buffer, offset, guards] = instruction.address;
    const auto [found, is_new] = known_.try_emplace(
        {instruction.kind, instruction.dtype, instruction.op, instruction.operands,
         instruction.literal, instruction.index, buffer, offset, guards},
        jammed_.instructions.size());
    if (is_new) jammed_.instructions.push_back(std::move(instruction));
    return found->second;
  }

  using Form = std::tuple<Kind, DType, ScalarOp, decltype(Instruction::operands), Scalar, IndexExpr,
                          planner::BufferId, IndexExpr, std::vector<IndexExpr>>;

  const LoopNest& nest_;
  const std::vector<planner::VariableSet> dependences_;
  Dims box_;    // The tile, and then all columns.
  Dims point_;  // In the box.
  planner::Coordinates corner_;
  LoopNest jammed_;
  absl::flat_hash_map<std::pair<ValueId, int64_t>, ValueId> copies_;
  absl::flat_hash_map<Form, ValueId> known_;
};

}  // namespace

LoopNest UnrollAndJam(const LoopNest& nest, const Dims& tile) { return Jammer(nest, tile).Run(); }

}  // namespace fusegraph::cuda
