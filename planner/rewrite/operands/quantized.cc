#include "fusegraph/planner/rewrite/operands/quantized.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <optional>

#include "absl/types/span.h"
#include "fusegraph/graph/ir/element.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/planner/program/strides.h"
#include "fusegraph/planner/rewrite/editor.h"
#include "fusegraph/planner/rewrite/operands/viewed.h"
#include "fusegraph/planner/rewrite/survey.h"

namespace fusegraph::planner {
namespace {

using enum ir::ScalarOp;

constexpr int kMostSteps = 64;

// bf16 holds every integer up to this.
constexpr int64_t kMostExact = 256;

bool Holds(const Range& outer, const Range& inner) {
  return outer.min <= inner.min && inner.max <= outer.max;
}

std::optional<Range> RangeOfDType(DType dtype) {
  if (!IsInteger(dtype) || SizeOf(dtype) > 4) return std::nullopt;
  return Range{ir::IdentityOf(kMax, dtype).ToInt64(), ir::IdentityOf(kMin, dtype).ToInt64()};
}

// It soon gives up on bytes that take more than four bits.
template <typename Byte>
Range RangeOfBytes(const Array& array) {
  constexpr size_t kRun = 1 << 12;
  const auto* bytes = reinterpret_cast<const Byte*>(array.bytes().data());
  Byte least = bytes[0];
  Byte greatest = bytes[0];
  for (size_t first = 0; first < array.bytes().size(); first += kRun) {
    for (const Byte byte : absl::MakeSpan(bytes, array.bytes().size()).subspan(first, kRun)) {
      least = std::min(least, byte);
      greatest = std::max(greatest, byte);
    }
    if (greatest - least > 15) return *RangeOfDType(array.dtype());
  }
  return {least, greatest};
}

// Follows the arithmetic with which packed numbers are taken apart.
class IntegerRanges {
 public:
  IntegerRanges(const Rewritten& graph, const Editor& editor) : graph_(graph), editor_(editor) {}

  std::optional<Range> Of(NodeId id) {
    const ir::Node& node = editor_[id];
    const std::optional<Range> whole = RangeOfDType(node.dtype);
    const std::optional<Range> own =
        IsInteger(node.dtype) && steps_left_-- > 0 ? FromOperands(node) : std::nullopt;
    return own && Holds(whole.value_or(*RangeOfDType(DType::kI32)), *own) ? own : whole;
  }

 private:
  std::optional<Range> FromOperands(const ir::Node& node) {
    if (const auto* literal = node.As<ir::Literal>())
      return Range{literal->value.ToInt64(), literal->value.ToInt64()};
    if (const auto* constant = node.As<ir::Constant>(); constant && SizeOf(node.dtype) == 1) {
      const auto& array = std::get<Array>(graph_.constants[constant->array].origin);
      return node.dtype == DType::kI8 ? RangeOfBytes<int8_t>(array) : RangeOfBytes<uint8_t>(array);
    }
    const absl::Span<const NodeId> operands = node.operands;
    if (node.is_view() || node.Is<ir::Gather>() || IsMap(node, kCast)) return Of(operands[0]);
    if (node.Is<ir::Concat>()) return HullOf(operands);
    if (IsMap(node, kSelect)) return HullOf(operands.subspan(1));
    if (!node.Is<ir::Map>() || operands.size() != 2) return std::nullopt;

    const std::optional<Range> y = Of(operands[1]);
    if (y && y->min >= 0 && IsMap(node, kAnd)) return Range{0, y->max};
    const std::optional<Range> x = Of(operands[0]);
    if (!x || !y) return std::nullopt;
    if (IsMap(node, kAdd)) return Range{x->min + y->min, x->max + y->max};
    if (IsMap(node, kSub)) return Range{x->min - y->max, x->max - y->min};
    if (IsMap(node, kShiftRight) && Holds({0, 31}, *y))
      return Range{std::min<int64_t>(x->min >> y->min, 0), std::max<int64_t>(x->max >> y->min, 0)};
    if (IsMap(node, kXor) && std::min(x->min, y->min) >= 0)
      return Range{0, static_cast<int64_t>(std::bit_ceil<uint64_t>((x->max | y->max) + 1)) - 1};
    return std::nullopt;
  }

  std::optional<Range> HullOf(absl::Span<const NodeId> parts) {
    std::optional<Range> all = Of(parts[0]);
    for (const NodeId part : parts.subspan(1)) {
      const std::optional<Range> own = Of(part);
      if (!all || !own) return std::nullopt;
      all = {std::min(all->min, own->min), std::max(all->max, own->max)};
    }
    return all;
  }

  const Rewritten& graph_;
  const Editor& editor_;
  int steps_left_ = kMostSteps;
};

class QuantizedMatcher {
 public:
  QuantizedMatcher(const Rewritten& graph, const Editor& editor) : graph_(graph), editor_(editor) {}

