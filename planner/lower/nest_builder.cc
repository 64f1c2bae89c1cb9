#include "fusegraph/planner/lower/nest_builder.h"

#include <algorithm>
#include <cstdlib>
#include <limits>

#include "absl/algorithm/container.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/planner/index/views.h"

namespace fusegraph::planner {
namespace {

using ir::Node;
using ir::ScalarOp;
using Kind = Instruction::Kind;

// Atoms in one coordinate. Past this, storing the tensor beats addressing it.
constexpr int64_t kMaxIndexSize = 128;

// Of recursion. A level takes up to a few kilobytes of the caller's stack.
constexpr int kMaxDepth = 48;

// Leaves room for a sum over all axes, and for a back end's tiles to overhang.
constexpr int64_t kMaxStrayTerm = int64_t{1} << 54;

// `at`, safe to multiply by `weights`. What lies at a stray coordinate is never used, so one that
// strays too far can wrap round instead.
Coordinates WrappedIfHuge(Coordinates at, const Dims& dims, const Dims& weights) {
  for (size_t axis = 0; axis < at.size(); ++axis) {
    const Range range = at[axis].range();
    const int64_t weight = std::max<int64_t>(std::abs(weights[axis]), 1);
    if (std::max(-range.min, range.max) > kMaxStrayTerm / weight) at[axis] = at[axis] % dims[axis];
  }
  return at;
}

// What a view or a draw multiplies its coordinates by.
Dims WeightsOf(const Node& node) {
  const auto* view = node.As<ir::View>();
  if (view == nullptr) return RowMajorStrides(node.dims);
  Dims steps(view->axes.size());
  std::ranges::transform(view->axes, steps.begin(), &ir::View::Axis::step);
  return steps;
}

}  // namespace

NestBuilder::NestBuilder(const Dataflow& flow, absl::Span<const NodeId> members,
                         const Domain& domain, int& budget)
    : flow_(flow),
      members_(members),
      domain_(domain),
      budget_(budget),
      nest_{.extents = domain.extents(), .num_parallel = domain.num_parallel()} {}

void NestBuilder::AddStore(NodeId anchor, const Placement& placement) {
  const Node& node = flow_.nodes[anchor];
  if (node.Is<ir::BoundsCheck>()) return AddCheck(anchor, placement);
  const bool patch_only = flow_.facts[anchor].storage.patch_only;
  Position position{placement.at};
  const ValueId value = Evaluate(patch_only ? node.operands[1] : anchor, Intern(position));
  if (patch_only) {
    const Coordinates starts = PatchStarts(node, position);
    for (size_t axis = 0; axis < starts.size(); ++axis) {
      position.at[axis] = position.at[axis] + starts[axis];
    }
    position.may_stray = true;
  }
  nest_.stores.push_back({AddressOf(anchor, position), value, placement.per_row});
}

// Each index that is out of range is stored, all in one place: whichever comes last will do.
void NestBuilder::AddCheck(NodeId check, const Placement& placement) {
  const Node& node = flow_.nodes[check];
  const ir::BoundsCheck& bounds = *node.As<ir::BoundsCheck>();
  const ValueId given = Evaluate(node.operands[0], Intern({placement.at}));
  const DType dtype = ir::Widened(node.dtype);
  const ValueId index = EmitCompute(ScalarOp::kCast, dtype, {given});
  const auto at_most = [&](ValueId a, ValueId b) {
    return EmitCompute(ScalarOp::kLessEqual, DType::kBool, {a, b});
  };
  // As reals, the bounds saturate in a dtype that is too narrow for them.
  const ValueId above = at_most(EmitLiteral(dtype, ir::Real(bounds.min)), index);
  const ValueId below = at_most(index, EmitLiteral(dtype, ir::Real(bounds.max)));
  const ValueId admitted = EmitCompute(ScalarOp::kCast, DType::kI32,
                                       {EmitCompute(ScalarOp::kAnd, DType::kBool, {above, below})});
  const Address slot{.buffer = flow_.facts[check].storage.buffer,
                     .guards = {Within(IndexExpr::Value(admitted, {0, 1}), 1)}};
  nest_.stores.push_back({slot, EmitCompute(ScalarOp::kCast, DType::kI64, {index}),
                          placement.per_row, /*reports_error=*/true});
}

absl::StatusOr<LoopNest> NestBuilder::Finish() && {
  if (!refusal_.ok()) return refusal_;
  nest_.RemoveDeadInstructions();
  return std::move(nest_);
}

NestBuilder::PositionId NestBuilder::Intern(Position position) {
  const auto [found, is_new] = position_ids_.emplace(position, positions_.size());
  if (is_new) positions_.push_back(std::move(position));
  return found->second;
}

ValueId NestBuilder::Evaluate(NodeId id, PositionId position) {
  if (const auto found = values_.find({id, position}); found != values_.end()) return found->second;
  if (depth_ == 0) return EvaluateFromTop({id, position});
  if (depth_ == kMaxDepth && !put_off_) put_off_ = {id, position};
  return put_off_ ? EmitLiteral(flow_.nodes[id].dtype, 0) : Attempt(id, position);
}

ValueId NestBuilder::EvaluateFromTop(Request request) {
  for (std::vector<Request> waiting;;) {
    const ValueId value = Attempt(request.first, request.second);
    if (put_off_) {
      waiting.push_back(std::exchange(request, *put_off_));
      put_off_.reset();
    } else if (waiting.empty()) {
      return value;
    } else {
      request = waiting.back();
      waiting.pop_back();
    }
  }
}

ValueId NestBuilder::Attempt(NodeId id, PositionId position) {
  const Node& node = flow_.nodes[id];
  if (!refusal_.ok() || --budget_ < 0) return Refuse(node.dtype, "the kernel would be too large");
  const bool computed = !flow_.has_buffer(id) || absl::c_binary_search(members_, id);
  ++depth_;
  const ValueId value =
      computed && node.Is<ir::Map>() ? EvaluateMap(node, position) : EvaluateOther(id, position);
  --depth_;
  if (put_off_) {
    ++budget_;
  } else {
    values_[{id, position}] = value;
  }
  return value;
}

ValueId NestBuilder::EvaluateMap(const Node& node, PositionId position) {
  ValueId operands[3] = {};
  const size_t count = node.operands.size();
  for (size_t i = 0; i < count; ++i) operands[i] = Evaluate(node.operands[i], position);
  if (put_off_) return EmitLiteral(node.dtype, 0);
  return EmitCompute(node.As<ir::Map>()->op, node.dtype, {operands, count});
}

ValueId NestBuilder::EvaluateOther(NodeId id, PositionId position_id) {
  const Node& node = flow_.nodes[id];
  Position position = positions_[position_id];
  const auto too_complex = [](const IndexExpr& expr) { return expr.size() > kMaxIndexSize; };
  if (members_.size() > 1 && absl::c_any_of(position.at, too_complex)) {
    return Refuse(node.dtype, "the index arithmetic would be too complex");
  }
  if (flow_.has_buffer(id) && !absl::c_binary_search(members_, id)) {
    return Emit({.kind = Kind::kLoad, .dtype = node.dtype, .address = AddressOf(id, position)});
  }
  if (position.may_stray && node.Is<ir::View, ir::Reshape, ir::Philox>()) {
    position.at = WrappedIfHuge(std::move(position.at), node.dims, WeightsOf(node));
  }
  return std::visit(
      ir::Overloaded{
          [&](const ir::Literal& literal) { return EmitLiteral(node.dtype, literal.value); },
          [&](const ir::Iota& iota) {
            return Emit(
                {.kind = Kind::kIndex, .dtype = node.dtype, .index = position.at[iota.axis]});
          },
          [&](const ir::Philox&) { return EvaluatePhilox(node, position); },
          [&](const ir::Concat&) { return EvaluateConcat(node, position); },
          [&](const ir::Gather&) { return EvaluateGather(node, position); },
          [&](const ir::Update&) { return EvaluateUpdate(node, position); },
          [&](const ir::Reduce&) { return EvaluateReduce(node, position); },
          [&](const ir::Scan&) { return EvaluateScan(node, position); },
          [&](const auto&) {
            if (node.is_contraction()) return EvaluateContraction(id, position);
            if (!node.is_view()) return Refuse(node.dtype, "it cannot be part of a loop nest");
            const NodeId operand = node.operands[0];
            return Evaluate(operand, Intern({ThroughView(node, flow_.nodes[operand], position.at),
                                             position.may_stray}));
          },
      },
      node.kind);
}

ValueId NestBuilder::EvaluateConcat(const Node& node, const Position& position) {
  const int axis = node.As<ir::Concat>()->axis;
  std::optional<ValueId> value;
  std::optional<ValueId> first;
  Position inside = position;
  for (const NodeId piece : node.operands) {
    const int64_t length = flow_.nodes[piece].dims[axis];
    const IndexExpr here = Within(inside.at[axis], length);
    if (here != 0) {
      inside.may_stray = position.may_stray || here != 1;
      const ValueId candidate = Evaluate(piece, Intern(inside));
      // The first piece stands wherever no other does, so padding on both sides takes one select.
      if (!first) value = first = candidate;
      if (candidate != first) value = EmitSelect(here, candidate, *value);
    }
    inside.at[axis] = inside.at[axis] - length;
  }
  return value ? *value : EmitLiteral(node.dtype, 0);
}

ValueId NestBuilder::EvaluateGather(const Node& node, const Position& position) {
  const std::vector<int>& from = node.As<ir::Gather>()->from;
  const Dims& dims = flow_.nodes[node.operands[0]].dims;
  Position source{.may_stray = position.may_stray};
  const NodeId* next_index = &node.operands[1];
  for (size_t axis = 0; axis < from.size(); ++axis) {
    source.at.push_back(
        from[axis] == ir::Gather::kIndexed
            ? EmitClampedIndex(Evaluate(*next_index++, Intern(position)), {0, dims[axis] - 1})
            : position.at[from[axis]]);
  }
  return Evaluate(node.operands[0], Intern(std::move(source)));
}

ValueId NestBuilder::EvaluateUpdate(const Node& node, const Position& position) {
  if (!node.dims.empty() && !flow_.nodes[node.operands[2]].dims.empty())
    return Refuse(node.dtype, "a scattered update can only be done in place");
  const Coordinates starts = PatchStarts(node, position);
  const Dims& patch_dims = flow_.nodes[node.operands[1]].dims;
  Position inside{position.at, /*may_stray=*/true};
  for (size_t axis = 0; axis < starts.size(); ++axis) {
    inside.at[axis] = inside.at[axis] - starts[axis];
  }
  const ValueId base = Evaluate(node.operands[0], Intern(position));
  ValueId value = Evaluate(node.operands[1], Intern(inside));
  for (size_t axis = 0; axis < starts.size(); ++axis) {
    value = EmitSelect(Within(inside.at[axis], patch_dims[axis]), value, base);
  }
  return value;
}

ValueId NestBuilder::EvaluatePhilox(const Node& node, const Position& position) {
  const ValueId seed = Evaluate(node.operands[0], Intern({{0}}));
  const ValueId step = Evaluate(node.operands[0], Intern({{1}}));
  return Emit({.kind = Kind::kPhilox,
               .dtype = node.dtype,
               .operands = {seed, step},
               .stream = node.As<ir::Philox>()->stream,
               .index = Linearize(position.at, node.dims)});
}

ValueId NestBuilder::EvaluateReduce(const Node& node, const Position& position) {
  const ir::Reduce& reduce = *node.As<ir::Reduce>();
  const Dims& dims = flow_.nodes[node.operands[0]].dims;
  if (ir::NumElements(dims) / ir::NumElements(node.dims) != domain_.columns()) {
    return Refuse(node.dtype, "the reductions have different lengths");
  }
  if (absl::c_any_of(position.at, [&](const IndexExpr& e) { return VariesAlongRow(e); })) {
    return Refuse(node.dtype, "a reduction's result is needed by other rows than its own");
  }
  const ValueId operand =
      Evaluate(node.operands[0],
               Intern({domain_.AlongRow(position.at, reduce.axes, dims), position.may_stray}));
  return Emit(
      {.kind = Kind::kReduce, .dtype = node.dtype, .op = reduce.combiner, .operands = {operand}});
}

ValueId NestBuilder::EvaluateScan(const Node& node, const Position& position) {
  const int scanned = node.As<ir::Scan>()->axis;
  for (int axis = 0; axis < std::ssize(node.dims); ++axis) {
    const bool fits = axis == scanned ? node.dims[axis] == domain_.columns() &&
                                            position.at[axis] == domain_.column()
                                      : !VariesAlongRow(position.at[axis]);
    if (!fits) return Refuse(node.dtype, "a cumulative sum is needed out of its order");
  }
  const ValueId operand = Evaluate(node.operands[0], Intern(position));
  return Emit(
      {.kind = Kind::kScan, .dtype = node.dtype, .op = ScalarOp::kAdd, .operands = {operand}});
}

// `LowerEpilogue` sees to it that each point asks only for its own sums.
ValueId NestBuilder::EvaluateContraction(NodeId id, const Position& position) {
  const Node& node = flow_.nodes[id];
  if (position.may_stray) {
    return Refuse(node.dtype, "a matmul, convolution or attention is concatenated with others");
  }
  const IndexExpr offset = Linearize(position.at, node.dims);
  const DType wide = ir::Widened(node.dtype);
  ValueId sum = Emit({.kind = Kind::kLoad, .dtype = wide, .address = {GemmKernel::kSums, offset}});
  if (node.has_bias()) {
    Position in_bias{flow_.contractions.at(id).operands[2].at};
    const IndexExpr& channel = node.Is<ir::Conv>() ? position.at[1] : position.at.back();
    for (IndexExpr& coordinate : in_bias.at) coordinate = coordinate.Substitute({channel});
    const ValueId bias = Evaluate(node.operands[2], Intern(std::move(in_bias)));
    sum = EmitCompute(ScalarOp::kAdd, wide, {sum, EmitCompute(ScalarOp::kCast, wide, {bias})});
  }
  return EmitCompute(ScalarOp::kCast, node.dtype, {sum});
}

Address NestBuilder::AddressOf(NodeId id, const Position& position) const {
  const BufferView& storage = flow_.facts[id].storage;
  const Dims& dims = flow_.nodes[id].dims;
  Address address{.buffer = storage.buffer};
  Dims strides = storage.strides;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] == 1) strides[axis] = 0;
    if (!position.may_stray) continue;
    if (IndexExpr guard = Within(position.at[axis], dims[axis]); guard != 1) {
      address.guards.push_back(std::move(guard));
    }
  }
  address.offset = position.may_stray ? Dot(WrappedIfHuge(position.at, dims, strides), strides)
                                      : Dot(position.at, strides);
  return address;
}

