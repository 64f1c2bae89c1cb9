// Replaces what `MatchAttention` finds by one node.

#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "fusegraph/graph/ir/score_mod.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/planner/program/strides.h"
#include "fusegraph/planner/rewrite/editor.h"
#include "fusegraph/planner/rewrite/match_attention.h"
#include "fusegraph/planner/rewrite/passes.h"
#include "fusegraph/planner/rewrite/survey.h"
#include "fusegraph/planner/schedule/engine.h"
#include "fusegraph/planner/schedule/tensor_core_tiles.h"

namespace fusegraph::planner {
namespace {

using enum ir::ScalarOp;
using ir::Node;

// More views and scales than this around an operand are not an exporter's.
constexpr int kMaxViews = 16;

// Only the persistent kernel scales its queries, and it must be the one to choose anyway.
bool TakesEarlyScale(DType dtype, const AttentionSizes& sizes, const Policy& policy) {
  if (dtype != DType::kBF16 || !policy.Allows(PlanFeature::kTensorCores) || sizes.queries < 128)
    return false;
  const std::optional<AttentionTiles> tiles = ChooseAttentionTiles({}, sizes, policy.target);
  return tiles && tiles->persistent;
}

// Declares the attention of a match.
class Builder {
 public:
  Builder(const Rewritten& graph, absl::Span<const Finding> findings, Editor& editor)
      : nodes_(graph.nodes), findings_(findings), editor_(editor), ranges_(editor.MakeRanges()) {}

  // Nothing if it has a score mod that no engine takes.
  std::optional<NodeId> Build(NodeId last, const AttentionMatch& match, const Policy& policy) {
    absorbed_ = match.inside;
    const AttentionMatch::Scores& scores = match.scores;
    const Node& first = nodes_[scores.matmul];
    const Node& second = nodes_[last];
    // Exporters flatten batch and heads for some steps and not for others.
    Dims most_axes = first.dims.size() > second.dims.size() ? first.dims : second.dims;
    for (const std::vector<NodeId>* ids : {&scores.masks, &scores.modified}) {
      for (const NodeId id : *ids) {
        const Dims& dims = nodes_[id].dims;
        if (dims.size() > most_axes.size() && dims.end()[-2] == first.dims.end()[-2])
          most_axes = dims;
      }
    }
    const int64_t heads = most_axes.size() > 2 ? most_axes.end()[-3] : 1;
    const int64_t batch =
        ir::NumElements(absl::MakeSpan(second.dims).first(second.dims.size() - 2)) / heads;
    const auto by_head = [&](NodeId id) {
      const Dims& dims = editor_[id].dims;
      return editor_.Reshape(id, {batch, heads, dims.end()[-2], dims.back()});
    };

    ir::Attention attention{
        .scale = scores.scale, .softcap = scores.softcap, .zero_rows = match.zero_rows};
    attention.allow_tf32 =
        first.As<ir::Matmul>()->allow_tf32 && second.As<ir::Matmul>()->allow_tf32;
    const AttentionSizes sizes{batch,
                               heads,
                               heads,
                               first.dims.end()[-2],
                               first.dims.back(),
                               nodes_[first.operands[0]].dims.back(),
                               second.dims.back()};
    const auto [queries, keys] =
        QueriesAndKeys(first, attention, TakesEarlyScale(second.dtype, sizes, policy));
    const Views values = ViewsOf(second.operands[1]);
    int64_t repeats = 1;
    for (int64_t factor = 1; factor * factor <= heads; ++factor) {
      if (heads % factor != 0) continue;
      for (const int64_t run : {factor, heads / factor}) {
        if (run > repeats && RepeatsHeads(keys, run) && RepeatsHeads(values, run)) repeats = run;
      }
    }
    const auto distinct = [&](const Views& views) {
      return editor_.Slice(by_head(Replay(views)), 1, 0, heads / repeats, repeats);
    };
    std::vector<NodeId> operands = {by_head(Replay(queries)),
                                    editor_.Transpose(distinct(keys), {0, 1, 3, 2}),
                                    distinct(values)};
    const Dims each_score = {batch, heads, first.dims.end()[-2], first.dims.back()};
    if (!scores.masks.empty()) {
      attention.has_mask = true;
      attention.masked_score = scores.fill.value_or(attention.masked_score);
      operands.push_back(editor_.Reshape(MaskOf(scores), each_score));
    }
    if (const int length = second.As<ir::Matmul>()->length; length != ir::kWholeAxis) {
      attention.has_length = true;
      const NodeId size = editor_.Cast(editor_.Add(ir::Size{length}, DType::kI64, {}), DType::kI32);
      operands.push_back(editor_.Spread(size, {batch}, {}));
    }
    if (!scores.modified.empty()) {
      auto [mod, loaded] = ir::TraceScoreMod(nodes_, scores.modified, ir::Widened(second.dtype));
      attention.score_mod = std::move(mod);
      for (const NodeId id : loaded) operands.push_back(editor_.Reshape(id, each_score));
    }
    const NodeId result =
        editor_.Add(std::move(attention), second.dtype,
                    {batch, heads, second.dims.end()[-2], second.dims.back()}, operands);
    if (!scores.modified.empty() &&
        RankEngines(editor_[result], editor_[operands[0]], editor_[operands[1]], policy).empty()) {
      return std::nullopt;
    }
    for (const NodeId id : absorbed_) editor_.Absorb(id);
    return result;
  }

