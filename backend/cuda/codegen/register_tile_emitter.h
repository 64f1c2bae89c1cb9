#ifndef FUSEGRAPH_BACKEND_CUDA_CODEGEN_REGISTER_TILE_EMITTER_H_
#define FUSEGRAPH_BACKEND_CUDA_CODEGEN_REGISTER_TILE_EMITTER_H_

#include <string_view>

#include "fusegraph/backend/cuda/codegen/phase_values.h"
#include "fusegraph/backend/cuda/codegen/source_writer.h"
#include "fusegraph/planner/program/kernel.h"

namespace fusegraph::cuda {

// Writes a part that has a `GpuShape::register_tile`. `block` is an expression for the index of the
// block within the part.
void EmitRegisterTile(const planner::Kernel::Part& part, std::string_view block,
                      PhaseContext& context, SourceWriter& out);

}  // namespace fusegraph::cuda

#endif  // FUSEGRAPH_BACKEND_CUDA_CODEGEN_REGISTER_TILE_EMITTER_H_
