// Spans are computed from the mask's data by ordinary nodes. So they do not depend on how the mask
// was spelled, layers with one mask share them, and a constant mask's are folded.
//
// Minus infinity in place of a score hides its key. A finite fill hides it only if it lies so far
// under the row's greatest mask value that no scores can make up the *gap*. That takes a bound on
// the scores: the soft cap, the operands' ranges, or else a *guard* that measures them at run time.
// A fill that is added leaves a NaN as it is, so the guard must always find those scores finite.

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "fusegraph/graph/ir/element.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/planner/gpu_traits.h"
#include "fusegraph/planner/rewrite/editor.h"
#include "fusegraph/planner/rewrite/mask_values.h"
#include "fusegraph/planner/rewrite/passes.h"
#include "fusegraph/planner/rewrite/score_operand.h"
#include "fusegraph/planner/rewrite/survey.h"
#include "fusegraph/planner/schedule/engine.h"

namespace fusegraph::planner {
namespace {

using enum ir::ScalarOp;
using ir::Node;

constexpr double kEndless = std::numeric_limits<double>::infinity();

// With fewer there is hardly a tile to skip.
constexpr int64_t kLeastSpannedKeys = 256;
constexpr int64_t kLeastSpannedQueries = 32;

// The gaps from which a key counts as hidden. There are only these two, so that layers agree. The
// first takes in a fill of -1e4, and the second the least finite f32 or bf16.
constexpr double kNarrowGap = 8192;
constexpr double kWideGap = 0x1p100;

// Scores within `bound` need a gap of kGapPerBound * bound + kUnderflowGap. Two scores differ by
// twice the bound, rounding their sums with the mask may double that, and an eighth is for the
// roundings in the bound. Then exp(-128) is 0 in f32.
constexpr double kGapPerBound = 4.5;
constexpr double kUnderflowGap = 128;

// What spans may cost beside their attention. A mask that is known to have fills and to vary by
// query usually hides half of the scores, and any other may hide none.
constexpr double kShareForSureGain = 1.0 / 4;
constexpr double kShareForPossibleGain = 1.0 / 16;

// Which keys of a row count as hidden.
struct Hiding {
  double gap = kEndless;
  bool needs_guard = false;
};

// Rough times, to tell what is worth computing.
class SpanCosts {
 public:
  SpanCosts(const Node& queries, const Node& keys, const Node& out, const Target& target)
      : queries_(queries), keys_(keys), out_(out), target_(target) {}

  // The rates are those of contraction_cost.cc.
  double Attention() const {
    const double on_tensor_cores = GpuTraits::Of(target_).call_flops;
    const double rate = !on_gpu()                ? 8e10
                        : ir::IsHalf(out_.dtype) ? on_tensor_cores
                                                 : on_tensor_cores / 14;
    const double per_key = ir::Real(ir::NumElements(queries_.dims) + ir::NumElements(out_.dims));
    return 2 * per_key * ir::Real(keys_.dims[2]) / (rate * target_.processors);
  }

  // An element's comparisons and reductions take as long as moving these bytes.
  double Scan(int64_t elements) const {
    return Kernels(2, ir::Real(elements) * (on_gpu() ? 4 : 24));
  }

  double Guard() const { return Kernels(4, ir::Real(queries_.size_bytes() + keys_.size_bytes())); }

 private:
  bool on_gpu() const { return target_.kind == DeviceKind::kCuda; }

  double Kernels(int count, double bytes) const {
    constexpr double kSmallKernelSeconds = 1.5e-6;
    return count * kSmallKernelSeconds + bytes / target_.bytes_per_second;
  }

  const Node& queries_;
  const Node& keys_;
  const Node& out_;
  const Target& target_;
};

// Declares the spans of one attention.
class SpanBuilder {
 public:
  SpanBuilder(const Node& node, Editor& editor)
      : node_(node), attention_(*node.As<ir::Attention>()), editor_(editor) {}

  NodeId Build(uint32_t mask_axes, const Hiding& hiding) {
    const NodeId mask = editor_.Narrow(node_.operands[attention_.mask_operand()], mask_axes);
    NodeId spans = SpansForFiniteScores(Additive(mask), hiding);
    if (editor_[mask].dtype != DType::kBool) {
      spans = OrWholeRow(With(kLess, GapForScores(), kEndless), spans);
    }
    return editor_.Stretch(
        spans, {node_.dims[0], node_.dims[1], node_.dims[2], ir::Attention::kSpanFields});
  }

