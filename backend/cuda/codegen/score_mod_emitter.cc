#include "fusegraph/backend/cuda/codegen/score_mod_emitter.h"

#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "fusegraph/backend/cuda/codegen/spelling.h"

namespace fusegraph::cuda {
namespace {

using absl::StrCat;

constexpr std::string_view kScoreCoordinates[] = {"batch", "head", "query", "key"};

std::string SpellScoreOperand(const planner::Strided& tensor, PhaseContext& context) {
  std::string address = StrCat(context.PointerTo(tensor.buffer), " + ", tensor.offset);
  for (size_t axis = 0; axis < tensor.dims.size(); ++axis) {
    if (tensor.dims[axis] == 1 || tensor.strides[axis] == 0) continue;
    absl::StrAppend(&address, " + ", kScoreCoordinates[axis], " * ", tensor.strides[axis], "ll");
  }
  return StrCat("load(", address, ")");
}

}  // namespace

void EmitScoreMod(const planner::AttentionCall& call, PhaseContext& context, SourceWriter& out) {
  const std::vector<ir::ScoreMod::Step>& steps = call.attention.score_mod.steps;
  out.Line("const auto score_mod = [=](f32 score, u32 batch, u32 head, u32 query, u32 key) {");
  for (size_t i = 0; i < steps.size(); ++i) {
    const ir::ScoreMod::Step& step = steps[i];
    std::vector<std::string> operands;
    operands.reserve(step.operands.size());
    for (const int operand : step.operands) operands.push_back(StrCat("s", operand));
    const std::string value = std::visit(
        ir::Overloaded{
            [](const ir::ScoreMod::Score&) { return std::string("score"); },
            [&](const ir::ScoreMod::Load& load) {
              return SpellScoreOperand(call.mod_operands[load.operand], context);
            },
            [](const ir::Iota& iota) { return std::string(kScoreCoordinates[iota.axis]); },
            [&](const ir::Literal& literal) { return SpellLiteral(step.dtype, literal.value); },
            [&](const ir::Map& map) {
              return SpellCompute(map.op, step.dtype, steps[step.operands.back()].dtype, operands);
            }},
        step.kind);
    out.Line("  const ", RegisterTypeOf(step.dtype), " s", i, " = ", value, ";");
  }
  out.Line("  return ", steps.empty() ? "score" : StrCat("s", steps.size() - 1), ";");
  out.Line("};");
}

}  // namespace fusegraph::cuda
