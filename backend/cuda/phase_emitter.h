#ifndef FUSEGRAPH_BACKEND_CUDA_PHASE_EMITTER_H_
#define FUSEGRAPH_BACKEND_CUDA_PHASE_EMITTER_H_

#include <cstdint>
#include <string>

#include "absl/functional/function_ref.h"
#include "fusegraph/backend/cuda/source_writer.h"
#include "fusegraph/backend/cuda/thread_map.h"

namespace fusegraph::cuda {

// What a phase's code needs from the kernel around it.
class PhaseContext {
 public:
  virtual ~PhaseContext() = default;

  // The name of a pointer to element 0.
  virtual std::string PointerTo(planner::BufferId buffer) = 0;

  // Settles how many elements of `buffer` one instruction will move, given that `most` could be.
  virtual int ChooseWidth(planner::BufferId buffer, int most) = 0;

  // How many elements of `buffer` lie at or after element 0.
  virtual int64_t ElementsOf(planner::BufferId buffer) const = 0;
};

// Writes the statements of one phase, in a scope that defines `Index`, `block`, `rank` and
// `scratch`. Returns how many bytes of shared memory it needs at `scratch`.
int64_t EmitPhase(const Phase& phase, PhaseContext& context, SourceWriter& out);

}  // namespace fusegraph::cuda

#endif  // FUSEGRAPH_BACKEND_CUDA_PHASE_EMITTER_H_