  std::optional<Quantized> Match(const Viewed& floats) const {
    const bool rounds = floats.Is(kCast) && ir::IsHalf(floats.dtype());
    const Viewed product = rounds ? floats.Operand(0) : floats;
    if (!product.Is(kMul) || product.dtype() != DType::kF32) return Centered(floats);
    for (const int i : {0, 1}) {
      std::optional<Quantized> match = Centered(product.Operand(i));
      if (!match) continue;
      const Viewed scale = product.Operand(1 - i);
      const bool widens = scale.Is(kCast) && ir::IsHalf(scale.Operand(0).dtype());
      match->scale = widens ? scale.Operand(0) : scale;
      return match;
    }
    return std::nullopt;
  }

 private:
  // Passes the casts that keep 8-bit floats, and integers up to `kMostExact`, as they are. Notes
  // whether one might round anything else.
  static Viewed BehindCasts(Viewed x, bool& rounds) {
    for (int steps = 0; steps < kMostSteps && x.Is(kCast); ++steps, x = x.Operand(0)) {
      const bool is_roomy = SizeOf(x.dtype()) > 1 && !IsUnsigned(x.dtype());
      if (!is_roomy || (IsInteger(x.dtype()) && IsFloat(x.Operand(0).dtype()))) break;
      rounds |= SizeOf(x.dtype()) < 4;
    }
    return x;
  }

  std::optional<Range> RangeOf(const Viewed& x) const {
    return IntegerRanges(graph_, editor_).Of(x.id());
  }

  std::optional<Quantized> Codes(const Viewed& x) const {
    bool rounds = false;
    const Viewed codes = BehindCasts(x, rounds);
    if (ir::IsFloat8(codes.dtype())) return Quantized{codes};
    const std::optional<Range> range = RangeOf(codes);
    const bool fits = range && (Holds({-128, 127}, *range) || Holds({0, 255}, *range));
    return fits ? std::optional(Quantized{codes, range}) : std::nullopt;
  }

  std::optional<Quantized> Centered(const Viewed& x) const {
    bool rounds = false;
    const Viewed difference = BehindCasts(x, rounds);
    if (!difference.Is(kSub) || SizeOf(difference.dtype()) != 4) return Codes(x);
    std::optional<Quantized> match = Codes(difference.Operand(0));
    if (!match) return Codes(x);

    const Viewed zero = difference.Operand(1);
    bool ignored = false;
    const Viewed integers = BehindCasts(zero, ignored);
    std::optional<Range> range = RangeOf(integers);
    if (const auto* literal = integers.node().As<ir::Literal>()) {
      const int64_t whole = literal->value.ToInt64();
      if (ir::Real(whole) == literal->value.ToDouble()) range = {whole, whole};
    }
    const Range exact = {-kMostExact, kMostExact};
    const bool is_exact =
        range && Holds(exact, *range) &&
        (match->range
             ? Holds(exact, {match->range->min - range->max, match->range->max - range->min})
             : Holds({0, 0}, *range));
    if (!is_exact && (rounds || difference.dtype() != DType::kF32)) return std::nullopt;
    match->zero_range = is_exact ? range : std::nullopt;
    if (!is_exact || range->min != range->max) match->zero_point = is_exact ? integers : zero;
    return match;
  }

  const Rewritten& graph_;
  const Editor& editor_;
};

// The first operand, if `x` is `op` of it and `literal`.
std::optional<Viewed> Under(const std::optional<Viewed>& x, ir::ScalarOp op, int literal) {
  const bool matches = x && x->Is(op) && x->Operand(1).IsLiteral(literal);
  return matches ? std::optional(x->Operand(0)) : std::nullopt;
}

}  // namespace

std::optional<Quantized> MatchQuantized(const Rewritten& graph, const Editor& editor, NodeId id) {
  return QuantizedMatcher(graph, editor).Match(Viewed(editor, id));
}

std::optional<Nibbles> MatchNibbles(const Viewed& codes, const Dims& dims) {
  if (!codes.Is(kCast) || !IsInteger(codes.dtype()) || dims.back() % 2 != 0) return std::nullopt;
  const bool is_signed = codes.dtype() == DType::kI8;
  const Viewed numbers = codes.Operand(0);
  const std::optional<Viewed> shifted =
      Under(is_signed ? Under(Under(numbers, kSub, 8), kXor, 8) : numbers, kAnd, 15);
  if (!shifted || !shifted->Is(kShiftRight) || !shifted->Operand(0).Is(kCast)) return std::nullopt;
  const Viewed bytes = shifted->Operand(0).Operand(0);
  const std::optional<Viewed> place = Under(shifted->Operand(1), kMul, 4);
  if (bytes.dtype() != DType::kU8 || !place || !place->node().Is<ir::Iota>()) return std::nullopt;

  const auto rank = static_cast<int>(dims.size());
  const IndexExpr half = IndexExpr::Variable(rank, 2);
  Coordinates at = VariablesOf(dims);
  at.back() = IndexExpr::Variable(rank - 1, dims.back() / 2) * 2 + half;
  const std::optional<Coordinates> in_iota = place->Locate(at);
  const bool are_pairs = in_iota && (*in_iota)[place->node().As<ir::Iota>()->axis] == half &&
                         (bytes.DependenceAt(at) & Only(rank)) == 0;
  return are_pairs ? std::optional(Nibbles{bytes, is_signed}) : std::nullopt;
}

}  // namespace fusegraph::planner
