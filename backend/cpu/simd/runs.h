#ifndef FUSEGRAPH_BACKEND_CPU_SIMD_RUNS_H_
#define FUSEGRAPH_BACKEND_CPU_SIMD_RUNS_H_

// Loops around a GEMM, over runs of f32, f16 or bf16. They touch only the elements named.

#include <cstddef>
#include <cstdint>

#include "fusegraph/graph/dtype.h"
#include "fusegraph/planner/program/library_call.h"

namespace fusegraph::cpu {

// This also takes 8-bit floats.
using WidenFn = void (*)(const std::byte* from, float* to, int64_t count);
WidenFn FindWiden(DType dtype);

// out = activation(sums + residual), rounded once. `residual` may be null, and `out` may be `sums`.
using FinishFn = void (*)(const float* sums, const std::byte* residual, std::byte* out,
                          int64_t count);
FinishFn FindFinish(DType dtype, planner::Activation activation);

}  // namespace fusegraph::cpu

#endif  // FUSEGRAPH_BACKEND_CPU_SIMD_RUNS_H_
