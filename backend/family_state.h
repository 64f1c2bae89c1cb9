#ifndef FUSEGRAPH_BACKEND_FAMILY_STATE_H_
#define FUSEGRAPH_BACKEND_FAMILY_STATE_H_

// A family's cache of executables.

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "fusegraph/backend/device.h"
#include "fusegraph/backend/family.h"
#include "fusegraph/backend/runtime/binding_table.h"
#include "fusegraph/planner/pad/buckets.h"

namespace fusegraph::backend {

// The most plans that are made ahead of time.
inline constexpr int kMostPreparedPlans = 1024;

// They are coarser if `target` can crop most of the graph's work.
absl::StatusOr<planner::Buckets> ChooseBuckets(const Graph& graph, const Target& target,
                                               const FamilyOptions& options);

absl::StatusOr<Plan> PlanBucket(const planner::Buckets& buckets, const planner::Bucket& bucket,
                                const Target& target, const PlanOptions& options);

// One size of a bucket, as its plan's launches need it.
struct SizedArguments {
  std::vector<Argument> arguments;
  Dims scalars;  // The plan's first ones.
};

// Thread-safe.
class FamilyState {
 public:
  using Compiler =
      std::function<absl::StatusOr<Executable>(const FamilyState&, const planner::Bucket&)>;

  struct Member {
    std::mutex compiling;
    std::optional<Executable> executable;  // Set under both that lock and the family's.
    std::atomic<uint64_t> last_use = 0;
    std::atomic<bool> is_evicted = false;
  };

  FamilyState(Device device, Graph graph, FamilyOptions options, planner::Buckets buckets,
              Compiler compile)
      : device(std::move(device)),
        graph(std::move(graph)),
        options(std::move(options)),
        buckets(std::move(buckets)),
        compile_(std::move(compile)) {
    for (const Argument& argument : this->graph.arguments()) {
      slots.emplace(argument.name, Slot{static_cast<int>(slots.size())});
    }
  }

  absl::StatusOr<planner::Bucket> BucketOf(const Sizes& sizes) const;
  absl::StatusOr<SizedArguments> ArgumentsAt(const Sizes& sizes,
                                             const Executable& executable) const;

  // Compiles it if it is not held. Only those who want the same bucket wait for that.
  absl::StatusOr<std::shared_ptr<Member>> Acquire(const planner::Bucket& bucket);

  void NoteUse(Member& member) { member.last_use.store(++clock_, std::memory_order_relaxed); }

  // It changes whenever a member is evicted.
  uint64_t evictions() const { return evictions_.load(std::memory_order_acquire); }

  std::map<planner::Bucket, Executable> Held() const;
  Family::Statistics statistics() const;

  const Device device;
  const Graph graph;
  const FamilyOptions options;
  const planner::Buckets buckets;
  SlotsByName slots;

  // If the graph has dims to read back, these run in its place.
  struct Stage {
    Family family;
    std::vector<std::string> found_dims;
  };
  std::vector<Stage> stages;

 private:
  int64_t BytesHeld() const;
  std::vector<std::shared_ptr<Member>> EvictAllBut(const Member& kept);

  const Compiler compile_;
  std::atomic<uint64_t> clock_ = 0;
  std::atomic<uint64_t> evictions_ = 0;

  mutable std::mutex mutex_;
  std::map<planner::Bucket, std::shared_ptr<Member>> members_;
  int64_t plans_made_ = 0;
};

struct FamilyInternals {
  static FamilyState& StateOf(const Family& family) { return *family.state_; }
  // Gives it its stages.
  static absl::StatusOr<Family> Complete(std::shared_ptr<FamilyState> state);
};

}  // namespace fusegraph::backend

#endif  // FUSEGRAPH_BACKEND_FAMILY_STATE_H_
