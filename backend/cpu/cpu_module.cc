#include "fusegraph/backend/cpu/cpu_module.h"

#include <algorithm>
#include <cfenv>
#include <chrono>
#include <map>
#include <new>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "fusegraph/backend/cpu/compiled_kernel.h"
#include "fusegraph/backend/cpu/contraction/call.h"
#include "fusegraph/base/host_memory.h"
#include "fusegraph/graph/ir/user_code.h"
#include "hwy/aligned_allocator.h"

namespace fusegraph::cpu {
namespace {

// Cropped steps that a runner keeps. A plan with more takes far longer to run than to crop again.
constexpr size_t kMostCroppedSteps = 512;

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

// Memory of a runner's own, which only grows.
class Scratch {
 public:
  absl::Status Reserve(int64_t bytes) {
    if (bytes <= size_) return absl::OkStatus();
    auto larger = hwy::AllocateAligned<uint8_t>(bytes);
    if (larger == nullptr) return base::OutOfHostMemory(absl::StrCat(bytes, " bytes of scratch"));
    memory_ = std::move(larger);
    size_ = bytes;
    return absl::OkStatus();
  }

  std::byte* data() const { return reinterpret_cast<std::byte*>(memory_.get()); }

 private:
  hwy::AlignedFreeUniquePtr<uint8_t[]> memory_;
  int64_t size_ = 0;
};

// At most one of them.
struct CompiledStep {
  std::optional<CompiledKernel> kernel;
  std::shared_ptr<const Call> prepared;
  const CustomKernel* custom = nullptr;
};

BoundCall BindCustom(const CustomKernel& kernel, const planner::OpaqueStep& step) {
  return [&kernel, &step, call = KernelCallOf(step)](backend::Addresses addresses) {
    absl::InlinedVector<const void*, 8> operands;
    absl::InlinedVector<void*, 8> results;
    for (const auto& operand : step.operands) operands.push_back(addresses[operand.buffer]);
    for (const auto& result : step.results) results.push_back(addresses[result->buffer]);
    return kernel.host(call, operands, results);
  };
}

class CpuRunner final : public backend::Runner {
 public:
  CpuRunner(const backend::LaunchPlan& plan, absl::Span<const CompiledStep> steps,
            base::ThreadPool& pool)
      : plan_(plan), steps_(steps), pool_(pool), calls_(steps.size()) {}

  absl::Status Bind() {
    for (size_t step = 0; step < steps_.size(); ++step) {
      ABSL_ASSIGN_OR_RETURN(calls_[step], Bind(steps_[step], plan_.steps[step].work));
    }
    return absl::OkStatus();
  }

