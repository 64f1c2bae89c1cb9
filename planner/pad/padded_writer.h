#ifndef FUSEGRAPH_PLANNER_PAD_PADDED_WRITER_H_
#define FUSEGRAPH_PLANNER_PAD_PADDED_WRITER_H_

// Writes the nodes of a padded graph, and those that find, move and hide its padding.

#include <cstdint>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/types/span.h"
#include "fusegraph/graph/ir/dag.h"
#include "fusegraph/graph/ir/polynomial.h"
#include "fusegraph/planner/pad/axis_layout.h"

namespace fusegraph::planner {

// A node with padding, which may hold anything, even NaN.
struct Padded {
  struct Axis {
    AxisLayout layout;
    bool is_uniform = false;  // All its elements are alike, so any layout will do.
  };

  std::vector<AxisLayout> layouts() const;
  Dims dims() const;

  ir::NodeId node = -1;
  std::vector<Axis> axes;
};

class PaddedWriter {
 public:
  using NodeId = ir::NodeId;

  explicit PaddedWriter(ir::Dag& dag) : dag_(dag) {}

  // New nodes are part of this declared op.
  void WorkFor(ir::OpId op) { op_ = op; }

  const ir::Node& operator[](NodeId id) const { return dag_.nodes[id]; }

  NodeId Add(ir::Node::Kind kind, DType dtype, Dims dims, absl::Span<const NodeId> operands = {});
  NodeId Map(ir::ScalarOp op, absl::Span<const NodeId> operands);
  NodeId Cast(NodeId x, DType dtype);
  NodeId Reshape(NodeId x, const Dims& dims);

  // `x`, of rank 0 or 1, stretched to `dims` with its own axis along `axis`.
  NodeId Spread(NodeId x, const Dims& dims, int axis = 0);

  // The place of `dim` among the graph's sizes.
  int IndexOf(const Dim& dim);

  // Says which node has the size of a data dim.
  void Define(const std::string& name, NodeId size);
  bool HasDataDim(const Dim& dim) const;
  // The value of `dim`, as an i64 of rank 0.
  NodeId SizeOf(const Dim& dim);
  // The same, in the dtype and dims of `like`.
  NodeId Fill(NodeId like, const Dim& dim);

  // Vectors with an element for each padded one. The first has its coordinate.
  NodeId Coordinates(int64_t count);
  NodeId IsTrue(const AxisLayout& layout);

  // Its place among the true elements. Padding has that of a true one nearby.
  NodeId TruePositions(const AxisLayout& layout);

  // The elements of `x` along `axis` at `indices`, a vector.
  NodeId Take(NodeId x, int axis, NodeId indices);

  // `count` elements of `x` along `axis` from `start` on. Those that it lacks are anything.
  NodeId Window(NodeId x, int axis, const Dim& start, int64_t count);

  // `x` with another layout of the same extent.
  Padded Conform(Padded x, int axis, const AxisLayout& layout);
  Padded Conform(Padded x, absl::Span<const AxisLayout> layouts);

  // With `fill` in the padding of `axes`.
  Padded Mask(Padded x, absl::Span<const int> axes, Scalar fill);

  // With the elements of `other` there.
  Padded Blend(Padded x, absl::Span<const int> axes, NodeId other);

 private:
  NodeId SizeOf(const ir::DimAtom& atom);
  NodeId Rearrange(NodeId x, int axis, const AxisLayout& from, const AxisLayout& to);

  ir::Dag& dag_;
  ir::OpId op_ = 0;
  absl::flat_hash_map<std::string, int> sizes_;
  absl::flat_hash_map<std::string, NodeId> data_dims_;
  absl::flat_hash_map<std::string, NodeId> atoms_;  // That have data dims, by their text.
};

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_PLANNER_PAD_PADDED_WRITER_H_