 private:
  NodeId SpansForFiniteScores(NodeId mask, const Hiding& hiding) {
    const NodeId is_finite = With(kNotEqual, mask, -kEndless);
    if (hiding.gap == kEndless) return SpansOf(mask, is_finite);

    // Under a top that is not finite every gap is NaN, and fills nothing.
    const NodeId most = editor_.Reduce(kMax, mask, {kScoreKey});
    const NodeId top = Both(kAdd, most, Both(kSub, most, most));
    const NodeId gap = Both(kSub, top, mask);
    const NodeId is_wide = editor_.Map(kLessEqual, {editor_.Fill(gap, hiding.gap), gap});
    const NodeId is_filled = Both(kAnd, is_finite, is_wide);
    const NodeId spans = SpansOf(mask, Both(kXor, is_finite, is_filled));
    const bool is_bounded = attention_.causal || attention_.has_length;
    if (!hiding.needs_guard && !is_bounded) return spans;

    const NodeId least_gap = editor_.Reduce(kMin, Where(is_filled, gap, kEndless), {kScoreKey});
    std::optional<NodeId> holds;
    const auto require = [&](NodeId fact) { holds = holds ? Both(kAnd, *holds, fact) : fact; };
    if (hiding.needs_guard) require(Both(kLessEqual, GapForScores(), least_gap));
    if (is_bounded) {
      // The gaps are from a key that the query must see.
      const NodeId key = editor_.Cast(FirstKey(With(kEqual, gap, 0)), DType::kI64);
      if (attention_.has_length) require(Both(kLess, key, PerBatch(attention_.length_operand())));
      if (attention_.causal) {
        const NodeId query =
            editor_.Add(ir::Iota{kScoreQuery}, DType::kI64, {1, 1, node_.dims[2], 1});
        require(Both(kLessEqual, key, Both(kAdd, query, PerBatch(attention_.offset_operand()))));
      }
    }
    return OrWholeRow(Both(kOr, *holds, With(kEqual, least_gap, kEndless)), spans);
  }

  int64_t keys() const { return editor_[node_.operands[1]].dims[2]; }

  NodeId Stretched(NodeId x, const Dims& dims) {
    return editor_[x].dims == dims ? x : editor_.Stretch(x, dims);
  }

  // On operands that broadcast together.
  NodeId Both(ir::ScalarOp op, NodeId x, NodeId y) {
    const Dims dims = *ir::BroadcastDims(editor_[x].dims, editor_[y].dims);
    return editor_.Map(op, {Stretched(x, dims), Stretched(y, dims)});
  }

  NodeId With(ir::ScalarOp op, NodeId x, Scalar literal) {
    return editor_.Map(op, {x, editor_.Fill(x, literal)});
  }

  NodeId Where(NodeId condition, NodeId x, Scalar otherwise) {
    return editor_.Map(kSelect, {condition, x, editor_.Fill(x, otherwise)});
  }

  NodeId PerBatch(int operand) {
    return editor_.Cast(editor_.Reshape(node_.operands[operand], {node_.dims[0], 1, 1, 1}),
                        DType::kI64);
  }

  // A fill that replaces a score hides no less than one that is added to it.
  NodeId Additive(NodeId mask) {
    if (editor_[mask].dtype != DType::kBool) return editor_.Cast(mask, DType::kF32);
    return Where(mask, editor_.Add(ir::Literal{0.0}, DType::kF32, editor_[mask].dims),
                 attention_.masked_score);
  }

  NodeId KeysOf(NodeId like) {
    return editor_.Add(ir::Iota{kScoreKey}, DType::kI32, editor_[like].dims);
  }

  NodeId FirstKey(NodeId wanted) {
    return editor_.Reduce(kMin, Where(wanted, KeysOf(wanted), keys()), {kScoreKey});
  }

  NodeId SpansOf(NodeId mask, NodeId is_shown) {
    const NodeId first = FirstKey(is_shown);
    const NodeId end =
        editor_.Reduce(kMax, Where(is_shown, With(kAdd, KeysOf(mask), 1), 0), {kScoreKey});
    const NodeId is_zero = Both(kAnd, is_shown, With(kEqual, mask, 0));
    const NodeId zeros = editor_.Reduce(kAdd, editor_.Cast(is_zero, DType::kI32), {kScoreKey});
    const NodeId is_plain = Both(kLessEqual, Both(kSub, end, first), zeros);
    return editor_.Concat({first, end, editor_.Cast(is_plain, DType::kI32)}, kScoreKey);
  }

