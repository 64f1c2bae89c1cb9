#include "fusegraph/graph/ir/value_ranges.h"

#include <cmath>
#include <cstdint>
#include <cstring>
#include <functional>
#include <limits>
#include <numbers>
#include <numeric>
#include <vector>

#include "absl/types/span.h"
#include "fusegraph/graph/ir/element.h"
#include "fusegraph/graph/ir/shape.h"

namespace fusegraph::planner {
namespace {

using enum ir::ScalarOp;
using ir::Node;
using ir::NodeId;

constexpr double kUnbounded = std::numeric_limits<double>::infinity();

// No chain of views or of a norm's steps is followed further, since it may have many users.
constexpr int kMaxSteps = 16;
constexpr int kMaxStepsForElement = 128;
constexpr int kMaxStepsForIntegers = 64;

ValueRange Hull(const ValueRange& a, const ValueRange& b) {
  return {std::min(a.low, b.low), std::max(a.high, b.high)};
}

// Rounding keeps the order of values, so the ends round as the elements do.
ValueRange RoundedTo(DType dtype, const ValueRange& range) {
  const ValueRange whole = ValueRange::Whole(dtype);
  if (!(range.low <= range.high)) return whole;
  const auto rounded = [&](double end) {
    return std::clamp(Scalar(end).As(dtype).ToDouble(), whole.low, whole.high);
  };
  return {rounded(range.low), rounded(range.high)};
}

// Floats are ordered as their bits are, once the negative ones' are flipped. In integers the loop
// is vectorised.
template <typename Bits>
ValueRange RangeOfFloats(const Array& array) {
  constexpr Bits kMagnitude = std::numeric_limits<Bits>::max();
  const auto flipped = [](Bits bits) {
    return static_cast<Bits>(bits < 0 ? bits ^ kMagnitude : bits);
  };
  const absl::Span<const std::byte> bytes = array.bytes();
  Bits least = kMagnitude;
  Bits greatest = std::numeric_limits<Bits>::min();
  for (size_t at = 0; at < bytes.size(); at += sizeof(Bits)) {
    Bits bits;
    std::memcpy(&bits, bytes.data() + at, sizeof bits);
    least = std::min(least, flipped(bits));
    greatest = std::max(greatest, flipped(bits));
  }
  const auto value = [&](Bits key) {
    const Bits bits = flipped(key);
    return ir::ReadElement(array.dtype(), reinterpret_cast<const std::byte*>(&bits)).ToDouble();
  };
  return {value(least), value(greatest)};
}

ValueRange RangeOfIntegers(const Array& array) {
  ValueRange all = {kUnbounded, -kUnbounded};
  for (int64_t i = 0, count = array.num_elements(); i < count; ++i) {
    const double value = array[i].ToDouble();
    all = Hull(all, {value, value});
  }
  return all;
}

ValueRange RangeOfArray(const Array& array) {
  if (!IsFloat(array.dtype())) return RangeOfIntegers(array);
  switch (SizeOf(array.dtype())) {
    case 1:
      return RangeOfFloats<int8_t>(array);
    case 2:
      return RangeOfFloats<int16_t>(array);
    case 4:
      return RangeOfFloats<int32_t>(array);
    default:
      return RangeOfFloats<int64_t>(array);
  }
}

// For a function that never falls.
ValueRange Through(const ValueRange& x, double (*function)(double)) {
  return {function(x.low), function(x.high)};
}

// For a function that is monotonic in each operand.
ValueRange Corners(const ValueRange& x, const ValueRange& y, auto function) {
  const auto [low, high] = std::minmax({function(x.low, y.low), function(x.low, y.high),
                                        function(x.high, y.low), function(x.high, y.high)});
  return {low, high};
}

ValueRange Magnitudes(const ValueRange& x) {
  return {std::max({x.low, -x.high, 0.0}), x.magnitude()};
}
ValueRange AtLeast(const ValueRange& x, double least) {
  return {std::max(x.low, least), std::max(x.high, least)};
}

// `x` and `y` are the last two operands, or both the only one.
ValueRange RangeOfMap(ir::ScalarOp op, const ValueRange& x, const ValueRange& y) {
  switch (op) {
    case kCast:
      return x;
    case kSelect:
    case kMinNumber:
    case kMaxNumber:
      return Hull(x, y);
    case kNeg:
      return {-x.high, -x.low};
    case kAbs:
      return Magnitudes(x);
    case kAdd:
      return {x.low + y.low, x.high + y.high};
    case kSub:
      return {x.low - y.high, x.high - y.low};
    case kMul:
      return Corners(x, y, std::multiplies());
    case kDiv:
      return Magnitudes(y).low > 0 ? Corners(x, y, std::divides()) : ValueRange::Within(kUnbounded);
    case kRem:
      return ValueRange::Within(std::min(x.magnitude(), y.magnitude()));
    case kPow: {
      const ValueRange sizes =
          Corners(Magnitudes(x), y, [](double a, double b) { return std::pow(a, b); });
      return x.low >= 0 ? sizes : ValueRange::Within(sizes.high);
    }
    case kMin:
      return {std::min(x.low, y.low), std::min(x.high, y.high)};
    case kMax:
      return {std::max(x.low, y.low), std::max(x.high, y.high)};
    case kFloor:
    case kCeil:
    case kRound:
      return {std::floor(x.low), std::ceil(x.high)};
    case kSqrt:
      return Through(AtLeast(x, 0), std::sqrt);
    case kExp:
    case kFastExp:
      return Through(x, std::exp);
    case kExpm1:
      return Through(x, std::expm1);
    case kLog:
      // The logarithm of 0 is infinite in any dtype, and the others are small.
      return Through(AtLeast(x, std::numeric_limits<double>::denorm_min()), std::log);
    case kLog1p:
      return Through(AtLeast(x, -1), std::log1p);
    case kSin:
    case kCos:
    case kTanh:
    case kFastTanh:
    case kErf:
      return {-1, 1};
    case kSigmoid:
    case kFastSigmoid:
    case kNormalCdf:
    case kFastNormalCdf:
      return {0, 1};
    case kAtan2:
      return ValueRange::Within(std::numbers::pi);
    default:
      return ValueRange::Within(kUnbounded);
  }
}

// The bounds of named dims may multiply to more than an integer holds.
double CountOf(const Dims& dims) {
  return std::accumulate(dims.begin(), dims.end(), 1.0, std::multiplies<double>());
}

// Whether it only repeats `source` along axes of size 1.
bool IsBroadcast(const ir::View& view, const Dims& dims, const Dims& source) {
  if (dims.size() != source.size()) return false;
  for (int axis = 0; axis < std::ssize(dims); ++axis) {
    const bool kept = dims[axis] == source[axis] && view.axes[axis] == ir::View::Axis{axis, 1};
    if (!kept && source[axis] != 1) return false;
  }
  return true;
}

}  // namespace

ValueRange ValueRange::Whole(DType dtype) {
  if (dtype == DType::kBool) return {0, 1};
  if (IsFloat(dtype)) return Within(ir::LargestFinite(dtype));
  return {ir::IdentityOf(kMax, dtype).ToDouble(), ir::IdentityOf(kMin, dtype).ToDouble()};
}

bool ValueRange::StaysFiniteIn(DType dtype) const {
  return magnitude() <= Whole(dtype).high && magnitude() < Whole(ir::Widened(dtype)).high;
}

ValueRange Ranges::Of(NodeId id) {
  std::vector<NodeId> pending = {id};
  while (!pending.empty()) {
    const NodeId next = pending.back();
    const size_t waiting = pending.size();
    if (!known_.contains(next)) {
      const Node& node = node_at_(next);
      const std::optional<ValueRange> range = WithoutOperands(node);
      for (const NodeId operand : node.operands) {
        if (!range && !known_.contains(operand)) pending.push_back(operand);
      }
      if (pending.size() > waiting) continue;
      const ValueRange exact = range ? *range : FromOperands(node);
      known_[next] = IsFloat(node.dtype) ? RoundedTo(node.dtype, exact) : exact;
    }
    pending.pop_back();
  }
  return known_.at(id);
}

ValueRange Ranges::OfEachElement(NodeId id) {
  if (node_at_(id).symbolic != nullptr) return Of(id);
  ValueRange all;
  for (int64_t position = 0; position < ir::NumElements(node_at_(id).dims); ++position) {
    int steps_left = kMaxStepsForElement;
    const ValueRange element = OfElement(id, position, steps_left);
    all = position == 0 ? element : Hull(all, element);
  }
  return all;
}

ValueRange Ranges::OfElement(NodeId id, int64_t position, int& steps_left) {
  const Node& node = node_at_(id);
  const auto is_symbolic = [&](NodeId used) { return node_at_(used).symbolic != nullptr; };
  if (steps_left == 0 || !IsFloat(node.dtype) || is_symbolic(id) ||
      std::ranges::any_of(node.operands, is_symbolic)) {
    return Of(id);
  }
  --steps_left;
  if (const auto* constant = node.As<ir::Constant>()) {
    const double value = array_at_(*constant)[position].ToDouble();
    return RoundedTo(node.dtype, {value, value});
  }
  if (node.Is<ir::Reshape>()) return OfElement(node.operands[0], position, steps_left);
  if (const auto* view = node.As<ir::View>()) {
    const Dims strides = RowMajorStrides(node_at_(node.operands[0]).dims);
    int64_t from =
        std::inner_product(strides.begin(), strides.end(), view->starts.begin(), int64_t{0});
    for (size_t axis = node.dims.size(); axis-- > 0; position /= node.dims[axis]) {
      const auto [source, step] = view->axes[axis];
      if (source != ir::View::kNoSource)
        from += position % node.dims[axis] * step * strides[source];
    }
    return OfElement(node.operands[0], from, steps_left);
  }
  const auto* map = node.As<ir::Map>();
  if (map == nullptr) return Of(id);
  const ValueRange y = OfElement(node.operands.back(), position, steps_left);
  const ValueRange x =
      node.operands.size() > 1 ? OfElement(node.operands.end()[-2], position, steps_left) : y;
  return RoundedTo(node.dtype, RangeOfMap(map->op, x, y));
}

std::optional<bool> Ranges::Decide(NodeId id) {
  const Node& node = node_at_(id);
  const auto* map = node.As<ir::Map>();
  if (map == nullptr || !ir::IsComparison(map->op) || IsFloat(node_at_(node.operands[0]).dtype)) {
    return std::nullopt;
  }
  const ValueRange x = OfIntegers(node.operands[0], kMaxStepsForIntegers);
  const ValueRange y = OfIntegers(node.operands[1], kMaxStepsForIntegers);
  const bool may_be_less = x.low < y.high;
  const bool may_be_equal = x.low <= y.high && y.low <= x.high;
  const bool may_be_greater = x.high > y.low;
  const auto may_give = [&](bool answer) {
    return (may_be_less && answer == (map->op != kEqual)) ||
           (may_be_equal && answer == (map->op == kEqual || map->op == kLessEqual)) ||
           (may_be_greater && answer == (map->op == kNotEqual));
  };
  return may_give(true) && may_give(false) ? std::nullopt : std::optional(may_give(true));
}

// What may wrap can be anything, and so can what a double does not hold exactly.
ValueRange Ranges::OfIntegers(NodeId id, int steps_left) {
  if (const auto found = integers_.find(id); found != integers_.end()) return found->second;
  const Node& node = node_at_(id);
  const ValueRange whole = ValueRange::Whole(node.dtype);
  if (steps_left == 0 || node.dtype == DType::kBool) return whole;
  const ValueRange range = Through(BeforeWrapping(node, steps_left - 1), std::trunc);
  const bool holds =
      whole.low <= range.low && range.high <= whole.high && range.magnitude() < 0x1p53;
  return integers_[id] = holds ? range : whole;
}

ValueRange Ranges::BeforeWrapping(const Node& node, int steps_left) {
  const auto operand = [&](NodeId id) { return OfIntegers(id, steps_left); };
  if (CountOf(node.dims) == 0 || node.Is<ir::Literal>()) return *WithoutOperands(node);
  if (const auto* iota = node.As<ir::Iota>()) return {0, ir::Real(node.dims[iota->axis] - 1)};
  if (const auto* constant = node.As<ir::Constant>()) return RangeOfArray(array_at_(*constant));
  if (node.Is<ir::Reshape, ir::View, ir::Gather>()) return operand(node.operands[0]);
  if (node.Is<ir::Concat>()) {
    ValueRange all = operand(node.operands[0]);
    for (const NodeId part : node.operands) all = Hull(all, operand(part));
    return all;
  }
  // A power of doubles is not exact.
  const auto* map = node.As<ir::Map>();
  if (map == nullptr || map->op == kPow || IsFloat(node_at_(node.operands.back()).dtype)) {
    return ValueRange::Within(kUnbounded);
  }
  const ValueRange y = operand(node.operands.back());
  return RangeOfMap(map->op, node.operands.size() > 1 ? operand(node.operands.end()[-2]) : y, y);
}

std::optional<ValueRange> Ranges::WithoutOperands(const Node& node) const {
  if (CountOf(node.dims) == 0) return ValueRange{};
  if (const auto* literal = node.As<ir::Literal>()) {
    return ValueRange{literal->value.ToDouble(), literal->value.ToDouble()};
  }
  if (const auto* iota = node.As<ir::Iota>()) return ValueRange{0, ir::Real(node.dims[iota->axis])};
  if (!IsFloat(node.dtype)) return ValueRange::Whole(node.dtype);  // Integers wrap.
  if (const auto* constant = node.As<ir::Constant>()) return RangeOfArray(array_at_(*constant));
  // A bound from the weights would seldom be any closer than f16's own.
  if (node.operands.empty() || (node.is_contraction() && node.dtype == DType::kF16)) {
    return ValueRange::Whole(node.dtype);
  }
  return OfQuotientOfItself(node);
}

// Intervals cannot tell that x / sqrt(mean(x * x) + epsilon) is small whatever x is. Nor can they
// for any other norm, or for a softmax.
std::optional<ValueRange> Ranges::OfQuotientOfItself(const Node& node) const {
  const bool divides = node.kind == Node::Kind(ir::Map{kDiv});
  if (!divides && node.kind != Node::Kind(ir::Map{kMul})) return std::nullopt;
  for (int side = divides ? 1 : 0; side < 2; ++side) {
    const std::optional<Envelope> other = EnvelopeOf(node.operands[side], kMaxSteps);
    if (other && other->source == Behind(node.operands[1 - side]) &&
        other->power == (divides ? 1 : -1)) {
      return ValueRange::Within(divides ? 1 / other->factor : other->factor);
    }
  }
  return std::nullopt;
}

std::optional<Ranges::Envelope> Ranges::EnvelopeOf(NodeId id, int steps_left) const {
  id = Behind(id);
  const Node& node = node_at_(id);
  const auto* map = node.As<ir::Map>();
  const auto* reduce = node.As<ir::Reduce>();
  if (steps_left == 0 || (map == nullptr && reduce == nullptr)) return std::nullopt;
  const NodeId first = Behind(node.operands.front());
  const NodeId last = Behind(node.operands.back());
  const ir::ScalarOp op = map != nullptr ? map->op : reduce->combiner;
  if (op == kExp || op == kFastExp) return Envelope{id};
  if (op == kAbs) return Envelope{first};
  if (op == kMul && map != nullptr && first == last) return Envelope{first, 2};

  // The rest have one variable operand.
  const std::optional<double> left = LiteralAt(first);
  const std::optional<double> literal = left ? left : LiteralAt(last);
  if (node.operands.size() > 1 && !(literal >= 0)) return std::nullopt;
  const std::optional<Envelope> inner = EnvelopeOf(left ? last : first, steps_left - 1);
  if (!inner) return std::nullopt;
  const auto raised = [&](double exponent, double times) -> std::optional<Envelope> {
    const double factor = std::pow(inner->factor, exponent) * times;
    if (!std::isnormal(factor) || (inner->power < 0 && exponent < 0)) return std::nullopt;
    return Envelope{inner->source, inner->power * exponent, factor};
  };
  if (op == kAdd || op == kMax) return inner->power > 0 ? inner : std::nullopt;
  if (reduce != nullptr) return std::nullopt;
  if (op == kSqrt) return raised(0.5, 1);
  if (op == kMul) return raised(1, *literal);
  if (op == kDiv) return left ? raised(-1, *literal) : raised(1, 1 / *literal);
  return std::nullopt;
}

ValueRange Ranges::FromOperands(const Node& node) const {
  const auto operand = [&](size_t i) { return known_.at(node.operands[i]); };
  const size_t count = node.operands.size();
  const Dims& from = node_at_(node.operands[0]).dims;
  if (const auto* map = node.As<ir::Map>()) {
    const bool squares = map->op == kMul && Behind(node.operands[0]) == Behind(node.operands[1]);
    if (squares) return RangeOfMap(kMul, Magnitudes(operand(0)), Magnitudes(operand(0)));
    return RangeOfMap(map->op, operand(count > 1 ? count - 2 : 0), operand(count - 1));
  }
  if (node.Is<ir::Reshape, ir::View, ir::Gather, ir::BoundsCheck>()) return operand(0);
  if (node.Is<ir::Update>()) return Hull(operand(0), operand(1));
  if (node.Is<ir::Attention>()) return Hull(operand(2), {});
  if (node.Is<ir::Concat>()) {
    ValueRange all = operand(0);
    for (size_t i = 1; i < count; ++i) all = Hull(all, operand(i));
    return all;
  }
  if (const auto* scan = node.As<ir::Scan>()) {
    return RangeOfMap(kMul, operand(0), {1, ir::Real(from[scan->axis])});
  }
  if (const auto* reduce = node.As<ir::Reduce>()) {
    const double terms = CountOf(from) / CountOf(node.dims);
    const Shape shape = node_at_(node.operands[0]).shape();
    double fewest = reduce->length == ir::kWholeAxis ? 1 : 0;
    for (const int axis : reduce->axes) fewest *= ir::Real(std::max<int64_t>(shape[axis].min(), 0));
    if (reduce->combiner == kAdd) return RangeOfMap(kMul, operand(0), {fewest, terms});
    if (reduce->combiner != kMul && terms > 0) return operand(0);
  } else if (node.Is<ir::Matmul, ir::Conv>()) {
    const Dims& weights = node_at_(node.operands[1]).dims;
    const int64_t terms = node.Is<ir::Conv>() ? ir::NumElements(weights) / weights[0] : from.back();
    return ValueRange::Within(ir::Real(terms) * operand(0).magnitude() * operand(1).magnitude() +
                              (count > 2 ? operand(2).magnitude() : 0));
  }
  return ValueRange::Whole(node.dtype);
}

NodeId Ranges::Behind(NodeId id) const {
  for (int step = 0; step < kMaxSteps; ++step) {
    const Node& node = node_at_(id);
    if (node.operands.size() != 1) break;
    const Node& source = node_at_(node.operands[0]);
    const auto* view = node.As<ir::View>();
    const bool widens = node.kind == Node::Kind(ir::Map{kCast}) && IsFloat(source.dtype) &&
                        node.dtype == ir::Widened(source.dtype);
    const bool names = node.Is<ir::Reshape>() && node.shape() == source.shape();
    const bool is_fixed = node.symbolic == nullptr || node.symbolic->numbers.empty();
    const bool repeats =
        view != nullptr &&
        (CountOf(source.dims) == 1 || (is_fixed && IsBroadcast(*view, node.dims, source.dims)));
    if (!widens && !names && !repeats) break;
    id = node.operands[0];
  }
  return id;
}

std::optional<double> Ranges::LiteralAt(NodeId id) const {
  const auto* literal = node_at_(id).As<ir::Literal>();
  return literal != nullptr ? std::optional(literal->value.ToDouble()) : std::nullopt;
}

}  // namespace fusegraph::planner
