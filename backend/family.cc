#include "fusegraph/backend/family.h"

#include <algorithm>
#include <new>
#include <vector>

#include "absl/status/status_macros.h"
#include "fusegraph/backend/family_state.h"
#include "fusegraph/backend/staged_run.h"
#include "fusegraph/backend/state.h"
#include "fusegraph/base/host_memory.h"
#include "fusegraph/base/parallel.h"
#include "fusegraph/graph/ir/specialize.h"
#include "fusegraph/planner/pad/stages.h"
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
  return backend::FamilyInternals::Complete(
      std::make_shared<backend::FamilyState>(*this, graph, options, std::move(buckets), compile));
} catch (const std::bad_alloc&) {
  return base::OutOfHostMemory("a family");
}

absl::StatusOr<Family> backend::FamilyInternals::Complete(std::shared_ptr<FamilyState> state) {
  if (!ir::IsSplit(ir::DagOf(state->graph))) return Family(std::move(state));
  for (auto& [graph, found_dims] : planner::SplitIntoStages(state->graph)) {
    FamilyOptions options = state->options;
    const ir::Dag& dag = ir::DagOf(graph);
    std::erase_if(options.buckets, [&](const auto& ends) {
      return std::ranges::count(dag.named_dims, ends.first, &NamedDim::name) == 0;
    });
    std::erase_if(options.plan.cuts, [&](const std::string& name) {
      return std::ranges::count(dag.names, name, &ir::NamedTensor::name) == 0;
    });
    ABSL_ASSIGN_OR_RETURN(Family family, state->device.CompileFamily(graph, options));
    state->stages.push_back({std::move(family), std::move(found_dims)});
  }
  return Family(std::move(state));
}

const Graph& Family::graph() const { return state_->graph; }

absl::StatusOr<Slot> Family::FindSlot(std::string_view name) const {
  return backend::FindSlot(state_->slots, name);
}

absl::StatusOr<Sizes> Family::BucketOf(const Sizes& sizes) const {
  if (!state_->stages.empty()) {
    ABSL_RETURN_IF_ERROR(ir::CheckSizes(ir::DagOf(graph()), sizes));
    return sizes;  // Each stage has buckets of its own.
  }
  ABSL_ASSIGN_OR_RETURN(const planner::Bucket bucket, state_->BucketOf(sizes));
  return state_->buckets.Largest(bucket);
}

absl::Status Family::Prepare(const Sizes& sizes) const {
  if (!state_->stages.empty()) {
    ABSL_RETURN_IF_ERROR(ir::CheckSizes(ir::DagOf(graph()), sizes));
    for (const auto& [stage, found_dims] : state_->stages) {
      if (const std::optional<Sizes> own = backend::SizesFor(stage, sizes)) {
        ABSL_RETURN_IF_ERROR(stage.Prepare(*own));
      }
    }
    return absl::OkStatus();
  }
  ABSL_ASSIGN_OR_RETURN(const planner::Bucket bucket, state_->BucketOf(sizes));
  return state_->Acquire(bucket).status();
}

absl::Status Family::PrepareAll() const try {
  if (!state_->stages.empty()) return state_->stages.front().family.PrepareAll();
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
  if (!state_->stages.empty()) {
    return absl::FailedPreconditionError(
        "the graph reads sizes back, so no one executable runs it; instantiate the family");
  }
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

Family::Statistics Family::statistics() const {
  Statistics all = state_->statistics();
  for (const auto& [stage, found_dims] : state_->stages) {
    const auto [made, held, bytes] = stage.statistics();
    all = {all.plans_made + made, all.plans_held + held, all.bytes_held + bytes};
  }
  return all;
}

}  // namespace fusegraph
