#ifndef FUSEGRAPH_PLANNER_REWRITE_OPERANDS_LOOKUP_H_
#define FUSEGRAPH_PLANNER_REWRITE_OPERANDS_LOOKUP_H_

#include <cstdint>
#include <optional>

#include "fusegraph/planner/program/strides.h"
#include "fusegraph/planner/rewrite/editor.h"

namespace fusegraph::planner {

// A value [outer..., inner...] whose element (i..., j...) is table[indices[i...], j...].
struct Lookup {
  // Whether both take the same rows of their tables.
  bool IsAlike(const Lookup& other) const;

  NodeId table;    // A view of what is gathered from.
  NodeId indices;  // As i32, and in range.
  int64_t rows;
  Origin origin;  // Of the indices, over the outer variables.
};

// Recognises a gather behind views as that, and adds the nodes.
std::optional<Lookup> AsLookup(Editor& editor, NodeId id, size_t outer_rank);

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_PLANNER_REWRITE_OPERANDS_LOOKUP_H_
