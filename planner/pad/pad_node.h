#ifndef FUSEGRAPH_PLANNER_PAD_PAD_NODE_H_
#define FUSEGRAPH_PLANNER_PAD_PAD_NODE_H_

// How each kind of node is padded.

#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "fusegraph/planner/pad/padded_writer.h"

namespace fusegraph::planner {

using Layouts = std::vector<AxisLayout>;

Layouts PlainLayouts(const Shape& shape);

Padded WithLayouts(const Layouts& layouts, bool is_uniform = false);

// A tensor's elements as rows, none of which has padding inside it.
struct Rows {
  explicit Rows(const Layouts& axes) : layout(AxisLayout::Joined(axes)), length(layout.run()) {
    layout = layout.OfRuns(length);
  }

  Dims dims() const { return {layout.padded(), length}; }

  AxisLayout layout;
  int64_t length;
};

// The first nodes of a graph.
struct PaddedNodes {
  std::vector<Padded> values;
  absl::flat_hash_map<const ir::OpaqueCall*, std::vector<Padded>> operands_of_calls;
};

// Gives a shape's names the bounds that they have in the bucket.
using NarrowShape = absl::FunctionRef<Shape(const Shape&)>;

// Writes `node`, the next of `source`, and adds it to `done`.
absl::Status PadNode(const ir::Dag& source, const ir::Node& node, NarrowShape narrow,
                     PaddedNodes& done, PaddedWriter& out);

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_PLANNER_PAD_PAD_NODE_H_
