// The functions that the server calls.

#include <malloc.h>

#include <deque>
#include <exception>
#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status_macros.h"
#include "fusegraph/serving/triton/instance.h"
#include "fusegraph/serving/triton/model.h"

namespace fusegraph::triton {
namespace {

absl::Status Guard(absl::FunctionRef<absl::Status()> body) try {
  return body();
} catch (const std::exception& failure) {
  return absl::InternalError(failure.what());
}

// Null if it was never set.
template <typename State>
State* StateOf(auto get, auto* handle) {
  void* state = nullptr;
  LogIfError(Check(get(handle, &state)));
  return static_cast<State*>(state);
}

template <typename State>
absl::Status Attach(auto set, auto* handle, absl::StatusOr<std::unique_ptr<State>> state) {
  ABSL_RETURN_IF_ERROR(state.status());
  return Check(set(handle, state->release()));
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

TRITONSERVER_Error* TRITONBACKEND_Initialize(TRITONBACKEND_Backend* /*backend*/) {
  return ToError(Guard([]() -> absl::Status {
    uint32_t major = 0;
    uint32_t minor = 0;
    ABSL_RETURN_IF_ERROR(Check(TRITONBACKEND_ApiVersion(&major, &minor)));
    if (major == kTritonApiMajor && minor >= kTritonApiMinor) return absl::OkStatus();
    return absl::UnimplementedError(
        absl::StrCat("fusegraph needs version ", kTritonApiMajor, ".", kTritonApiMinor,
                     " of the back-end API, but the server has ", major, ".", minor));
  }));
}

TRITONSERVER_Error* TRITONBACKEND_ModelInitialize(TRITONBACKEND_Model* model) {
  return ToError(
      Guard([&] { return Attach(TRITONBACKEND_ModelSetState, model, Model::Load(model)); }));
}

TRITONSERVER_Error* TRITONBACKEND_ModelFinalize(TRITONBACKEND_Model* model) {
  delete StateOf<Model>(TRITONBACKEND_ModelState, model);
  // The server loads on any of its threads, whose arenas would each keep a model's worth.
  malloc_trim(0);
  return nullptr;
}

TRITONSERVER_Error* TRITONBACKEND_ModelInstanceInitialize(TRITONBACKEND_ModelInstance* instance) {
  return ToError(Guard([&]() -> absl::Status {
    TRITONBACKEND_Model* model = nullptr;
    ABSL_RETURN_IF_ERROR(Check(TRITONBACKEND_ModelInstanceModel(instance, &model)));
    return Attach(TRITONBACKEND_ModelInstanceSetState, instance,
                  Instance::Make(instance, *StateOf<Model>(TRITONBACKEND_ModelState, model)));
  }));
}

TRITONSERVER_Error* TRITONBACKEND_ModelInstanceFinalize(TRITONBACKEND_ModelInstance* instance) {
  delete StateOf<Instance>(TRITONBACKEND_ModelInstanceState, instance);
  return nullptr;
}

// An error from here would have the server answer and release the requests a second time.
TRITONSERVER_Error* TRITONBACKEND_ModelInstanceExecute(TRITONBACKEND_ModelInstance* instance,
                                                       TRITONBACKEND_Request** handles,
                                                       uint32_t count) {
  LogIfError(Guard([&] {
    std::deque<Request> owned;
    std::vector<Request*> requests;
    for (TRITONBACKEND_Request* handle : absl::MakeSpan(handles, count))
      requests.push_back(&owned.emplace_back(instance, handle));
    StateOf<Instance>(TRITONBACKEND_ModelInstanceState, instance)->Execute(requests);
    return absl::OkStatus();
  }));
  return nullptr;
}
}
// NOLINTEND(readability-identifier-naming)

}  // namespace fusegraph::triton
