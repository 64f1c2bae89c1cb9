#include "fusegraph/planner/schedule/contraction_cost.h"

#include <algorithm>

#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/planner/gpu_traits.h"
#include "fusegraph/planner/program/traffic.h"
#include "fusegraph/planner/schedule/tensor_core_tiles.h"

namespace fusegraph::planner {
namespace {

// A library's kernel takes no part in programmatic dependent launch.
constexpr double kLibraryCallSeconds = 4e-6;

// Multiplications and additions that one multiprocessor or core does in a second, in a large call.
double OperationsPerSecond(DType dtype, bool allow_tf32, const Target& target) {
  if (target.kind == DeviceKind::kCpu) return dtype == DType::kF64 ? 3e10 : 8e10;
  const double on_tensor_cores = GpuTraits::Of(target).call_flops;
  if (SizeOf(dtype) == 2) return on_tensor_cores;
  return dtype == DType::kF32 && allow_tf32 ? on_tensor_cores / 2 : on_tensor_cores / 14;
}

struct Arithmetic {
  double operations;
  DType dtype;
  bool allow_tf32;
};

double Count(const Dims& dims) { return static_cast<double>(ir::NumElements(dims)); }

Arithmetic ArithmeticOf(const MatmulCall& call) {
  return {2 * Count(call.out.dims) * static_cast<double>(call.a.dims.back()), call.a.dtype,
          call.allow_tf32};
}

Arithmetic ArithmeticOf(const ConvCall& call) {
  const double depth = Count(call.filters.dims) / static_cast<double>(call.filters.dims[0]);
  return {2 * Count(call.out.dims) * depth, call.x.dtype, call.conv.allow_tf32};
}

Arithmetic ArithmeticOf(const AttentionCall& call) {
  const double per_key = Count(call.queries.dims) + Count(call.out.dims);
  return {(call.attention.causal ? 1 : 2) * per_key * static_cast<double>(call.slots()),
          call.queries.dtype, call.attention.allow_tf32};
}

// Of a pool, or of all experts, a launch reads only so much.
void KeepWhatIsChosen(AttentionCall& call) {
  if (!call.table) return;
  call.keys.dims[0] = call.values.dims[0] =
      std::min(call.keys.dims[0], ir::NumElements(call.table->dims));
}

void KeepWhatIsChosen(LibraryCall& call) {
  if (auto* attention = std::get_if<AttentionCall>(&call.call)) KeepWhatIsChosen(*attention);
  auto* matmul = std::get_if<MatmulCall>(&call.call);
  if (matmul == nullptr || !matmul->decoding || !matmul->decoding->experts) return;
  matmul->b.dims[0] = std::min(matmul->b.dims[0], matmul->decoding->experts->dims[0] - 1);
}

Cost BytesOf(auto call) {
  KeepWhatIsChosen(call);
  Cost cost;
  ForEachTensor(call, [&](const Strided& tensor, bool written) {
    int64_t bytes = SizeOf(tensor.dtype);
    for (size_t axis = 0; axis < tensor.dims.size(); ++axis) {
      if (tensor.strides[axis] != 0) bytes *= tensor.dims[axis];
    }
    (written ? cost.bytes_written : cost.bytes_read) += bytes;
  });
  return cost;
}

double MemorySeconds(const Cost& cost, const Target& target) {
  return static_cast<double>(cost.bytes_read + cost.bytes_written) / target.bytes_per_second;
}

}  // namespace

Cost ContractionCost(const LibraryCall& call, const Target& target) {
  Cost cost = BytesOf(call);
  const auto [operations, dtype, allow_tf32] =
      std::visit([](const auto& contraction) { return ArithmeticOf(contraction); }, call.call);
  const double compute =
      operations / target.processors / OperationsPerSecond(dtype, allow_tf32, target);
  const double memory = MemorySeconds(cost, target);
  cost.seconds = kLibraryCallSeconds + std::max(compute, memory) + std::min(compute, memory) / 4;
  return cost;
}

Cost ContractionCost(const FlashAttention& attention, const Target& target) {
  Cost cost = BytesOf(attention.call);
  cost.seconds = EstimateSeconds(attention, target);
  return cost;
}

Cost ContractionCost(const GemmKernel& gemm, const Target& target) {
  Cost cost;
  for (const Traffic& access : TrafficOf(gemm.epilogue)) {
    if (access.address->buffer == GemmKernel::kSums) continue;
    (access.is_store() ? cost.bytes_written : cost.bytes_read) += access.bytes;
  }
  // Windows overlap, and their elements count once.
  const Range reach = gemm.a.offset.range();
  const int64_t inputs = std::min(gemm.rows * gemm.depth * gemm.groups, reach.max - reach.min + 1);
  cost.bytes_read += inputs * SizeOf(gemm.dtype) + static_cast<int64_t>(WeightBytes(SizesOf(gemm)));
  cost.seconds = std::max(EstimateSeconds(gemm, target), MemorySeconds(cost, target));
  return cost;
}

}  // namespace fusegraph::planner
