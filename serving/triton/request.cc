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

constexpr uint64_t kCacheLineBytes = 64;
constexpr uint64_t kInputObjectBytes = 256;  // About what the server reads of one.
constexpr uint64_t kLeadBytes = 1024;        // Past that, the hardware sees the stream.

void Prefetch(const void* data, uint64_t bytes) {
  for (uint64_t at = 0; at < std::min(bytes, kLeadBytes); at += kCacheLineBytes)
    __builtin_prefetch(static_cast<const std::byte*>(data) + at, 0, 2);
}

absl::Status FindInput(TRITONBACKEND_Request* request, const Argument& argument,
                       Request::Input& input) {
  if (!Check(TRITONBACKEND_RequestInput(request, argument.name, &input.handle)).ok())
    return Refusal("the input '", argument.name, "' is not given");
  Prefetch(input.handle, kInputObjectBytes);
  return absl::OkStatus();
}

absl::Status FindDims(const Argument& argument, Request::Input& input) {
  const int64_t* dims = nullptr;
  uint32_t rank = 0;
  uint32_t pieces = 0;
  ABSL_RETURN_IF_ERROR(Check(TRITONBACKEND_InputProperties(input.handle, nullptr, nullptr, &dims,
                                                           &rank, nullptr, &pieces)));
  Prefetch(dims, rank * sizeof(*dims));
  input.dims = {dims, rank};
  input.pieces.resize(pieces);
  if (rank != argument.dims.size())
    return Refusal("'", argument.name, "' must be ", Describe(argument.dims), ", not ",
                   Describe(input.dims));
  return absl::OkStatus();
}

absl::Status FindPieces(Place preferred, Request::Input& input) {
  for (uint32_t i = 0; i < input.pieces.size(); ++i) {
    const void* data = nullptr;
    uint64_t bytes = 0;
    Memory memory(preferred);
    ABSL_RETURN_IF_ERROR(Check(
        TRITONBACKEND_InputBuffer(input.handle, i, &data, &bytes, &memory.type, &memory.ordinal)));
    if (!memory.place()) Prefetch(data, bytes);
    input.pieces[i] = {static_cast<const std::byte*>(data), static_cast<int64_t>(bytes),
                       memory.place()};
  }
  return absl::OkStatus();
}

}  // namespace

uint64_t Timestamps::Now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

Request::~Request() {
  if (handle_ != nullptr) Finish(absl::InternalError("its batch failed; see the server's log"));
}

// Other cores made the requests, as chains of small objects. Each pass follows one link of every
// chain, so that the cache misses overlap.
void Request::Read(absl::Span<Request* const> requests, const Signature& signature,
                   Place preferred) {
  const absl::Span<const Argument> arguments = signature.arguments();
  const auto for_each_input = [&](auto read) {
    for (Request* request : requests) {
      for (size_t slot = 0; slot < arguments.size() && request->status_.ok(); ++slot) {
        if (!arguments[slot].is_output)
          request->status_ = read(request->handle_, arguments[slot], request->inputs_[slot]);
      }
    }
  };
  for (Request* request : requests) request->inputs_.resize(arguments.size());
  for_each_input(FindInput);
  for_each_input([](auto*, const Argument& argument, Input& in) { return FindDims(argument, in); });
  for_each_input([&](auto*, const Argument&, Input& in) { return FindPieces(preferred, in); });
  for (Request* request : requests) {
    if (request->status_.ok()) request->status_ = request->ReadSizes(signature);
  }
}

absl::Status Request::AllocateOutputs(const Signature& signature, absl::Span<const Dims> dims,
                                      bool are_final, Place preferred) {
  uint32_t count = 0;
  ABSL_RETURN_IF_ERROR(Check(TRITONBACKEND_RequestOutputCount(handle_, &count)));
  for (uint32_t i = 0; i < count && outputs_.size() < count && status_.ok(); ++i) {
    const char* name = nullptr;
    ABSL_RETURN_IF_ERROR(Check(TRITONBACKEND_RequestOutputName(handle_, i, &name)));
    ABSL_ASSIGN_OR_RETURN(const int slot, signature.FindOutput(name));
    const Argument& argument = signature.arguments()[slot];
    if (std::ranges::count(outputs_, slot, &Output::slot) > 0 ||
        (argument.may_depend_on_data && !are_final))
      continue;
    const absl::StatusOr<Region<std::byte>> region = AddOutput(argument, dims[slot], preferred);
    status_ = region.status();
    if (region.ok()) outputs_.push_back({slot, *region});
  }
  return status_;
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
