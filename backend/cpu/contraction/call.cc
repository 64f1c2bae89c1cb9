#include "fusegraph/backend/cpu/contraction/call.h"

#include <algorithm>
#include <type_traits>
#include <utility>
#include <variant>

#include "fusegraph/backend/cpu/contraction/attention.h"
#include "fusegraph/backend/cpu/contraction/decoding_gemm.h"
#include "fusegraph/backend/cpu/contraction/grouped_conv.h"
#include "fusegraph/backend/cpu/contraction/onednn_call.h"
#include "fusegraph/backend/cpu/contraction/packed_gemm.h"
#include "fusegraph/graph/ir/shape.h"

namespace fusegraph::cpu {
namespace {

// About 5 us of one core, which is several times what handing it over costs.
constexpr double kLeastMultiplyAdds = 200e3;

// Whether the same constant serves the whole call.
bool IsOneConstant(const planner::Strided& weights, size_t batch_axes,
                   absl::Span<const planner::BufferInfo> buffers) {
  for (size_t axis = 0; axis < batch_axes; ++axis) {
    if (weights.dims[axis] > 1 && weights.strides[axis] != 0) return false;
  }
  return buffers[weights.buffer].kind == planner::BufferInfo::Kind::kConstant;
}

const planner::Strided& WeightsOf(const planner::MatmulCall& call) { return call.b; }
const planner::Strided& WeightsOf(const planner::ConvCall& call) { return call.filters; }

absl::Status RefuseF64() { return absl::UnimplementedError("the CPU's libraries have no f64"); }
absl::Status NoSuchAlgorithm() { return absl::OutOfRangeError("there is no such algorithm"); }

// Panels come first. One thread of an AMD EPYC with AVX2 took these least times in us, in f32 and
// within whole models, so that weights came from memory. Other processors are unmeasured.
//
//                                                     panels  oneDNN
//   matmul 1 x 2048 x 1000                               324     518
//   matmul 12 x 384 x 1536                               176     347
//   matmul 128 x 384 x 1536                            1,641   1,959
//   1 x 1 convolution, 64 to 256 channels at 56 x 56   1,406   1,532
//   3 x 3 convolution, 64 channels at 56 x 56          2,651   2,504
//   3 x 3 convolution, 512 channels at 7 x 7           2,567   3,184
template <typename Contraction>
CallOr PrepareOwn(const Contraction& call, base::ThreadPool& pool) {
  if constexpr (std::is_same_v<Contraction, planner::ConvCall>) {
    if (call.conv.groups > 1) return PrepareGroupedConv(call, pool);
  }
  if (OneDnnMultipliesIn16Bits(WeightsOf(call).dtype)) {
    return absl::UnimplementedError("oneDNN has instructions for its dtype");
  }
  return PreparePackedGemm(call, pool);
}

template <typename Contraction>
CallOr PrepareContraction(const Contraction& call, bool constant, int algorithm,
                          base::ThreadPool& pool) {
  if (call.out.dtype == DType::kF64) return RefuseF64();
  if (constant) {
    CallOr own = PrepareOwn(call, pool);
    if (own.ok() && algorithm-- == 0) return own;
  }
  return algorithm == 0 ? PrepareOneDnn(call, constant, pool) : NoSuchAlgorithm();
}

}  // namespace

int64_t Call::Reserve(int64_t bytes) {
  return std::exchange(terms_.scratch_bytes,
                       terms_.scratch_bytes + ir::RoundUp(bytes, planner::kBufferAlignment));
}

CallOr PrepareCall(const planner::LibraryCall& call, absl::Span<const planner::BufferInfo> buffers,
                   base::ThreadPool& pool) {
  return std::visit(
      ir::Overloaded{
          [&](const planner::MatmulCall& matmul) -> CallOr {
            if (matmul.decoding)
              return call.algorithm == 0 ? PrepareDecodingGemm(matmul, pool) : NoSuchAlgorithm();
            const bool constant = IsOneConstant(matmul.b, matmul.b.dims.size() - 2, buffers);
            return PrepareContraction(matmul, constant, call.algorithm, pool);
          },
          [&](const planner::ConvCall& conv) {
            const bool constant = IsOneConstant(conv.filters, 0, buffers);
            return PrepareContraction(conv, constant, call.algorithm, pool);
          },
          [&](const planner::AttentionCall& attention) -> CallOr {
            if (attention.out.dtype == DType::kF64) return RefuseF64();
            return call.algorithm == 0 ? PrepareAttention(attention, pool) : NoSuchAlgorithm();
          }},
      call.call);
}

void RunTasks(base::ThreadPool& pool, bool parallel, int64_t count, base::ThreadPool::Task task) {
  if (parallel) return pool.ParallelFor(count, task);
  for (int64_t i = 0; i < count; ++i) task(i, 0);
}

ContractionTensors TensorsOf(const planner::LibraryCall& contraction) {
  if (const auto* conv = std::get_if<planner::ConvCall>(&contraction.call)) {
    return {conv->x, conv->filters, conv->out, conv->epilogue};
  }
  const auto& matmul = std::get<planner::MatmulCall>(contraction.call);
  return {matmul.a, matmul.b, matmul.out, matmul.epilogue};
}

int ThreadsFor(double multiply_adds, const base::ThreadPool& pool) {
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
