#include "fusegraph/backend/cuda/cuda_graph.h"

#include "absl/status/status_macros.h"
#include "fusegraph/backend/cuda/per_gpu.h"

namespace fusegraph::cuda {

absl::StatusOr<OwnedGraph> NewGraph() {
  CUgraph graph = nullptr;
  ABSL_RETURN_IF_ERROR(Check(Cu().GraphCreate(&graph, 0)));
  return OwnedGraph(graph);
}

absl::StatusOr<OwnedGraph> CaptureGraph(CUstream stream,
                                        absl::FunctionRef<absl::Status()> enqueue) {
  const absl::ReaderMutexLock no_frees(CaptureMutex());
  // Relaxed, so that it forbids nothing to other threads, nor to a library that loads a kernel.
  ABSL_RETURN_IF_ERROR(Check(Cu().StreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED)));
  const absl::Status enqueued = enqueue();
  CUgraph graph = nullptr;
  const CUresult ended = Cu().StreamEndCapture(stream, &graph);
  OwnedGraph owned(graph);
  if (ended == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED) {
    return absl::AbortedError(
        "CUDA gave up capturing a library call; no thread may synchronise the whole device "
        "meanwhile");
  }
  ABSL_RETURN_IF_ERROR(enqueued);
  ABSL_RETURN_IF_ERROR(Check(ended));
  return owned;
}

absl::StatusOr<OwnedGraphExec> InstantiateGraph(CUgraph graph, CUstream stream) {
  CUgraphExec executable = nullptr;
  ABSL_RETURN_IF_ERROR(Check(Cu().GraphInstantiateWithFlags(&executable, graph, 0)));
  OwnedGraphExec owned(executable);
  ABSL_RETURN_IF_ERROR(Check(Cu().GraphUpload(executable, stream)));
  return owned;
}

}  // namespace fusegraph::cuda
