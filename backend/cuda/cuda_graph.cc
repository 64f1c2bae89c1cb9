#include "fusegraph/backend/cuda/cuda_graph.h"

#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"

namespace fusegraph::cuda {

absl::StatusOr<std::optional<Draft>> Draft::Of(CUstream stream) {
  CUstreamCaptureStatus status{};
  CUgraph graph = nullptr;
  ABSL_RETURN_IF_ERROR(Check(
      Cu().StreamGetCaptureInfo(stream, &status, nullptr, &graph, nullptr, nullptr, nullptr)));
  if (status != CU_STREAM_CAPTURE_STATUS_ACTIVE) return std::nullopt;
  return Draft{graph, stream};
}

absl::StatusOr<std::vector<CUgraphNode>> Draft::Latest() const {
  CUstreamCaptureStatus status{};
  const CUgraphNode* nodes = nullptr;
  const CUgraphEdgeData* edges = nullptr;
  size_t count = 0;
  ABSL_RETURN_IF_ERROR(
      Check(Cu().StreamGetCaptureInfo(stream, &status, nullptr, nullptr, &nodes, &edges, &count)));
  if (status != CU_STREAM_CAPTURE_STATUS_ACTIVE)
    return Check(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  return std::vector(nodes, nodes + count);
}

absl::Status Draft::ContinueFrom(absl::Span<const CUgraphNode> nodes) const {
  return Check(Cu().StreamUpdateCaptureDependencies(stream, const_cast<CUgraphNode*>(nodes.data()),
                                                    nullptr, nodes.size(),
                                                    CU_STREAM_SET_CAPTURE_DEPENDENCIES));
}

absl::StatusOr<OwnedGraph> BuildGraph(CUstream stream,
                                      absl::FunctionRef<absl::Status(const Draft&)> fill) {
  CUgraph graph = nullptr;
  absl::Status status;
  if (stream == nullptr) {
    ABSL_RETURN_IF_ERROR(Check(Cu().GraphCreate(&graph, 0)));
    status = fill({graph});
  } else {
    // Relaxed, so that it forbids nothing to other threads, nor to a library that loads a kernel.
    ABSL_RETURN_IF_ERROR(Check(Cu().StreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED)));
    const absl::StatusOr<std::optional<Draft>> draft = Draft::Of(stream);
    status = draft.ok() && *draft ? fill(**draft) : draft.status();
    const CUresult ended = Cu().StreamEndCapture(stream, &graph);
    if (ended == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED) {
      return absl::AbortedError(absl::StrCat(
          "CUDA gave up capturing a library call, as it does if any thread synchronises the whole "
          "device meanwhile; try again. ",
          status.message()));
    }
    status.Update(Check(ended));
  }
  OwnedGraph owned(graph);
  ABSL_RETURN_IF_ERROR(status);
  return owned;
}

absl::StatusOr<OwnedGraphExec> InstantiateGraph(CUgraph graph, CUstream stream) {
  CUgraphExec executable = nullptr;
  ABSL_RETURN_IF_ERROR(Check(Cu().GraphInstantiateWithFlags(&executable, graph, 0)));
  OwnedGraphExec owned(executable);
  ABSL_RETURN_IF_ERROR(Check(Cu().GraphUpload(executable, stream)));
  return owned;
}

CUgraphNodeType TypeOf(CUgraphNode node) {
  CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
  Cu().GraphNodeGetType(node, &type);
  return type;
}

absl::StatusOr<std::vector<CUgraphNode>> NodesBetween(absl::Span<const CUgraphNode> before,
                                                      absl::Span<const CUgraphNode> last) {
  absl::flat_hash_set<CUgraphNode> seen(before.begin(), before.end());
  std::vector<CUgraphNode> found;
  const auto add = [&](absl::Span<const CUgraphNode> nodes) {
    for (CUgraphNode node : nodes) {
      if (seen.insert(node).second) found.push_back(node);
    }
  };
  add(last);
  for (size_t next = 0; next != found.size();) {
    CUgraphNode node = found[next++];
    size_t count = 0;
    ABSL_RETURN_IF_ERROR(Check(Cu().GraphNodeGetDependencies(node, nullptr, nullptr, &count)));
    if (count == 0) continue;
    std::vector<CUgraphNode> earlier(count);
    std::vector<CUgraphEdgeData> edges(count);  // CUDA refuses to leave these out.
    ABSL_RETURN_IF_ERROR(
        Check(Cu().GraphNodeGetDependencies(node, earlier.data(), edges.data(), &count)));
    add(earlier);
  }
  return found;
}

bool CopyParameters(CUgraphNode model, CUgraphExec graph, CUgraphNode node) {
  const CUgraphNodeType type = TypeOf(node);
  if (type != TypeOf(model)) return false;
  CUcontext context = nullptr;
  Cu().CtxGetCurrent(&context);
  switch (type) {
    case CU_GRAPH_NODE_TYPE_KERNEL: {
      CUDA_KERNEL_NODE_PARAMS kernel{};
      return Cu().GraphKernelNodeGetParams(model, &kernel) == CUDA_SUCCESS &&
             Cu().GraphExecKernelNodeSetParams(graph, node, &kernel) == CUDA_SUCCESS;
    }
    case CU_GRAPH_NODE_TYPE_MEMSET: {
      CUDA_MEMSET_NODE_PARAMS fill{};
      return Cu().GraphMemsetNodeGetParams(model, &fill) == CUDA_SUCCESS &&
             Cu().GraphExecMemsetNodeSetParams(graph, node, &fill, context) == CUDA_SUCCESS;
    }
    case CU_GRAPH_NODE_TYPE_MEMCPY: {
      CUDA_MEMCPY3D copy{};
      return Cu().GraphMemcpyNodeGetParams(model, &copy) == CUDA_SUCCESS &&
             Cu().GraphExecMemcpyNodeSetParams(graph, node, &copy, context) == CUDA_SUCCESS;
    }
    default:
      return type == CU_GRAPH_NODE_TYPE_EMPTY;
  }
}

}  // namespace fusegraph::cuda