  absl::Status Launch(backend::Addresses addresses, Stream) override {
    const DefaultFloatEnvironment environment;
    for (int step = 0; step < std::ssize(steps_);) {
      if (const auto* control = std::get_if<planner::Control>(&plan_.steps[step].work)) {
        step =
            control->Next(step, *static_cast<const uint8_t*>(addresses[control->condition]) != 0);
      } else {
        ABSL_RETURN_IF_ERROR(Run(step++, addresses));
      }
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<double>> TimeSteps(backend::Addresses addresses,
                                                int repeats) override {
    using Clock = std::chrono::steady_clock;
    const DefaultFloatEnvironment environment;
    std::vector<double> seconds;
    for (size_t step = 0; step < steps_.size(); ++step) {
      Clock::time_point start;
      for (int run = -1; run < repeats; ++run) {
        if (run == 0) start = Clock::now();
        ABSL_RETURN_IF_ERROR(Run(step, addresses));
      }
      seconds.push_back(std::chrono::duration<double>(Clock::now() - start).count() / repeats);
    }
    return seconds;
  }

 private:
  struct CroppedStep {
    backend::LaunchStep::Work work;
    CompiledStep compiled;
    BoundCall call;  // Null if the whole step must do.
  };

  absl::StatusOr<BoundCall> Bind(const CompiledStep& step, const backend::LaunchStep::Work& work) {
    if (step.prepared != nullptr) return step.prepared->Bind(std::get<planner::LibraryCall>(work));
    if (step.custom != nullptr)
      return BindCustom(*step.custom, std::get<planner::OpaqueStep>(work));
    if (!step.kernel) return [](backend::Addresses) { return absl::OkStatus(); };
    ABSL_RETURN_IF_ERROR(frames_.Reserve(step.kernel->frame_bytes() * pool_.threads()));
    return [this, &kernel = *step.kernel](backend::Addresses addresses) {
      kernel.Run(addresses, frames_.data(), pool_);
      return absl::OkStatus();
    };
  }

  absl::Status Run(size_t step, backend::Addresses addresses) {
    const std::optional<planner::StepCrop>& crop = plan_.steps[step].crop;
    const int64_t size = crop ? *static_cast<const int64_t*>(addresses[crop->size]) : 0;
    if (!crop || size == crop->bound) return calls_[step](addresses);

    const std::pair key(size, step);
    auto found = cropped_.find(key);
    if (found == cropped_.end()) {
      if (cropped_.size() == kMostCroppedSteps) cropped_.clear();
      ABSL_ASSIGN_OR_RETURN(auto cropped, Crop(step, size));
      found = cropped_.emplace(key, std::move(cropped)).first;
    }
    CroppedStep& cropped = *found->second;
    if (cropped.call == nullptr) return calls_[step](addresses);
    if (cropped.compiled.kernel) return cropped.call(addresses);
    with_scratch_.assign(addresses.begin(), addresses.end());
    with_scratch_.push_back(scratch_.data());
    return cropped.call(with_scratch_);
  }

  absl::StatusOr<std::unique_ptr<CroppedStep>> Crop(size_t step, int64_t size) try {
    const planner::StepCrop& crop = *plan_.steps[step].crop;
    auto cropped = std::make_unique<CroppedStep>(plan_.steps[step].work);
    if (auto* kernel = std::get_if<planner::Kernel>(&cropped->work)) {
      for (planner::Kernel::Part& part : kernel->parts)
        part.nest = Cropped(std::move(part.nest), crop, size);
      cropped->compiled.kernel.emplace(*kernel, pool_.threads());
    } else {
      auto& call = std::get<planner::LibraryCall>(cropped->work);
      call = Cropped(std::move(call), crop, size);
      call.scratch = static_cast<planner::BufferId>(plan_.buffers.size());
      // A library may want its weights packed in another way for fewer rows.
      const CallOr prepared = PrepareCall(call, plan_.buffers, pool_);
      if (absl::IsResourceExhausted(prepared.status())) return prepared.status();
      if (!prepared.ok() || (*prepared)->terms().form != steps_[step].prepared->terms().form)
        return cropped;
      ABSL_RETURN_IF_ERROR(scratch_.Reserve((*prepared)->terms().scratch_bytes));
      cropped->compiled.prepared = *prepared;
    }
    ABSL_ASSIGN_OR_RETURN(cropped->call, Bind(cropped->compiled, cropped->work));
    return cropped;
  } catch (const std::bad_alloc&) {
    return base::OutOfHostMemory("a cropped step");
  }

  const backend::LaunchPlan& plan_;
  const absl::Span<const CompiledStep> steps_;
  base::ThreadPool& pool_;
  std::vector<BoundCall> calls_;
  Scratch frames_;

  std::map<std::pair<int64_t, size_t>, std::unique_ptr<CroppedStep>> cropped_;  // By size and step.
  Scratch scratch_;  // For their calls, as a buffer after the plan's.
  std::vector<void*> with_scratch_;
};

class CpuModule final : public backend::Module {
 public:
  CpuModule(const backend::LaunchPlan& plan, base::ThreadPool& pool) : plan_(plan), pool_(pool) {}

  absl::Status Add(const backend::LaunchStep& step,
                   std::shared_ptr<const backend::PreparedCall> call) {
    CompiledStep& compiled = steps_.emplace_back();
    if (const auto* kernel = std::get_if<planner::Kernel>(&step.work)) {
      compiled.kernel.emplace(*kernel, pool_.threads());
    } else if (const auto* opaque = std::get_if<planner::OpaqueStep>(&step.work)) {
      compiled.custom = ir::UserKernelOf(opaque->call.name);
      if (compiled.custom != nullptr && compiled.custom->host) return absl::OkStatus();
      ABSL_ASSIGN_OR_RETURN(compiled.kernel, CompiledKernel::Of(*opaque, pool_.threads()));
    } else if (std::holds_alternative<planner::LibraryCall>(step.work)) {
      compiled.prepared = std::static_pointer_cast<const Call>(std::move(call));
    } else if (!std::holds_alternative<planner::Control>(step.work)) {
      return absl::InternalError("a plan for the CPU has a GPU's kernel");
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<backend::Runner>> NewRunner(
      backend::Addresses, const backend::RunnerOptions& options) const override {
    auto runner =
        std::make_unique<CpuRunner>(plan_, absl::MakeSpan(steps_).first(options.num_steps), pool_);
    ABSL_RETURN_IF_ERROR(runner->Bind());
    return runner;
  }

 private:
  const backend::LaunchPlan& plan_;
  base::ThreadPool& pool_;
  std::vector<CompiledStep> steps_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<backend::Module>> NewModule(const backend::LaunchPlan& plan,
                                                           backend::PreparedCalls calls,
                                                           base::ThreadPool& pool) {
  auto module = std::make_unique<CpuModule>(plan, pool);
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    ABSL_RETURN_IF_ERROR(module->Add(plan.steps[i], std::move(calls[i])));
  }
  return module;
}

}  // namespace fusegraph::cpu
