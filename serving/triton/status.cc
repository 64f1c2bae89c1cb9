#include "fusegraph/serving/triton/status.h"

#include <string>

namespace fusegraph::triton {
namespace {

absl::StatusCode CodeOf(fgStatus_t status) {
  switch (status) {
    case FG_STATUS_BAD_PARAM:
    case FG_STATUS_OUT_OF_RANGE:
    case FG_STATUS_DATA_LOSS:
      return absl::StatusCode::kInvalidArgument;
    case FG_STATUS_NOT_SUPPORTED:
      return absl::StatusCode::kUnimplemented;
    case FG_STATUS_ALLOC_FAILED:
    case FG_STATUS_UNAVAILABLE:
      return absl::StatusCode::kUnavailable;
    case FG_STATUS_FILE_ERROR:
      return absl::StatusCode::kNotFound;
    default:
      return absl::StatusCode::kInternal;
  }
}

TritonErrorCode TritonCodeOf(absl::StatusCode code) {
  switch (code) {
    case absl::StatusCode::kInvalidArgument:
      return TritonErrorCode::kInvalidArgument;
    case absl::StatusCode::kUnimplemented:
      return TritonErrorCode::kUnsupported;
    case absl::StatusCode::kUnavailable:
      return TritonErrorCode::kUnavailable;
    case absl::StatusCode::kNotFound:
      return TritonErrorCode::kNotFound;
    default:
      return TritonErrorCode::kInternal;
  }
}

}  // namespace

absl::Status Check(fgStatus_t status) {
  if (status == FG_STATUS_SUCCESS) return absl::OkStatus();
  // It starts with the name of a C function, which means nothing to a client.
  const std::string_view message = fgGetLastErrorMessage();
  const size_t colon = message.find(": ");
  return {CodeOf(status), colon == std::string_view::npos ? message : message.substr(colon + 2)};
}

absl::Status Check(TRITONSERVER_Error* error) {
  if (error == nullptr) return absl::OkStatus();
  const std::unique_ptr<TRITONSERVER_Error, DestroyWith<TRITONSERVER_ErrorDelete>> owned(error);
  return absl::InternalError(TRITONSERVER_ErrorMessage(error));
}

TRITONSERVER_Error* ToError(const absl::Status& status) {
  if (status.ok()) return nullptr;
  return TRITONSERVER_ErrorNew(TritonCodeOf(status.code()), std::string(status.message()).c_str());
}

void Log(TritonLogLevel level, std::string_view message, std::source_location where) {
  Check(TRITONSERVER_LogMessage(level, where.file_name(), static_cast<int>(where.line()),
                                std::string(message).c_str()))
      .IgnoreError();
}

void LogIfError(const absl::Status& status, std::source_location where) {
  if (!status.ok()) Log(TritonLogLevel::kError, status.message(), where);
}

}  // namespace fusegraph::triton
