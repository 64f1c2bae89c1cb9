// A pass over a row becomes
//
//   for (step)                        if the row is too long to keep
//     for (u) issue the loads
//     for (u)
//       what all lanes share
//       for (l) the rest, and accumulate
//       store the vectors
//   combine the accumulators across threads
//
// with the inner loops unrolled.

#include "fusegraph/backend/cuda/codegen/phase_emitter.h"

#include <algorithm>
#include <iterator>
#include <optional>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "fusegraph/backend/cuda/codegen/spelling.h"
#include "fusegraph/graph/ir/element.h"
#include "fusegraph/planner/program/strides.h"

namespace fusegraph::cuda {
namespace {

using absl::StrCat;

using planner::Instruction;
using planner::Pass;
using planner::Store;
using planner::ValueId;
using Kind = Instruction::Kind;

constexpr int kPhiloxBlock = 8;

class PhaseEmitter {
 public:
  PhaseEmitter(const Phase& phase, PhaseContext& context, SourceWriter& out)
      : phase_(phase),
        nest_(phase.nest),

        out_(out),
        lanes_(static_cast<int>(phase.extent(kLane))),
        across_(nest_.traversal == planner::Traversal::kColumn),
        values_(phase, context) {}

  int64_t Emit() && {
    const int64_t threads_x = phase_.extent(kX);
    if (phase_.extent(kY) == 1) {
      out_.Line("const Index x = threadIdx.x;");
    } else {
      out_.Line("const Index x = threadIdx.x % ", threads_x, ", y = threadIdx.x / ", threads_x,
                ";");
    }
    if (phase_.extent(kRank) > 1 && nest_.Count(Kind::kReduce) > 0) {
      out_.Line("announce_to_cluster();");
    }
    const auto rounds = Loop(kRound);
    const std::vector<std::vector<ValueId>> bodies = FreshBodies();
    for (size_t i = 0; i < bodies.size(); ++i) {
      const Pass& pass = phase_.passes[i];
      for (const ValueId id : pass.setup) values_[id].outlives_lanes = true;
      EmitBody(pass.setup, {}, {});
      if (pass.visits_columns()) EmitPass(pass, bodies[i]);
    }
    std::vector<int> per_row;
    for (int i = 0; i < std::ssize(nest_.stores); ++i) {
      if (nest_.stores[i].per_row) per_row.push_back(i);
    }
    EmitBody({}, per_row, {});
    return scratch_bytes_;
  }

 private:
  using Value = PhaseValues::Value;
  using Run = PhaseValues::Run;

  // What each pass computes. A row that fits in registers computes each value once, and keeps it.
  std::vector<std::vector<ValueId>> FreshBodies() {
    std::vector<std::vector<ValueId>> bodies;
    std::vector<bool> kept(nest_.instructions.size());
    const auto use = [&](ValueId id) {
      if (kept[id]) values_[id].outlives_lanes = values_[id].outlives_unroll = true;
    };
    for (const Pass& pass : phase_.passes) {
      std::vector<ValueId>& body = bodies.emplace_back(pass.body);
      if (bodies.size() == 1) AddLaterLoads(body);
      std::erase_if(body, [&](ValueId id) { return kept[id]; });
      for (const ValueId id : body) ForEachUse(nest_.instructions[id], use);
      for (const ValueId id : pass.reductions) ForEachUse(nest_.instructions[id], use);
      for (const int store : pass.stores) ForEachUse(nest_.stores[store], use);
      for (const ValueId id : body) {
        kept[id] = phase_.extent(kStep) == 1 && (!Recomputes() || LoadsEarly(id));
      }
    }
    return bodies;
  }

  bool Recomputes() const {
    return phase_.keeps_loads && phase_.extent(kUnroll) > 1 && phase_.extent(kStep) == 1;
  }

  // A thread with one vector has the registers to fetch what later passes need at the outset, and
  // so waits for memory only once.
  void AddLaterLoads(std::vector<ValueId>& body) const {
    const bool has_room = phase_.extent(kUnroll) == 1 || phase_.loads_at_outset;
    if (phase_.extent(kStep) > 1 || !has_room || body.empty()) return;
    for (const Pass& pass : phase_.passes) {
      absl::c_copy_if(pass.body, std::back_inserter(body),
                      [&](ValueId id) { return IsDirectLoad(id); });
    }
    absl::c_sort(body);
    body.erase(std::unique(body.begin(), body.end()), body.end());
  }

