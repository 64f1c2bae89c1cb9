#ifndef FUSEGRAPH_BACKEND_CUDA_CUDA_GRAPH_H_
#define FUSEGRAPH_BACKEND_CUDA_CUDA_GRAPH_H_

// CUDA Graphs that are built partly node by node and partly by capture.

#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "fusegraph/backend/cuda/driver.h"

namespace fusegraph::cuda {

// A graph under construction, and the stream that is capturing into it, if any.
struct Draft {
  // Nothing if `stream` is not capturing.
  static absl::StatusOr<std::optional<Draft>> Of(CUstream stream);

  // The nodes that the stream's next work will wait for.
  absl::StatusOr<std::vector<CUgraphNode>> Latest() const;
  absl::Status ContinueFrom(absl::Span<const CUgraphNode> nodes) const;

  CUgraph graph = nullptr;
  CUstream stream = nullptr;
};

// The graph that `fill` makes, with `stream` capturing meanwhile unless it is null.
absl::StatusOr<OwnedGraph> BuildGraph(CUstream stream,
                                      absl::FunctionRef<absl::Status(const Draft&)> fill);

// Also uploads it, on `stream`.
absl::StatusOr<OwnedGraphExec> InstantiateGraph(CUgraph graph, CUstream stream);

CUgraphNodeType TypeOf(CUgraphNode node);

// `last` and all that they wait for, short of `before`, in an order that follows from the edges.
absl::StatusOr<std::vector<CUgraphNode>> NodesBetween(absl::Span<const CUgraphNode> before,
                                                      absl::Span<const CUgraphNode> last);

// Makes `node` of `graph` do what `model` does. False if they are too unlike.
bool CopyParameters(CUgraphNode model, CUgraphExec graph, CUgraphNode node);

}  // namespace fusegraph::cuda

#endif  // FUSEGRAPH_BACKEND_CUDA_CUDA_GRAPH_H_
