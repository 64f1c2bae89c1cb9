// The match works backwards from the second matmul. Roundings to the operands' dtype on the way are
// dropped, as the contract for contractions allows.

#include <cmath>
#include <limits>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "fusegraph/graph/ir/score_mod.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/planner/program/strides.h"
#include "fusegraph/planner/rewrite/editor.h"
#include "fusegraph/planner/rewrite/passes.h"
#include "fusegraph/planner/rewrite/survey.h"
#include "fusegraph/planner/schedule/engine.h"
#include "fusegraph/planner/schedule/tensor_core_tiles.h"

namespace fusegraph::planner {
namespace {

using enum ir::ScalarOp;
using ir::Node;

constexpr NodeId kNoMatch = -1;

// More scales and masks than this, or more views, are not an exporter's.
constexpr int kMaxHops = 8;
constexpr int kMaxViews = 16;

// No chain of views or casts is followed further, since it may have any number of users.
constexpr int kMaxFollowed = 64;

// Of the nodes in which the scores are looked for, when there is other work on them.
constexpr size_t kMaxSearched = 256;

// Kernels divide by a soft cap, and then multiply. Within these that overflows nothing.
constexpr double kLeastSoftcap = 0x1p-20;
constexpr double kGreatestSoftcap = 0x1p20;

// Kernels hold the scale in the dtype of their sums.
bool CanScaleBy(double scale, DType dtype) {
  const double size = std::abs(scale);
  return size <= ValueRange::Whole(ir::Widened(dtype)).high &&
         (size == 0 || size >= std::numeric_limits<float>::min());
}

// What lies between the two matmuls.
struct Scores {
  NodeId matmul = kNoMatch;
  double scale = 1;
  double softcap = 0;
  // Any other pointwise work before the masks, as `TraceScoreMod` takes it.
  std::vector<NodeId> modified;
  // Several additive ones, or one of bools. Each has the dims of the node that applies it.
  std::vector<NodeId> masks;
  bool masks_where_true = false;
  std::optional<double> fill;  // For bools.

  bool is_rounded = false;  // To the operands' dtype, on the way to the softmax.
};

// Each function takes a node, and gives the one that it was made from or `kNoMatch`, which they all
// pass along.
class Matcher {
 public:
  Matcher(const Rewritten& graph, absl::Span<const Finding> findings, NodeId last)
      : nodes_(graph.nodes),
        findings_(findings),
        last_(last),
        dtype_(nodes_[last].dtype),
        keys_(nodes_[nodes_[last].operands[0]].dims.back()),
        length_(nodes_[last].As<ir::Matmul>()->length) {}

  bool Match() {
    NodeId weights = Skip(nodes_[last_].operands[0]);
    if (const NodeId guarded = UnderGuard(weights); guarded != kNoMatch) {
      weights = guarded;
      zero_rows_ = ir::Attention::ZeroRows::kAll;
    }
    const NodeId scores = UnderSoftmax(weights);
    if (scores == kNoMatch) return false;
    if (MatchScores(scores, {}, kMaxHops) && IsSelfContained()) return true;
    return MatchModifiedScores(scores);
  }

  const Scores& scores() const { return scores_; }
  ir::Attention::ZeroRows zero_rows() const { return zero_rows_; }
  absl::Span<const NodeId> inside() const { return inside_; }

 private:
  NodeId Under(NodeId id, ir::ScalarOp op, int index = 0) const {
    return id != kNoMatch && IsMap(nodes_[id], op) ? nodes_[id].operands[index] : kNoMatch;
  }

  std::optional<double> Uniform(NodeId id) const {
    if (id == kNoMatch || !findings_[id].uniform) return std::nullopt;
    return findings_[id].uniform->ToDouble();
  }

