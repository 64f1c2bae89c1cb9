// A thread's tile is straight-line code. Its loads and stores of neighbouring elements are joined
// into vectors, as in superword-level parallelism (SLP), whichever points they come from.

#include "fusegraph/backend/cuda/codegen/register_tile_emitter.h"

#include <algorithm>
#include <map>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "fusegraph/backend/cuda/codegen/spelling.h"
#include "fusegraph/backend/cuda/codegen/unroll_and_jam.h"
#include "fusegraph/graph/ir/element.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/planner/program/traffic.h"

namespace fusegraph::cuda {
namespace {

using absl::StrCat;
using planner::Address;
using planner::IndexAtom;
using planner::IndexExpr;
using planner::Instruction;
using planner::Traffic;
using planner::ValueId;
using Kind = Instruction::Kind;

// Up to this much is loaded before any of it is used.
constexpr int64_t kMostEarlyBytes = 256;

// One instruction's worth of loads or stores.
struct Vector {
  Address address;  // Of lane 0.
  DType dtype;
  int width;
  std::vector<std::pair<int, const Traffic*>> lanes;  // Those in use, in order.
};

class Vectorizer {
 public:
  explicit Vectorizer(PhaseContext& context) : context_(context) {}

  std::vector<Vector> Join(absl::Span<const Traffic> traffic) && {
    using Family = std::tuple<bool, planner::BufferId, IndexExpr, std::vector<IndexExpr>>;
    absl::flat_hash_map<Family, size_t> positions;
    std::vector<Members> families;
    for (const Traffic& access : traffic) {
      const auto& [buffer, offset, guards] = *access.address;
      const Family family{access.is_store(), buffer, offset - offset.constant(), guards};
      const auto [found, is_new] = positions.try_emplace(family, families.size());
      if (is_new) families.emplace_back();
      families[found->second][offset.constant()] = &access;
    }
    for (const Members& members : families) Cover(members);
    return std::move(vectors_);
  }

 private:
  // Accesses under the same guards, whose offsets differ by constants; by those.
  using Members = std::map<int64_t, const Traffic*>;

  void Cover(const Members& members) {
    const Traffic& any = *members.begin()->second;
    const IndexExpr base = any.address->offset - any.address->offset.constant();
    int width = members.size() > 1 ? planner::kVectorBytes / SizeOf(any.dtype) : 1;
    while (!base.IsMultipleOf(width)) width /= 2;
    if (width > 1) width = context_.ChooseWidth(any.address->buffer, width);
    for (auto next = members.begin(); next != members.end();) {
      const int64_t first = next->first & -int64_t{width};
      Cover(members, first, width);
      next = members.lower_bound(first + width);
    }
  }

  // With the narrowest vectors that are as few as can be.
  void Cover(const Members& members, int64_t first, int width) {
    const auto begin = members.lower_bound(first);
    const auto end = members.lower_bound(first + width);
    if (begin == end) return;
    const Traffic& any = *begin->second;
    const int half = width / 2;
    const bool spans = begin->first < first + half && std::prev(end)->first >= first + half;
    // A load may bring elements that nobody wants, as long as they are the tensor's.
    const bool may_have_gaps =
        !any.is_store() && context_.ElementsOf(any.address->buffer) % width == 0;
    if (width > 1 && !(spans && (may_have_gaps || std::distance(begin, end) == width))) {
      Cover(members, first, half);
      return Cover(members, first + half, half);
    }
    Vector& vector = vectors_.emplace_back(*any.address, any.dtype, width);
    vector.address.offset = vector.address.offset - (begin->first - first);
    for (auto member = begin; member != end; ++member) {
      vector.lanes.emplace_back(member->first - first, member->second);
    }
  }

  PhaseContext& context_;
  std::vector<Vector> vectors_;
};

class RegisterTileEmitter {
 public:
  RegisterTileEmitter(const planner::Kernel::Part& part, PhaseContext& context, SourceWriter& out)
      : part_(part),
        nest_(UnrollAndJam(part.nest, part.shape.register_tile)),
        traffic_(TrafficOf(nest_)),
        vectors_(Vectorizer(context).Join(traffic_)),
        is_loaded_(vectors_.size()),
        context_(context),
        out_(out) {
    for (size_t i = 0; i < vectors_.size(); ++i) {
      for (const auto& [lane, access] : vectors_[i].lanes) {
        if (!access->is_store()) lanes_[access->load] = {i, lane};
      }
    }
  }

  void Emit(std::string_view block) && {
    DefineVariables(block);
    LoadEarly();
    for (ValueId id = 0; id < std::ssize(nest_.instructions); ++id) {
      const Instruction& instruction = nest_.instructions[id];
      if (instruction.kind == Kind::kLiteral) continue;
      if (instruction.kind == Kind::kLoad) Load(lanes_.at(id).first);
      out_.Line("const ", RegisterTypeOf(instruction.dtype), " ", Ref(id), " = ", Expression(id),
                ";");
    }
    for (const Vector& vector : vectors_) {
      if (vector.lanes.front().second->is_store()) Store(vector);
    }
  }

