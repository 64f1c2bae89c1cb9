#include "fusegraph/graph/ir/score_mod.h"

#include <utility>

#include "absl/container/flat_hash_map.h"

namespace fusegraph::ir {

TracedScoreMod TraceScoreMod(absl::Span<const Node> nodes, absl::Span<const NodeId> path,
                             DType dtype) {
  TracedScoreMod traced;
  ScoreMod& mod = traced.mod;
  const auto add_leaf = [&](auto kind, DType leaf_dtype) {
    mod.steps.emplace_back(kind, leaf_dtype);
    return static_cast<int>(mod.steps.size()) - 1;
  };
  const int score = add_leaf(ScoreMod::Score{}, dtype);
  absl::flat_hash_map<NodeId, int> steps;
  const auto step_of = [&](NodeId id) {
    const auto [found, is_new] = steps.try_emplace(id);
    const Node& node = nodes[id];
    if (!is_new) return found->second;
    if (id == path.front()) return found->second = mod.Cast(score, node.dtype);
    if (const auto* literal = node.As<Literal>()) {
      return found->second = add_leaf(*literal, node.dtype);
    }
    traced.operands.push_back(id);
    return found->second = add_leaf(ScoreMod::Load{mod.operands++}, node.dtype);
  };
  for (const NodeId id : path.subspan(1)) {
    const Node& node = nodes[id];
    const auto* map = node.As<Map>();
    int step = score;  // Widened, the scores are what they were before they were rounded.
    if (map == nullptr) {
      step = step_of(node.operands[0]);
    } else if (map->op != ScalarOp::kCast || node.dtype != dtype ||
               node.operands[0] != path.front()) {
      ScoreMod::Step computed{*map, node.dtype};
      for (const NodeId operand : node.operands) computed.operands.push_back(step_of(operand));
      step = mod.Add(std::move(computed));
    }
    steps[id] = step;
  }
  mod.Add({Map{ScalarOp::kCast}, dtype, {step_of(path.back())}});
  return traced;
}

bool IsSmall(const ScoreMod& mod) {
  // About what the two matmuls of a score cost in f32, at a head size of 64.
  constexpr int kMostInstructions = 128;
  constexpr int kMostOperands = 8;
  int instructions = 0;
  for (const ScoreMod::Step& step : mod.steps) {
    if (const auto* map = std::get_if<Map>(&step.kind)) instructions += InfoOf(map->op).cost;
  }
  return instructions <= kMostInstructions && mod.operands <= kMostOperands;
}

}  // namespace fusegraph::ir
