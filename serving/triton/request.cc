#include "fusegraph/serving/triton/request.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/status/status_macros.h"

namespace fusegraph::triton {
namespace {

// A place as Triton spells it.
struct Memory {
  explicit Memory(Place place)
      : type(place ? TritonMemoryType::kGpu : TritonMemoryType::kCpu), ordinal(place.value_or(0)) {}

  Place place() const { return type == TritonMemoryType::kGpu ? Place(ordinal) : std::nullopt; }

  TritonMemoryType type;
  int64_t ordinal;
};

// Another core wrote it. A short copy would wait for it, where this overlaps reading the requests.
void Prefetch(const std::byte* data, uint64_t bytes) {
  for (uint64_t at = 0; at < std::min<uint64_t>(bytes, 1024); at += 64)
    __builtin_prefetch(data + at, 0, 2);
}

}  // namespace

uint64_t Timestamps::Now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

Request::~Request() {
  if (handle_ != nullptr) Finish(absl::InternalError("its batch failed; see the server's log"));
}

absl::Status Request::Read(const Signature& signature, Place preferred) {
  inputs_.resize(signature.arguments().size());
  for (size_t slot = 0; slot < inputs_.size(); ++slot) {
    const Argument& argument = signature.arguments()[slot];
    if (!argument.is_output) {
      ABSL_RETURN_IF_ERROR(ReadInput(argument, preferred, inputs_[slot]));
    }
  }
  return ReadSizes(signature);
}

absl::Status Request::AllocateOutputs(const Signature& signature, absl::Span<const Dims> dims,
                                      bool are_final, Place preferred) {
  uint32_t count = 0;
  ABSL_RETURN_IF_ERROR(Check(TRITONBACKEND_RequestOutputCount(handle_, &count)));
  for (uint32_t i = 0; i < count && allocation_.ok(); ++i) {
    const char* name = nullptr;
    ABSL_RETURN_IF_ERROR(Check(TRITONBACKEND_RequestOutputName(handle_, i, &name)));
    ABSL_ASSIGN_OR_RETURN(const int slot, signature.FindOutput(name));
    const Argument& argument = signature.arguments()[slot];
    if (std::ranges::count(outputs_, slot, &Output::slot) > 0 ||
        (argument.may_depend_on_data && !are_final))
      continue;
    const absl::StatusOr<Region<std::byte>> region = AddOutput(argument, dims[slot], preferred);
    allocation_ = region.status();
    if (region.ok()) outputs_.push_back({slot, *region});
  }
  return allocation_;
}

absl::Status Request::ReadInput(const Argument& argument, Place preferred, Input& input) const {
  TRITONBACKEND_Input* handle = nullptr;
  if (!Check(TRITONBACKEND_RequestInput(handle_, argument.name, &handle)).ok())
    return Refusal("the input '", argument.name, "' is not given");
  const int64_t* dims = nullptr;
  uint32_t rank = 0;
  uint32_t pieces = 0;
  ABSL_RETURN_IF_ERROR(Check(
      TRITONBACKEND_InputProperties(handle, nullptr, nullptr, &dims, &rank, nullptr, &pieces)));
  input.dims = {dims, rank};
  if (rank != argument.dims.size())
    return Refusal("'", argument.name, "' must be ", Describe(argument.dims), ", not ",
                   Describe(input.dims));
  for (uint32_t i = 0; i < pieces; ++i) {
    const void* data = nullptr;
    uint64_t bytes = 0;
    Memory memory(preferred);
    ABSL_RETURN_IF_ERROR(
        Check(TRITONBACKEND_InputBuffer(handle, i, &data, &bytes, &memory.type, &memory.ordinal)));
    if (!memory.place()) Prefetch(static_cast<const std::byte*>(data), bytes);
    if (bytes > 0)
      input.pieces.push_back(
          {static_cast<const std::byte*>(data), static_cast<int64_t>(bytes), memory.place()});
  }
  return absl::OkStatus();
}

absl::Status Request::ReadSizes(const Signature& signature) {
  sizes_.assign(signature.named_dims().size(), kVariable);
  for (size_t slot = 0; slot < inputs_.size(); ++slot) {
    const Argument& argument = signature.arguments()[slot];
    for (size_t axis = 0; axis < inputs_[slot].dims.size(); ++axis) {
      const int dim = argument.named[axis];
      if (dim == kUnnamed) continue;
      const int64_t size = inputs_[slot].dims[axis];
      if (const int64_t before = std::exchange(sizes_[dim], size);
          before != kVariable && before != size) {
        return Refusal("the dim ", signature.named_dims()[dim].name, " is ", size, " in '",
                       argument.name, "', but ", before, " before");
      }
    }
  }
  return absl::OkStatus();
}

absl::Status Request::OpenResponse() {
  return response_ != nullptr ? absl::OkStatus()
                              : Check(TRITONBACKEND_ResponseNew(&response_, handle_));
}

absl::StatusOr<Region<std::byte>> Request::AddOutput(const Argument& output, const Dims& dims,
                                                     Place preferred) {
  ABSL_RETURN_IF_ERROR(OpenResponse());
  TRITONBACKEND_Output* handle = nullptr;
  ABSL_RETURN_IF_ERROR(Check(TRITONBACKEND_ResponseOutput(response_, &handle, output.name,
                                                          output.type, dims.data(), dims.size())));
  const int64_t bytes = NumElements(dims) * output.element_bytes;
  void* data = nullptr;
  Memory memory(preferred);
  ABSL_RETURN_IF_ERROR(
      Check(TRITONBACKEND_OutputBuffer(handle, &data, bytes, &memory.type, &memory.ordinal)));
  if (data == nullptr && bytes > 0)
    return absl::UnavailableError(
        absl::StrCat("the server has no memory for the ", bytes, " bytes of '", output.name, "'"));
  return Region<std::byte>{static_cast<std::byte*>(data), bytes, memory.place()};
}

void Request::Finish(const absl::Status& status, const Timestamps& times) {
  // Before the response, so that a client who has that finds the request counted.
  LogIfError(Check(TRITONBACKEND_ModelInstanceReportStatistics(instance_, handle_, status.ok(),
                                                               times.start, times.compute_start,
                                                               times.compute_end, times.end)));
  absl::Status sent = OpenResponse();
  if (sent.ok()) {
    TRITONSERVER_Error* error = ToError(status);
    sent = Check(TRITONBACKEND_ResponseSend(response_, kTritonFinalResponse, error));
    if (error != nullptr) TRITONSERVER_ErrorDelete(error);
  }
  LogIfError(sent);
  LogIfError(
      Check(TRITONBACKEND_RequestRelease(std::exchange(handle_, nullptr), kTritonReleaseAll)));
}

}  // namespace fusegraph::triton
