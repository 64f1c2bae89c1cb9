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
// with the inner loops unrolled. A value is a plain local unless something outside its loops needs
// it; then it is an array, which unrolling turns into registers.

#include "fusegraph/backend/cuda/phase_emitter.h"

#include <algorithm>
#include <iterator>
#include <optional>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "fusegraph/backend/cuda/spelling.h"
#include "fusegraph/graph/element.h"

namespace fusegraph::cuda {
namespace {

using absl::StrCat;
using planner::Address;
using planner::IndexExpr;
using planner::Instruction;
using planner::Pass;
using planner::Store;
using planner::ValueId;
using Kind = Instruction::Kind;

constexpr int kVectorBytes = 16;
constexpr int kPhiloxBlock = 8;

// Lanes that are consecutive in memory, and are moved `width` at a time.
struct Run {
  IndexExpr first;
  int width;
  bool ragged;           // The guards may hold for some lanes only.
  bool shifted = false;  // Not aligned, but cut out of two vectors that are.
};

class PhaseEmitter {
 public:
  PhaseEmitter(const Phase& phase, PhaseContext& context, SourceWriter& out)
      : phase_(phase),
        nest_(phase.nest),
        context_(context),
        out_(out),
        lanes_(static_cast<int>(phase.extent(kLane))),
        across_(nest_.traversal == planner::Traversal::kColumn),
        values_(nest_.instructions.size()) {
    for (ValueId id = 0; id < std::ssize(values_); ++id) Classify(id);
  }

  int64_t Emit() && {
    const int64_t threads_x = phase_.extent(kX);
    if (phase_.extent(kY) == 1) {
      out_.Line("const Index x = threadIdx.x;");
    } else {
      out_.Line("const Index x = threadIdx.x % ", threads_x, ", y = threadIdx.x / ", threads_x,
                ";");
    }
    if (phase_.extent(kRank) > 1) out_.Line("announce_to_cluster();");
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
  struct Value {
    bool by_lane = false;          // Differs between the lanes of a vector.
    bool outlives_lanes = false;   // Is needed outside its loop over lanes,
    bool outlives_unroll = false;  // or outside its loop over vectors.
    std::optional<Run> run;        // For a load.
  };

  bool ByLane(const IndexExpr& expr) const {
    return (expr.variables() & planner::Only(kLane)) != 0 || UsesLaneValue(expr);
  }

  bool UsesLaneValue(const IndexExpr& expr) const {
    bool uses = false;
    expr.ForEachAtom([&](const planner::IndexAtom& atom) {
      uses |= atom.kind == planner::IndexAtom::Kind::kValue && values_[atom.parameter].by_lane;
    });
    return uses;
  }

  bool GuardedByLane(const Address& address) const {
    return absl::c_any_of(address.guards, [&](const IndexExpr& guard) { return ByLane(guard); });
  }

  bool ByLane(const Address& address) const {
    return ByLane(address.offset) || GuardedByLane(address);
  }

  // `cached` is for a load of what many threads read.
  std::optional<Run> RunOf(const Address& address, DType dtype, bool cached = false) {
    const std::optional<IndexExpr> first = FirstOfRun(address.offset, lanes_);
    if (!first || UsesLaneValue(*first)) return std::nullopt;
    // A range test of something that moves evenly with the lane holds for one run of lanes.
    for (const IndexExpr& guard : address.guards) {
      if (!ByLane(guard)) continue;
      if (UsesLaneValue(guard) || !guard.terms()[0].atom->operand.StrideOf(kLane))
        return std::nullopt;
    }
    int width = std::min(lanes_, kVectorBytes / SizeOf(dtype));
    while (!first->IsMultipleOf(width)) width /= 2;
    // Narrow loads at a vector's stride take several trips through the L1 cache each.
    if (cached && width * SizeOf(dtype) <= 4 && lanes_ * SizeOf(dtype) == kVectorBytes &&
        !IsTile(address.buffer) && context_.ElementsOf(address.buffer) >= int64_t{32} * lanes_ &&
        context_.ChooseWidth(address.buffer, lanes_) == lanes_) {
      return Run{*first, lanes_, /*ragged=*/true, /*shifted=*/true};
    }
    if (width > 1) width = context_.ChooseWidth(address.buffer, width);
    const bool ragged = GuardedByLane(address);
    return width == 1 && ragged ? std::nullopt : std::optional(Run{*first, width, ragged});
  }

  void Classify(ValueId id) {
    const Instruction& instruction = nest_.instructions[id];
    Value& value = values_[id];
    value.by_lane = ByLane(instruction.index) || ByLane(instruction.address);
    for (const ValueId operand : instruction.operands) value.by_lane |= values_[operand].by_lane;
    if (instruction.kind == Kind::kReduce) value.by_lane = across_ && lanes_ > 1;
    if (instruction.kind == Kind::kScan) value.by_lane = lanes_ > 1;
    if (instruction.kind == Kind::kLoad) {
      value.run = RunOf(instruction.address, instruction.dtype, !phase_.streams[id]);
    }
    // A scan breaks the loop over lanes in two.
    value.outlives_lanes = has_scan_ || instruction.kind == Kind::kReduce || value.run;
  }

  // What each pass computes. A row that fits in registers computes each value once, and keeps it.
  std::vector<std::vector<ValueId>> FreshBodies() {
    std::vector<std::vector<ValueId>> bodies;
    std::vector<bool> kept(values_.size());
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
    if (phase_.extent(kStep) * phase_.extent(kUnroll) > 1 || body.empty()) return;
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
        if (ByUnroll(id)) Declare(id);
      }
      if (!early.empty()) {
        const auto vectors = Loop(kUnroll);
        EmitBody(early, {}, {});
      }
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
    return phase_.streams[id] && phase_.extent(kUnroll) > 1 && IsDirectLoad(id);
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
      if (value.outlives_lanes && !ByUnroll(id)) Declare(id);
      per_lane.push_back(id);
    }