  void EmitPass(const Pass& pass, std::vector<ValueId> body) {
    for (const ValueId id : pass.reductions) DeclareAccumulator(id, Name(id), values_[id].by_lane);
    for (const ValueId id : body) {
      if (nest_.instructions[id].kind == Kind::kScan)
        DeclareAccumulator(id, Carry(id), across_ && lanes_ > 1);
    }
    {
      const auto steps = Loop(kStep);
      const auto first_late = std::stable_partition(body.begin(), body.end(),
                                                    [&](ValueId id) { return LoadsEarly(id); });
      const std::vector<ValueId> early(body.begin(), first_late);
      for (const ValueId id : early)
        values_[id].outlives_lanes = values_[id].outlives_unroll = true;
      for (const ValueId id : body) {
        if (values_.ByUnroll(id)) Declare(id);
      }
      if (!early.empty()) {
        const auto vectors = Loop(kUnroll);
        EmitBody(early, {}, {});
      }
      for (const std::string& statement : phase_.meanwhile) out_.Line(statement);
      const auto vectors = Loop(kUnroll);
      EmitBody(absl::MakeSpan(body).subspan(early.size()), pass.stores, pass.reductions);
    }
    for (const ValueId id : pass.reductions) EmitCombine(id);
    for (const ValueId id : pass.body) {
      if (!Recomputes() || !LoadsEarly(id) || !values_[id].run || pass.reductions.empty()) continue;
      const auto vectors = Loop(kUnroll);
      out_.Line(Name(id), "[u].keep_packed();");
    }
    ++passes_;
  }

  bool IsDirectLoad(ValueId id) const {
    bool direct = nest_.instructions[id].kind == Kind::kLoad;
    ForEachUse(nest_.instructions[id], [&](ValueId) { direct = false; });
    return direct;
  }

  bool LoadsEarly(ValueId id) const {
    const bool has_other_work = phase_.extent(kUnroll) > 1 || !phase_.meanwhile.empty();
    return phase_.streams[id] && has_other_work && IsDirectLoad(id);
  }

  // One vector's worth of `ids`, and then of `stores` and `reductions`.
  void EmitBody(absl::Span<const ValueId> ids, absl::Span<const int> stores,
                absl::Span<const ValueId> reductions) {
    const auto is_scan = [&](ValueId id) { return nest_.instructions[id].kind == Kind::kScan; };
    for (const auto* scan = absl::c_find_if(ids, is_scan); scan != ids.end();
         scan = absl::c_find_if(ids, is_scan)) {
      const size_t count = scan - ids.begin() + 1;
      EmitLanes(ids.first(count), {}, {});
      EmitScan(*scan);
      ids.remove_prefix(count);
    }
    EmitLanes(ids, stores, reductions);
  }

  void EmitLanes(absl::Span<const ValueId> ids, absl::Span<const int> stores,
                 absl::Span<const ValueId> reductions) {
    std::vector<ValueId> per_lane;
    for (const ValueId id : ids) {
      const Instruction& instruction = nest_.instructions[id];
      const Value& value = values_[id];
      if (instruction.kind == Kind::kLiteral) continue;
      if (!value.by_lane || value.run) {
        Define(id);
        continue;
      }
      if (SharesPhiloxBlock(instruction))
        out_.Line("const PhiloxBlock bits", id, " = ", PhiloxCall(instruction), ";");
      if (value.outlives_lanes && !values_.ByUnroll(id)) Declare(id);
      per_lane.push_back(id);
    }

    std::vector<std::optional<Run>> runs;
    bool loops = !per_lane.empty() || !reductions.empty();
    for (const int i : stores) {
      const DType dtype = nest_.instructions[nest_.stores[i].value].dtype;
      runs.push_back(values_.RunOf(nest_.stores[i].address, dtype));
      if (runs.back()) out_.Line(RegisterTypeOf(dtype), " out", i, "[", lanes_, "];");
      loops |= values_.ByLane(nest_.stores[i].address);
    }
    {
      const auto lanes = loops ? Loop(kLane) : SourceWriter::Block();
      for (const ValueId id : per_lane) Define(id);
      for (const ValueId id : reductions) EmitAccumulate(id);
      for (size_t n = 0; n < stores.size(); ++n) {
        const Store& store = nest_.stores[stores[n]];
        if (runs[n]) {
          out_.Line("out", stores[n], "[l] = ", Stored(store, ids), ";");
        } else {
          out_.Line(values_.Call("store", store.address, std::nullopt, ", " + Stored(store, ids)),
                    ";");
        }
      }
    }
    for (size_t n = 0; n < stores.size(); ++n) {
      if (runs[n])
        out_.Line(values_.Call("store", nest_.stores[stores[n]].address, runs[n],
                               StrCat(", out", stores[n])),
                  ";");
    }
  }

