#include "fusegraph/planner/schedule/schedule.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/planner/program/traffic.h"
#include "fusegraph/planner/schedule/gpu_schedule.h"
#include "fusegraph/planner/schedule/register_tiles.h"
#include "fusegraph/planner/schedule/split_reduction.h"

namespace fusegraph::planner {
namespace {

using ir::CeilDiv;

// Many short blocks even out better than a few long ones, until their partial results add up.
constexpr int kBlocksPerProcessor = 16;
constexpr int kMinChunkBytes = 32768;

int64_t GpuChunks(const LoopNest& nest, int64_t bytes, const Target& target) {
  const int64_t rows = nest.rows() * InterleavedColumns(nest);
  const bool across = nest.traversal == Traversal::kColumn || rows > nest.rows();
  // A small job is better off in narrower blocks than with a second launch.
  const int64_t most_blocks = CeilDiv(rows, across ? 16 : 1);
  if (bytes < (4 << 20) && bytes / most_blocks < 4 * kMinChunkBytes) return 1;
  if (across && nest.Count(Instruction::Kind::kScan) > 0) {
    // A thread scans its few rows alone, so only chunks make more threads.
    constexpr int64_t kRowsInABlock = 1024;
    const int64_t block_bytes = bytes / rows * kRowsInABlock;
    return std::min(kBlocksPerProcessor * kRowsInABlock * target.processors / rows,
                    block_bytes / kMinChunkBytes);
  }
  const int64_t blocks = CeilDiv(rows, across ? 256 : 1);
  return std::min(int64_t{kBlocksPerProcessor} * target.processors / blocks,
                  bytes / blocks / kMinChunkBytes);
}

int64_t CpuChunks(const LoopNest& nest, int64_t bytes, const Target& target) {
  const int64_t tasks = CeilDiv(nest.rows(), nest.traversal == Traversal::kColumn ? 4096 : 1);
  if (target.processors == 1 || tasks >= 4 * target.processors) return 1;
  return std::min(CeilDiv(4 * target.processors, tasks), bytes / tasks / (256 << 10));
}

// Into how many chunks to cut each row; 0 leaves the nest as it is.
int64_t ChooseChunks(const LoopNest& nest, const Target& target) {
  if (!nest.reduces() || (target.kind == DeviceKind::kCuda && SuitsRegisterTiles(nest))) return 0;
  int64_t bytes = 0;
  for (const Traffic& access : TrafficOf(nest)) bytes += access.bytes;
  bytes = std::max(bytes, nest.rows() * nest.columns());
  int64_t chunks = target.kind == DeviceKind::kCuda ? GpuChunks(nest, bytes, target)
                                                    : CpuChunks(nest, bytes, target);
  const int64_t run = InterleavedColumns(nest);
  chunks = std::min(chunks, nest.columns() / run / 32);
  const bool regroups = run > 1 && target.kind == DeviceKind::kCuda && bytes >= 1 << 20;
  return (chunks > 1 || regroups) && CanSplit(nest) ? std::max<int64_t>(chunks, 1) : 0;
}

// A scan's second stage scans the chunks' sums, which in a narrow tensor are a long row in turn.
std::vector<LoopNest> SplitInStages(const LoopNest& nest, int64_t chunks, const Target& target,
                                    std::vector<BufferInfo>& buffers) {
  std::vector<LoopNest> stages = Split(nest, chunks, buffers);
  if (stages.size() < 3 || stages[1].traversal != Traversal::kRow) return stages;
  if (const int64_t further = ChooseChunks(stages[1], target); further > 0) {
    const std::vector<LoopNest> middle = Split(stages[1], further, buffers);
    stages.insert(stages.erase(stages.begin() + 1), middle.begin(), middle.end());
  }
  return stages;
}

Kernel::Part Shaped(LoopNest nest, const Target& target) {
  const GpuShape shape =
      target.kind == DeviceKind::kCuda ? ChooseGpuShape(nest, target) : GpuShape{};
  return {std::move(nest), shape};
}

// Whether its threads never meet.
bool TakesAnyBlock(const Kernel::Part& part) {
  return part.nest.traversal == Traversal::kFlat || !part.shape.register_tile.empty();
}

// Parts that can take on the others' block size do.
absl::Status AgreeOnBlocks(Kernel& kernel) {
  std::optional<int> threads;
  for (const Kernel::Part& part : kernel.parts) {
    if (TakesAnyBlock(part)) continue;
    const GpuShape& shape = part.shape;
    if (shape.cluster > 1 || threads.value_or(shape.threads()) != shape.threads()) {
      return absl::FailedPreconditionError("the loops need blocks of different sizes");
    }
    threads = shape.threads();
  }
  for (Kernel::Part& part : kernel.parts) {
    if (TakesAnyBlock(part)) part.shape.threads_x = threads.value_or(part.shape.threads_x);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<Kernel>> Schedule(std::vector<LoopNest> nests, const Target& target,
                                             std::vector<BufferInfo>& buffers) {
  std::vector<Kernel> kernels(1);
  for (LoopNest& nest : nests) {
    const int64_t chunks = ChooseChunks(nest, target);
    if (chunks == 0) {
      kernels[0].parts.push_back(Shaped(std::move(nest), target));
      continue;
    }
    if (nests.size() > 1) return absl::FailedPreconditionError("a split reduction runs alone");
    kernels.clear();
    for (LoopNest& stage : SplitInStages(nest, chunks, target, buffers)) {
      kernels.emplace_back().parts.push_back(Shaped(std::move(stage), target));
    }
  }
  if (nests.size() > 1) {
    if (absl::Status agreed = AgreeOnBlocks(kernels[0]); !agreed.ok()) return agreed;
  }
  return kernels;
}

}  // namespace fusegraph::planner
