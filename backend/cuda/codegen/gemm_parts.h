#ifndef FUSEGRAPH_BACKEND_CUDA_CODEGEN_GEMM_PARTS_H_
#define FUSEGRAPH_BACKEND_CUDA_CODEGEN_GEMM_PARTS_H_

// What the kernels for a GEMM have in common.

#include <cstdint>
#include <string>
#include <vector>

#include "fusegraph/backend/cuda/codegen/phase_values.h"
#include "fusegraph/backend/cuda/codegen/thread_map.h"
#include "fusegraph/planner/program/tensor_core.h"

namespace fusegraph::cuda {

// How many neighbouring sums a point of the epilogue has to hand: two or four for a gate, else one.
int64_t SumsPerPoint(const planner::GemmKernel& gemm);

// The epilogue, for threads that find their sums in an array of their own, `BufferOfTile(0)`, by
// `kUnroll` and `kLane`. This adds the edges of the result to those of `mapping`.
Phase MapEpilogue(const planner::GemmKernel& gemm, ThreadMapping mapping);

// `operand` at {row, k, group}, which is zero past its `rows` and the depth.
planner::Address OperandAt(const planner::GemmKernel& gemm, const planner::Address& operand,
                           int64_t rows, const planner::Coordinates& at);

// An expression that gives the `Source` of `address`. `further` adds to its offset.
std::string SpellSource(const planner::Address& address, PhaseContext& context,
                        std::string_view further = "");

// The device code that the epilogue needs.
std::string_view DefinitionsFor(const planner::LoopNest& epilogue);

}  // namespace fusegraph::cuda

#endif  // FUSEGRAPH_BACKEND_CUDA_CODEGEN_GEMM_PARTS_H_