  // A store rounds floats by itself, two elements to an instruction.
  std::string Stored(const Store& store, absl::Span<const ValueId> in_scope) const {
    const Instruction& value = nest_.instructions[store.value];
    const bool rounds = value.kind == Kind::kCompute && value.op == ir::ScalarOp::kCast &&
                        IsFloat(value.dtype) && SizeOf(value.dtype) < 4 &&
                        nest_.instructions[value.operands[0]].dtype == DType::kF32;
    return Ref(rounds && absl::c_linear_search(in_scope, store.value) ? value.operands[0]
                                                                      : store.value);
  }

  void Define(ValueId id) {
    const Value& value = values_[id];
    const bool declared =
        values_.ByUnroll(id) || (value.by_lane && value.outlives_lanes && !value.run);
    if (declared) {
      out_.Line(value.run ? StrCat(Name(id), "[u]") : Ref(id), " = ", EarlierLoad(id),
                Expression(id), ";");
    } else {
      const bool changes = nest_.instructions[id].kind == Kind::kScan;
      out_.Line(changes ? "" : "const ", value.run ? "auto" : TypeOf(id), " ", Name(id), " = ",
                Expression(id), ";");
    }
  }

  // The compiler does not merge guarded loads, so a bias would be fetched again for every row of an
  // epilogue. Gives the start of a conditional that takes it from an earlier vector, or nothing.
  std::string EarlierLoad(ValueId id) const {
    if (!values_.ByUnroll(id) || !IsDirectLoad(id) || (values_[id].by_lane && !values_[id].run)) {
      return "";
    }
    const planner::Address& address = nest_.instructions[id].address;
    if (address.guards.empty()) return "";
    planner::Coordinates at = planner::VariablesOf(nest_.extents);
    const planner::IndexExpr u = at[kUnroll];
    for (int64_t period = 1; period < phase_.extent(kUnroll); period *= 2) {
      at[kUnroll] = u % period;
      const auto repeats = [&](const planner::IndexExpr& expr) {
        return expr.Substitute(at) == expr;
      };
      if (repeats(address.offset) && absl::c_all_of(address.guards, repeats)) {
        return StrCat("u >= ", period, " ? ", Name(id), "[u % ", period, "] : ");
      }
    }
    return "";
  }

  std::string Expression(ValueId id) {
    const Instruction& instruction = nest_.instructions[id];

    switch (instruction.kind) {
      case Kind::kIndex:
        return values_.Spell(instruction.index);
      case Kind::kLoad:
        return values_.Call("load", instruction.address, values_[id].run);
      case Kind::kPhilox:
        return StrCat(values_[id].by_lane && SharesPhiloxBlock(instruction)
                          ? StrCat("bits", id)
                          : PhiloxCall(instruction),
                      "[", values_.Spell(instruction.index % kPhiloxBlock), "]");
      case Kind::kScan:
        return phase_.in_row == 1 ? Ref(instruction.operands[0])
                                  : StrCat(values_.SpellGuard(phase_.in_row), " ? ",
                                           Ref(instruction.operands[0]), " : 0");
      default:
        std::vector<std::string> operands;
        for (const ValueId operand : instruction.operands) operands.push_back(Ref(operand));
        return SpellCompute(instruction.op, instruction.dtype,
                            nest_.instructions[instruction.operands.back()].dtype, operands);
    }
  }

  bool SharesPhiloxBlock(const Instruction& instruction) const {
    return instruction.kind == Kind::kPhilox && !values_.ByLane(instruction.index / kPhiloxBlock) &&
           !values_[instruction.operands[0]].by_lane && !values_[instruction.operands[1]].by_lane;
  }

  std::string PhiloxCall(const Instruction& philox) const {
    return StrCat("philox(", Ref(philox.operands[0]), ", ", Ref(philox.operands[1]), ", ",
                  philox.stream, ", ", values_.Spell(philox.index / kPhiloxBlock), ")");
  }

  void DeclareAccumulator(ValueId id, const std::string& name, bool by_lane) {
    const std::vector<std::string> identities(by_lane ? lanes_ : 1, Identity(id));
    out_.Line(TypeOf(id), " ", name, by_lane ? "[] = {" : " = ", absl::StrJoin(identities, ", "),
              by_lane ? "};" : ";");
  }

