#include "fusegraph/backend/cpu/tile/addressing.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "absl/algorithm/container.h"
#include "fusegraph/backend/cpu/simd/philox.h"

namespace fusegraph::cpu {
namespace {

using ir::ScalarOp;
using planner::Address;
using planner::IndexAtom;
using planner::IndexExpr;
using AtomKind = IndexAtom::Kind;

constexpr DType kIndexType = DType::kI64;

// Finding a patch takes about as long as computing this many elements' offsets one by one.
constexpr int kElementsPerPatch = 6;

constexpr int kPhiloxTurns = 3;
constexpr int kLeastPhiloxRun = 16;

// Less than this is likely to be in the L2 cache already.
constexpr int64_t kLeastStreamBytes = 1 << 19;

// Adds `term`, if it is a variable's, to the affine part of `sum`.
bool AddVariable(const IndexExpr::Term& term, TileExpr& sum) {
  if (term.atom->kind != AtomKind::kVariable) return false;
  const int64_t id = term.atom->parameter;
  (id == kVariableX   ? sum.slopes.x
   : id == kVariableY ? sum.slopes.y
                      : sum.per_z) = term.coefficient;
  return true;
}

}  // namespace

Register Addressing::Index(const IndexExpr& index, DType dtype) {
  std::optional<Patchwise> patches = InPatches({.offset = index});
  if (!patches) return emit_.Cast(Lanes(index), kIndexType, dtype);
  const DType lane = LaneOf(dtype);
  const Register ramp = emit_.Emit(Operation::Ramp{std::move(patches->index)}, SizeOf(lane),
                                   patches->shape, patches->stage, patches->in);
  return index.range().min >= 0 && index.range().max <= 1 ? ramp : emit_.Cast(ramp, lane, dtype);
}

Register Addressing::Load(const Address& address, DType dtype) {
  const int size = SizeOf(dtype);
  if (const std::optional<Register> starts = GatheredRows(address)) {
    return emit_.Unpack(emit_.Emit(Operation::GatherRows{address.buffer}, size, kX | kY,
                                   emit_.StageOf(kX), {*starts}),
                        dtype);
  }
  if (std::optional<Patchwise> patches = InPatches(address)) {
    Operation::Load load = {
        {address.buffer, size, std::move(patches->index), Streams(address, dtype)}};
    return emit_.Unpack(
        emit_.Emit(std::move(load), size, patches->shape, patches->stage, patches->in), dtype);
  }
  const Registers in = PerElement(address, kUniform);
  return emit_.Unpack(emit_.Emit(Operation::Gather{address.buffer}, size, emit_.info(in[0]).shape,
                                 Stage::kOnce, in),
                      dtype);
}

void Addressing::Store(const Address& address, Register value, DType dtype, Shape shape,
                       Stage stage) {
  Operation store = {.shape = shape};
  if (std::optional<Patchwise> patches = InPatches(address)) {
    store.in = patches->in;
    store.action = Operation::Store{
        {address.buffer, SizeOf(dtype), std::move(patches->index), Streams(address, dtype)}};
  } else {
    store.in = PerElement(address, shape);
    store.action = Operation::Scatter{address.buffer};
  }
  store.in.insert(store.in.begin(), emit_.Expand(emit_.Pack(value, dtype), shape));
  emit_.Append(std::move(store), SizeOf(dtype), stage);
}

Register Addressing::Philox(const IndexExpr& position, int stream, Register seed, Register step) {
  const bool in_runs =
      position.StrideOf(kVariableX) == 1 ||
      (position.StrideOf(kVariableY) == 1 && emit_.tiling().height >= kLeastPhiloxRun);
  if (in_runs && (emit_.info(seed).shape | emit_.info(step).shape) == kUniform) {
    if (std::optional<Patchwise> patches = InPatches({.offset = position})) {
      patches->in.insert(patches->in.begin(), {seed, step});
      return emit_.Emit(Operation::Philox{stream, std::move(patches->index)}, sizeof(int32_t),
                        patches->shape, patches->stage, patches->in, kPhiloxTurns);
    }
  }
  return emit_.Map(FindPhiloxAt(), sizeof(int32_t),
                   {seed, step, emit_.Literal(stream, kIndexType), Lanes(position)});
}

bool Addressing::Streams(const Address& address, DType dtype) {
  const planner::Range range = address.offset.range();
  if (range.max - range.min < kLeastStreamBytes / SizeOf(dtype) || address.offset.has_values())
    return false;
  // Neighbours, such as a stencil's, share their cache lines.
  const int64_t constant = address.offset.constant();
  std::vector<int64_t>& seen = streams_[{address.buffer, address.offset - constant}];
  if (absl::c_any_of(
          seen, [&](int64_t other) { return std::abs(other - constant) < emit_.tiling().width; }))
    return false;
  seen.push_back(constant);
  return true;
}

std::optional<Register> Addressing::GatheredRows(const Address& address) {
  if (!address.guards.empty() || address.offset.StrideOf(kVariableX) != 1) return std::nullopt;
  Shape shape = kUniform;
  address.offset.ForEachAtom([&](const IndexAtom& atom) {
    if (atom.kind == AtomKind::kValue) shape |= emit_.info(values_[atom.parameter]).shape;
  });
  if (shape != kY || emit_.tiling().width == 1) return std::nullopt;
  return Lanes(address.offset - IndexExpr::Variable(kVariableX, emit_.tiling().extent_x));
}

std::optional<Addressing::Patchwise> Addressing::InPatches(const Address& address) {
  Registers values;
  TileExpr offset = Translate(address.offset, values);
  std::vector<TileExpr> guards;
  planner::VariableSet jumps = 0;  // The axes along which the address is not simply affine.
  for (const IndexExpr& guard : address.guards) {
    guards.push_back(Translate(guard, values));
    jumps |= guard.variables();
  }
  for (const IndexExpr::Term& term : address.offset.terms()) {
    if (term.atom->kind != AtomKind::kVariable) jumps |= term.atom->variables;
  }
  const planner::VariableSet axes = jumps | address.offset.variables();
  Shape shape = emit_.ShapeOf(axes);
  for (const Register value : values) {
    if (emit_.info(value).shape & kX) return std::nullopt;
    shape |= emit_.info(value).shape;
  }

  TileIndex index(std::move(offset), std::move(guards));
  const Tile tile = emit_.tiling().first_tile().Of(shape);  // It stands for all.
  int pieces = 0;
  index.ForEachPiece(tile, nullptr, [&](const Piece&) { ++pieces; });
  if ((pieces - 1) * kElementsPerPatch > tile.size()) return std::nullopt;
  if (values.empty() && emit_.StageOf(jumps) == Stage::kOnce) index.FixPieces(tile);
  return Patchwise{std::move(index), shape, emit_.StageOf(axes), std::move(values)};
}

TileExpr Addressing::Translate(const IndexExpr& expr, Registers& values) {
  TileExpr sum = {expr.constant()};
  for (const IndexExpr::Term& term : expr.terms()) {
    if (AddVariable(term, sum)) continue;
    const IndexAtom& atom = *term.atom;
    if (atom.kind == AtomKind::kValue) {
      const Register value = Lanes(atom);
      values.push_back(value);
      sum.terms.push_back(
          {atom.kind, term.coefficient, value, emit_.info(value).shape != kUniform});
    } else {
      sum.terms.push_back(
          {atom.kind, term.coefficient, atom.parameter, false, Translate(atom.operand, values)});
    }
  }
  return sum;
}

Addressing::Registers Addressing::PerElement(const Address& address, Shape shape) {
  Registers in = {Lanes(address.offset)};
  for (const IndexExpr& guard : address.guards) {
    const Register holds = Apply(ScalarOp::kEqual, Lanes(guard), 1);
    if (in.size() == 1) {
      in.push_back(holds);
    } else {
      in[1] = emit_.Compute(ScalarOp::kAnd, DType::kBool, {in[1], holds});
    }
  }
  for (const Register r : in) shape |= emit_.info(r).shape;
  for (Register& r : in) r = emit_.Expand(r, shape);
  return in;
}

Register Addressing::Lanes(const IndexExpr& expr) {
  Register sum = kNoRegister;
  const auto add = [&](Register term) {
    sum = sum == kNoRegister ? term : emit_.Compute(ScalarOp::kAdd, kIndexType, {sum, term});
  };
  TileExpr affine = {expr.constant()};
  planner::VariableSet axes = 0;
  for (const IndexExpr::Term& term : expr.terms()) {
    if (AddVariable(term, affine)) {
      axes |= term.atom->variables;
    } else {
      const Register atom = Lanes(*term.atom);
      add(term.coefficient == 1 ? atom : Apply(ScalarOp::kMul, atom, term.coefficient));
    }
  }
  if (axes != 0) {
    Operation::Ramp ramp = {TileIndex(std::move(affine))};
    ramp.index.FixPieces(emit_.tiling().first_tile().Of(emit_.ShapeOf(axes)));
    add(emit_.Emit(std::move(ramp), SizeOf(kIndexType), emit_.ShapeOf(axes), emit_.StageOf(axes)));
  } else if (sum == kNoRegister || expr.constant() != 0) {
    add(emit_.Literal(expr.constant(), kIndexType));
  }
  return sum;
}

Register Addressing::Lanes(const IndexAtom& atom) {
  const int64_t parameter = atom.parameter;
  if (atom.kind == AtomKind::kValue) {
    return emit_.Cast(values_[parameter], nest_.instructions[parameter].dtype, kIndexType);
  }
  const Register operand = Lanes(atom.operand);
  if (atom.kind == AtomKind::kWithin) {
    const Register negative = Apply(ScalarOp::kLess, operand, 0);
    const Register below = Apply(ScalarOp::kLess, operand, parameter);
    return emit_.Cast(emit_.Compute(ScalarOp::kXor, DType::kBool, {negative, below}), DType::kBool,
                      kIndexType);
  }
  const bool divides = atom.kind == AtomKind::kDiv;
  if (const auto bits = static_cast<uint64_t>(parameter); std::has_single_bit(bits)) {
    return divides ? Apply(ScalarOp::kShiftRight, operand, std::countr_zero(bits))
                   : Apply(ScalarOp::kAnd, operand, parameter - 1);
  }
  return Apply(divides ? ScalarOp::kDiv : ScalarOp::kRem, operand, parameter);
}

Register Addressing::Apply(ScalarOp op, Register left, int64_t right) {
  return emit_.Compute(op, kIndexType, {left, emit_.Literal(right, kIndexType)});
}

}  // namespace fusegraph::cpu
