#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <map>
#include <utility>
#include <vector>

#include "fusegraph/graph/ir/element.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/planner/rewrite/editor.h"
#include "fusegraph/planner/rewrite/passes.h"
#include "fusegraph/planner/rewrite/survey.h"

namespace fusegraph::planner {
namespace {

using enum ir::ScalarOp;
using ir::Node;

// Smaller tensors are not worth the proof, which takes about a millisecond.
constexpr int64_t kLeastQuotients = 1 << 16;

float ReciprocalOf(double divisor) { return static_cast<float>(1 / divisor); }

// Whether every x of `dtype` has a quotient and a product that, rounded to f32, round back alike.
bool ReciprocalIsExact(double divisor, DType dtype) {
  constexpr double kRelative = 0x1.01p-24;  // Bounds on the error of rounding to f32.
  constexpr double kAbsolute = 0x1p-149;
  const double reciprocal = std::abs(ReciprocalOf(divisor));
  if (!std::isnormal(ReciprocalOf(divisor))) return false;
  const uint16_t infinity = ir::EncodeFloat(dtype, std::numeric_limits<double>::infinity());
  for (uint16_t bits = 1; bits < infinity; ++bits) {
    const double x = ir::DecodeFloat(dtype, bits);
    const auto [low, high] = std::minmax({x / std::abs(divisor), x * reciprocal});
    if (ir::EncodeFloat(dtype, std::max(low * (1 - kRelative) - kAbsolute, 0.0)) !=
        ir::EncodeFloat(dtype, high * (1 + kRelative) + kAbsolute)) {
      return false;
    }
  }
  return true;
}

const Node& UnderViews(NodeId id, const Editor& editor) {
  while (editor[id].is_view()) id = editor[id].operands[0];
  return editor[id];
}

}  // namespace

void MultiplyByReciprocals(Rewritten& graph) {
  Editor editor(graph);
  std::map<std::pair<double, DType>, bool> proofs;
  std::vector<Finding> findings;
  bool changed = false;
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    const Node& rounded = editor[id];
    if (!IsMap(rounded, kCast) || !ir::IsHalf(rounded.dtype)) continue;
    const Node& quotient = editor[rounded.operands[0]];
    if (!IsMap(quotient, kDiv) || quotient.dtype != DType::kF32 ||
        ir::NumElements(quotient.dims) < kLeastQuotients) {
      continue;
    }
    const NodeId x = quotient.operands[0];
    const Node& widened = UnderViews(x, editor);
    if (!IsMap(widened, kCast) || editor[widened.operands[0]].dtype != rounded.dtype) continue;
    if (findings.empty()) findings = Survey(graph);
    const double divisor = findings[quotient.operands[1]].uniform.value_or(0).ToDouble();
    if (!std::isnormal(divisor)) continue;
    const auto [proof, is_new] = proofs.try_emplace({divisor, rounded.dtype});
    if (is_new) proof->second = ReciprocalIsExact(divisor, rounded.dtype);
    if (!proof->second) continue;
    editor.WorkFor(id);
    const NodeId product = editor.Map(kMul, {x, editor.Fill(x, ReciprocalOf(divisor))});
    editor.Replace(id, editor.Cast(product, rounded.dtype));
    changed = true;
  }
  if (changed) std::move(editor).Commit(Editor::Repeats::kKeep);
}

}  // namespace fusegraph::planner