  void EmitAccumulate(ValueId id) {
    const Instruction& reduce = nest_.instructions[id];
    out_.Line(
        phase_.in_row == 1 ? "" : StrCat("if (", values_.SpellGuard(phase_.in_row), ") "), Ref(id),
        " = ",
        SpellCompute(reduce.op, reduce.dtype, reduce.dtype, {Ref(id), Ref(reduce.operands[0])}),
        ";");
  }

  void EmitCombine(ValueId id) {
    const Instruction& reduce = nest_.instructions[id];
    const std::string fold = StrCat("op::", ir::InfoOf(reduce.op).name, "<", TypeOf(id), ">");
    const int64_t x = phase_.extent(kX);
    const int64_t y = phase_.extent(kY);
    if (across_) {
      if (y == 1) return;
      scratch_bytes_ = std::max(scratch_bytes_, x * y * lanes_ * SizeOf(reduce.dtype));
      out_.Line("reduce_across<", x, ", ", y, ", ", lanes_, ">(", lanes_ > 1 ? "" : "&", Name(id),
                ", ", fold, ", scratch);");
      return;
    }
    if (phase_.extent(kRank) > 1 && combines_ == 0) out_.Line("await_cluster();");
    // Taking turns between two areas saves a barrier after each reduction.
    out_.Line(Name(id), " = reduce_along<", x, ", ", phase_.extent(kRank), ">(", Name(id), ", ",
              fold, ", ", Identity(id), ", ", WarpScratch(combines_++ % 2), ");");
  }

  void EmitScan(ValueId id) {
    if (across_) {
      const auto lanes = Loop(kLane);
      const std::string carry = StrCat(Carry(id), lanes_ > 1 ? "[l]" : "");
      out_.Line(Ref(id), " = ", carry, " = op::add(", carry, ", ", Ref(id), ");");
    } else {
      out_.Line("scan_along<", phase_.extent(kX), ", ", lanes_, ">(", lanes_ > 1 ? "" : "&",
                Name(id), values_.ByUnroll(id) ? "[u]" : "", ", ", Carry(id), ", ", WarpScratch(2),
                ");");
    }
  }

  // One of several areas with a word for each warp of the cluster.
  std::string WarpScratch(int area) {
    const int64_t bytes = phase_.extent(kX) / 32 * phase_.extent(kY) * phase_.extent(kRank) * 8;
    if (phase_.extent(kX) * phase_.extent(kRank) > 32)
      scratch_bytes_ = std::max(scratch_bytes_, (area + 1) * bytes);
    return StrCat("scratch + ", area * bytes);
  }

  SourceWriter::Block Loop(ThreadVariable variable) {
    if (phase_.extent(variable) == 1) return {};
    const std::string_view name = NameOf(variable);
    const bool unrolls = variable >= kUnroll || (variable == kStep && phase_.unrolls_steps);
    out_.Line(unrolls ? "#pragma unroll" : "#pragma unroll 1");
    return out_.Open("for (Index ", name, " = 0; ", name, " < ", phase_.extent(variable), "; ++",
                     name, ")");
  }

  void Declare(ValueId id) {
    const Value& value = values_[id];
    const std::string vectors =
        values_.ByUnroll(id) ? StrCat("[", phase_.extent(kUnroll), "]") : "";
    if (value.run) {
      out_.Line("Vector<", MemoryTypeOf(nest_.instructions[id].dtype), ", ", lanes_, ", ",
                value.run->width, "> ", Name(id), vectors, ";");
    } else {
      out_.Line(TypeOf(id), " ", Name(id), vectors, value.by_lane ? StrCat("[", lanes_, "]") : "",
                ";");
    }
  }

  std::string Identity(ValueId id) const {
    const Instruction& fold = nest_.instructions[id];
    return SpellLiteral(fold.dtype, ir::IdentityOf(fold.op, fold.dtype));
  }

  std::string_view TypeOf(ValueId id) const { return RegisterTypeOf(nest_.instructions[id].dtype); }
  static std::string Name(ValueId id) { return PhaseValues::Name(id); }
  std::string Ref(ValueId id) const { return values_.Ref(id); }
  std::string Carry(ValueId id) const { return StrCat("carry", id, "_", passes_); }

  const Phase& phase_;
  const planner::LoopNest& nest_;

  SourceWriter& out_;
  const int lanes_;
  const bool across_;  // The lanes are different rows.

  PhaseValues values_;
  int passes_ = 0;
  int combines_ = 0;
  int64_t scratch_bytes_ = 0;
};

}  // namespace

int64_t EmitPhase(const Phase& phase, PhaseContext& context, SourceWriter& out) {
  return PhaseEmitter(phase, context, out).Emit();
}

}  // namespace fusegraph::cuda
