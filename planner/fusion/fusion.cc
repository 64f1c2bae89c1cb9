// Merging goes in rounds, in each of which a group takes part in one merge at most. Groups so grow
// evenly, and lowering each candidate afresh costs n log n in all rather than n squared.

#include "fusegraph/planner/fusion/fusion.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <string>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/log/log.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_format.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/planner/fusion/merge_graph.h"
#include "fusegraph/planner/lower/contraction_step.h"
#include "fusegraph/planner/lower/lower.h"
#include "fusegraph/planner/lower/opaque_step.h"
#include "fusegraph/planner/schedule/cost.h"
#include "fusegraph/planner/schedule/schedule.h"

namespace fusegraph::planner {
namespace {

// Groups are packed while they take no longer than this many launches.
constexpr double kMaxPackedLaunches = 4;

// A group with this many leaves takes them in by the batch, not by one a round.
constexpr size_t kMinBatch = 8;

// Estimates within this factor of each other do not settle which way is faster.
constexpr double kCloseFactor = 1.25;

constexpr char kSlowerAsOne[] = "one kernel is estimated to be slower than two";

class Fuser {
 public:
  Fuser(const Dataflow& flow, const Policy& policy, std::set<CloseCall>& close_calls)
      : flow_(flow),
        policy_(policy),
        close_calls_(close_calls),
        target_(policy.target),
        buffers_(flow.buffers),
        graph_(flow.size()),
        readers_(flow.size()),
        groups_(flow.size()) {
    for (NodeId id = 0; id < flow.size(); ++id) {
      if (!flow.facts[id].is_anchor) continue;
      anchors_.push_back(id);
      const NodeId leader = flow.LeaderOf(id);
      if (leader != id) graph_.MakePartOf(id, leader);
      groups_[leader].members.push_back(id);
      for (const NodeId read : flow.ReadsOf(id)) {
        readers_[read].push_back(id);
        if (flow.facts[read].is_anchor) graph_.AddEdge(flow.LeaderOf(read), leader);
      }
    }
    for (const NodeId id : anchors_) {
      // Whatever reads an input's old value goes before the update in place.
      if (const NodeId old = flow.facts[id].storage.overwrites; old >= 0) {
        for (const NodeId reader : readers_[old]) {
          const NodeId from = flow.LeaderOf(reader);
          if (from != flow.LeaderOf(id)) graph_.AddEdge(from, flow.LeaderOf(id));
        }
      }
      groups_[id].version = next_version_++;
    }
  }

  std::vector<Group> Run() && {
    // Prologues and then bounds checks join last, so that they keep nothing else apart.
    while (MergeRound(WithoutPrologues(WithoutChecks(RelatedPairs())))) {
    }
    while (MergeRound(WithoutChecks(RelatedPairs()))) {
    }
    while (!flow_.checks.empty() && MergeRound(RelatedPairs())) {
    }
    while (policy_.AllowsAcrossOps(PlanFeature::kPacking) && MergeRound(SmallUnrelatedPairs())) {
    }
    std::vector<Group> groups;
    std::vector<int> positions(flow_.size());
    for (const int id : GroupsInOrder()) {
      positions[id] = static_cast<int>(groups.size());
      Group& group = groups.emplace_back(groups_[id].members, StoredOf(groups_[id].members));
      for (const int producer : graph_.Predecessors(id)) {
        group.cuts.push_back({positions[producer], WhyApart(producer, id)});
      }
    }
    return groups;
  }

 private:
  struct State {
    std::vector<NodeId> members;
    int version = 0;      // Changes with the members.
    double seconds = -1;  // Estimated when first needed.
  };

  // Groups as one, with their seconds either way.
  struct Merge {
    std::vector<NodeId> members;
    double apart;
    double together;
  };

  struct Candidate {
    int a;
    int b;
    int64_t bytes_saved;
  };

  std::vector<int> GroupsInOrder() const {
    std::vector<int> ids;
    absl::c_copy_if(anchors_, std::back_inserter(ids),
                    [&](int id) { return graph_.Find(id) == id; });
    absl::c_sort(ids, [&](int a, int b) { return graph_.rank(a) < graph_.rank(b); });
    return ids;
  }