 private:
  // `source` seen through `chain`, innermost last.
  struct Views {
    std::vector<NodeId> chain;
    NodeId source;
  };

  Views ViewsOf(NodeId id, Views views = {}) const {
    while (editor_[id].is_view() && std::ssize(views.chain) < AttentionMatch::kMaxFollowed) {
      views.chain.push_back(id);
      id = nodes_[id].operands[0];
    }
    views.source = id;
    return views;
  }

  NodeId Replay(const Views& views) {
    NodeId id = views.source;
    for (auto view = views.chain.rbegin(); view != views.chain.rend(); ++view) {
      id = editor_.Add(nodes_[*view].kind, editor_[id].dtype, nodes_[*view].dims, {id});
    }
    return id;
  }

  // What `id` is the exact wide form of, or else `id`.
  NodeId Unwidened(NodeId id) const {
    const Node& node = nodes_[id];
    if (!IsMap(node, kCast)) return id;
    const DType from = nodes_[node.operands[0]].dtype;
    return from != node.dtype && ir::Widened(from) == node.dtype ? node.operands[0] : id;
  }

  // Queries or keys: `plain` times `factor`.
  struct Scaled {
    Views plain;
    std::vector<NodeId> steps;  // The casts and scalings, innermost last.
    double factor = 1;
  };

  // The side of the literal by which `node` multiplies or divides.
  std::optional<int> SideOfFactor(const Node& node) const {
    const auto is_known = [&](int side) { return findings_[node.operands[side]].uniform; };
    if (IsMap(node, kMul) && is_known(0)) return 0;
    if ((IsMap(node, kMul) || IsMap(node, kDiv)) && is_known(1)) return 1;
    return std::nullopt;
  }

  // Goes back until the value has the dtype of `id` again, or is made in another way.
  Scaled ScalingOf(NodeId id) const {
    const DType dtype = nodes_[id].dtype;
    const Views whole = ViewsOf(id);
    if (findings_[whole.source].uses != 1) return {whole};
    Scaled found{whole};
    bool is_scaled = false;
    NodeId& at = found.plain.source;
    for (int hop = 0; hop < kMaxViews; ++hop) {
      const Node& node = nodes_[at];
      if (node.operands.empty()) break;
      const Node& first = nodes_[node.operands[0]];
      const std::optional<int> side = SideOfFactor(node);
      if (node.is_view() && ir::NumElements(first.dims) <= ir::NumElements(node.dims)) {
        found.plain.chain.push_back(at);
      } else if (is_scaled && node.dtype == dtype) {
        break;
      } else if (side) {
        const double factor = findings_[node.operands[*side]].uniform->ToDouble();
        found.factor *= IsMap(node, kMul) ? factor : 1 / factor;
        found.steps.push_back(at);
        is_scaled = true;
      } else if (IsMap(node, kCast) && ir::Widened(first.dtype) == ir::Widened(dtype)) {
        found.steps.push_back(at);
      } else {
        break;
      }
      at = node.operands[side == 0 ? 1 : 0];
    }
    return is_scaled ? found : Scaled{whole};
  }

  // Scales before the views rather than after, where repeated heads are not yet repeated.
  Views ScaledFirst(Scaled scaled) {
    NodeId& value = scaled.plain.source;
    for (auto step = scaled.steps.rbegin(); step != scaled.steps.rend(); ++step) {
      const Node& node = nodes_[*step];
      if (const std::optional<int> side = SideOfFactor(node)) {
        const NodeId factor = editor_.Fill(value, *findings_[node.operands[*side]].uniform);
        value = editor_.Map(node.As<ir::Map>()->op, {value, factor});
      } else {
        value = editor_.Cast(value, node.dtype);
      }
    }
    return std::move(scaled.plain);
  }

  // Whether the sums of contractions of `queries` and `keys` are sure to be finite.
  bool SumsStayFinite(NodeId queries, NodeId keys, int64_t depth, DType dtype) {
    const auto fit = [&](const ValueRange& a, const ValueRange& b) {
      const double bound = 2 * ir::Real(depth) * a.magnitude() * b.magnitude();
      return ValueRange::Within(bound).StaysFiniteIn(ir::Widened(dtype));
    };
    return fit(ValueRange::Whole(dtype), ValueRange::Whole(dtype)) ||
           fit(ranges_.Of(queries), ranges_.Of(keys));
  }

