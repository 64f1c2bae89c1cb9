#include "fusegraph/backend/cuda/compile.h"

#include <cstdint>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "fusegraph/backend/cuda/codegen/codegen.h"
#include "fusegraph/backend/cuda/driver/compiler.h"
#include "fusegraph/backend/runtime/from_program.h"

namespace fusegraph::cuda {

absl::StatusOr<backend::LaunchPlan> CompileProgram(const planner::Program& program,
                                                   const base::DiskCache& cache) {
  absl::node_hash_map<std::string, int> positions;
  std::vector<const std::string*> sources;
  const auto intern = [&](std::string&& source) {
    const auto [found, is_new] = positions.try_emplace(std::move(source), sources.size());
    if (is_new) sources.push_back(&found->first);
    return found->second;
  };
  const auto generate =
      [&](const planner::Step& step) -> absl::StatusOr<backend::LaunchStep::Work> {
    KernelSource generated = GenerateKernel(program, step);
    backend::CudaKernel& kernel = generated;
    const auto* opaque = std::get_if<planner::OpaqueStep>(&step.work);
    if (opaque != nullptr && kernel.threads == 0) {
      return absl::UnimplementedError(absl::StrCat(opaque->call.name, " has no kernel for CUDA"));
    }
    if (kernel.is_users && (kernel.blocks < 1 || kernel.threads < 1 || kernel.threads > 1024)) {
      return absl::InvalidArgumentError(absl::StrCat(kernel.name, " cannot run as ", kernel.blocks,
                                                     " blocks of ", kernel.threads, " threads"));
    }
    if (kernel.blocks > std::numeric_limits<int32_t>::max() ||
        kernel.rows_of_blocks > std::numeric_limits<uint16_t>::max()) {
      return absl::ResourceExhaustedError(absl::StrCat(kernel.name, " needs ",
                                                       kernel.blocks * kernel.rows_of_blocks,
                                                       " blocks, more than CUDA can launch"));
    }
    kernel.cubin = kernel.unaligned_cubin = intern(std::move(generated.source));
    if (generated.unaligned_source)
      kernel.unaligned_cubin = intern(*std::move(generated.unaligned_source));
    return backend::LaunchStep::Work(std::move(kernel));
  };
  ABSL_ASSIGN_OR_RETURN(backend::LaunchPlan plan, backend::FromProgram(program, generate));
  ABSL_ASSIGN_OR_RETURN(plan.cubins, CompileAll(sources, program.target.compute_capability, cache));
  return plan;
}

}  // namespace fusegraph::cuda