    std::vector<std::optional<Run>> runs;
    bool loops = !per_lane.empty() || !reductions.empty();
    for (const int i : stores) {
      const DType dtype = nest_.instructions[nest_.stores[i].value].dtype;
      runs.push_back(RunOf(nest_.stores[i].address, dtype));
      if (runs.back()) out_.Line(RegisterTypeOf(dtype), " out", i, "[", lanes_, "];");
      loops |= ByLane(nest_.stores[i].address);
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
          out_.Line("store(", At(store.address, store.address.offset), ", ", Stored(store, ids),
                    Guards(store.address), ");");
        }
      }
    }
    for (size_t n = 0; n < stores.size(); ++n) {
      if (runs[n])
        out_.Line(
            RunCall("store", nest_.stores[stores[n]].address, *runs[n], StrCat(", out", stores[n])),
            ";");
    }
  }

  // A store rounds to 16 bits by itself, two elements to an instruction.
  std::string Stored(const Store& store, absl::Span<const ValueId> in_scope) const {
    const Instruction& value = nest_.instructions[store.value];
    const bool rounds = value.kind == Kind::kCompute && value.op == ir::ScalarOp::kCast &&
                        ir::IsHalf(value.dtype) &&
                        nest_.instructions[value.operands[0]].dtype == DType::kF32;
    return Ref(rounds && absl::c_linear_search(in_scope, store.value) ? value.operands[0]
                                                                      : store.value);
  }

  void Define(ValueId id) {
    const Value& value = values_[id];
    const bool declared = ByUnroll(id) || (value.by_lane && value.outlives_lanes && !value.run);
    if (declared) {
      out_.Line(value.run ? StrCat(Name(id), "[u]") : Ref(id), " = ", Expression(id), ";");
    } else {
      const bool changes = nest_.instructions[id].kind == Kind::kScan;
      out_.Line(changes ? "" : "const ", value.run ? "auto" : TypeOf(id), " ", Name(id), " = ",
                Expression(id), ";");
    }
  }

  std::string Expression(ValueId id) {
    const Instruction& instruction = nest_.instructions[id];
    const Address& address = instruction.address;
    switch (instruction.kind) {
      case Kind::kIndex:
        return Spell(instruction.index);
      case Kind::kLoad:
        return values_[id].run ? RunCall("load", address, *values_[id].run, "")
                               : StrCat("load(", At(address, address.offset), Guards(address), ")");
      case Kind::kPhilox:
        return StrCat(values_[id].by_lane && SharesPhiloxBlock(instruction)
                          ? StrCat("bits", id)
                          : PhiloxCall(instruction),
                      "[", Spell(instruction.index % kPhiloxBlock), "]");
      case Kind::kScan:
        return phase_.in_row == 1
                   ? Ref(instruction.operands[0])
                   : StrCat(SpellGuard(phase_.in_row), " ? ", Ref(instruction.operands[0]), " : 0");
      default:
        std::vector<std::string> operands;
        for (const ValueId operand : instruction.operands) operands.push_back(Ref(operand));
        return SpellCompute(instruction.op, instruction.dtype,
                            nest_.instructions[instruction.operands.back()].dtype, operands);
    }
  }

  bool SharesPhiloxBlock(const Instruction& instruction) const {
    return instruction.kind == Kind::kPhilox && !ByLane(instruction.index / kPhiloxBlock) &&
           !values_[instruction.operands[0]].by_lane && !values_[instruction.operands[1]].by_lane;
  }

  std::string PhiloxCall(const Instruction& philox) const {
    return StrCat("philox(", Ref(philox.operands[0]), ", ", Ref(philox.operands[1]), ", ",
                  philox.stream, ", ", Spell(philox.index / kPhiloxBlock), ")");
  }

  void DeclareAccumulator(ValueId id, const std::string& name, bool by_lane) {
    const std::vector<std::string> identities(by_lane ? lanes_ : 1, Identity(id));
    out_.Line(TypeOf(id), " ", name, by_lane ? "[] = {" : " = ", absl::StrJoin(identities, ", "),
              by_lane ? "};" : ";");
  }

  void EmitAccumulate(ValueId id) {
    const Instruction& reduce = nest_.instructions[id];
    out_.Line(
        phase_.in_row == 1 ? "" : StrCat("if (", SpellGuard(phase_.in_row), ") "), Ref(id), " = ",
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
                Name(id), ByUnroll(id) ? "[u]" : "", ", ", Carry(id), ", ", WarpScratch(2), ");");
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
    out_.Line(variable >= kUnroll ? "#pragma unroll" : "#pragma unroll 1");
    return out_.Open("for (Index ", name, " = 0; ", name, " < ", phase_.extent(variable), "; ++",
                     name, ")");
  }

  void Declare(ValueId id) {
    const Value& value = values_[id];
    const std::string vectors = ByUnroll(id) ? StrCat("[", phase_.extent(kUnroll), "]") : "";
    if (value.run) {
      out_.Line("Vector<", MemoryTypeOf(nest_.instructions[id].dtype), ", ", lanes_, ", ",
                value.run->width, "> ", Name(id), vectors, ";");
    } else {
      out_.Line(TypeOf(id), " ", Name(id), vectors, value.by_lane ? StrCat("[", lanes_, "]") : "",
                ";");
    }
  }

  std::string RunCall(std::string_view verb, const Address& address, const Run& run,
                      std::string_view values) {
    std::string guards = Guards(address);
    if (run.ragged)
      guards =
          StrCat(", [&](Index l) { return ", guards.empty() ? "true" : guards.substr(2), "; }");
    if (run.shifted) {
      const IndexExpr room =
          Within(run.first, context_.ElementsOf(address.buffer) - 2 * lanes_ + 1);
      return StrCat("load_shifted_lanes<", lanes_, ">(", context_.PointerTo(address.buffer), ", ",
                    Spell(run.first), ", ", SpellGuard(room), guards, ")");
    }
    return StrCat(verb, run.ragged ? "_some" : "", "_lanes<", lanes_, ", ", run.width, ">(",
                  At(address, run.first), values, guards, ")");
  }

  std::string At(const Address& address, const IndexExpr& offset) {
    return StrCat(context_.PointerTo(address.buffer), " + (", Spell(offset), ")");
  }

  // A last argument, if there is a guard.
  std::string Guards(const Address& address) const {
    std::string text;
    for (const IndexExpr& guard : address.guards)
      absl::StrAppend(&text, text.empty() ? ", " : " && ", SpellGuard(guard));
    return text;
  }

  // Often only a thread's first and last vectors can fail a guard. Saying so lets the compiler drop
  // the test from the others.
  std::string SpellGuard(const IndexExpr& guard) const {
    if ((guard.variables() & planner::Only(kUnroll)) == 0) return Spell(guard);
    planner::Coordinates at;
    for (int i = 0; i < kNumThreadVariables; ++i)
      at.push_back(IndexExpr::Variable(i, nest_.extents[i]));
    const auto holds_at = [&](int64_t u) {
      at[kUnroll] = u;
      return u < phase_.extent(kUnroll) && guard.Substitute(at) == 1;
    };
    const int64_t first = holds_at(0) ? 0 : 1;
    int64_t end = first;
    while (holds_at(end)) ++end;
    if (end == first) return Spell(guard);
    return StrCat("(u >= ", first, " && u < ", end, " || ", Spell(guard), ")");
  }

  std::string Ref(ValueId id) const {
    const Instruction& instruction = nest_.instructions[id];
    if (instruction.kind == Kind::kLiteral)
      return SpellLiteral(instruction.dtype, instruction.literal);
    return StrCat(Name(id), ByUnroll(id) ? "[u]" : "",
                  values_[id].by_lane && values_[id].outlives_lanes ? "[l]" : "");
  }

  std::string Spell(const IndexExpr& expr) const {
    return SpellIndex(expr, [&](ValueId id) { return Ref(id); });
  }

  std::string Identity(ValueId id) const {
    const Instruction& fold = nest_.instructions[id];
    return SpellLiteral(fold.dtype, ir::IdentityOf(fold.op, fold.dtype));
  }

  bool ByUnroll(ValueId id) const {
    return values_[id].outlives_unroll && phase_.extent(kUnroll) > 1;
  }
  std::string_view TypeOf(ValueId id) const { return RegisterTypeOf(nest_.instructions[id].dtype); }
  static std::string Name(ValueId id) { return StrCat("v", id); }
  std::string Carry(ValueId id) const { return StrCat("carry", id, "_", passes_); }

  const Phase& phase_;
  const planner::LoopNest& nest_;
  PhaseContext& context_;
  SourceWriter& out_;
  const int lanes_;
  const bool across_;  // The lanes are different rows.
  const bool has_scan_ = nest_.Count(Kind::kScan) > 0;
  std::vector<Value> values_;
  int passes_ = 0;
  int combines_ = 0;
  int64_t scratch_bytes_ = 0;
};

}  // namespace

int64_t EmitPhase(const Phase& phase, PhaseContext& context, SourceWriter& out) {
  return PhaseEmitter(phase, context, out).Emit();
}

}  // namespace fusegraph::cuda