  // Past casts that keep the operands' precision, and reshapes that keep the rows.
  NodeId Skip(NodeId id) const {
    const auto is_fine = [&](const Node& node) {
      return (node.dtype == dtype_ || node.dtype == ir::Widened(dtype_)) && !node.dims.empty() &&
             node.dims.back() == keys_;
    };
    for (int skipped = 0; id != kNoMatch; id = nodes_[id].operands[0]) {
      const Node& node = nodes_[id];
      if (!is_fine(node) || skipped++ == kMaxFollowed) return kNoMatch;
      if (!node.Is<ir::Reshape>() && !IsMap(node, kCast)) break;
    }
    return id;
  }

  // where(isnan(p), 0, p).
  NodeId UnderGuard(NodeId id) const {
    const NodeId is_nan = Under(id, kSelect, 0);
    const NodeId weights = Skip(Under(id, kSelect, 2));
    const bool tests_weights = Skip(Under(is_nan, kNotEqual, 0)) == weights &&
                               Skip(Under(is_nan, kNotEqual, 1)) == weights;
    return tests_weights && Uniform(Under(id, kSelect, 1)) == 0 ? weights : kNoMatch;
  }

  // A value for each row, repeated along it.
  NodeId UnderRowBroadcast(NodeId id) const {
    const auto* view = id == kNoMatch ? nullptr : nodes_[id].As<ir::View>();
    if (view == nullptr) return kNoMatch;
    const NodeId source = nodes_[id].operands[0];
    Dims dims = nodes_[id].dims;
    dims.back() = 1;
    for (int axis = 0; axis < std::ssize(dims); ++axis) {
      if (dims[axis] > 1 && view->axes[axis] != ir::View::Axis{axis, 1}) return kNoMatch;
    }
    return nodes_[source].dims == dims ? source : kNoMatch;
  }

  NodeId UnderRowReduction(NodeId id, ir::ScalarOp combiner) const {
    if (id == kNoMatch) return kNoMatch;
    const ir::Reduce along_row{combiner, {static_cast<int>(nodes_[id].dims.size()) - 1}, length_};
    return nodes_[id].kind == Node::Kind(along_row) ? nodes_[id].operands[0] : kNoMatch;
  }

  // e * (1 / sum(e)) or e / sum(e), where e = exp(x - max(x)).
  NodeId UnderSoftmax(NodeId id) const {
    NodeId powers = Under(id, kDiv, 0);
    NodeId sum = UnderRowBroadcast(Under(id, kDiv, 1));
    if (const NodeId inverse = UnderRowBroadcast(Under(id, kMul, 1));
        Uniform(Under(inverse, kDiv, 0)) == 1) {
      powers = Under(id, kMul, 0);
      sum = Under(inverse, kDiv, 1);
    }
    if (UnderRowReduction(sum, kAdd) != powers) return kNoMatch;
    const NodeId shifted = std::max(Under(powers, kExp), Under(powers, kFastExp));
    const NodeId x = Under(shifted, kSub, 0);
    return UnderRowReduction(UnderRowBroadcast(Under(shifted, kSub, 1)), kMax) == x ? x : kNoMatch;
  }

  bool IsProductOfHeads(NodeId id) const {
    const Node& node = nodes_[id];
    const auto* matmul = node.As<ir::Matmul>();
    if (matmul == nullptr || matmul->length != ir::kWholeAxis || node.operands.size() != 2)
      return false;
    const Node& queries = nodes_[node.operands[0]];
    return queries.dtype == dtype_ && queries.dims.back() > 0 && node.dims.back() == keys_ &&
           node.dims.end()[-2] == nodes_[last_].dims.end()[-2];
  }

  bool IsPointwise(NodeId id) const {
    const Node& node = nodes_[id];
    return node.Is<ir::Map, ir::Reshape>() && !node.dims.empty() && node.dims.back() == keys_;
  }

  // In ascending order, `id` and the nodes that pointwise ones make it from.
  std::vector<NodeId> PointwiseCone(NodeId id) const {
    std::vector<NodeId> cone = {id};
    absl::flat_hash_set<NodeId> seen = {id};
    for (size_t next = 0; next < cone.size() && cone.size() < kMaxSearched; ++next) {
      if (!IsPointwise(cone[next])) continue;
      for (const NodeId operand : nodes_[cone[next]].operands) {
        if (seen.insert(operand).second) cone.push_back(operand);
      }
    }
    absl::c_sort(cone);
    return cone;
  }