  // The operands of the first matmul. Their factors go into `scale` if the sums, which then come
  // first, cannot overflow for lack of them, or if the kernel can scale the queries by as much.
  std::pair<Views, Views> QueriesAndKeys(const Node& matmul, ir::Attention& attention,
                                         bool takes_early_scale) {
    const Node& queries = nodes_[matmul.operands[0]];
    const DType dtype = queries.dtype;
    Scaled sides[] = {ScalingOf(matmul.operands[0]), ScalingOf(matmul.operands[1])};
    for (Scaled& side : sides) {
      if (nodes_[side.plain.source].dtype != dtype) side = {ScaledFirst(side)};
    }
    const auto& [q, k] = sides;
    const double factor = q.factor * k.factor;
    if (!CanScaleBy(attention.scale * factor, dtype)) return {ScaledFirst(q), ScaledFirst(k)};
    if (std::abs(factor) < 1 &&
        !SumsStayFinite(q.plain.source, k.plain.source, queries.dims.back(), dtype)) {
      // Any smaller, and queries that matter could underflow.
      constexpr double kLeastEarlyScale = 0x1p-8;
      if (!takes_early_scale || std::abs(factor) < kLeastEarlyScale)
        return {ScaledFirst(q), ScaledFirst(k)};
      attention.early_scale = std::ldexp(1, std::ilogb(factor));
    }
    attention.scale *= factor;
    for (const Scaled& side : sides) {
      absorbed_.insert(absorbed_.end(), side.steps.begin(), side.steps.end());
    }
    return {ViewsOf(q.plain.source, q.plain), ViewsOf(k.plain.source, k.plain)};
  }

  // Whether each run of `repeats` matrices is one matrix, repeated.
  bool RepeatsHeads(const Views& views, int64_t repeats) const {
    if (repeats == 1) return true;
    if (views.chain.empty() || std::ssize(views.chain) > kMaxViews) return false;
    const Dims& dims = nodes_[views.chain.front()].dims;
    const int64_t matrix = dims.back() * dims.end()[-2];
    const Dims runs = {ir::NumElements(dims) / matrix / repeats, repeats, dims.end()[-2],
                       dims.back()};
    std::vector<Node> chain = {editor_[views.source]};
    chain[0].kind = ir::Generator{};
    for (auto view = views.chain.rbegin(); view != views.chain.rend(); ++view) {
      chain.push_back(nodes_[*view]);
      chain.back().operands = {static_cast<NodeId>(chain.size()) - 2};
    }
    const std::optional<Origin> origin =
        Trace(chain, static_cast<NodeId>(chain.size()) - 1,
              Delinearize(Linearize(VariablesOf(runs), runs), dims));
    return origin && absl::c_none_of(origin->at, [](const IndexExpr& coordinate) {
             return (coordinate.variables() & Only(1)) != 0;
           });
  }

  // The masks as one, which is stored only along the axes that it varies on.
  NodeId MaskOf(const AttentionMatch::Scores& scores) {
    const Dims& dims = nodes_[scores.masks[0]].dims;
    uint32_t axes = 0;
    for (const NodeId mask : scores.masks) {
      axes |= nodes_[mask].dims == dims ? findings_[mask].varying_axes : ~uint32_t{0};
    }
    Views views = ViewsOf(scores.masks[0]);
    views.source = Unwidened(views.source);
    NodeId small = editor_.Narrow(Replay(views), axes);
    const Node& source = nodes_[views.source];
    if (scores.masks_where_true) {
      small = editor_.Map(kXor, {small, editor_.Fill(small, 1)});
    } else if (ir::NumElements(editor_[small].dims) < ir::NumElements(source.dims) &&
               !source.operands.empty()) {
      small = editor_.Copy(small);
    }
    for (const NodeId mask : absl::MakeSpan(scores.masks).subspan(1)) {
      const NodeId further = editor_.Narrow(editor_.Reshape(mask, dims), axes);
      small = editor_.Map(kAdd, {editor_.Cast(small, editor_[further].dtype), further});
    }
    return editor_.Stretch(small, dims);
  }

  const absl::Span<const Node> nodes_;
  const absl::Span<const Finding> findings_;
  Editor& editor_;
  Ranges ranges_;
  std::vector<NodeId> absorbed_;  // By the attention being built.
};

}  // namespace

void FindAttention(Rewritten& graph, const Policy& policy) {
  const std::vector<Finding> findings = Survey(graph);
  Editor editor(graph);
  Builder builder(graph, findings, editor);
  for (NodeId id = 0; id < std::ssize(findings); ++id) {
    const std::optional<AttentionMatch> match = MatchAttention(graph, findings, id);
    if (!match) continue;
    editor.WorkFor(id);
    if (const auto attention = builder.Build(id, *match, policy)) editor.Replace(id, *attention);
  }
  std::move(editor).Commit(Editor::Repeats::kMerge);
}

}  // namespace fusegraph::planner