Coordinates NestBuilder::PatchStarts(const Node& update, const Position& position) {
  const Dims& patch_dims = flow_.nodes[update.operands[1]].dims;
  Coordinates starts;
  for (size_t axis = 0; axis < patch_dims.size(); ++axis) {
    const NodeId start = update.operands[2 + axis];
    const Position in_start = flow_.nodes[start].dims.empty()
                                  ? Position{}
                                  : Position{{position.at[0]}, position.may_stray};
    // Any start beyond this range misses the base as its ends do.
    starts.push_back(EmitClampedIndex(Evaluate(start, Intern(in_start)),
                                      {-patch_dims[axis], update.dims[axis]}));
  }
  return starts;
}

bool NestBuilder::VariesAlongRow(const IndexExpr& expr) const {
  bool varies = (expr.variables() & domain_.reduced_variables()) != 0;
  if (!expr.has_values()) return varies;
  expr.ForEachAtom([&](const IndexAtom& atom) {
    varies |= atom.kind == IndexAtom::Kind::kValue && varies_along_row_[atom.parameter];
  });
  return varies;
}

ValueId NestBuilder::Emit(Instruction instruction) {
  const auto varies = [&](const IndexExpr& expr) { return VariesAlongRow(expr); };
  varies_along_row_.push_back(
      instruction.kind != Kind::kReduce &&
      (instruction.kind == Kind::kScan || varies(instruction.index) ||
       varies(instruction.address.offset) || absl::c_any_of(instruction.address.guards, varies) ||
       absl::c_any_of(instruction.operands, [&](ValueId v) { return varies_along_row_[v]; })));
  nest_.instructions.push_back(std::move(instruction));
  return static_cast<ValueId>(nest_.instructions.size() - 1);
}