 private:
  void DefineVariables(std::string_view block) {
    const Dims& tile = part_.shape.register_tile;
    Dims tiles(tile.size());
    for (size_t i = 0; i < tile.size(); ++i) tiles[i] = ir::CeilDiv(part_.nest.extents[i], tile[i]);
    const int64_t threads = ir::NumElements(tiles);
    int64_t magnitude = std::max(threads, part_.nest.rows());
    nest_.ForEachExpr(
        [&](const IndexExpr& expr) { magnitude = std::max(magnitude, expr.magnitude()); });
    out_.Line("using Index = ", IndexTypeFor(magnitude), ";");
    out_.Line("const Index x = (Index)(", block, ") * ", part_.shape.threads(), " + threadIdx.x;");
    out_.Line("if (x >= ", threads, ") return;");
    const planner::Coordinates at = planner::Delinearize(IndexExpr::Variable(kX, threads), tiles);
    for (size_t i = 0; i < tile.size(); ++i) {
      const int64_t last = part_.nest.extents[i] - tile[i];
      out_.Line("const Index i", i, " = ",
                last % tile[i] == 0
                    ? SpellIndex(at[i])
                    : StrCat("op::min<Index>(", SpellIndex(at[i] * tile[i]), ", ", last, ")"),
                ";");
    }
  }

  void LoadEarly() {
    int64_t bytes = 0;
    for (const Traffic& access : traffic_) {
      if (access.is_store()) continue;
      const size_t vector = lanes_.at(access.load).first;
      bool is_direct = true;
      ForEachUse(nest_.instructions[access.load], [&](ValueId) { is_direct = false; });
      if (!is_direct || is_loaded_[vector]) continue;
      bytes += std::max(vectors_[vector].width * SizeOf(access.dtype), 4);
      if (bytes > kMostEarlyBytes) return;
      Load(vector);
    }
  }

  void Load(size_t i) {
    if (is_loaded_[i]) return;
    is_loaded_[i] = true;
    out_.Line("const auto w", i, " = ", Call("load", vectors_[i], ""), ";");
  }

  void Store(const Vector& vector) {
    std::vector<std::string> values;
    for (const auto& [lane, access] : vector.lanes) {
      // A store rounds to 16 bits by itself, two elements to an instruction.
      const ValueId id = nest_.stores[access->store].value;
      const Instruction& value = nest_.instructions[id];
      const bool rounds = value.kind == Kind::kCompute && value.op == ir::ScalarOp::kCast &&
                          ir::IsHalf(value.dtype) &&
                          nest_.instructions[value.operands[0]].dtype == DType::kF32;
      values.push_back(Ref(rounds ? value.operands[0] : id));
    }
    const auto scope = out_.Open();
    out_.Line("const ", RegisterTypeOf(vector.dtype), " out[] = {", absl::StrJoin(values, ", "),
              "};");
    out_.Line(Call("store", vector, ", out"), ";");
  }

  std::string Call(std::string_view verb, const Vector& vector, std::string_view values) const {
    std::string wanted;
    for (const IndexExpr& guard : vector.address.guards) {
      absl::StrAppend(&wanted, wanted.empty() ? ", " : " && ", Spell(guard));
    }
    return StrCat(verb, "_lanes<", vector.width, ", ", vector.width, ">(",
                  context_.PointerTo(vector.address.buffer), " + (", Spell(vector.address.offset),
                  ")", values, wanted, ")");
  }

  std::string Expression(ValueId id) const {
    const Instruction& instruction = nest_.instructions[id];
    if (instruction.kind == Kind::kIndex) return Spell(instruction.index);
    if (instruction.kind == Kind::kLoad) {
      return StrCat("w", lanes_.at(id).first, "[", lanes_.at(id).second, "]");
    }
    std::vector<std::string> operands;
    for (const ValueId operand : instruction.operands) operands.push_back(Ref(operand));
    if (instruction.kind == Kind::kReduce && operands.size() == 3) {
      return StrCat("fmaf(", operands[1], ", ", operands[2], ", ", operands[0], ")");
    }
    return SpellCompute(instruction.op, instruction.dtype,
                        nest_.instructions[instruction.operands.back()].dtype, operands);
  }

  std::string Ref(ValueId id) const {
    const Instruction& instruction = nest_.instructions[id];
    return instruction.kind == Kind::kLiteral ? SpellLiteral(instruction.dtype, instruction.literal)
                                              : StrCat("v", id);
  }

  std::string Spell(const IndexExpr& expr) const {
    return SpellIndex(expr, [&](const IndexAtom& leaf) {
      return leaf.kind == IndexAtom::Kind::kVariable
                 ? StrCat("i", leaf.parameter)
                 : StrCat("(Index)", Ref(static_cast<ValueId>(leaf.parameter)));
    });
  }

  const planner::Kernel::Part& part_;
  const planner::LoopNest nest_;
  const std::vector<Traffic> traffic_;
  const std::vector<Vector> vectors_;
  std::vector<bool> is_loaded_;
  absl::flat_hash_map<ValueId, std::pair<size_t, int>> lanes_;  // Each load's vector and lane.
  PhaseContext& context_;
  SourceWriter& out_;
};

}  // namespace

void EmitRegisterTile(const planner::Kernel::Part& part, std::string_view block,
                      PhaseContext& context, SourceWriter& out) {
  RegisterTileEmitter(part, context, out).Emit(block);
}

}  // namespace fusegraph::cuda
