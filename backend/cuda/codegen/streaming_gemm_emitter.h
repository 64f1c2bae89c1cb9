#ifndef FUSEGRAPH_BACKEND_CUDA_CODEGEN_STREAMING_GEMM_EMITTER_H_
#define FUSEGRAPH_BACKEND_CUDA_CODEGEN_STREAMING_GEMM_EMITTER_H_

#include "fusegraph/backend/cuda/codegen/kernel_frame.h"
#include "fusegraph/backend/cuda/codegen/phase_values.h"
#include "fusegraph/backend/cuda/codegen/source_writer.h"
#include "fusegraph/planner/program/tensor_core.h"
#include "fusegraph/planner/target.h"

namespace fusegraph::cuda {

// Writes the statements of a GEMM with streaming tiles: see device/streaming_gemm.cuh.
KernelFrame EmitStreamingGemm(const planner::GemmKernel& gemm, const Target& target,
                              PhaseContext& context, SourceWriter& out);

}  // namespace fusegraph::cuda

#endif  // FUSEGRAPH_BACKEND_CUDA_CODEGEN_STREAMING_GEMM_EMITTER_H_