  // `spans` where `holds`, and otherwise {0, K, 0}.
  NodeId OrWholeRow(NodeId holds, NodeId spans) {
    const Dims dims = *ir::BroadcastDims(editor_[holds].dims, editor_[spans].dims);
    spans = Stretched(spans, dims);
    const NodeId whole = Where(With(kEqual, KeysOf(spans), 1), editor_.Fill(spans, keys()), 0);
    return editor_.Map(kSelect, {Stretched(holds, dims), spans, whole});
  }

  NodeId SquaredNorms(NodeId rows) {
    const NodeId wide = editor_.Cast(rows, DType::kF32);
    return editor_.Reduce(kAdd, editor_.Map(kMul, {wide, wide}), {3});
  }

  // The squares of the elements may have underflowed.
  NodeId Norms(NodeId squares) {
    const double lost =
        ir::Real(editor_[node_.operands[0]].dims[3]) * std::numeric_limits<float>::min();
    return editor_.Map(kSqrt, {With(kAdd, squares, lost)});
  }

  // The gap that each query's scores need, by Cauchy and Schwarz. It is infinite or NaN if an
  // operand is.
  NodeId GapForScores() {
    const int64_t batch = node_.dims[0];
    const int64_t heads = node_.dims[1];
    const int64_t groups = editor_[node_.operands[1]].dims[1];
    const NodeId by_group = Norms(editor_.Reduce(kMax, SquaredNorms(node_.operands[1]), {2}));
    const NodeId by_head = editor_.Reshape(Stretched(by_group, {batch, groups, heads / groups, 1}),
                                           {batch, heads, 1, 1});
    const NodeId products = Both(kMul, Norms(SquaredNorms(node_.operands[0])), by_head);
    return With(kAdd, With(kMul, products, kGapPerBound * std::abs(attention_.scale)),
                kUnderflowGap);
  }

  const Node& node_;
  const ir::Attention& attention_;
  Editor& editor_;
};

// Decides which attentions get spans, and of what.
class SpanPlanner {
 public:
  SpanPlanner(Rewritten& graph, const Policy& policy)
      : graph_(graph),
        policy_(policy),
        findings_(Survey(graph)),
        editor_(graph),
        ranges_(editor_.MakeRanges()) {}

  void Run(absl::Span<const NodeId> attentions) && {
    for (const NodeId id : attentions) ++users_[MaskOf(graph_.nodes[id])];
    for (const NodeId id : attentions) {
      const Node& node = graph_.nodes[id];
      const ScoreOperand mask(graph_.nodes, findings_, MaskOf(node));
      const std::optional<Hiding> hiding = ChooseHiding(node, mask);
      if (!hiding) continue;
      editor_.WorkFor(id);
      ir::Attention attention = *node.As<ir::Attention>();
      attention.has_spans = true;
      auto operands = node.operands;
      operands.push_back(SpanBuilder(node, editor_).Build(mask.axes(), *hiding));
      editor_.Replace(id, editor_.Add(std::move(attention), node.dtype, node.dims, operands));
    }
    std::move(editor_).Commit(Editor::Repeats::kMerge);
  }

 private:
  // What a mask may hide keys with.
  struct Fills {
    bool are_known = false;
    bool has_infinity = false;
    std::optional<double> least_gap;  // Between finite values, of those that count.
  };

  static NodeId MaskOf(const Node& node) {
    return node.operands[node.As<ir::Attention>()->mask_operand()];
  }

  Fills FillsOf(const ir::Attention& attention, NodeId mask) {
    if (graph_.nodes[mask].dtype == DType::kBool) return FillsAmong({0, attention.masked_score});
    const auto [found, is_new] = fills_.try_emplace(mask);
    if (!is_new) return found->second;
    if (const auto values = FewValuesOf(graph_, mask)) return found->second = FillsAmong(*values);
    if (!MayHoldFill(graph_, mask, kNarrowGap)) return found->second;
    return found->second = {.has_infinity = true, .least_gap = kNarrowGap};
  }