ValueId NestBuilder::EmitLiteral(DType dtype, Scalar value) {
  value = value.As(dtype);
  const auto [found, is_new] = literals_.try_emplace({dtype, value});
  if (is_new) found->second = Emit({.kind = Kind::kLiteral, .dtype = dtype, .literal = value});
  return found->second;
}

ValueId NestBuilder::EmitCompute(ScalarOp op, DType dtype, absl::Span<const ValueId> operands) {
  if (op == ScalarOp::kCast) {
    const Instruction& from = nest_.instructions[operands[0]];
    if (from.dtype == dtype) return operands[0];
    if (from.kind == Kind::kLiteral) return EmitLiteral(dtype, from.literal);
  }
  return Emit({.kind = Kind::kCompute,
               .dtype = dtype,
               .op = op,
               .operands = {operands.begin(), operands.end()}});
}

ValueId NestBuilder::EmitSelect(const IndexExpr& condition, ValueId if_true, ValueId if_false) {
  if (condition.is_constant()) return condition == 1 ? if_true : if_false;
  const ValueId predicate = Emit({.kind = Kind::kIndex, .dtype = DType::kBool, .index = condition});
  return EmitCompute(ScalarOp::kSelect, nest_.instructions[if_true].dtype,
                     {predicate, if_true, if_false});
}

IndexExpr NestBuilder::EmitClampedIndex(ValueId value, Range range) {
  if (const Instruction& known = nest_.instructions[value]; known.kind == Kind::kLiteral) {
    return std::clamp(known.literal.ToInt64(), range.min, range.max);
  }
  const bool wide = nest_.instructions[value].dtype == DType::kI64 ||
                    std::max(-range.min, range.max) > std::numeric_limits<int32_t>::max();
  const DType dtype = wide ? DType::kI64 : DType::kI32;
  value = EmitCompute(ScalarOp::kCast, dtype, {value});
  value = EmitCompute(ScalarOp::kMax, dtype, {value, EmitLiteral(dtype, range.min)});
  value = EmitCompute(ScalarOp::kMin, dtype, {value, EmitLiteral(dtype, range.max)});
  return IndexExpr::Value(value, range);
}

ValueId NestBuilder::Refuse(DType dtype, std::string_view reason) {
  refusal_.Update(absl::FailedPreconditionError(reason));
  return EmitLiteral(dtype, 0);
}

}  // namespace fusegraph::planner
