#include "fusegraph/planner/rewrite/node_text.h"

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "fusegraph/graph/ir/shape.h"

namespace fusegraph::planner {
namespace {

using absl::StrCat;

std::string List(const auto& numbers) { return StrCat("[", absl::StrJoin(numbers, " "), "]"); }

std::string Words(const auto&... words) { return (StrCat(words, " ") + ...); }

std::string Exactly(double value) { return Scalar(value).ToString(); }

// The number of a user's function differs from process to process.
std::string TextOf(ir::ScalarOp op) {
  return op < ir::ScalarOp::kFirstOfUser ? StrCat(static_cast<int>(op)) : std::string(NameOf(op));
}

std::string ScoreModText(const ir::ScoreMod& mod) {
  std::string text;
  for (const auto& [kind, dtype, operands] : mod.steps) {
    const std::string attribute = std::visit(
        ir::Overloaded{[](const ir::ScoreMod::Score&) { return std::string(); },
                       [](const ir::ScoreMod::Load& load) { return StrCat(load.operand); },
                       [](const ir::Iota& iota) { return StrCat(iota.axis); },
                       [](const ir::Literal& literal) { return literal.value.ToString(); },
                       [](const ir::Map& map) { return TextOf(map.op); }},
        kind);
    text += Words(kind.index(), attribute, dtype, List(operands));
  }
  return text;
}

// The bindings name every field, so that a new one cannot be forgotten here.
std::string AttributesOf(const ir::Node& node) {
  return std::visit(
      ir::Overloaded{
          [](const ir::Input& input) { return Words(input.argument); },
          [](const ir::Constant& constant) { return Words(constant.array); },
          [](const ir::Size& size) { return Words(size.index); },
          [](const ir::Literal& literal) { return literal.value.ToString(); },
          [](const ir::Iota& iota) { return Words(iota.axis); },
          [](const ir::Philox& philox) { return Words(philox.stream); },
          [](const ir::Opaque& opaque) {
            const ir::OpaqueCall& call = *opaque.call;
            return Words(call.name, absl::BytesToHexString(call.attributes), List(call.scalars),
                         opaque.result);
          },
          [](const ir::Map& map) { return Words(TextOf(map.op)); },
          [](const ir::View& view) {
            std::string text = List(view.starts);
            for (const auto& [source, step] : view.axes) text += Words(source, step);
            return text;
          },
          [](const ir::Concat& concat) { return Words(concat.axis); },
          [](const ir::Gather& gather) { return List(gather.from); },
          [](const ir::BoundsCheck& check) { return Words(check.min, check.max); },
          [](const ir::Reduce& reduce) {
            return Words(static_cast<int>(reduce.combiner), List(reduce.axes));
          },
          [](const ir::Scan& scan) { return Words(scan.axis); },
          [](const ir::Scatter& scatter) {
            return Words(scatter.combiner ? NameOf(*scatter.combiner) : "");
          },
          [](const ir::If& choice) { return Words(choice.first_op); },
          [](const ir::While& loop) { return Words(loop.loop); },
          [](const ir::Carried& carried) { return Words(carried.loop); },
          [](const ir::Outcome& outcome) { return Words(outcome.index); },
          [](const ir::Matmul& matmul) {
            const auto& [allow_tf32, fast_accumulation, length] = matmul;
            return Words(allow_tf32, fast_accumulation, length);
          },
          [](const ir::Conv& conv) {
            const auto& [strides, dilations, padding, groups, allow_tf32] = conv;
            return Words(List(strides), List(dilations), List(padding), groups, allow_tf32);
          },
          [](const ir::Attention& attention) {
            const auto& [scale, softcap, zero_rows, mask, masked_score, length, causal, allow_tf32,
                         score_mod, spans, early_scale, window, pages] = attention;
            return Words(Exactly(scale), Exactly(softcap), static_cast<int>(zero_rows), mask,
                         Exactly(masked_score), length, causal, allow_tf32, ScoreModText(score_mod),
                         spans, Exactly(early_scale), window, pages);
          },
          [](const ir::Linear& linear) {
            const auto& [nibbles, flip, group, has_zero_points, zero_point, expert_rows, allow_tf32,
                         fast_accumulation] = linear;
            return Words(nibbles, flip, group, has_zero_points, zero_point, expert_rows, allow_tf32,
                         fast_accumulation);
          },
          []<typename Bare>(const Bare&) {
            static_assert(std::is_empty_v<Bare>);
            return std::string();
          },
      },
      node.kind);
}

}  // namespace

std::string NodeText(const ir::Node& node) {
  return Words(ir::Describe(node.dtype, node.dims), node.kind.index(), List(node.operands),
               AttributesOf(node));
}

}  // namespace fusegraph::planner
