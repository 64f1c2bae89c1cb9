#ifndef FUSEGRAPH_BACKEND_CUDA_CODEGEN_SCORE_MOD_EMITTER_H_
#define FUSEGRAPH_BACKEND_CUDA_CODEGEN_SCORE_MOD_EMITTER_H_

#include "fusegraph/backend/cuda/codegen/phase_values.h"
#include "fusegraph/backend/cuda/codegen/source_writer.h"
#include "fusegraph/planner/program/library_call.h"

namespace fusegraph::cuda {

// Writes the call's score mod, or the identity, into a kernel's body as the lambda
//
//   score_mod(f32 score, u32 batch, u32 head, u32 query, u32 key) -> f32
//
// It loads its operands, so it is called only with coordinates that are in range, and only after
// the wait for earlier kernels.
void EmitScoreMod(const planner::AttentionCall& call, PhaseContext& context, SourceWriter& out);

}  // namespace fusegraph::cuda

#endif  // FUSEGRAPH_BACKEND_CUDA_CODEGEN_SCORE_MOD_EMITTER_H_
