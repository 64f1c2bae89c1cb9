#include "fusegraph/backend/cpu/call.h"

#include <algorithm>
#include <utility>
#include <variant>

#include "absl/strings/str_cat.h"
#include "fusegraph/backend/cpu/onednn_product.h"
#include "fusegraph/graph/shape.h"

namespace fusegraph::cpu {
namespace {

// About 5 us of one core, which is several times what handing it over costs.
constexpr double kLeastMultiplyAdds = 200e3;

// Whether the same constant serves the whole call.
bool CanPack(const planner::Strided& weights, size_t batch_axes, const planner::Program& program) {
  for (size_t axis = 0; axis < batch_axes; ++axis) {
    if (weights.dims[axis] > 1 && weights.strides[axis] != 0) return false;
  }
  return program.buffers[weights.buffer].kind == planner::BufferInfo::Kind::kConstant;
}

}  // namespace

int64_t Call::Reserve(int64_t bytes) {
  return std::exchange(terms_.scratch_bytes,
                       terms_.scratch_bytes + ir::RoundUp(bytes, planner::kBufferAlignment));
}

CallOr PrepareCall(const planner::LibraryCall& call, const planner::Program& program,
                   ThreadPool& pool) {
  if (call.algorithm != 0) return absl::OutOfRangeError("the CPU has one algorithm for each call");
  const DType dtype = std::visit([](const auto& c) { return c.out.dtype; }, call.call);
  if (dtype == DType::kF64) return absl::UnimplementedError("oneDNN has no f64 on CPUs");
  return std::visit(
      ir::Overloaded{[&](const planner::MatmulCall& matmul) {
                       return PrepareOneDnn(
                           matmul, CanPack(matmul.b, matmul.b.dims.size() - 2, program), pool);
                     },
                     [&](const planner::ConvCall& conv) {
                       return PrepareOneDnn(conv, CanPack(conv.filters, 0, program), pool);
                     },
                     [&](const planner::AttentionCall&) -> CallOr {
                       return absl::UnimplementedError("oneDNN has no attention");
                     }},
      call.call);
}

int ThreadsFor(double multiply_adds, const ThreadPool& pool) {
  return static_cast<int>(
      std::clamp<double>(multiply_adds / kLeastMultiplyAdds, 1, pool.threads()));
}

std::byte* MatrixOf(const planner::Strided& tensor, int64_t number, backend::Addresses addresses) {
  int64_t offset = 0;
  for (auto axis = std::ssize(tensor.dims) - 3; number != 0 && axis >= 0; --axis) {
    offset += number % tensor.dims[axis] * tensor.strides[axis];
    number /= tensor.dims[axis];
  }
  return AddressOf(tensor, addresses) + offset * SizeOf(tensor.dtype);
}

}  // namespace fusegraph::cpu
