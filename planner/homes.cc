#include "fusegraph/planner/homes.h"

#include <utility>
#include <vector>

#include "fusegraph/graph/shape.h"
#include "fusegraph/planner/lower.h"

namespace fusegraph::planner {
namespace {

using BufferKind = BufferInfo::Kind;

// The declared op whose result `id`'s own op started from.
ir::OpId OpBefore(const Dataflow& flow, NodeId id) {
  const ir::OpId own = flow.nodes[id].op;
  while (flow.nodes[id].op == own && !flow.nodes[id].operands.empty()) {
    id = flow.nodes[id].operands[0];
  }
  return flow.nodes[id].op;
}

Home NewDenseHome(Dataflow& flow, NodeId id) {
  const ir::Node& node = flow.nodes[id];
  BufferInfo buffer{BufferKind::kWorkspace, node.dtype,
                    ir::Product(node.dims) * SizeOf(node.dtype)};
  // A reshape to the same dims is how an operand is staged, on behalf of the op that reads it.
  const bool is_staged = node.Is<ir::Reshape>() && flow.nodes[node.operands[0]].dims == node.dims;
  buffer.op = is_staged ? OpBefore(flow, id) : node.op;
  buffer.is_copy = buffer.op != node.op;
  buffer.dims = node.dims;
  if (node.Is<ir::Generator>()) buffer.kind = BufferKind::kGenerator;
  if (const auto* constant = node.As<ir::Constant>()) {
    buffer.kind = BufferKind::kConstant;
    buffer.index = constant->array;
  }
  flow.buffers.push_back(buffer);
  return {static_cast<BufferId>(flow.buffers.size() - 1),
          DenseStrides(node.dims, flow.facts[id].inner_axis)};
}

// The last anchor that reads each argument's old value, or -1.
std::vector<NodeId> LastReaders(const Dataflow& flow, size_t num_arguments) {
  std::vector<NodeId> readers(num_arguments, -1);
  for (NodeId id = 0; id < flow.size(); ++id) {
    if (!flow.facts[id].is_anchor) continue;
    for (const NodeId read : flow.ReadsOf(id)) {
      if (const auto* input = flow.nodes[read].As<ir::Input>()) readers[input->argument] = id;
    }
  }
  return readers;
}

// Moves `value` into the input that it is assigned to, unless its own kernel would race.
bool MoveInPlace(Dataflow& flow, NodeId value, Home home) {
  const ir::Node& node = flow.nodes[value];
  home.patch_only = node.Is<ir::Update>() &&
                    flow.nodes[node.operands[0]].kind == ir::Node::Kind(ir::Input{home.buffer});
  std::swap(flow.facts[value].home, home);
  if (node.Is<ir::Xorwow>() || Lower(flow, {value}, {value}).ok()) return true;
  std::swap(flow.facts[value].home, home);
  return false;
}

}  // namespace

void AssignHomes(Dataflow& flow, absl::Span<const Argument> arguments) {
  for (int i = 0; i < std::ssize(arguments); ++i) {
    flow.buffers.push_back(
        {BufferKind::kArgument, arguments[i].dtype, arguments[i].size_bytes(), i});
  }
  for (NodeId id = 0; id < flow.size(); ++id) {
    if (const auto* input = flow.nodes[id].As<ir::Input>()) {
      flow.facts[id].home = {input->argument, arguments[input->argument].strides};
    } else if (flow.has_home(id)) {
      flow.facts[id].home = NewDenseHome(flow, id);
    }
  }

  const std::vector<NodeId> last_readers = LastReaders(flow, arguments.size());
  for (auto& [argument, value] : flow.results) {
    const Home home{argument, arguments[argument].strides, /*is_result=*/true};
    if (arguments[argument].access == Access::kReadWrite) {
      if (last_readers[argument] <= value && MoveInPlace(flow, value, home)) continue;
      value = flow.AddCopyOf(value);
      flow.facts[value].is_anchor = true;
    }
    flow.facts[value].home = home;
  }
}

}  // namespace fusegraph::planner
