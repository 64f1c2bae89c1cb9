#include "fusegraph/backend/cuda/codegen/spelling.h"

#include <bit>
#include <cmath>
#include <cstdlib>
#include <limits>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "fusegraph/graph/ir/element.h"

namespace fusegraph::cuda {
namespace {

using ir::ScalarOp;
using planner::IndexAtom;

// Integer arithmetic has none, since it must wrap.
std::string_view InfixOf(ScalarOp op, DType dtype) {
  if (!IsFloat(dtype) && !ir::IsComparison(op)) return "";
  switch (op) {
    case ScalarOp::kAdd:
      return " + ";
    case ScalarOp::kSub:
      return " - ";
    case ScalarOp::kMul:
      return " * ";
    case ScalarOp::kDiv:
      return " / ";
    case ScalarOp::kEqual:
      return " == ";
    case ScalarOp::kNotEqual:
      return " != ";
    case ScalarOp::kLess:
      return " < ";
    case ScalarOp::kLessEqual:
      return " <= ";
    default:
      return "";
  }
}

}  // namespace

std::string_view MemoryTypeOf(DType dtype) { return dtype == DType::kBool ? "b8" : NameOf(dtype); }

std::string_view RegisterTypeOf(DType dtype) { return NameOf(ir::Widened(dtype)); }

std::string_view NameOf(ThreadVariable variable) {
  static constexpr std::string_view kNames[] = {"block", "rank", "round", "y",
                                                "x",     "step", "u",     "l"};
  return kNames[variable];
}

std::string_view IndexTypeFor(int64_t magnitude) {
  return magnitude > std::numeric_limits<int32_t>::max() / 2 ? "i64" : "i32";
}

std::string SpellLiteral(DType dtype, Scalar value) {
  const double real = value.ToDouble();
  const bool plain = std::isnormal(real) || real == 0;
  switch (ir::Widened(dtype)) {
    case DType::kBool:
      return real != 0 ? "true" : "false";
    case DType::kF32: {
      const auto single = static_cast<float>(real);
      return std::isnormal(single) || single == 0
                 ? absl::StrFormat("%#.9gf", single)
                 : absl::StrFormat("__uint_as_float(%#xu)", std::bit_cast<uint32_t>(single));
    }
    case DType::kF64:
      return plain ? absl::StrFormat("%#.17g", real)
                   : absl::StrFormat("__longlong_as_double(%#xull)", std::bit_cast<uint64_t>(real));
    case DType::kI64:
      return value.ToInt64() == std::numeric_limits<int64_t>::min()
                 ? "(i64)(1ull << 63)"
                 : absl::StrCat(value.ToInt64(), "ll");
    default:
      return value.ToInt64() == std::numeric_limits<int32_t>::min() ? "(i32)(1u << 31)"
                                                                    : absl::StrCat(value.ToInt64());
  }
}

std::string SpellCompute(ScalarOp op, DType dtype, DType operand_dtype,
                         absl::Span<const std::string> operands) {
  if (op == ScalarOp::kSelect)
    return absl::StrCat(operands[0], " ? ", operands[1], " : ", operands[2]);
  if (op == ScalarOp::kCast && ir::IsHalf(dtype) && IsInteger(operand_dtype) &&
      SizeOf(operand_dtype) < 4) {
    // An f32 holds these exactly, and either 16-bit float holds a byte.
    const std::string wide = absl::StrCat("(f32)", operands[0]);
    return SizeOf(operand_dtype) == 1 ? wide
                                      : absl::StrCat("cast<", MemoryTypeOf(dtype), ">(", wide, ")");
  }
  if (op == ScalarOp::kCast) {
    return ir::Widened(operand_dtype) == dtype
               ? operands[0]
               : absl::StrCat("cast<", MemoryTypeOf(dtype), ">(", operands[0], ")");
  }
  if (const std::string_view infix = InfixOf(op, operand_dtype); !infix.empty()) {
    return absl::StrJoin(operands, infix);
  }
  return absl::StrCat(op < ScalarOp::kFirstOfUser ? "op::" : "user::", ir::InfoOf(op).name, "(",
                      absl::StrJoin(operands, ", "), ")");
}

std::string SpellIndex(const planner::IndexExpr& expr,
                       absl::FunctionRef<std::string(const IndexAtom&)> spell_leaf) {
  return expr.Format([&](const IndexAtom& atom) -> std::string {
    if (atom.is_leaf()) return spell_leaf(atom);
    const std::string call =
        absl::StrCat("(", SpellIndex(atom.operand, spell_leaf), ", ", atom.parameter, ")");
    if (atom.kind == IndexAtom::Kind::kWithin) return "within" + call;
    return (atom.kind == IndexAtom::Kind::kDiv ? "divide" : "modulo") + call;
  });
}

std::string SpellIndex(const planner::IndexExpr& expr,
                       absl::FunctionRef<std::string(planner::ValueId)> spell_value) {
  return SpellIndex(expr, [&](const IndexAtom& leaf) {
    return leaf.kind == IndexAtom::Kind::kVariable
               ? std::string(NameOf(static_cast<ThreadVariable>(leaf.parameter)))
               : absl::StrCat("(Index)",
                              spell_value(static_cast<planner::ValueId>(leaf.parameter)));
  });
}

std::string SpellIndex(const planner::IndexExpr& expr) {
  return SpellIndex(expr, [](planner::ValueId) { return std::string(); });
}

}  // namespace fusegraph::cuda
