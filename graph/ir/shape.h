#ifndef FUSEGRAPH_GRAPH_IR_SHAPE_H_
#define FUSEGRAPH_GRAPH_IR_SHAPE_H_

// Arithmetic on dims and strides.

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "fusegraph/graph/tensor_spec.h"

namespace fusegraph::ir {

// The most axes a user's tensor may have, and the most elements it may hold or span.
inline constexpr int kMaxRank = 16;
inline constexpr int64_t kMaxElements = int64_t{1} << 44;

// The same for what an op or the planner makes of such tensors, such as a pool's windows or a
// matmul's terms. These leave index arithmetic room in 64 bits.
inline constexpr int kMaxInnerRank = 2 * kMaxRank;
inline constexpr int64_t kMaxInnerElements = int64_t{1} << 48;

// The most ops that a graph may have. Its sources and its named tensors have this limit each.
inline constexpr int kMaxOps = 1'000'000;

int64_t NumElements(absl::Span<const int64_t> dims);

constexpr int64_t CeilDiv(int64_t n, int64_t divisor) { return (n + divisor - 1) / divisor; }
constexpr int64_t RoundUp(int64_t n, int64_t multiple) { return CeilDiv(n, multiple) * multiple; }

// For estimates, whose products may pass 64 bits.
constexpr double Real(int64_t n) { return static_cast<double>(n); }

// "f32[2, 3]".
std::string Describe(DType dtype, const Dims& dims);

// Refuses unknown dtypes, negative dims and sizes past the limits above.
absl::Status CheckShape(DType dtype, const Dims& dims);
absl::Status CheckInnerShape(DType dtype, const Dims& dims);

// Refuses strides of another rank than the dims, and spans past `kMaxElements`.
absl::Status CheckStrides(const Dims& dims, const Dims& strides);

// Whether every element provably has an address of its own, as a written tensor needs.
bool HasDistinctElements(const Dims& dims, const Dims& strides);
absl::Status CheckWritable(const TensorSpec& spec);

// NumPy's broadcasting; nothing if the shapes do not broadcast.
std::optional<Dims> BroadcastDims(const Dims& a, const Dims& b);

}  // namespace fusegraph::ir

#endif  // FUSEGRAPH_GRAPH_IR_SHAPE_H_
