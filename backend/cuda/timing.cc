#include "fusegraph/backend/cuda/timing.h"

#include "absl/status/status_macros.h"

namespace fusegraph::cuda {
namespace {

absl::StatusOr<OwnedEvent> NewEvent() {
  CUevent event = nullptr;
  ABSL_RETURN_IF_ERROR(Check(Cu().EventCreate(&event, CU_EVENT_DEFAULT)));
  return OwnedEvent(event);
}

}  // namespace

absl::StatusOr<double> TimeStep(const Launcher& step, backend::Addresses addresses, int repeats,
                                CUstream idle, CUstream stream) {
  ABSL_ASSIGN_OR_RETURN(const OwnedEvent start, NewEvent());
  ABSL_ASSIGN_OR_RETURN(const OwnedEvent end, NewEvent());
  ABSL_ASSIGN_OR_RETURN(const OwnedGraph graph, NewGraph());
  CUgraphNode latest = nullptr;
  ABSL_RETURN_IF_ERROR(Check(Cu().GraphAddEmptyNode(&latest, graph.get(), nullptr, 0)));
  // One run to warm up, then the timed ones.
  for (const auto& [runs, event] : {std::pair{1, start.get()}, {repeats, end.get()}}) {
    for (int run = 0; run < runs; ++run) {
      ABSL_ASSIGN_OR_RETURN(latest, step.AddNode(graph.get(), {latest}, addresses, idle));
    }
    CUgraphNode mark = nullptr;
    ABSL_RETURN_IF_ERROR(
        Check(Cu().GraphAddEventRecordNode(&mark, graph.get(), &latest, 1, event)));
    latest = mark;
  }
  ABSL_ASSIGN_OR_RETURN(const OwnedGraphExec chain, InstantiateGraph(graph.get(), stream));
  ABSL_RETURN_IF_ERROR(Check(Cu().GraphLaunch(chain.get(), stream)));
  ABSL_RETURN_IF_ERROR(Check(Cu().StreamSynchronize(stream)));
  float milliseconds = 0;
  ABSL_RETURN_IF_ERROR(Check(Cu().EventElapsedTime(&milliseconds, start.get(), end.get())));
  return 1e-3 * milliseconds / repeats;
}

}  // namespace fusegraph::cuda