  // Pointwise work of any kind. What it starts with and ends in may still be scales and masks.
  bool MatchModifiedScores(NodeId scores) {
    const std::vector<NodeId> cone = PointwiseCone(scores);
    for (const NodeId matmul : cone) {
      path_.clear();
      if (!IsProductOfHeads(matmul)) continue;
      NodeId scaled = matmul;
      NodeId user = matmul;
      for (int hop = 0; hop < kMaxFollowed && absl::c_binary_search(cone, user); ++hop) {
        if (MatchScores(user, {}, kMaxHops) && scores_.masks.empty() && scores_.matmul == matmul) {
          scaled = user;
          scaling_ = scores_;
        }
        user = findings_[user].sole_user;
      }
      if (scaling_.matmul != matmul) continue;
      path_ = {scaled};
      for (const NodeId id : cone) {
        const auto is_on_path = [&](NodeId operand) { return IsOnPath(operand); };
        if (id > scaled && IsPointwise(id) && absl::c_any_of(nodes_[id].operands, is_on_path)) {
          path_.push_back(id);
        }
      }
      if (MatchScores(scores, {}, kMaxHops) && IsSelfContained()) return true;
    }
    return false;
  }

  bool IsOnPath(NodeId id) const { return absl::c_binary_search(path_, id); }

  // Takes all of the path up to `id` as a score mod.
  bool EndInScoreMod(NodeId id, Scores found) {
    if (!IsOnPath(id) || found.scale != 1 || found.softcap != 0) return false;
    found.matmul = scaling_.matmul;
    found.scale = scaling_.scale;
    found.softcap = scaling_.softcap;
    found.modified.assign(path_.begin(), absl::c_upper_bound(path_, id));
    scores_ = std::move(found);
    return true;
  }

  // Scales and a soft cap, and masks outside them.
  bool MatchScores(NodeId outer, Scores found, int hops_left) {
    const NodeId id = Skip(outer);
    if (id == kNoMatch || hops_left == 0) return false;
    const NodeId outermost = outer;
    for (; outer != id; outer = nodes_[outer].operands[0])
      found.is_rounded |= nodes_[outer].dtype == dtype_;
    const Node& node = nodes_[id];
    if (node.Is<ir::Matmul>()) {
      found.matmul = id;
      scores_ = found;
      return IsProductOfHeads(id) && (path_.empty() || id == scaling_.matmul);
    }
    // a tanh(b s) is |a| tanh(a b s / |a|).
    if (const double cap = std::abs(found.scale); (IsMap(node, kTanh) || IsMap(node, kFastTanh)) &&
                                                  found.softcap == 0 && cap >= kLeastSoftcap &&
                                                  cap <= kGreatestSoftcap) {
      Scores further = found;
      further.softcap = cap;
      if (MatchScores(node.operands[0], further, hops_left - 1)) return true;
    }
    const bool may_mask = !found.fill && found.scale == 1 && found.softcap == 0;
    for (const int side : {0, 1}) {
      Scores further = found;
      NodeId inner = kNoMatch;
      if (const std::optional<double> factor = Uniform(Under(id, kMul, side))) {
        further.scale *= *factor;
        inner = Under(id, kMul, 1 - side);
      } else if (const auto divisor = Uniform(Under(id, kDiv, 1)); divisor && side == 1) {
        further.scale /= *divisor;
        inner = Under(id, kDiv, 0);
      } else if (may_mask && IsMap(node, kAdd)) {
        further.masks.push_back(node.operands[side]);
        inner = node.operands[1 - side];
      } else if (const auto fill = Uniform(Under(id, kSelect, 1 + side));
                 may_mask && fill && found.masks.empty()) {
        further.masks = {node.operands[0]};
        further.masks_where_true = side == 0;
        // Rounding decides whether a large fill is infinite.
        further.fill = found.is_rounded ? Scalar(*fill).As(dtype_).ToDouble() : *fill;
        inner = node.operands[2 - side];
      }
      if (!further.masks.empty() && IsOnPath(further.masks.back())) continue;
      if (CanScaleBy(further.scale, dtype_) && MatchScores(inner, further, hops_left - 1))
        return true;
    }
    // The score mod does its own roundings.
    return EndInScoreMod(outermost, std::move(found));
  }

