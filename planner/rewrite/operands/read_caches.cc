#include "fusegraph/planner/rewrite/passes.h"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "absl/types/span.h"
#include "fusegraph/graph/ir/element.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/planner/rewrite/editor.h"
#include "fusegraph/planner/rewrite/operands/lookup.h"
#include "fusegraph/planner/rewrite/operands/viewed.h"
#include "fusegraph/planner/schedule/engine.h"

namespace fusegraph::planner {
namespace {

using ir::Node;

// Up to so many keys for each query, a copy of them is little work beside their attention.
constexpr int64_t kMostCopiedKeys = 4;

class CacheReader {
 public:
  CacheReader(Editor& editor, const Policy& policy, NodeId id)
      : editor_(editor), policy_(policy), node_(editor[id]) {}

  std::optional<Node> Read() const {
    if (IsBetterOnCopies()) return std::nullopt;
    const std::optional<Node> narrow = InFloat8(node_);
    const std::optional<Node> paged = InPages(narrow.value_or(node_));
    for (const std::optional<Node>& node : {paged, narrow}) {
      if (node && !EnginesOf(*node).empty()) return node;
    }
    return std::nullopt;
  }

 private:
  std::vector<Engine> EnginesOf(const Node& node) const {
    return RankEngines(node, editor_[node.operands[0]], editor_[node.operands[1]], policy_);
  }

  // The persistent kernel is far faster on many queries, but reads neither pages nor 8 bits.
  bool IsBetterOnCopies() const {
    if (editor_[node_.operands[1]].dims[2] > kMostCopiedKeys * node_.dims[2]) return false;
    const std::vector<Engine> engines = EnginesOf(node_);
    const auto* tiles = engines.empty() ? nullptr : std::get_if<AttentionTiles>(&engines.front());
    return tiles != nullptr && tiles->persistent;
  }

  std::optional<Node> InFloat8(Node node) const {
    for (NodeId& operand : absl::MakeSpan(node.operands).subspan(1, 2)) {
      const Viewed cast(editor_, operand);
      if (!cast.Is(ir::ScalarOp::kCast) || !ir::IsFloat8(cast.Operand(0).dtype()))
        return std::nullopt;
      operand = cast.Operand(0).Declare(editor_);
    }
    const bool are_alike = editor_[node.operands[1]].dtype == editor_[node.operands[2]].dtype;
    return are_alike ? std::optional(node) : std::nullopt;
  }

  std::optional<Lookup> PagesOf(NodeId cache, int64_t size) const {
    const Dims& dims = editor_[cache].dims;
    if (dims[2] % size != 0) return std::nullopt;
    const NodeId pages = editor_.Reshape(cache, {dims[0], dims[1], dims[2] / size, size, dims[3]});
    return AsLookup(editor_, editor_.Transpose(pages, {0, 2, 1, 3, 4}), 2);
  }

  std::optional<Node> InPages(Node node) const {
    const Viewed gather(editor_, node.operands[1]);
    if (!gather.node().Is<ir::Gather>()) return std::nullopt;
    // One of the pool's axes runs along a page, unless that is a single slot.
    Dims sizes = editor_[gather.node().operands[0]].dims;
    sizes.push_back(1);
    std::ranges::sort(sizes, std::greater());
    for (const int64_t size : sizes) {
      const std::optional<Lookup> keys = PagesOf(node.operands[1], size);
      const std::optional<Lookup> values = keys ? PagesOf(node.operands[2], size) : std::nullopt;
      if (!values || !keys->IsAlike(*values)) continue;
      std::get<ir::Attention>(node.kind).pages = editor_[keys->indices].dims[1];
      node.operands[1] = keys->table;
      node.operands[2] = values->table;
      node.operands.push_back(keys->indices);
      return node;
    }
    return std::nullopt;
  }

  Editor& editor_;
  const Policy& policy_;
  const Node& node_;
};

}  // namespace

void ReadCachesInPlace(Rewritten& graph, const Policy& policy) {
  Editor editor(graph);
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    const Node& node = editor[id];
    if (!node.Is<ir::Attention>() || ir::NumElements(node.dims) == 0) continue;
    const Viewed keys(editor, node.operands[1]);
    const bool may_fuse = policy.options.fusion == Fusion::kFull || keys.node().op == node.op;
    if (!may_fuse || !keys.node().Is<ir::Map, ir::Gather>() ||
        ir::NumElements(keys.node().dims) == 0 || node.As<ir::Attention>()->pages > 0) {
      continue;
    }
    editor.WorkFor(id);
    if (const std::optional<Node> read = CacheReader(editor, policy, id).Read())
      editor.Replace(id, editor.Add(read->kind, read->dtype, read->dims, read->operands));
  }
  std::move(editor).Commit(Editor::Repeats::kKeep);
}

}  // namespace fusegraph::planner
