#include "fusegraph/backend/cuda/libraries/trial.h"

#include <cmath>
#include <limits>
#include <mutex>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/status_macros.h"
#include "fusegraph/graph/array.h"

namespace fusegraph::cuda {
namespace {

// Words that, repeated, are such a number in every float dtype.
constexpr uint32_t kNans = 0xffffffff;
constexpr uint32_t kPositives = 0x3c3c3c3c;

uint32_t MinusInfinities(DType dtype) {
  if (dtype == DType::kF16) return 0xfc00fc00;
  return dtype == DType::kBF16 ? 0xff80ff80 : 0xff800000;
}

bool HasRelu(const planner::LibraryCall& call) {
  return call.epilogue() != nullptr && call.epilogue()->activation == planner::Activation::kRelu;
}

// What the routine makes of an input that is all `wild`, where all else is positive.
absl::StatusOr<double> ResultOf(const Routine& routine,
                                const ByRole<const planner::Strided*>& tensors, uint32_t wild,
                                CUstream stream) {
  ByRole<DeviceMemory> memory;
  ByRole<void*> addresses{};
  for (int role = 0; role < kNumRoles; ++role) {
    if (tensors[role] == nullptr) continue;
    ABSL_ASSIGN_OR_RETURN(memory[role], Filled(SpanBytes(*tensors[role]),
                                               role == kInput ? wild : kPositives, stream));
    addresses[role] = memory[role].get();
  }
  ABSL_ASSIGN_OR_RETURN(const DeviceMemory workspace,
                        Filled(routine.needs().workspace_bytes, 0, stream));
  {
    const std::unique_lock turn = routine.TakeTurn();
    ABSL_RETURN_IF_ERROR(routine.Enqueue(addresses, workspace.get(), stream));
  }

  // The middle element, since one at the edge may read nothing but padding.
  const planner::Strided& out = *tensors[kOutput];
  CUdeviceptr middle = AddressOf(addresses[kOutput]);
  for (size_t axis = 0; axis < out.dims.size(); ++axis) {
    middle += out.dims[axis] / 2 * out.strides[axis] * SizeOf(out.dtype);
  }
  std::vector<std::byte> bytes(SizeOf(out.dtype));
  ABSL_RETURN_IF_ERROR(
      Check(Cu().MemcpyAsync(AddressOf(bytes.data()), middle, bytes.size(), stream)));
  ABSL_RETURN_IF_ERROR(Check(Cu().StreamSynchronize(stream)));
  ABSL_ASSIGN_OR_RETURN(const Array element, Array::FromBytes(out.dtype, {}, std::move(bytes)));
  return element.ToDoubles().front();
}

// A relu hides a clamp, but not the mixing of groups. No word spells f64's infinity.
bool MayLoseInfinity(const planner::LibraryCall& call) {
  const auto* conv = std::get_if<planner::ConvCall>(&call.call);
  return conv != nullptr && conv->x.dtype != DType::kF64 &&
         (!HasRelu(call) || conv->conv.groups > 1);
}

}  // namespace

bool NeedsTrial(const planner::LibraryCall& call) { return HasRelu(call) || MayLoseInfinity(call); }

absl::StatusOr<bool> PassesTrial(const Routine& routine, const planner::LibraryCall& call,
                                 CUstream stream) {
  const ByRole<const planner::Strided*> tensors = TensorsOf(call);
  if (HasRelu(call)) {
    ABSL_ASSIGN_OR_RETURN(const double result, ResultOf(routine, tensors, kNans, stream));
    if (!std::isnan(result)) return false;
  }
  if (!MayLoseInfinity(call)) return true;
  const uint32_t wild = MinusInfinities(tensors[kInput]->dtype);
  ABSL_ASSIGN_OR_RETURN(const double result, ResultOf(routine, tensors, wild, stream));
  return result == (HasRelu(call) ? 0 : -std::numeric_limits<double>::infinity());
}

}  // namespace fusegraph::cuda
