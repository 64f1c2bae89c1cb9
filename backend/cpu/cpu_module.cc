#include "fusegraph/backend/cpu/cpu_module.h"

#include <algorithm>
#include <cfenv>
#include <chrono>
#include <iterator>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "fusegraph/backend/cpu/contraction/call.h"
#include "fusegraph/backend/cpu/opaque_kernels.h"
#include "fusegraph/backend/cpu/tile/block_copy.h"
#include "fusegraph/backend/cpu/tile/index_set_splitting.h"
#include "fusegraph/backend/cpu/tile/interpreter.h"
#include "fusegraph/backend/cpu/tile/unrolling.h"
#include "fusegraph/backend/cpu/tile/work.h"
#include "fusegraph/base/host_memory.h"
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

struct CompiledStep {
  // For the last parts, which are the pieces of one nest or else one opaque kernel.
  void AddTasks(absl::Span<const Extent> pieces, int threads) {
    double total = 0;
    for (const Extent& piece : pieces) total += piece.work;
    const double most = threads == 1 ? 1 : threads * kTasksPerThread;
    auto turns = static_cast<int64_t>(std::clamp(total / kLeastTaskWork, 1.0, most));
    if (pieces.size() > 1)
      turns = std::max(turns, static_cast<int64_t>(std::min(total / kTurnWork, kMostTurns)));
    if (turns > threads) turns = turns / threads * threads;

    std::vector<Task> added(turns);
    int part = static_cast<int>(parts.size() - pieces.size());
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
    std::ranges::move(added, std::back_inserter(tasks));
    work += total;
  }

  std::vector<std::variant<TileProgram, BlockCopy, OpaquePart>> parts;
  std::vector<Task> tasks;
  double work = 0;

  // In place of the above.
  const planner::LibraryCall* library_call = nullptr;
  std::shared_ptr<const Call> prepared;
};

// Results must not depend on the rounding mode or the flushing of subnormals that a thread has set.
class DefaultFloatEnvironment {
 public:
  DefaultFloatEnvironment() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultFloatEnvironment(const DefaultFloatEnvironment&) = delete;
  ~DefaultFloatEnvironment() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_;
};

class CpuRunner final : public backend::Runner {
 public:
  CpuRunner(absl::Span<const CompiledStep> steps, std::vector<BoundCall> calls,
            base::ThreadPool& pool, hwy::AlignedFreeUniquePtr<uint8_t[]> frames,
            int64_t frame_bytes)
      : steps_(steps),
        calls_(std::move(calls)),
        pool_(pool),
        frames_(std::move(frames)),
        frame_bytes_(frame_bytes) {}

