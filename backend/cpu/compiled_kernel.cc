#include "fusegraph/backend/cpu/compiled_kernel.h"

#include <algorithm>
#include <iterator>
#include <optional>

#include "absl/strings/str_cat.h"
#include "fusegraph/backend/cpu/contraction/call.h"
#include "fusegraph/backend/cpu/tile/index_set_splitting.h"
#include "fusegraph/backend/cpu/tile/interpreter.h"
#include "fusegraph/backend/cpu/tile/unrolling.h"
#include "fusegraph/backend/cpu/tile/work.h"
#include "hwy/aligned_allocator.h"

namespace fusegraph::cpu {
namespace {

// A task should outlast handing it over, and a thread that is held up should leave most of its
// share to the others.
constexpr double kLeastTaskWork = 200e3;
constexpr int kTasksPerThread = 16;

// The pieces of one nest share cache lines and pages, so they go through it abreast. A turn of all
// of them has about this work, which for a copy is 256 KiB, and each one's part at least that.
constexpr double kTurnWork = 400e3;
constexpr double kLeastStretchWork = 20e3;
constexpr double kMostTurns = 4096;

}  // namespace

CompiledKernel::CompiledKernel(const planner::Kernel& kernel, int threads) {
  for (const planner::Kernel::Part& part : kernel.parts) {
    std::vector<Extent> extents;
    for (const planner::LoopNest& piece : SplitIndexSet(part.nest)) {
      // Once windows are unrolled, their padding can be cut off too.
      const std::optional<planner::LoopNest> flat = UnrollWindows(piece);
      for (const planner::LoopNest& nest : flat ? SplitIndexSet(*flat) : std::vector{piece}) {
        extents.push_back({AddPart(nest, threads), WorkOf(nest)});
      }
    }
    AddTasks(extents, threads);
  }
}

absl::StatusOr<CompiledKernel> CompiledKernel::Of(const planner::OpaqueStep& step, int threads) {
  const OpaqueKernel* kernel = FindOpaqueKernel(step.call.name);
  if (kernel == nullptr) {
    return absl::UnimplementedError(absl::StrCat(step.call.name, " has no kernel for the CPU"));
  }
  CompiledKernel compiled;
  compiled.parts_.emplace_back(OpaquePart{kernel, &step});
  compiled.AddTasks({{kernel->count_units(step), step.call.instructions}}, threads);
  return compiled;
}

int64_t CompiledKernel::AddPart(const planner::LoopNest& nest, int threads) {
  if (const std::optional<BlockCopy> copy = BlockCopy::Of(nest)) {
    parts_.emplace_back(*copy);
    return copy->units();
  }
  const auto& program = std::get<TileProgram>(parts_.emplace_back(CompileNest(nest, threads)));
  frame_bytes_ = std::max(frame_bytes_, RoundUp(FrameBytes(program), HWY_ALIGNMENT));
  return CountUnits(program);
}

void CompiledKernel::AddTasks(absl::Span<const Extent> pieces, int threads) {
  double total = 0;
  for (const Extent& piece : pieces) total += piece.work;
  const double most = threads == 1 ? 1 : threads * kTasksPerThread;
  auto turns = static_cast<int64_t>(std::clamp(total / kLeastTaskWork, 1.0, most));
  if (pieces.size() > 1)
    turns = std::max(turns, static_cast<int64_t>(std::min(total / kTurnWork, kMostTurns)));
  if (turns > threads) turns = turns / threads * threads;

  std::vector<Task> added(turns);
  int part = static_cast<int>(parts_.size() - pieces.size());
  double before = 0;
  for (const auto [units, piece_work] : pieces) {
    const double worth =
        std::clamp(piece_work / kLeastStretchWork, 1.0, static_cast<double>(turns));
    const int64_t count = std::min(units, static_cast<int64_t>(worth));
    // Pieces of few stretches start at different turns, which keeps the turns even.
    const auto phase =
        static_cast<int64_t>(before / std::max(total, 1.0) * static_cast<double>(turns - 1));
    for (int64_t i = 0; i < count; ++i) {
      added[(i * turns + phase) / count].push_back(
          {part, units * i / count, units * (i + 1) / count});
    }
    before += piece_work;
    ++part;
  }
  std::erase_if(added, [](const Task& task) { return task.empty(); });
  std::ranges::move(added, std::back_inserter(tasks_));
  work_ += total;
}

void CompiledKernel::Run(backend::Addresses addresses, std::byte* frames,
                         base::ThreadPool& pool) const {
  RunTasks(pool, work_ >= 2 * kLeastTaskWork, std::ssize(tasks_), [&](int64_t task, int thread) {
    for (const Stretch& stretch : tasks_[task])
      Run(stretch, addresses, frames + thread * frame_bytes_);
  });
}

void CompiledKernel::Run(const Stretch& stretch, backend::Addresses addresses,
                         std::byte* frame) const {
  std::visit(ir::Overloaded{[&](const TileProgram& program) {
                              RunUnits(program, stretch.begin, stretch.end, addresses, frame);
                            },
                            [&](const BlockCopy& copy) {
                              copy.RunUnits(stretch.begin, stretch.end, addresses);
                            },
                            [&](const OpaquePart& opaque) {
                              for (int64_t i = stretch.begin; i < stretch.end; ++i)
                                opaque.kernel->run(*opaque.step, addresses, i);
                            }},
             parts_[stretch.part]);
}

}  // namespace fusegraph::cpu
