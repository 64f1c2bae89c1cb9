#include "fusegraph/tests/support/graph_text.h"

#include <variant>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "fusegraph/graph/ir/dag.h"
#include "fusegraph/graph/ir/shape.h"
#include "gtest/gtest.h"

namespace fusegraph::test {
namespace {

using absl::StrCat;

std::string List(const auto& values) { return StrCat("[", absl::StrJoin(values, ", "), "]"); }

std::string Describe(const Argument& argument) {
  const bool dense = argument.strides == RowMajorStrides(argument.dims);
  return StrCat("'", argument.name, "'", dense ? "" : " with strides " + List(argument.strides));
}

std::string DescribeView(const ir::View& view) {
  std::vector<std::string> axes;
  axes.reserve(view.axes.size());
  for (const auto [source, step] : view.axes) {
    axes.push_back(source == ir::View::kNoSource ? "none" : StrCat("axis ", source, " by ", step));
  }
  return StrCat("view ", List(axes), " from ", List(view.starts));
}

std::string DescribeConv(const ir::Conv& conv) {
  return StrCat("conv by ", List(conv.strides), ", dilated ", List(conv.dilations), ", padded ",
                List(conv.padding), ", ", conv.groups, " groups",
                conv.allow_tf32 ? " in tf32" : "");
}

std::string DescribeAttention(const ir::Attention& attention) {
  return StrCat("attention scaled by ", attention.scale, ", softcap ", attention.softcap,
                attention.score_mod.empty() ? "" : ", with a score mod",
                attention.has_mask ? ", masked" : "", attention.has_length ? ", with a length" : "",
                attention.causal ? ", causal" : "",
                attention.window > 0 ? StrCat(", window ", attention.window) : "",
                attention.allow_tf32 ? " in tf32" : "");
}

std::string DescribeKind(const ir::Node& node, const ir::Dag& dag, const Arrays& inputs) {
  return std::visit(
      ir::Overloaded{
          [&](const ir::Input& input) {
            const Argument& argument = dag.arguments[input.argument];
            return StrCat(Describe(argument), " = ",
                          testing::PrintToString(inputs.at(argument.name)));
          },
          [&](const ir::Constant& c) { return testing::PrintToString(dag.constants[c.array]); },
          [](const ir::Generator&) { return StrCat("generator"); },
          [](const ir::Sort&) { return StrCat("sort"); },
          [](const ir::Scatter&) { return StrCat("scatter"); },
          [](const ir::If&) { return StrCat("if"); },
          [](const ir::While&) { return StrCat("while"); },
          [](const ir::Carried&) { return StrCat("carried"); },
          [](const ir::Outcome&) { return StrCat("outcome"); },
          [&](const ir::Size& size) { return dag.sizes[size.index].ToString(); },
          [](const ir::Literal& literal) { return literal.value.ToString(); },
          [](const ir::Iota& iota) { return StrCat("iota along ", iota.axis); },
          [](const ir::Philox& philox) { return StrCat("philox stream ", philox.stream); },
          [](const ir::Opaque& x) {
            return StrCat("result ", x.result, " of ", x.call->name, List(x.call->scalars));
          },
          [](const ir::Map& map) { return StrCat(ir::InfoOf(map.op).name); },
          [](const ir::Reshape&) { return StrCat("reshape"); },
          [](const ir::View& view) { return DescribeView(view); },
          [](const ir::Concat& concat) { return StrCat("concat along ", concat.axis); },
          [](const ir::Gather& gather) { return StrCat("gather from ", List(gather.from)); },
          [](const ir::Update&) { return StrCat("update"); },
          [](const ir::BoundsCheck& check) {
            return StrCat("check ", check.min, " to ", check.max);
          },
          [](const ir::Reduce& reduce) {
            return StrCat(ir::InfoOf(reduce.combiner).name, " over ", List(reduce.axes));
          },
          [](const ir::Scan& scan) { return StrCat("scan along ", scan.axis); },
          [](const ir::Matmul& matmul) {
            return StrCat("matmul", matmul.allow_tf32 ? " in tf32" : "");
          },
          [](const ir::Conv& conv) { return DescribeConv(conv); },
          [](const ir::Linear&) { return std::string("linear"); },
          [](const ir::Attention& attention) { return DescribeAttention(attention); },
      },
      node.kind);
}

}  // namespace

std::vector<bool> LiveNodes(const Graph& graph) {
  const ir::Dag& dag = ir::DagOf(graph);
  std::vector<bool> live(dag.nodes.size());
  for (const ir::Result& result : dag.results) live[result.value] = true;
  for (size_t id = live.size(); id-- > 0;) {
    if (!live[id]) continue;
    for (const ir::NodeId operand : dag.nodes[id].operands) live[operand] = true;
  }
  return live;
}

std::string DescribeGraph(const Graph& graph, const Arrays& inputs) {
  const ir::Dag& dag = ir::DagOf(graph);
  const std::vector<bool> live = LiveNodes(graph);
  std::string text;
  for (size_t id = 0; id < live.size(); ++id) {
    if (!live[id]) continue;
    const ir::Node& node = dag.nodes[id];
    absl::StrAppend(&text, "  ", dag.ops[node.op].type, ": %", id, " = ",
                    ir::Describe(node.dtype, node.dims), " ", DescribeKind(node, dag, inputs));
    for (const ir::NodeId operand : node.operands) absl::StrAppend(&text, " %", operand);
    text += "\n";
  }
  for (const auto& [name, value] : dag.names) {
    if (live[value]) absl::StrAppend(&text, "  %", value, " is named '", name, "'\n");
  }
  for (const auto [argument, value] : dag.results) {
    absl::StrAppend(&text, "  ", Describe(dag.arguments[argument]), " <- %", value, "\n");
  }
  return text;
}

}  // namespace fusegraph::test
