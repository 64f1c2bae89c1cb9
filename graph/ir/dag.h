#ifndef FUSEGRAPH_GRAPH_IR_DAG_H_
#define FUSEGRAPH_GRAPH_IR_DAG_H_

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "fusegraph/graph/array.h"
#include "fusegraph/graph/graph.h"
#include "fusegraph/graph/ir/node.h"
#include "fusegraph/graph/ir/requirement.h"

namespace fusegraph::ir {

// An op as the user declared it, so that plans and errors can speak in the user's terms.
struct DeclaredOp {
  std::string type;  // "Gelu".
  std::string name;  // The user's name for its result, if any.

  // In the user's source, of any language; line 0 is nowhere. The name outlives the graph.
  std::string_view file;
  int line = 0;
};

// After a launch, `argument` holds `value`.
struct Result {
  int argument;
  NodeId value;
};

// A tensor that `GraphBuilder::Name` or `Output` named.
struct NamedTensor {
  std::string name;
  NodeId value;
};

// In a padded graph, the outermost axis of its tensors, along which a launch may leave work undone.
struct Crop {
  // A launch is cropped to a multiple of this, so that what depends on the crop fits in a table.
  int64_t step() const { return CeilDiv(bound, 64); }

  int size;  // The index of the size that is the axis's true one, rounded up to a step.
  int64_t bound;

  // The ragged arguments whose updates have that axis outermost, and drop what lies past its end.
  std::vector<int> results;
};

// A dim whose size a launch computes.
struct DataDim {
  NamedDim named;
  NodeId value;  // An i64 of rank 0.
  // With a bound, which is in terms of earlier dims, the size stays on the device and is clamped to
  // it. Without one the plan is split, and the host reads the size back.
  std::optional<Dim> bound;
};

// What a `Graph` is made of.
struct Dag {
  std::vector<Node> nodes;  // Operands come before their users.
  std::vector<DeclaredOp> ops;
  std::vector<Array> constants;
  std::vector<Argument> arguments;
  std::vector<Result> results;
  std::vector<NamedTensor> names;

  std::vector<NamedDim> named_dims;  // None in a graph that is planned.
  std::vector<Shape> shapes;         // Of the arguments, where there are named or data dims.
  std::vector<Requirement> requirements;

  Shape sizes;  // What `Size` nodes stand for.
  std::vector<DataDim> data_dims;
  std::vector<NodeId>
      checks;  // Each launch computes these i64s of rank 0, which are 0 unless it fails.
  std::optional<Crop> crop;
  // In a padded graph that had data dims. Its last argument is then the report, which no caller
  // binds: an i64 vector of these arguments' true dims, and then the sum of the checks.
  std::optional<std::vector<int>> reported;

  // For constants that lie in a file, whose checksums are tested only once they are needed.
  std::function<absl::Status()> verify_constants;
};

// Whether some size is read back.
inline bool IsSplit(const Dag& dag) {
  return std::ranges::any_of(dag.data_dims, [](const DataDim& dim) { return !dim.bound; });
}

// Whether it is a family's graph for one of its buckets.
inline bool IsPadded(const Dag& dag) { return dag.shapes.empty() && !dag.sizes.empty(); }

// Those that callers bind.
inline std::vector<Argument> BoundArguments(const Dag& dag) {
  return {dag.arguments.begin(), dag.arguments.end() - dag.reported.has_value()};
}

inline absl::Status VerifyConstants(const Dag& dag) {
  return dag.verify_constants ? dag.verify_constants() : absl::OkStatus();
}

struct ArrayInternals {
  // An array of bytes that `owner` keeps alive and unchanged. Checks nothing.
  static Array Borrow(DType dtype, Dims dims, absl::Span<const std::byte> bytes,
                      std::shared_ptr<const void> owner);
};

struct GraphInternals {
  static const Dag& DagOf(const Graph& graph) { return *graph.dag_; }
  static Graph AsGraph(std::shared_ptr<const Dag> dag) { return Graph(std::move(dag)); }
};

inline const Dag& DagOf(const Graph& graph) { return GraphInternals::DagOf(graph); }

// Checks nothing.
Graph AsGraph(Dag dag);

}  // namespace fusegraph::ir

#endif  // FUSEGRAPH_GRAPH_IR_DAG_H_
