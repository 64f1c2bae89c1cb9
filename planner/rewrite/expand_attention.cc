// Attention as two matmuls and a softmax, over [B, groups, heads in a group, queries, keys].

#include <limits>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/planner/rewrite/editor.h"
#include "fusegraph/planner/rewrite/passes.h"
#include "fusegraph/planner/schedule/engine.h"

namespace fusegraph::planner {
namespace {

using enum ir::ScalarOp;
using ir::Node;
using ZeroRows = ir::Attention::ZeroRows;

constexpr double kMasked = -std::numeric_limits<double>::infinity();
constexpr int kQueryAxis = 3;
constexpr int kKeyAxis = 4;

class Expansion {
 public:
  Expansion(const Node& node, Editor& editor)
      : node_(node),
        attention_(*node.As<ir::Attention>()),
        editor_(editor),
        keys_(editor[node.operands[1]]) {}

  NodeId Expand() {
    const ir::Matmul matmul{attention_.allow_tf32};
    const int64_t depth = keys_.dims[3];
    const NodeId queries = editor_.Reshape(node_.operands[0], Batched(node_.dims[2], depth));
    const NodeId keys =
        editor_.Spread(node_.operands[1], Batched(depth, keys_.dims[2]), {0, 1, 4, 3});
    const NodeId contractions = editor_.Add(matmul, ir::Widened(keys_.dtype),
                                            Batched(node_.dims[2], keys_.dims[2]), {queries, keys});
    const NodeId weights =
        editor_.Cast(Softmax(Masked(Modified(Scaled(contractions)))), keys_.dtype);

    NodeId values = node_.operands[2];
    if (attention_.has_length) values = Where(IsBelowLength(values, 2), values, 0);
    if (attention_.window > 0) values = Where(IsInWindow(values, 2, std::nullopt), values, 0);
    values = editor_.Spread(values, Batched(keys_.dims[2], node_.dims[3]), {0, 1, 3, 4});
    return editor_.Add(matmul, node_.dtype, Batched(node_.dims[2], node_.dims[3]),
                       {weights, values});
  }

 private:
  Dims Batched(int64_t rows, int64_t columns) const {
    return {node_.dims[0], keys_.dims[1], node_.dims[1] / keys_.dims[1], rows, columns};
  }

  NodeId With(ir::ScalarOp op, NodeId x, double literal) {
    return editor_.Map(op, {x, editor_.Fill(x, literal)});
  }

  NodeId Where(NodeId condition, NodeId x, double otherwise) {
    return editor_.Map(kSelect, {condition, x, editor_.Fill(x, otherwise)});
  }

  NodeId CoordinateOf(NodeId like, int axis) {
    return editor_.Add(ir::Iota{axis}, DType::kI64, editor_[like].dims);
  }

  NodeId PerBatch(int operand, NodeId like) {
    return editor_.Cast(editor_.Spread(node_.operands[operand], editor_[like].dims, {0}),
                        DType::kI64);
  }

  NodeId IsBelowLength(NodeId like, int axis) {
    return editor_.Map(kLess,
                       {CoordinateOf(like, axis), PerBatch(attention_.length_operand(), like)});
  }

  // That of each query, or else of the first.
  NodeId IsInWindow(NodeId like, int key_axis, std::optional<int> query_axis) {
    NodeId behind = editor_.Map(
        kSub, {PerBatch(attention_.offset_operand(), like), CoordinateOf(like, key_axis)});
    if (query_axis) behind = editor_.Map(kAdd, {behind, CoordinateOf(like, *query_axis)});
    return editor_.Map(kLess, {behind, editor_.Fill(behind, attention_.window)});
  }

  NodeId Scaled(NodeId contractions) {
    const NodeId scores = With(kMul, contractions, attention_.scale);
    if (attention_.softcap == 0) return scores;
    return With(kMul, editor_.Map(kTanh, {With(kDiv, scores, attention_.softcap)}),
                attention_.softcap);
  }

  NodeId Modified(NodeId scores) {
    const Dims by_head = {node_.dims[0], node_.dims[1], node_.dims[2], keys_.dims[2]};
    const Dims& dims = editor_[scores].dims;
    std::vector<NodeId> values;
    for (const ir::ScoreMod::Step& step : attention_.score_mod.steps) {
      std::vector<NodeId> operands;
      operands.reserve(step.operands.size());
      for (const int operand : step.operands) operands.push_back(values[operand]);
      values.push_back(std::visit(
          ir::Overloaded{
              [&](const ir::ScoreMod::Score&) { return scores; },
              [&](const ir::ScoreMod::Load& load) {
                return editor_.Reshape(node_.operands[attention_.mod_operand(load.operand)], dims);
              },
              [&](const ir::Iota& iota) {
                return editor_.Reshape(editor_.Add(iota, step.dtype, by_head), dims);
              },
              [&](const auto& kind) { return editor_.Add(kind, step.dtype, dims, operands); }},
          step.kind));
    }
    return values.empty() ? scores : values.back();
  }

  NodeId Masked(NodeId scores) {
    const Node& like = editor_[scores];
    if (attention_.has_mask) {
      const NodeId mask = editor_.Reshape(node_.operands[attention_.mask_operand()], like.dims);
      scores = editor_[mask].dtype == DType::kBool
                   ? Where(mask, scores, attention_.masked_score)
                   : editor_.Map(kAdd, {scores, editor_.Cast(mask, like.dtype)});
    }
    if (attention_.has_length) scores = Where(IsBelowLength(scores, kKeyAxis), scores, kMasked);
    if (attention_.window > 0)
      scores = Where(IsInWindow(scores, kKeyAxis, kQueryAxis), scores, kMasked);
    if (!attention_.causal) return scores;
    const NodeId last = editor_.Map(
        kAdd, {CoordinateOf(scores, kQueryAxis), PerBatch(attention_.offset_operand(), scores)});
    return Where(editor_.Map(kLessEqual, {CoordinateOf(scores, kKeyAxis), last}), scores, kMasked);
  }

  NodeId Softmax(NodeId scores) {
    const auto along_row = [&](NodeId x) { return editor_.Stretch(x, editor_[scores].dims); };
    const NodeId most = along_row(editor_.Reduce(kMax, scores, {kKeyAxis}));
    const NodeId powers = editor_.Map(kExp, {editor_.Map(kSub, {scores, most})});
    const NodeId sum = editor_.Reduce(kAdd, powers, {kKeyAxis});
    const NodeId inverse = editor_.Map(kDiv, {editor_.Fill(sum, 1), sum});
    const NodeId weights = editor_.Map(kMul, {powers, along_row(inverse)});
    if (attention_.zero_rows == ZeroRows::kNone) return weights;
    const NodeId kept = attention_.zero_rows == ZeroRows::kAll
                            ? editor_.Map(kEqual, {weights, weights})
                            : With(kNotEqual, most, kMasked);
    return Where(kept, weights, 0);
  }

  const Node& node_;
  const ir::Attention& attention_;
  Editor& editor_;
  const Node& keys_;
};

}  // namespace

void ExpandAttention(Rewritten& graph, const Policy& policy) {
  Editor editor(graph);
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    const Node& node = editor[id];
    if (!node.Is<ir::Attention>() || ir::NumElements(node.dims) == 0 ||
        !RankEngines(node, editor[node.operands[0]], editor[node.operands[1]], policy).empty()) {
      continue;
    }
    editor.WorkFor(id);
    editor.Replace(id, Expansion(node, editor).Expand());
  }
  std::move(editor).Commit(Editor::Repeats::kKeep);
}

}  // namespace fusegraph::planner
