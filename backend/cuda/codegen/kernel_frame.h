#ifndef FUSEGRAPH_BACKEND_CUDA_CODEGEN_KERNEL_FRAME_H_
#define FUSEGRAPH_BACKEND_CUDA_CODEGEN_KERNEL_FRAME_H_

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "fusegraph/backend/runtime/launch_plan.h"

namespace fusegraph::cuda {

// What the statements of a kernel need around them. They may use `shared`, the block's shared
// memory, and must call `await_predecessors` and `release_successors`.
struct KernelFrame {
  std::string definitions;  // Beyond the types, memory and math of the device library.
  int64_t blocks = 0;

  // For a step that is cropped, the blocks that it takes once `extent` is cut down.
  int64_t extent = 0;
  std::function<int64_t(int64_t extent)> count_blocks;

  int threads = 0;
  int cluster = 1;
  int resident_blocks = 0;  // That must fit into a multiprocessor's registers, if it matters.
  int64_t shared_bytes = 0;
  std::vector<backend::TensorMap> tensor_maps;  // The parameters `map0`, `map1` and so on.
};

}  // namespace fusegraph::cuda

#endif  // FUSEGRAPH_BACKEND_CUDA_CODEGEN_KERNEL_FRAME_H_
