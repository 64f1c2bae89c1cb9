// The match works backwards from the second matmul. Roundings to the operands' dtype on the way are
// dropped, as the contract for contractions allows.

#include "fusegraph/planner/rewrite/match_attention.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/graph/ir/value_ranges.h"

namespace fusegraph::planner {
namespace {

using enum ir::ScalarOp;
using ir::Node;
using ir::NodeId;

constexpr NodeId kNoMatch = -1;

// More scales and masks than this are not an exporter's.
constexpr int kMaxHops = 8;

// Of the nodes in which the scores are looked for, when there is other work on them.
constexpr size_t kMaxSearched = 256;

// Kernels divide by a soft cap, and then multiply. Within these that overflows nothing.
constexpr double kLeastSoftcap = 0x1p-20;
constexpr double kGreatestSoftcap = 0x1p20;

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

  std::optional<AttentionMatch> Match() && {
    const NodeId weights = Skip(nodes_[last_].operands[0]);
    const NodeId guarded = UnderGuard(weights);
    const NodeId scores = UnderSoftmax(guarded != kNoMatch ? guarded : weights);
    if (scores == kNoMatch) return std::nullopt;
    const bool is_plain = MatchScores(scores, {}, kMaxHops) && IsSelfContained();
    if (!is_plain && !MatchModifiedScores(scores)) return std::nullopt;
    using ZeroRows = ir::Attention::ZeroRows;
    return AttentionMatch{std::move(scores_),
                          guarded != kNoMatch ? ZeroRows::kAll : ZeroRows::kNone,
                          std::move(inside_)};
  }

 private:
  using Scores = AttentionMatch::Scores;
  static constexpr int kMaxFollowed = AttentionMatch::kMaxFollowed;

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

  std::vector<NodeId> inside_;
};

}  // namespace

std::optional<AttentionMatch> MatchAttention(const Rewritten& graph,
                                             absl::Span<const Finding> findings, NodeId last) {
  const Node& node = graph.nodes[last];
  if (!node.Is<ir::Matmul>() || node.operands.size() != 2) return std::nullopt;
  const Node& weights = graph.nodes[node.operands[0]];
  // Attention skips the roundings of scores and weights, but those to 8 bits are meant.
  if (!IsFloat(node.dtype) || SizeOf(node.dtype) == 1 || weights.dtype != node.dtype)
    return std::nullopt;
  if (ir::NumElements(node.dims) == 0 || ir::NumElements(weights.dims) == 0) return std::nullopt;
  return Matcher(graph, findings, last).Match();
}

bool CanScaleBy(double scale, DType dtype) {
  const double size = std::abs(scale);
  return size <= ValueRange::Whole(ir::Widened(dtype)).high &&
         (size == 0 || size >= std::numeric_limits<float>::min());
}

}  // namespace fusegraph::planner
