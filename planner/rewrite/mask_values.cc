#include "fusegraph/planner/rewrite/mask_values.h"

#include <cstring>
#include <variant>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_set.h"
#include "fusegraph/graph/ir/scalar_math.h"
#include "fusegraph/graph/ir/value_ranges.h"
#include "fusegraph/planner/rewrite/survey.h"

namespace fusegraph::planner {
namespace {

using ir::Node;
using ir::NodeId;
using ir::ScalarOp;

constexpr size_t kFewValues = 8;

// An exporter's mask has far fewer nodes.
constexpr int kMaxMaskNodes = 128;

const Array& ArrayOf(const Rewritten& graph, const ir::Constant& constant) {
  return std::get<Array>(graph.constants[constant.array].origin);
}

class ValueSet {
 public:
  // False if there are too many now.
  bool Insert(Scalar value) {
    if (!absl::c_linear_search(values_, value)) values_.push_back(value);
    return values_.size() <= kFewValues;
  }

  const std::vector<Scalar>& values() const { return values_; }

 private:
  std::vector<Scalar> values_;
};

// A mask is long runs of equal elements, of which only the first is decoded.
template <size_t kSize>
bool InsertElements(const Array& array, ValueSet& set) {
  const std::byte* element = array.bytes().data();
  for (int64_t i = 0, count = array.num_elements(); i < count; ++i, element += kSize) {
    const bool repeats = i > 0 && std::memcmp(element, element - kSize, kSize) == 0;
    if (!repeats && !set.Insert(array[i])) return false;
  }
  return true;
}

class ValueCollector {
 public:
  explicit ValueCollector(const Rewritten& graph) : graph_(graph) {}

  // Adds the values of `id` to `set`. False if they are unknown or many.
  bool Collect(NodeId id, ValueSet& set) {
    const Node& node = graph_.nodes[id];
    const auto operands = absl::MakeSpan(node.operands);
    const auto collect_all = [&](absl::Span<const NodeId> parts) {
      return absl::c_all_of(parts, [&](NodeId part) { return Collect(part, set); });
    };
    if (--nodes_left_ < 0) return false;
    if (const auto* literal = node.As<ir::Literal>()) return set.Insert(literal->value);
    if (node.dtype == DType::kBool) return set.Insert(0) && set.Insert(1);
    if (const auto* constant = node.As<ir::Constant>()) {
      const Array& array = ArrayOf(graph_, *constant);
      if (SizeOf(node.dtype) == 2) return InsertElements<2>(array, set);
      return SizeOf(node.dtype) == 4 && InsertElements<4>(array, set);
    }
    if (node.is_view() || node.Is<ir::Gather>()) return Collect(operands[0], set);
    if (node.Is<ir::Concat>()) return collect_all(operands);
    if (node.Is<ir::Update>()) return collect_all(operands.first(2));
    if (IsMap(node, ScalarOp::kSelect)) return collect_all(operands.last(2));
    return CollectComputed(node, set);
  }

 private:
  // Only of primitives that every device computes to the bit.
  bool CollectComputed(const Node& node, ValueSet& set) {
    using enum ScalarOp;
    constexpr ScalarOp kExact[] = {kCast, kNeg, kAdd, kSub, kMul, kMin, kMax};
    const auto* map = node.As<ir::Map>();
    if (map == nullptr || !absl::c_linear_search(kExact, map->op)) return false;
    const bool is_binary = node.operands.size() == 2;
    ValueSet left;
    ValueSet right;
    if (!Collect(node.operands[0], left)) return false;
    if (!(is_binary ? Collect(node.operands[1], right) : right.Insert(0))) return false;
    for (const Scalar x : left.values()) {
      for (const Scalar y : right.values()) {
        const Scalar both[] = {x, y};
        const std::optional<Scalar> result =
            map->op == kCast
                ? x
                : ir::Apply(map->op, node.dtype, absl::MakeSpan(both).first(node.operands.size()));
        if (!result || !set.Insert(result->As(node.dtype))) return false;
      }
    }
    return true;
  }

  const Rewritten& graph_;
  int nodes_left_ = kMaxMaskNodes;
};

}  // namespace

std::optional<std::vector<double>> FewValuesOf(const Rewritten& graph, NodeId mask) {
  ValueSet set;
  if (!ValueCollector(graph).Collect(mask, set)) return std::nullopt;
  std::vector<double> values;
  values.reserve(set.values().size());
  for (const Scalar value : set.values()) values.push_back(value.ToDouble());
  return values;
}

bool MayHoldFill(const Rewritten& graph, NodeId mask, double magnitude) {
  Ranges ranges = RangesOf(graph);
  absl::flat_hash_set<NodeId> seen;
  std::vector<NodeId> pending = {mask};
  while (!pending.empty() && std::ssize(seen) < kMaxMaskNodes) {
    const NodeId id = pending.back();
    pending.pop_back();
    const Node& node = graph.nodes[id];
    if (!IsFloat(node.dtype) || node.is_contraction() || !seen.insert(id).second) continue;
    if (IsMap(node, ScalarOp::kLog)) return true;
    if (node.operands.empty() && ranges.Of(id).magnitude() >= magnitude) return true;
    pending.insert(pending.end(), node.operands.begin(), node.operands.end());
  }
  return false;
}

}  // namespace fusegraph::planner
