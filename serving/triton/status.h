#ifndef FUSEGRAPH_SERVING_TRITON_STATUS_H_
#define FUSEGRAPH_SERVING_TRITON_STATUS_H_

// Errors and handles of the two C APIs that this back end joins.

#include <memory>
#include <source_location>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "fusegraph/fusegraph_c.h"
#include "fusegraph/serving/triton/triton_api.h"

namespace fusegraph::triton {

absl::Status Check(fgStatus_t status);
absl::Status Check(TRITONSERVER_Error* error);  // Takes it.

absl::Status Refusal(const auto&... why) {
  return absl::InvalidArgumentError(absl::StrCat(why...));
}

// Null for success. Otherwise the caller owns it.
TRITONSERVER_Error* ToError(const absl::Status& status);

void Log(TritonLogLevel level, std::string_view message,
         std::source_location where = std::source_location::current());

// For a failure that no client can be told of.
void LogIfError(const absl::Status& status,
                std::source_location where = std::source_location::current());

template <auto kDestroy>
struct DestroyWith {
  void operator()(auto* handle) const { kDestroy(handle); }
};

using OwnedGraph = std::unique_ptr<fgGraph, DestroyWith<fgDestroyGraph>>;
using OwnedExecutable = std::unique_ptr<fgExecutable, DestroyWith<fgDestroyExecutable>>;
using OwnedInstance = std::unique_ptr<fgInstance, DestroyWith<fgDestroyInstance>>;
using OwnedBuffer = std::unique_ptr<fgBuffer, DestroyWith<fgDestroyBuffer>>;
using OwnedStream = std::unique_ptr<fgStream, DestroyWith<fgDestroyStream>>;
using OwnedMessage = std::unique_ptr<TRITONSERVER_Message, DestroyWith<TRITONSERVER_MessageDelete>>;

// Calls a function whose last parameter gets a new handle.
template <typename Owned>
absl::StatusOr<Owned> Create(auto function, auto... arguments) {
  typename Owned::pointer handle = nullptr;
  if (absl::Status status = Check(function(arguments..., &handle)); !status.ok()) return status;
  return Owned(handle);
}

}  // namespace fusegraph::triton

#endif  // FUSEGRAPH_SERVING_TRITON_STATUS_H_