  static Fills FillsAmong(std::vector<double> values) {
    for (double& value : values) value = Scalar(value).As(DType::kF32).ToDouble();
    Fills fills{.are_known = true, .has_infinity = absl::c_linear_search(values, -kEndless)};
    for (const double top : values) {
      for (const double value : values) {
        const double gap = Scalar(top - value).As(DType::kF32).ToDouble();
        if (std::isfinite(top) && std::isfinite(value) && gap >= kNarrowGap) {
          fills.least_gap = std::min(fills.least_gap.value_or(gap), gap);
        }
      }
    }
    return fills;
  }

  // Infinite if nothing is known.
  double BoundOnScores(const Node& node) {
    const ir::Attention& attention = *node.As<ir::Attention>();
    if (attention.softcap != 0) return attention.softcap;
    double products = ir::Real(graph_.nodes[node.operands[0]].dims[3]);
    for (const NodeId factor : absl::MakeSpan(node.operands).first(2)) {
      const double magnitude = ranges_.Of(factor).magnitude();
      if (magnitude >= ValueRange::Whole(node.dtype).high) return kEndless;
      products *= magnitude;
    }
    return ValueRange::Within(2 * products).StaysFiniteIn(DType::kF32)
               ? products * std::abs(attention.scale)
               : kEndless;
  }

  std::optional<Hiding> ChooseHiding(const Node& node, const ScoreOperand& mask) {
    const ir::Attention& attention = *node.As<ir::Attention>();
    if (!mask.VariesAlong(kScoreKey)) return std::nullopt;
    const Fills fills = FillsOf(attention, MaskOf(node));
    const SpanCosts costs(graph_.nodes[node.operands[0]], graph_.nodes[node.operands[1]], node,
                          policy_.target);
    const bool will_gain = fills.are_known && mask.VariesAlong(kScoreQuery);
    double seconds = costs.Attention() * (will_gain ? kShareForSureGain : kShareForPossibleGain);
    if (!mask.finding().is_constant || !policy_.Allows(PlanFeature::kSetUp)) {
      seconds -= costs.Scan(mask.elements()) / users_[MaskOf(node)];
    }
    if (seconds < 0) return std::nullopt;

    const bool is_added = graph_.nodes[MaskOf(node)].dtype != DType::kBool;
    // The guard cannot tell what a score mod makes of finite scores.
    if (is_added && (!attention.score_mod.empty() || costs.Guard() > seconds)) return std::nullopt;

    const bool replaces_upwards = !is_added && attention.masked_score > 0;
    if (fills.least_gap && attention.score_mod.empty() && !replaces_upwards) {
      const double needed = kGapPerBound * BoundOnScores(node) + kUnderflowGap;
      if (needed <= *fills.least_gap && std::isfinite(needed)) return Hiding{kNarrowGap};
      if (attention.softcap == 0 && costs.Guard() <= seconds) return Hiding{kNarrowGap, true};
      if (!fills.are_known && needed <= kWideGap) return Hiding{kWideGap};
    }
    return fills.has_infinity ? std::optional(Hiding{}) : std::nullopt;
  }

  const Rewritten& graph_;
  const Policy& policy_;
  const std::vector<Finding> findings_;
  Editor editor_;
  Ranges ranges_;
  absl::flat_hash_map<NodeId, int> users_;  // By mask, as is the next.
  absl::flat_hash_map<NodeId, Fills> fills_;
};

bool CouldUseSpans(const Rewritten& graph, Node node, const Policy& policy) {
  ir::Attention& attention = std::get<ir::Attention>(node.kind);
  const Node& keys = graph.nodes[node.operands[1]];
  if (!attention.has_mask || attention.window > 0 || node.dtype == DType::kF64 ||
      node.dims[2] < kLeastSpannedQueries || keys.dims[2] < kLeastSpannedKeys ||
      keys.dims[2] > std::numeric_limits<int32_t>::max()) {
    return false;
  }
  attention.has_spans = true;
  const std::vector<Engine> engines =
      RankEngines(node, graph.nodes[node.operands[0]], keys, policy);
  return !engines.empty() && !(policy.on_gpu() && std::holds_alternative<Library>(engines.front()));
}

}  // namespace

void AddSpans(Rewritten& graph, const Policy& policy) {
  std::vector<NodeId> attentions;
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    const Node& node = graph.nodes[id];
    if (node.Is<ir::Attention>() && CouldUseSpans(graph, node, policy)) attentions.push_back(id);
  }
  if (!attentions.empty()) SpanPlanner(graph, policy).Run(attentions);
}

}  // namespace fusegraph::planner
