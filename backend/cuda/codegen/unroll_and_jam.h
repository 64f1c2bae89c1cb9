#ifndef FUSEGRAPH_BACKEND_CUDA_CODEGEN_UNROLL_AND_JAM_H_
#define FUSEGRAPH_BACKEND_CUDA_CODEGEN_UNROLL_AND_JAM_H_

#include "fusegraph/planner/program/loop_nest.h"

namespace fusegraph::cuda {

// The work of one register tile as a flat nest, in which no value is computed twice.
//
// A variable counts whole tiles where they divide its extent. Elsewhere it is the tile's first
// point, so that the last tile can overlap the one before. Each kReduce has become a chain of them,
// which fold their second operand into their first; or the product of the second and the third,
// where that is exact.
planner::LoopNest UnrollAndJam(const planner::LoopNest& nest, const Dims& tile);

}  // namespace fusegraph::cuda

#endif  // FUSEGRAPH_BACKEND_CUDA_CODEGEN_UNROLL_AND_JAM_H_