  std::pair<int, int> KeyOf(int a, int b) const {
    return std::minmax(groups_[a].version, groups_[b].version);
  }

  std::vector<Candidate> RelatedPairs() const {
    std::vector<Candidate> candidates;
    absl::flat_hash_map<std::pair<int, int>, size_t> positions;
    const auto propose = [&](int a, int b, int64_t bytes) {
      if (a == b || refusals_.contains(KeyOf(a, b))) return;
      const auto [found, is_new] = positions.emplace(std::minmax(a, b), candidates.size());
      if (is_new) candidates.push_back({a, b, 0});
      candidates[found->second].bytes_saved += bytes;
    };
    std::vector<int> readers;
    for (NodeId id = 0; id < flow_.size(); ++id) {
      const ir::Node& node = flow_.nodes[id];
      const int64_t bytes = node.size_bytes();
      const int producer = flow_.facts[id].is_anchor ? graph_.Find(id) : -1;
      readers.clear();
      for (const NodeId reader : readers_[id]) readers.push_back(graph_.Find(reader));
      std::erase(readers, producer);
      absl::c_sort(readers, [&](int a, int b) { return graph_.rank(a) < graph_.rank(b); });
      readers.erase(std::unique(readers.begin(), readers.end()), readers.end());
      const bool saves_store = readers.size() == 1 && !flow_.facts[id].storage.is_result;
      // What constant folding did not keep of tied weights must not all be in the workspace at once
      // either.
      const bool is_tied = node.Is<ir::Constant>() && bytes >= (1 << 20) && readers.size() > 4;
      for (size_t i = 0; i < readers.size(); ++i) {
        if (producer >= 0) propose(producer, readers[i], saves_store ? 2 * bytes : bytes);
        if (is_tied || !policy_.Allows(PlanFeature::kSiblings)) continue;
        // Only near neighbours among the readers, which keeps the count of pairs linear.
        for (size_t j = i + 1; j < std::min(i + 3, readers.size()); ++j) {
          propose(readers[i], readers[j], bytes);
        }
      }
    }
    return candidates;
  }

  std::vector<Candidate> WithoutChecks(std::vector<Candidate> candidates) const {
    std::erase_if(candidates, [&](const Candidate& pair) {
      return flow_.nodes[pair.a].Is<ir::BoundsCheck>() || flow_.nodes[pair.b].Is<ir::BoundsCheck>();
    });
    return candidates;
  }

  std::vector<Candidate> WithoutPrologues(std::vector<Candidate> candidates) const {
    const auto takes_rows_from = [&](NodeId id, int producer) {
      const auto found = flow_.contractions.find(id);
      if (found == flow_.contractions.end() || !PrefersStreaming(found->second.engines))
        return false;
      const NodeId rows = flow_.nodes[id].operands[0];
      return flow_.facts[rows].is_anchor && graph_.Find(rows) == producer;
    };
    std::erase_if(candidates, [&](const Candidate& pair) {
      return absl::c_any_of(groups_[pair.b].members,
                            [&](NodeId id) { return takes_rows_from(id, pair.a); });
    });
    return candidates;
  }

  // Small groups that are equally deep in the graph, and so cannot depend on each other.
  std::vector<Candidate> SmallUnrelatedPairs() {
    std::vector<Candidate> candidates;
    std::vector<int> depths(flow_.size());
    absl::flat_hash_map<int, std::vector<int>> small_at_depth;
    for (const int id : GroupsInOrder()) {
      for (const int before : graph_.Predecessors(id))
        depths[id] = std::max(depths[id], depths[before] + 1);
      if (HasContraction(flow_, groups_[id].members)) continue;
      if (SecondsOf(id) > kMaxPackedLaunches * LaunchSeconds(target_)) continue;
      std::vector<int>& peers = small_at_depth[depths[id]];
      for (const int peer : absl::MakeSpan(peers).last(std::min<size_t>(peers.size(), 2))) {
        if (!refusals_.contains(KeyOf(peer, id))) candidates.push_back({peer, id, 0});
      }
      peers.push_back(id);
    }
    return candidates;
  }

