#include "fusegraph/planner/fusion/buffer_assignment.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "fusegraph/planner/lower/lower.h"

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

BufferView NewDenseBuffer(Dataflow& flow, NodeId id) {
  const ir::Node& node = flow.nodes[id];
  BufferInfo buffer{BufferKind::kWorkspace, node.dtype, node.size_bytes()};
  // A reshape to the same dims is how an operand is staged, on behalf of the op that reads it.
  const bool is_staged = node.Is<ir::Reshape>() && flow.nodes[node.operands[0]].dims == node.dims;
  buffer.op = is_staged ? OpBefore(flow, id) : node.op;
  buffer.is_copy = buffer.op != node.op;
  buffer.dims = node.dims;
  if (node.Is<ir::Generator>()) buffer.kind = BufferKind::kGenerator;
  if (const auto* size = node.As<ir::Size>()) {
    buffer.kind = BufferKind::kScalar;
    buffer.index = size->index;
  }
  if (const auto* constant = node.As<ir::Constant>()) {
    buffer.kind = BufferKind::kConstant;
    buffer.index = constant->array;
  }
  flow.buffers.push_back(buffer);
  return {static_cast<BufferId>(flow.buffers.size() - 1),
          DenseStrides(node.dims, flow.facts[id].inner_axis)};
}

BufferView NewCheckBuffer(Dataflow& flow, const ir::BoundsCheck& check) {
  flow.buffers.push_back(
      {BufferKind::kCheck, DType::kI64, SizeOf(DType::kI64), static_cast<int>(flow.checks.size())});
  flow.checks.push_back(check);
  return {.buffer = static_cast<BufferId>(flow.buffers.size() - 1), .is_result = true};
}

// The last anchor that reads each node, or -1.
std::vector<NodeId> LastReaders(const Dataflow& flow) {
  std::vector<NodeId> readers(flow.size(), -1);
  for (NodeId id = 0; id < flow.size(); ++id) {
    if (!flow.facts[id].is_anchor) continue;
    for (const NodeId read : flow.ReadsOf(id))
      readers[read] = std::max(readers[read], flow.LeaderOf(id));
  }
  return readers;
}

// Makes each update of a chain an anchor, unless an earlier version is still needed after it.
void AnchorChainedUpdates(Dataflow& flow, absl::Span<const std::vector<NodeId>> chains) {
  if (absl::c_all_of(chains, [](const auto& chain) { return chain.size() == 1; })) return;
  const std::vector<NodeFacts> before = flow.facts;
  for (const std::vector<NodeId>& chain : chains) {
    for (const NodeId id : chain) flow.facts[id].is_anchor = true;
  }
  const std::vector<NodeId> last_readers = LastReaders(flow);
  const auto comes_too_soon = [&](NodeId id) {
    return last_readers[flow.nodes[id].operands[0]] > id;
  };
  for (const std::vector<NodeId>& chain : chains) {
    if (chain.size() == 1) continue;
    for (auto id = absl::c_find_if(chain, comes_too_soon); id != chain.end(); ++id) {
      flow.facts[*id] = before[*id];
    }
  }
}

bool MayOverwrite(const ir::Node& opaque, NodeId old) {
  const auto& [call, result] = *opaque.As<ir::Opaque>();
  for (int i = 0; i < std::ssize(opaque.operands); ++i) {
    if (opaque.operands[i] == old && call->results[result].alias != i) return false;
  }
  return true;
}

// Moves `value` into an input that is assigned to, unless its own kernel would race.
bool MoveInPlace(Dataflow& flow, NodeId value, BufferView storage) {
  const ir::Node& node = flow.nodes[value];
  storage.patch_only = node.Is<ir::Update>() && node.operands[0] == storage.overwrites;
  std::swap(flow.facts[value].storage, storage);
  const auto is_safe = [&] { return Lower(flow, {value}, {value}).ok(); };
  if (node.Is<ir::Opaque>() ? MayOverwrite(node, flow.facts[value].storage.overwrites) : is_safe())
    return true;
  // A patch that is made from the base goes through the workspace, rather than the whole base.
  if (flow.facts[value].storage.patch_only && !flow.has_buffer(node.operands[1])) {
    const NodeId patch = node.operands[1];
    flow.facts[patch].is_anchor = true;
    flow.facts[patch].storage = NewDenseBuffer(flow, patch);
    if (is_safe()) return true;
  }
  std::swap(flow.facts[value].storage, storage);
  return false;
}

// Gives the last of `versions`, or a copy of it, the input's `storage`, and so the others while it
// can.
NodeId AssignInPlace(Dataflow& flow, absl::Span<const NodeId> versions, BufferView storage,
                     absl::Span<const NodeId> last_readers) {
  const auto move = [&](NodeId id) {
    const bool is_vacant =
        storage.overwrites < 0 || last_readers[storage.overwrites] <= flow.LeaderOf(id);
    return flow.facts[id].is_anchor && is_vacant && MoveInPlace(flow, id, storage);
  };
  for (const NodeId id : versions.first(versions.size() - 1)) {
    if (!move(id)) break;
    storage.overwrites = id;
  }
  if (move(versions.back())) return versions.back();
  const NodeId copy = flow.AddCopyOf(versions.back());
  flow.facts[copy].is_anchor = true;
  flow.facts[copy].storage = storage;
  return copy;
}

}  // namespace

void AssignBuffers(Dataflow& flow, absl::Span<const Argument> arguments) {
  const std::vector<std::vector<NodeId>> versions = flow.VersionsOfResults();
  AnchorChainedUpdates(flow, versions);

  for (int i = 0; i < std::ssize(arguments); ++i) {
    flow.buffers.push_back(
        {BufferKind::kArgument, ir::Signed(arguments[i].dtype), arguments[i].size_bytes(), i});
  }
  std::vector<NodeId> inputs(arguments.size(), -1);
  for (NodeId id = 0; id < flow.size(); ++id) {
    if (const auto* input = flow.nodes[id].As<ir::Input>()) {
      inputs[input->argument] = id;
      flow.facts[id].storage = {input->argument, arguments[input->argument].strides};
    } else if (const auto* check = flow.nodes[id].As<ir::BoundsCheck>()) {
      flow.facts[id].storage = NewCheckBuffer(flow, *check);
    } else if (flow.has_buffer(id)) {
      flow.facts[id].storage = NewDenseBuffer(flow, id);
    }
  }

  const std::vector<NodeId> last_readers = LastReaders(flow);
  for (size_t i = 0; i < versions.size(); ++i) {
    auto& [argument, value] = flow.results[i];
    const BufferView storage{.buffer = argument,
                             .strides = arguments[argument].strides,
                             .is_result = true,
                             .overwrites = inputs[argument]};
    if (arguments[argument].access == Access::kReadWrite) {
      value = AssignInPlace(flow, versions[i], storage, last_readers);
    } else {
      flow.facts[value].storage = storage;
    }
  }
}

}  // namespace fusegraph::planner