  absl::Status Launch(backend::Addresses addresses, Stream) override {
    const DefaultFloatEnvironment environment;
    auto call = calls_.begin();
    for (const CompiledStep& step : steps_) {
      ABSL_RETURN_IF_ERROR(step.prepared != nullptr ? (*call++)(addresses) : Run(step, addresses));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<double>> TimeSteps(backend::Addresses addresses,
                                                int repeats) override {
    using Clock = std::chrono::steady_clock;
    const DefaultFloatEnvironment environment;
    std::vector<double> seconds;
    auto call = calls_.begin();
    for (const CompiledStep& step : steps_) {
      Clock::time_point start;
      for (int run = -1; run < repeats; ++run) {
        if (run == 0) start = Clock::now();
        ABSL_RETURN_IF_ERROR(step.prepared != nullptr ? (*call)(addresses) : Run(step, addresses));
      }
      seconds.push_back(std::chrono::duration<double>(Clock::now() - start).count() / repeats);
      if (step.prepared != nullptr) ++call;
    }
    return seconds;
  }

 private:
  absl::Status Run(const CompiledStep& step, backend::Addresses addresses) {
    RunTasks(pool_, step.work >= 2 * kLeastTaskWork, std::ssize(step.tasks),
             [&](int64_t task, int thread) {
               for (const Stretch& stretch : step.tasks[task])
                 Run(step, stretch, addresses, thread);
             });
    return absl::OkStatus();
  }

  void Run(const CompiledStep& step, const Stretch& stretch, backend::Addresses addresses,
           int thread) {
    std::visit(
        ir::Overloaded{
            [&](const TileProgram& program) {
              auto* frame = reinterpret_cast<std::byte*>(&frames_[thread * frame_bytes_]);
              RunUnits(program, stretch.begin, stretch.end, addresses, frame);
            },
            [&](const BlockCopy& copy) { copy.RunUnits(stretch.begin, stretch.end, addresses); },
            [&](const OpaquePart& opaque) {
              for (int64_t i = stretch.begin; i < stretch.end; ++i)
                opaque.kernel->run(*opaque.step, addresses, i);
            }},
        step.parts[stretch.part]);
  }

  const absl::Span<const CompiledStep> steps_;
  std::vector<BoundCall> calls_;  // Of the steps that are library calls.
  base::ThreadPool& pool_;
  const hwy::AlignedFreeUniquePtr<uint8_t[]> frames_;  // One for each thread.
  const int64_t frame_bytes_;
};

class CpuModule final : public backend::Module {
 public:
  explicit CpuModule(base::ThreadPool& pool) : pool_(pool) {}

  absl::Status Add(const backend::LaunchStep& step,
                   std::shared_ptr<const backend::PreparedCall> call) {
    CompiledStep& compiled = steps_.emplace_back();
    if (const auto* kernel = std::get_if<planner::Kernel>(&step.work)) {
      Compile(*kernel, compiled);
    } else if (const auto* opaque = std::get_if<planner::OpaqueStep>(&step.work)) {
      return Compile(*opaque, compiled);
    } else if (const auto* library_call = std::get_if<planner::LibraryCall>(&step.work)) {
      compiled.library_call = library_call;
      compiled.prepared = std::static_pointer_cast<const Call>(std::move(call));
    } else {
      return absl::InternalError("a plan for the CPU has a GPU's kernel");
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<backend::Runner>> NewRunner(
      backend::Addresses, const backend::RunnerOptions& options) const override {
    const int64_t bytes = frame_bytes_ * pool_.threads();
    auto frames = hwy::AllocateAligned<uint8_t>(bytes);
    if (frames == nullptr) {
      return base::OutOfHostMemory(absl::StrCat(bytes, " bytes of scratch"));
    }
    const auto steps = absl::MakeSpan(steps_).first(options.num_steps);
    std::vector<BoundCall> calls;
    for (const CompiledStep& step : steps) {
      if (step.prepared == nullptr) continue;
      ABSL_ASSIGN_OR_RETURN(calls.emplace_back(), step.prepared->Bind(*step.library_call));
    }
    return std::make_unique<CpuRunner>(steps, std::move(calls), pool_, std::move(frames),
                                       frame_bytes_);
  }

 private:
  void Compile(const planner::Kernel& kernel, CompiledStep& step) {
    for (const planner::Kernel::Part& part : kernel.parts) {
      std::vector<Extent> extents;
      for (const planner::LoopNest& piece : SplitIndexSet(part.nest)) {
        // Once windows are unrolled, their padding can be cut off too.
        const std::optional<planner::LoopNest> flat = UnrollWindows(piece);
        for (const planner::LoopNest& nest : flat ? SplitIndexSet(*flat) : std::vector{piece}) {
          extents.push_back({AddPart(nest, step), WorkOf(nest)});
        }
      }
      step.AddTasks(extents, pool_.threads());
    }
  }

  // Gives its units.
  int64_t AddPart(const planner::LoopNest& nest, CompiledStep& step) {
    if (const std::optional<BlockCopy> copy = BlockCopy::Of(nest)) {
      step.parts.emplace_back(*copy);
      return copy->units();
    }
    const auto& program =
        std::get<TileProgram>(step.parts.emplace_back(CompileNest(nest, pool_.threads())));
    frame_bytes_ = std::max(frame_bytes_, RoundUp(FrameBytes(program), HWY_ALIGNMENT));
    return CountUnits(program);
  }

  absl::Status Compile(const planner::OpaqueStep& opaque, CompiledStep& step) {
    const OpaqueKernel* kernel = FindOpaqueKernel(opaque.call.name);
    if (kernel == nullptr) {
      return absl::UnimplementedError(absl::StrCat(opaque.call.name, " has no kernel for the CPU"));
    }
    step.parts.emplace_back(OpaquePart{kernel, &opaque});
    step.AddTasks({{kernel->count_units(opaque), opaque.call.instructions}}, pool_.threads());
    return absl::OkStatus();
  }

  base::ThreadPool& pool_;
  std::vector<CompiledStep> steps_;
  int64_t frame_bytes_ = HWY_ALIGNMENT;
};

}  // namespace

absl::StatusOr<std::unique_ptr<backend::Module>> NewModule(const backend::LaunchPlan& plan,
                                                           backend::PreparedCalls calls,
                                                           base::ThreadPool& pool) {
  auto module = std::make_unique<CpuModule>(pool);
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    ABSL_RETURN_IF_ERROR(module->Add(plan.steps[i], std::move(calls[i])));
  }
  return module;
}

}  // namespace fusegraph::cpu