  // Returns whether there was anything to try.
  bool MergeRound(std::vector<Candidate> candidates) {
    absl::c_stable_sort(candidates, [](const Candidate& x, const Candidate& y) {
      return x.bytes_saved > y.bytes_saved;
    });
    absl::flat_hash_set<int> merged = MergeLeaves(candidates);
    // A group whose partner was taken holds out for it rather than settle for much less.
    absl::flat_hash_map<int, int64_t> awaited;
    const auto is_busy = [&](int id, int64_t offer) {
      return merged.contains(id) || awaited[id] > 2 * offer;
    };
    for (const auto& [a, b, bytes_saved] : candidates) {
      if (is_busy(a, bytes_saved) || is_busy(b, bytes_saved)) {
        for (const int id : {a, b}) awaited[id] = std::max(awaited[id], bytes_saved);
      } else if (absl::Status status = TryMerge(a, b); status.ok()) {
        merged.insert({a, b});
      } else {
        VLOG(2) << "keeping " << TextOf(a) << " apart from " << TextOf(b) << ": "
                << status.message();
        refusals_.emplace(KeyOf(a, b), std::move(status));
      }
    }
    return !candidates.empty();
  }

  // Returns the groups that took part.
  absl::flat_hash_set<int> MergeLeaves(absl::Span<const Candidate> candidates) {
    std::map<int, std::vector<int>> leaves_of;
    for (const auto& [a, b, bytes_saved] : candidates) {
      const auto [leaf, hub] =
          groups_[a].members.size() < groups_[b].members.size() ? std::pair(a, b) : std::pair(b, a);
      const bool alike = flow_.facts[leaf].region == flow_.facts[hub].region;
      if (alike && groups_[hub].members.size() >= kMinBatch && graph_.HangsOn(leaf, hub))
        leaves_of[hub].push_back(leaf);
    }
    absl::flat_hash_set<int> merged;
    for (auto& [hub, leaves] : leaves_of) {
      if (merged.contains(hub)) continue;
      std::erase_if(leaves, [&](int leaf) { return merged.contains(leaf); });
      for (; leaves.size() >= kMinBatch; leaves.resize(leaves.size() / 2)) {
        if (!MergeIfFaster(hub, leaves).ok()) continue;
        merged.insert(leaves.begin(), leaves.end());
        merged.insert(hub);
        break;
      }
    }
    return merged;
  }

  absl::Status TryMerge(int a, int b) {
    ABSL_RETURN_IF_ERROR(CheckPair(a, b));
    return MergeIfFaster(a, {b});
  }

