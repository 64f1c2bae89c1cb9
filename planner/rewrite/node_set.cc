#include "fusegraph/planner/rewrite/node_set.h"

#include "absl/hash/hash.h"

namespace fusegraph::planner {
namespace {

size_t HashOf(const ir::View& view) {
  size_t hash = absl::HashOf(view.starts);
  for (const auto& [source, step] : view.axes) hash = absl::HashOf(hash, source, step);
  return hash;
}

// Enough of a node's attributes to tell apart the nodes that share their operands.
size_t HashOfAttributes(const ir::Node& node) {
  return std::visit(
      ir::Overloaded{
          [](const ir::Input& input) { return absl::HashOf(input.argument); },
          [](const ir::Constant& constant) { return absl::HashOf(constant.array); },
          [](const ir::Size& size) { return absl::HashOf(size.index); },
          [](const ir::Literal& literal) { return absl::HashOf(literal.value); },
          [](const ir::Philox& philox) { return absl::HashOf(philox.stream); },
          [](const ir::Opaque& opaque) { return absl::HashOf(opaque.call, opaque.result); },
          [](const ir::Map& map) { return absl::HashOf(map.op); },
          [](const ir::View& view) { return HashOf(view); },
          [](const ir::BoundsCheck& check) { return absl::HashOf(check.max); },
          [](const ir::Attention& attention) { return absl::HashOf(attention.scale); },
          [&](const auto&) { return node.kind.index(); },
      },
      node.kind);
}

}  // namespace

size_t NodeSet::Hash::operator()(ir::NodeId id) const {
  const ir::Node& node = (*nodes)[id];
  return absl::HashOf(HashOfAttributes(node), node.dtype, node.dims, node.operands);
}

bool NodeSet::Equal::operator()(ir::NodeId left, ir::NodeId right) const {
  const ir::Node& a = (*nodes)[left];
  const ir::Node& b = (*nodes)[right];
  return a.kind == b.kind && a.dtype == b.dtype && a.dims == b.dims && a.operands == b.operands;
}

}  // namespace fusegraph::planner
