#ifndef FUSEGRAPH_BACKEND_CPU_COMPILED_KERNEL_H_
#define FUSEGRAPH_BACKEND_CPU_COMPILED_KERNEL_H_

#include <cstddef>
#include <cstdint>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "fusegraph/backend/cpu/opaque/opaque_kernels.h"
#include "fusegraph/backend/cpu/tile/block_copy.h"
#include "fusegraph/backend/cpu/tile/tile_program.h"
#include "fusegraph/backend/runtime/backend.h"
#include "fusegraph/base/thread_pool.h"

namespace fusegraph::cpu {

// A step that is no library's, cut into tasks for a pool's threads.
class CompiledKernel {
 public:
  CompiledKernel(const planner::Kernel& kernel, int threads);

  // `step` outlives the result.
  static absl::StatusOr<CompiledKernel> Of(const planner::OpaqueStep& step, int threads);

  // Of the scratch memory that each thread needs, and a multiple of any vector's.
  int64_t frame_bytes() const { return frame_bytes_; }

  // `frames` holds one for each thread.
  void Run(backend::Addresses addresses, std::byte* frames, base::ThreadPool& pool) const;

 private:
  // Some of one part's units.
  struct Stretch {
    int part;
    int64_t begin;
    int64_t end;
  };
  using Task = std::vector<Stretch>;

  struct Extent {
    int64_t units;
    double work;
  };

  struct OpaquePart {
    const OpaqueKernel* kernel;
    const planner::OpaqueStep* step;
  };

  CompiledKernel() = default;

  // Gives its units.
  int64_t AddPart(const planner::LoopNest& nest, int threads);

  // For the last parts, which are the pieces of one nest or else one opaque kernel.
  void AddTasks(absl::Span<const Extent> pieces, int threads);

  void Run(const Stretch& stretch, backend::Addresses addresses, std::byte* frame) const;

  std::vector<std::variant<TileProgram, BlockCopy, OpaquePart>> parts_;
  std::vector<Task> tasks_;
  double work_ = 0;
  int64_t frame_bytes_ = 0;
};

}  // namespace fusegraph::cpu

#endif  // FUSEGRAPH_BACKEND_CPU_COMPILED_KERNEL_H_