  // Whether nothing else uses what lies between the matmuls, which it collects.
  bool IsSelfContained() {
    std::vector<NodeId> outside = scores_.masks;
    for (size_t i = 1; i < scores_.modified.size(); ++i) {
      for (const NodeId operand : nodes_[scores_.modified[i]].operands) {
        if (!IsOnPath(operand)) outside.push_back(operand);
      }
    }
    inside_.clear();
    absl::flat_hash_map<NodeId, int> uses_inside;
    const auto note_use = [&](NodeId id) {
      if (absl::c_linear_search(outside, id) || findings_[id].uniform) return;
      if (++uses_inside[id] == 1) inside_.push_back(id);
    };
    note_use(nodes_[last_].operands[0]);
    for (size_t next = 0; next < inside_.size(); ++next) {
      if (inside_[next] != scores_.matmul)
        absl::c_for_each(nodes_[inside_[next]].operands, note_use);
    }
    return absl::c_all_of(inside_,
                          [&](NodeId id) { return uses_inside[id] == findings_[id].uses; });
  }

  const absl::Span<const Node> nodes_;
  const absl::Span<const Finding> findings_;
  const NodeId last_;
  const DType dtype_;
  const int64_t keys_;
  const int length_;
  Scores scores_;

  // While other work is looked for: the scales before it, and the nodes from those to the softmax.
  Scores scaling_;
  std::vector<NodeId> path_;

  ir::Attention::ZeroRows zero_rows_ = ir::Attention::ZeroRows::kNone;
  std::vector<NodeId> inside_;
};

// Only the persistent kernel scales its queries, and it must be the one to choose anyway.
bool TakesEarlyScale(DType dtype, const AttentionSizes& sizes, const Policy& policy) {
  if (dtype != DType::kBF16 || !policy.Allows(PlanFeature::kTensorCores) || sizes.queries < 128)
    return false;
  const std::optional<AttentionTiles> tiles = ChooseAttentionTiles({}, sizes, policy.target);
  return tiles && tiles->persistent;
}

// Declares the attention that a `Matcher` found.
class Builder {
 public:
  Builder(const Rewritten& graph, absl::Span<const Finding> findings, Editor& editor)
      : nodes_(graph.nodes), findings_(findings), editor_(editor), ranges_(editor.MakeRanges()) {}

  // Nothing if it has a score mod that no engine takes.
  std::optional<NodeId> Build(NodeId last, const Matcher& match, const Policy& policy) {
    absorbed_.assign(match.inside().begin(), match.inside().end());
    const Scores& scores = match.scores();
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
        .scale = scores.scale, .softcap = scores.softcap, .zero_rows = match.zero_rows()};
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
    while (editor_[id].is_view() && std::ssize(views.chain) < kMaxFollowed) {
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
  NodeId MaskOf(const Scores& scores) {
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
    const Node& node = graph.nodes[id];
    if (!node.Is<ir::Matmul>() || node.operands.size() != 2) continue;
    const Node& weights = graph.nodes[node.operands[0]];
    if (!IsFloat(node.dtype) || weights.dtype != node.dtype) continue;
    if (ir::NumElements(node.dims) == 0 || ir::NumElements(weights.dims) == 0) continue;
    if (Matcher matcher(graph, findings, id); matcher.Match()) {
      editor.WorkFor(id);
      if (const auto attention = builder.Build(id, matcher, policy)) editor.Replace(id, *attention);
    }
  }
  std::move(editor).Commit(Editor::Repeats::kMerge);
}

}  // namespace fusegraph::planner
