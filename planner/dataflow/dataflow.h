#ifndef FUSEGRAPH_PLANNER_DATAFLOW_DATAFLOW_H_
#define FUSEGRAPH_PLANNER_DATAFLOW_DATAFLOW_H_

// The graph as the planner works on it: simplified nodes, and which of them can be in memory.

#include <vector>

#include "absl/container/flat_hash_map.h"
#include "fusegraph/graph/ir/dag.h"
#include "fusegraph/planner/program/program.h"
#include "fusegraph/planner/program/strides.h"
#include "fusegraph/planner/schedule/engine.h"

namespace fusegraph::planner {

using ir::NodeId;

// Where a node's elements are, if they are in memory at all.
struct BufferView {
  BufferId buffer = -1;
  Dims strides;
  bool is_result = false;  // Stored whether or not a kernel reads it.

  // An `ir::Update` whose base already lies in the buffer, so that only the patch is written.
  bool patch_only = false;

  // For an update in place: the node that lay in the buffer before, if the graph reads it.
  NodeId overwrites = -1;
};

struct NodeFacts {
  // Only nodes of one region may share a kernel; the fusion level draws the regions.
  int region = 0;

  // An anchor is computed by exactly one kernel, and stored if another one needs it. Any other
  // node is computed afresh wherever it is used.
  bool is_anchor = false;

  // No kernel may both compute this anchor and use it.
  bool is_cut = false;

  // The axis that comes last in memory, should the node get a buffer in the workspace.
  int inner_axis = kRowMajor;

  BufferView storage;  // For sources and anchors.
};

// A matmul, convolution or attention. Its node's operands are the sources and anchors that it
// reads; the views between are here.
struct Contraction {
  struct Operand {
    // What the engine asks of its strides.
    enum class Form : uint8_t {
      kAny,
      kDense,
      kChannelsLast,
      kMatrices,
      kRows,
      kAlignedRows,
      kAlignedColumns
    };

    Form form;
    Dims dims;
    Coordinates at;  // In what it reads, over `VariablesOf(dims)`.
  };

  std::vector<Engine> engines;  // The operands suit the first.
  std::vector<Operand> operands;
};

struct Dataflow {
  NodeId size() const { return static_cast<NodeId>(nodes.size()); }
  bool has_buffer(NodeId id) const { return facts[id].is_anchor || IsSource(nodes[id]); }

  // The first node of an opaque call, at whose place all of it runs. Any other node leads itself.
  NodeId LeaderOf(NodeId id) const {
    const auto* opaque = nodes[id].As<ir::Opaque>();
    return opaque != nullptr ? leaders.at(opaque->call.get()) : id;
  }

  NodeId Add(ir::Node node, int region);

  // Adds a node that only repeats `value`, to give it a second buffer.
  NodeId AddCopyOf(NodeId value);

  // The sources and other anchors that `anchor` is computed from, each once.
  std::vector<NodeId> ReadsOf(NodeId anchor) const;

  // For each result, the values that its argument could hold in turn, of which it is the last.
  // There are several where updates lead from the input to what is assigned to it.
  std::vector<std::vector<NodeId>> VersionsOfResults() const;

  // In memory before the launch.
  static bool IsSource(const ir::Node& node) {
    return node.Is<ir::Input, ir::Constant, ir::Generator, ir::Size>();
  }

  // Needs neither memory nor an operand.
  static bool IsFree(const ir::Node& node) { return node.Is<ir::Literal, ir::Iota>(); }

  std::vector<ir::Node> nodes;  // Operands come before their users. None is empty.
  std::vector<NodeFacts> facts;
  std::vector<ir::Result> results;  // Each has a node of its own, which is not a source.
  std::vector<BufferInfo> buffers;
  std::vector<ir::BoundsCheck> checks;  // For the buffers of that kind.
  absl::flat_hash_map<NodeId, Contraction> contractions;
  absl::flat_hash_map<const ir::OpaqueCall*, NodeId> leaders;
};

// Whether `node`, one of `nodes`, only casts a narrow dtype to the one that it computes in.
bool IsWidening(const ir::Node& node, absl::Span<const ir::Node> nodes);

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_PLANNER_DATAFLOW_DATAFLOW_H_
