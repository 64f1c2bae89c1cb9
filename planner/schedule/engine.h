#ifndef FUSEGRAPH_PLANNER_SCHEDULE_ENGINE_H_
#define FUSEGRAPH_PLANNER_SCHEDULE_ENGINE_H_

// Who computes a contraction.

#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "absl/types/span.h"
#include "fusegraph/graph/ir/node.h"
#include "fusegraph/planner/program/policy.h"
#include "fusegraph/planner/program/tensor_core.h"

namespace fusegraph::planner {

// cuBLASLt, cuDNN or oneDNN.
struct Library {};

// A generated tensor-core kernel, known by its tiles, or a library.
using Engine = std::variant<GemmTiles, AttentionTiles, Library>;

// The engines that can compute a contraction, the fastest first. With none it is spelled out in
// ordinary nodes. `first` and `second` are the first two of its operands.
//
// This is the one place where engines are weighed. What comes later only strikes one out: the
// placing of operands, the lowering of an epilogue, and a library's refusal in `policy`.
std::vector<Engine> RankEngines(const ir::Node& contraction, const ir::Node& first,
                                const ir::Node& second, const Policy& policy);

inline bool PrefersGemmKernel(absl::Span<const Engine> engines) {
  return !engines.empty() && std::holds_alternative<GemmTiles>(engines.front());
}

inline bool PrefersStreaming(absl::Span<const Engine> engines) {
  return PrefersGemmKernel(engines) && std::get<GemmTiles>(engines.front()).streams();
}

inline bool PrefersHaloTiles(absl::Span<const Engine> engines) {
  return PrefersGemmKernel(engines) && std::get<GemmTiles>(engines.front()).halo;
}

// A matmul or convolution as one GEMM, batches aside.
struct MatrixSizes {
  int64_t rows;
  int64_t columns;
  int64_t depth;
};
MatrixSizes MatrixSizesOf(const ir::Node& contraction, const Dims& weights);

// Whether each of a convolution's windows is just the pixel at its own place.
bool IsPointwise(const ir::Node& conv, const Dims& input, const Dims& filters);

// For an input with these dims and strides.
Im2col AsIm2col(const ir::Node& conv, const Dims& input, const Dims& strides, const Dims& filters);

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_PLANNER_SCHEDULE_ENGINE_H_
