// The formulas are those of Warren's "Hacker's Delight", sections 2-12 and 9-3.

#include <algorithm>
#include <limits>
#include <optional>
#include <utility>

#include "fusegraph/planner/legalize/legalize.h"
#include "fusegraph/planner/rewrite/editor.h"

namespace fusegraph::planner {
namespace {

using enum ir::ScalarOp;
using I64 = std::numeric_limits<int64_t>;
using ir::Node;

// Works on nodes that are i64s already.
class UnsignedMath {
 public:
  explicit UnsignedMath(Editor& editor) : editor_(editor) {}

  // Nothing if signed arithmetic does the same.
  std::optional<NodeId> OfOperands(const Node& node) {
    const NodeId a = node.operands.front();
    const NodeId b = node.operands.back();
    if (const auto* reduce = node.As<ir::Reduce>()) {
      if (reduce->combiner != kMin && reduce->combiner != kMax) return std::nullopt;
      return Flipped(editor_.Add(*reduce, DType::kI64, node.dims, {Flipped(a)}));
    }
    if (node.Is<ir::BoundsCheck>()) {
      return editor_.Add(node.kind, DType::kI64, node.dims,
                         {Map(kSelect, {IsHuge(a), editor_.Fill(a, I64::max()), a})});
    }
    if (const auto* scatter = node.As<ir::Scatter>()) {
      if (scatter->combiner != kMin && scatter->combiner != kMax) return std::nullopt;
      return Flipped(editor_.Add(*scatter, DType::kI64, node.dims,
                                 {a, Flipped(node.operands[1]), Flipped(b)}));
    }
    if (!node.Is<ir::Map>()) return std::nullopt;
    switch (const ir::ScalarOp op = node.As<ir::Map>()->op) {
      case kAbs:
        return a;
      case kLess:
      case kLessEqual:
        return Map(op, {Flipped(a), Flipped(b)});
      case kMin:
      case kMax:
        return Flipped(Map(op, {Flipped(a), Flipped(b)}));
      case kDiv:
        return Quotient(a, b);
      case kRem:
        return Map(kSelect,
                   {With(kEqual, b, 0), b, Map(kSub, {a, Map(kMul, {Quotient(a, b), b})})});
      case kPow: {
        // Powers repeat with a period that divides 2^62, from the 64th on.
        const NodeId exponent = With(kOr, With(kAnd, b, I64::max()), int64_t{1} << 62);
        return Map(kPow, {a, Map(kSelect, {IsHuge(b), exponent, b})});
      }
      case kShiftRight: {
        const NodeId lost = With(kShiftLeft, Map(kShiftRight, {editor_.Fill(a, I64::min()), b}), 1);
        return Map(kAnd, {Map(kShiftRight, {a, b}), With(kXor, lost, -1)});
      }
      case kCast:
        return IsFloat(node.dtype) ? std::optional(ToFloat(a, node.dtype)) : std::nullopt;
      default:
        return std::nullopt;
    }
  }

  NodeId FromFloat(NodeId x) {
    x = editor_.Cast(x, DType::kF64);
    const NodeId high = Flipped(editor_.Cast(With(kSub, x, 0x1p63), DType::kI64));
    return Map(kSelect, {Map(kLessEqual, {editor_.Fill(x, 0x1p63), x}), high,
                         With(kMax, editor_.Cast(x, DType::kI64), 0)});
  }

 private:
  NodeId Map(ir::ScalarOp op, absl::Span<const NodeId> operands) {
    return editor_.Map(op, operands);
  }
  NodeId With(ir::ScalarOp op, NodeId x, Scalar literal) {
    return Map(op, {x, editor_.Fill(x, literal)});
  }

  NodeId IsHuge(NodeId x) { return With(kLess, x, 0); }
  // Signed order on these is unsigned order.
  NodeId Flipped(NodeId x) { return With(kXor, x, I64::min()); }
  NodeId Halved(NodeId x) { return With(kAnd, With(kShiftRight, x, 1), I64::max()); }

  NodeId Quotient(NodeId a, NodeId b) {
    const NodeId near = With(kShiftLeft, Map(kDiv, {Halved(a), b}), 1);
    const NodeId estimate = Map(kSelect, {IsHuge(b), editor_.Fill(a, 0), near});
    const NodeId rest = Map(kSub, {a, Map(kMul, {estimate, b})});
    const NodeId falls_short =
        Map(kAnd, {Map(kLessEqual, {Flipped(b), Flipped(rest)}), With(kNotEqual, b, 0)});
    return Map(kAdd, {estimate, editor_.Cast(falls_short, DType::kI64)});
  }

  // Halving keeps the lost bit as a sticky one, so that there is one rounding.
  NodeId ToFloat(NodeId x, DType dtype) {
    const NodeId half = editor_.Cast(Map(kOr, {Halved(x), With(kAnd, x, 1)}), dtype);
    const NodeId doubled =
        editor_.Cast(With(kMul, editor_.Cast(half, ir::Widened(dtype)), 2), dtype);
    return Map(kSelect, {IsHuge(x), doubled, editor_.Cast(x, dtype)});
  }

  Editor& editor_;
};

}  // namespace

void LegalizeUnsigned(Rewritten& graph) {
  std::vector<bool> is_unsigned;
  for (Node& node : graph.nodes) {
    is_unsigned.push_back(node.dtype == DType::kU64);
    node.dtype = ir::Signed(node.dtype);
    auto* literal = std::get_if<ir::Literal>(&node.kind);
    if (literal != nullptr && is_unsigned.back()) literal->value = literal->value.As(DType::kI64);
  }
  if (std::ranges::count(is_unsigned, true) == 0) return;

  Editor editor(graph);
  UnsignedMath math(editor);
  for (NodeId id = 0; id < std::ssize(is_unsigned); ++id) {
    const Node& node = graph.nodes[id];
    if (node.operands.empty()) continue;
    editor.WorkFor(id);
    const NodeId last = node.operands.back();
    std::optional<NodeId> value;
    if (is_unsigned[last]) {
      value = math.OfOperands(node);
    } else if (is_unsigned[id] && node.Is<ir::Map>() && IsFloat(graph.nodes[last].dtype)) {
      value = math.FromFloat(last);
    }
    if (value) editor.Replace(id, *value);
  }
  std::move(editor).Commit(Editor::Repeats::kKeep);
}

}  // namespace fusegraph::planner
