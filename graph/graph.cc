#include "fusegraph/graph/graph.h"

#include "fusegraph/graph/dag.h"

namespace fusegraph {

absl::Span<const Argument> Graph::arguments() const { return dag_->arguments; }

}  // namespace fusegraph
