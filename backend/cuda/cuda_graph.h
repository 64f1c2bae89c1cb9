#ifndef FUSEGRAPH_BACKEND_CUDA_CUDA_GRAPH_H_
#define FUSEGRAPH_BACKEND_CUDA_CUDA_GRAPH_H_

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "fusegraph/backend/cuda/driver.h"

namespace fusegraph::cuda {

absl::StatusOr<OwnedGraph> NewGraph();

// The graph of what `enqueue` puts on `stream`. It must free no device memory.
absl::StatusOr<OwnedGraph> CaptureGraph(CUstream stream, absl::FunctionRef<absl::Status()> enqueue);

// Also uploads it, on `stream`.
absl::StatusOr<OwnedGraphExec> InstantiateGraph(CUgraph graph, CUstream stream);

}  // namespace fusegraph::cuda

#endif  // FUSEGRAPH_BACKEND_CUDA_CUDA_GRAPH_H_