  absl::Status CheckPair(int a, int b) const {
    if (flow_.facts[a].region != flow_.facts[b].region) {
      return absl::FailedPreconditionError("the fusion level keeps these ops apart");
    }
    if (!graph_.CanMerge(a, b)) {
      return absl::FailedPreconditionError("other work must run in between");
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Merge> Consider(int id, absl::Span<const int> others) {
    std::vector<NodeId> members = groups_[id].members;
    double apart = SecondsOf(id);
    for (const int other : others) {
      members.insert(members.end(), groups_[other].members.begin(), groups_[other].members.end());
      apart += SecondsOf(other);
    }
    absl::c_sort(members);
    if (CrossesCut(members)) return absl::FailedPreconditionError("a cut was asked for");
    ABSL_ASSIGN_OR_RETURN(const double together, Estimate(members));
    return Merge{std::move(members), apart, together};
  }

  absl::Status MergeIfFaster(int id, absl::Span<const int> others) {
    ABSL_ASSIGN_OR_RETURN(Merge merge, Consider(id, others));
    auto& [members, apart, together] = merge;
    ABSL_RETURN_IF_ERROR(Weigh({apart, together}));
    VLOG(2) << "merging " << TextOf(id) << " with " << TextOf(others[0])
            << (others.size() > 1 ? absl::StrFormat(" and %d more groups", others.size() - 1) : "")
            << absl::StrFormat(": %.2f us rather than %.2f", 1e6 * together, 1e6 * apart);
    for (const int other : others) {
      groups_[id] = groups_[other] = {};
      id = graph_.Merge(id, other);
    }
    groups_[id] = {std::move(members), next_version_++, together};
    return absl::OkStatus();
  }

  std::string WhyApart(int producer, int consumer) {
    if (const auto found = refusals_.find(KeyOf(producer, consumer)); found != refusals_.end()) {
      return std::string(found->second.message());
    }
    // Packing has changed one of the two since they were tried.
    const absl::Status pair = CheckPair(producer, consumer);
    const absl::StatusOr<Merge> merge = pair.ok() ? Consider(producer, {consumer}) : pair;
    if (!merge.ok()) return std::string(merge.status().message());
    return merge->together < merge->apart ? "one of the two was packed with unrelated work"
                                          : kSlowerAsOne;
  }

  absl::Status Weigh(const CloseCall& call) {
    const auto [apart, together] = call;
    if (std::max(apart, together) < kCloseFactor * std::min(apart, together)) {
      close_calls_.insert(call);
    }
    const bool overruled = policy_.refusals.overruled.contains(call);
    if ((together < apart) != overruled) return absl::OkStatus();
    return absl::FailedPreconditionError(overruled ? "tuning found one kernel to be slower than two"
                                                   : kSlowerAsOne);
  }

  // For the log, which gives each op's number and name first.
  std::string TextOf(int id) const {
    const std::vector<NodeId>& members = groups_[id].members;
    const ir::Node& last = flow_.nodes[members.back()];
    return absl::StrFormat(
        "op %d (%s%s)", last.op, ir::Describe(last.dtype, last.dims),
        members.size() > 1 ? absl::StrFormat(", in a group of %d", members.size()) : "");
  }

  bool CrossesCut(absl::Span<const NodeId> members) const {
    const auto inside = [&](NodeId reader) { return absl::c_binary_search(members, reader); };
    return absl::c_any_of(members, [&](NodeId id) {
      return flow_.facts[id].is_cut && absl::c_any_of(readers_[id], inside);
    });
  }

  double SecondsOf(int id) {
    State& group = groups_[id];
    // An anchor alone always lowers.
    if (group.seconds < 0) group.seconds = Estimate(group.members).value_or(0);
    return group.seconds;
  }

  absl::StatusOr<double> Estimate(absl::Span<const NodeId> members) {
    if (HasOpaque(flow_, members)) {
      ABSL_ASSIGN_OR_RETURN(const OpaqueStep step, LowerOpaque(flow_, members));
      return EstimateCost(step, target_).seconds;
    }
    if (HasContraction(flow_, members)) {
      ABSL_ASSIGN_OR_RETURN(const Step::Work work,
                            LowerContraction(flow_, members, StoredOf(members), policy_));
      return EstimateCost(work, buffers_, target_).seconds;
    }
    ABSL_ASSIGN_OR_RETURN(std::vector<LoopNest> nests, Lower(flow_, members, StoredOf(members)));
    buffers_.resize(flow_.buffers.size());
    ABSL_ASSIGN_OR_RETURN(const std::vector<Kernel> kernels,
                          Schedule(std::move(nests), target_, buffers_));
    double seconds = 0;
    for (const Kernel& kernel : kernels) seconds += EstimateCost(kernel, buffers_, target_).seconds;
    return seconds;
  }

  std::vector<NodeId> StoredOf(absl::Span<const NodeId> members) const {
    const auto outside = [&](NodeId reader) { return !absl::c_binary_search(members, reader); };
    std::vector<NodeId> stored;
    absl::c_copy_if(members, std::back_inserter(stored), [&](NodeId id) {
      return flow_.facts[id].storage.is_result || absl::c_any_of(readers_[id], outside);
    });
    return stored;
  }

  const Dataflow& flow_;
  const Policy& policy_;
  std::set<CloseCall>& close_calls_;
  const Target& target_;
  std::vector<BufferInfo> buffers_;  // The flow's, and the scratch of the latest estimate.
  MergeGraph graph_;
  std::vector<NodeId> anchors_;
  std::vector<std::vector<NodeId>> readers_;  // The anchors that read each source or anchor.
  std::vector<State> groups_;                 // By the vertex that stands for the group.
  absl::flat_hash_map<std::pair<int, int>, absl::Status> refusals_;
  int next_version_ = 0;
};

}  // namespace

std::vector<Group> Fuse(const Dataflow& flow, const Policy& policy,
                        std::set<CloseCall>& close_calls) {
  return Fuser(flow, policy, close_calls).Run();
}

}  // namespace fusegraph::planner
