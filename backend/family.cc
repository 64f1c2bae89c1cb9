#include "fusegraph/backend/family.h"

#include <algorithm>
#include <new>
#include <vector>

#include "absl/status/status_macros.h"
#include "fusegraph/backend/family_state.h"
#include "fusegraph/backend/state.h"
#include "fusegraph/base/host_memory.h"
#include "fusegraph/base/parallel.h"
#include "fusegraph/planner/program/program.h"

namespace fusegraph {

absl::StatusOr<Family> Device::CompileFamily(const Graph& graph, const FamilyOptions& options) const
    try {
  ABSL_ASSIGN_OR_RETURN(planner::Buckets buckets, backend::ChooseBuckets(graph, target(), options));
  const auto compile = [](const backend::FamilyState& family,
                          const planner::Bucket& bucket) -> absl::StatusOr<Executable> {
    ABSL_ASSIGN_OR_RETURN(
        Plan plan,
        backend::PlanBucket(family.buckets, bucket, family.device.target(), family.options.plan));
    if (family.options.tune) {
      ABSL_ASSIGN_OR_RETURN(plan, family.options.tune(plan));
    }
    return family.device.Compile(plan);
  };
  return backend::FamilyInternals::AsFamily(
      std::make_shared<backend::FamilyState>(*this, graph, options, std::move(buckets), compile));
} catch (const std::bad_alloc&) {
  return base::OutOfHostMemory("a family");
}

const Graph& Family::graph() const { return state_->graph; }

absl::StatusOr<Slot> Family::FindSlot(std::string_view name) const {
  return backend::FindSlot(state_->slots, name);
}

absl::Status Family::Prepare(const Sizes& sizes) const {
  ABSL_ASSIGN_OR_RETURN(const planner::Bucket bucket, state_->BucketOf(sizes));
  return state_->Acquire(bucket).status();
}

absl::Status Family::PrepareAll() const try {
  ABSL_ASSIGN_OR_RETURN(const auto buckets, state_->buckets.All(backend::kMostPreparedPlans));
  std::vector<absl::Status> statuses(buckets.size());
  base::RunInParallel(buckets.size(),
                      [&](size_t i) { statuses[i] = state_->Acquire(buckets[i]).status(); });
  for (size_t i = 0; i < buckets.size(); ++i) {
    ABSL_RETURN_IF_ERROR(statuses[i]) << "that was for " << state_->buckets.Describe(buckets[i]);
  }
  return absl::OkStatus();
} catch (const std::bad_alloc&) {
  return base::OutOfHostMemory("a family's plans");
}

absl::StatusOr<Executable> Family::ExecutableFor(const Sizes& sizes) const try {
  ABSL_ASSIGN_OR_RETURN(const planner::Bucket bucket, state_->BucketOf(sizes));
  ABSL_ASSIGN_OR_RETURN(const auto member, state_->Acquire(bucket));
  const Executable& executable = *member->executable;
  if (graph().named_dims().empty()) return executable;
  ABSL_ASSIGN_OR_RETURN(backend::SizedArguments sized, state_->ArgumentsAt(sizes, executable));
  planner::Program program = planner::ProgramOf(executable.plan());
  program.arguments = std::move(sized.arguments);
  std::ranges::copy(sized.scalars, program.scalars.begin());
  return backend::Internals::WithPlan(executable, planner::AsPlan(std::move(program)));
} catch (const std::bad_alloc&) {
  return base::OutOfHostMemory("an executable");
}

Family::Statistics Family::statistics() const { return state_->statistics(); }

}  // namespace fusegraph
