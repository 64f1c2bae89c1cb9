#include "fusegraph/backend/family_state.h"

#include <algorithm>
#include <new>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_set.h"
#include "absl/log/log.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "fusegraph/backend/state.h"
#include "fusegraph/base/host_memory.h"
#include "fusegraph/graph/ir/specialize.h"
#include "fusegraph/planner/program/cropping.h"

namespace fusegraph::backend {
namespace {

// What is not cropped is done up to four times over in a coarse bucket.
constexpr double kLeastCroppedShare = 0.9;

// About what the host holds for each: in the plan, and in what is loaded from it.
constexpr int64_t kBytesPerNode = 384;
constexpr int64_t kBytesPerStep = 16 << 10;

int64_t CodeBytes(const Executable& executable) {
  const planner::Program& program = planner::ProgramOf(executable.plan());
  int64_t bytes = std::ssize(ir::DagOf(program.graph).nodes) * kBytesPerNode +
                  std::ssize(program.steps) * kBytesPerStep;
  for (const std::string& cubin : Internals::StateOf(executable).loaded->launch_plan.cubins) {
    bytes += 2 * std::ssize(cubin);  // There is a copy on the device.
  }
  return bytes;
}

}  // namespace

absl::StatusOr<planner::Buckets> ChooseBuckets(const Graph& graph, const Target& target,
                                               const FamilyOptions& options) {
  if (options.max_bytes < 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("max_bytes must be at least 0, not ", options.max_bytes));
  }
  ABSL_ASSIGN_OR_RETURN(planner::Buckets buckets, planner::Buckets::Make(graph, options.buckets));
  if (ir::IsSplit(ir::DagOf(graph))) return buckets;
  if (const std::optional<planner::Bucket> sample = buckets.Sample()) {
    const absl::StatusOr<Plan> plan = PlanBucket(buckets, *sample, target, options.plan);
    if (absl::IsResourceExhausted(plan.status())) return plan.status();
    const double share = plan.ok() ? CroppedShare(planner::ProgramOf(*plan)) : 0;
    VLOG(1) << "at " << buckets.Describe(*sample) << ", launches can crop " << share
            << " of the time";
    if (share >= kLeastCroppedShare) buckets.Coarsen();
  }
  return buckets;
}

absl::StatusOr<Plan> PlanBucket(const planner::Buckets& buckets, const planner::Bucket& bucket,
                                const Target& target, const PlanOptions& options) {
  VLOG(1) << "planning for " << buckets.Describe(bucket);
  ABSL_ASSIGN_OR_RETURN(const Graph graph, buckets.GraphFor(bucket));
  ABSL_ASSIGN_OR_RETURN(Plan plan, MakePlan(graph, target, options));
  // A ragged output is shorter than the plan knows, so its update must not go through a copy.
  const absl::Span<const Argument> declared = buckets.graph().arguments();
  for (const planner::Step& step : planner::ProgramOf(plan).steps) {
    for (const planner::BufferId id : step.reads) {
      if (id >= std::ssize(declared) || declared[id].access == plan.arguments()[id].access)
        continue;
      return absl::InternalError(
          absl::StrCat("the planner made a faulty plan: it reads '", declared[id].name, "'"));
    }
  }
  return plan;
}

absl::StatusOr<planner::Bucket> FamilyState::BucketOf(const Sizes& sizes) const {
  ABSL_RETURN_IF_ERROR(ir::CheckSizes(ir::DagOf(graph), sizes));
  return buckets.Of(sizes);
}

absl::StatusOr<SizedArguments> FamilyState::ArgumentsAt(const Sizes& sizes,
                                                        const Executable& executable) const {
  const ir::Dag& dag = ir::DagOf(graph);
  SizedArguments sized;
  sized.arguments.reserve(dag.arguments.size());
  for (int index = 0; index < std::ssize(dag.arguments); ++index) {
    ABSL_ASSIGN_OR_RETURN(sized.arguments.emplace_back(), ir::ArgumentAt(dag, index, sizes));
  }
  const ir::Dag& planned = ir::DagOf(planner::ProgramOf(executable.plan()).graph);
  if (ir::IsPadded(planned)) {
    ABSL_ASSIGN_OR_RETURN(sized.scalars, planned.sizes.Evaluate(sizes));
  }
  return sized;
}

absl::StatusOr<std::shared_ptr<FamilyState::Member>> FamilyState::Acquire(
    const planner::Bucket& bucket) try {
  std::unique_lock lock(mutex_);
  auto found = members_.find(bucket);
  if (found == members_.end()) found = members_.emplace(bucket, std::make_shared<Member>()).first;
  std::shared_ptr<Member> member = found->second;
  NoteUse(*member);
  if (member->executable) return member;
  lock.unlock();

  const std::scoped_lock compiling(member->compiling);
  if (member->executable) return member;
  ABSL_ASSIGN_OR_RETURN(Executable executable, compile_(*this, bucket));
  lock.lock();
  member->executable = std::move(executable);
  ++plans_made_;
  // Only now, so that the weights stay on the device. Unloading waits, so not under the lock.
  const std::vector<std::shared_ptr<Member>> evicted = EvictAllBut(*member);
  lock.unlock();
  return member;
} catch (const std::bad_alloc&) {
  return base::OutOfHostMemory("a family's plan");
}

// The largest plan's constants count as the weights.
int64_t FamilyState::BytesHeld() const {
  absl::flat_hash_set<const Buffer*> seen;
  int64_t bytes = 0;
  int64_t weights = 0;
  for (const auto& [bucket, member] : members_) {
    if (!member->executable) continue;
    bytes += CodeBytes(*member->executable);
    absl::flat_hash_set<const Buffer*> own;
    int64_t own_bytes = 0;
    for (const ConstantStore::Resident& constant :
         Internals::StateOf(*member->executable).loaded->constants) {
      if (constant == nullptr || !own.insert(constant.get()).second) continue;
      own_bytes += constant->size_bytes();
      if (seen.insert(constant.get()).second) bytes += constant->size_bytes();
    }
    weights = std::max(weights, own_bytes);
  }
  return bytes - weights;
}

std::vector<std::shared_ptr<FamilyState::Member>> FamilyState::EvictAllBut(const Member& kept) {
  const auto stays = [&](const auto& entry) {
    return entry.second.get() == &kept || !entry.second->executable;
  };
  const auto worth = [&](const auto& entry) {
    return std::pair(stays(entry), entry.second->last_use.load());
  };
  std::vector<std::shared_ptr<Member>> evicted;
  while (BytesHeld() > options.max_bytes) {
    const auto oldest = std::ranges::min_element(members_, {}, worth);
    if (stays(*oldest)) break;
    evicted.push_back(oldest->second);
    members_.erase(oldest);
    evicted.back()->is_evicted = true;
    ++evictions_;
  }
  return evicted;
}

std::map<planner::Bucket, Executable> FamilyState::Held() const {
  const std::scoped_lock lock(mutex_);
  std::map<planner::Bucket, Executable> held;
  for (const auto& [bucket, member] : members_) {
    if (member->executable) held.emplace(bucket, *member->executable);
  }
  return held;
}

Family::Statistics FamilyState::statistics() const {
  const std::scoped_lock lock(mutex_);
  const auto is_held = [](const auto& entry) { return entry.second->executable.has_value(); };
  return {plans_made_, absl::c_count_if(members_, is_held), BytesHeld()};
}

}  // namespace fusegraph::backend
