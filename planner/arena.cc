#include "fusegraph/planner/arena.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <map>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "fusegraph/graph/shape.h"
#include "fusegraph/planner/ancestry.h"

namespace fusegraph::planner {
namespace {

// A step that writes this much fills a GPU alone.
constexpr int64_t kSaturatingBytes = 8 << 20;

class Arena {
 public:
  struct Gap {
    int64_t size;
    std::vector<int> users;  // The steps that last touched its bytes.
  };

  int64_t size() const { return size_; }

  // Takes the tightest gap that is `usable`, or else grows. Appends the gap's users to `after`.
  int64_t Take(int64_t size, const std::function<bool(const Gap&)>& usable,
               std::vector<int>& after) {
    auto best = gaps_.end();
    for (auto gap = gaps_.begin(); gap != gaps_.end(); ++gap) {
      const bool fits = gap->second.size >= size;
      const bool better = best == gaps_.end() ? fits || gap->first + gap->second.size == size_
                                              : fits && gap->second.size < best->second.size;
      if (better && usable(gap->second)) best = gap;
    }
    if (best == gaps_.end()) return std::exchange(size_, size_ + size);
    auto [offset, gap] = *best;
    gaps_.erase(best);
    after.insert(after.end(), gap.users.begin(), gap.users.end());
    if (gap.size > size) gaps_[offset + size] = {gap.size - size, std::move(gap.users)};
    size_ = std::max(size_, offset + size);
    return offset;
  }

  void Release(int64_t offset, Gap gap) {
    auto released = gaps_.emplace(offset, std::move(gap)).first;
    JoinWithNext(released);
    if (released != gaps_.begin()) JoinWithNext(std::prev(released));
  }

 private:
  void JoinWithNext(std::map<int64_t, Gap>::iterator gap) {
    const auto next = std::next(gap);
    if (next == gaps_.end() || gap->first + gap->second.size != next->first) return;
    std::vector<int> users;
    absl::c_set_union(gap->second.users, next->second.users, std::back_inserter(users));
    gap->second = {gap->second.size + next->second.size, std::move(users)};
    gaps_.erase(next);
  }

  std::map<int64_t, Gap> gaps_;  // By offset.
  int64_t size_ = 0;
};

// Latest first, so that an edge is kept only if those kept so far do not imply it.
void KeepNeededEdges(std::vector<int> edges, Ancestry& ancestry, std::vector<int>& kept) {
  absl::c_sort(edges, std::greater());
  edges.erase(std::unique(edges.begin(), edges.end()), edges.end());
  for (const int earlier : edges) {
    if (ancestry.PrecedesLatest(earlier) || absl::c_linear_search(kept, earlier)) continue;
    ancestry.OrderAfter(earlier);
    kept.push_back(earlier);
  }
}

}  // namespace

void LayOutArena(Program& program) {
  std::vector<std::vector<int>> users(program.buffers.size());
  std::vector<std::vector<BufferId>> used(program.steps.size());
  for (int id = 0; id < std::ssize(program.steps); ++id) {
    absl::c_set_union(program.steps[id].reads, program.steps[id].writes,
                      std::back_inserter(used[id]));
    std::erase_if(used[id], [&](BufferId buffer) {
      return program.buffers[buffer].kind != BufferInfo::Kind::kWorkspace;
    });
    for (const BufferId buffer : used[id]) users[buffer].push_back(id);
  }
  const auto size_of = [&](BufferId buffer) {
    return ir::RoundUp(program.buffers[buffer].size_bytes, kBufferAlignment);
  };

  const bool reuses = !absl::c_linear_search(program.options.disabled, PlanFeature::kMemoryReuse);
  Arena arena;
  Ancestry ancestry;
  for (int id = 0; id < std::ssize(program.steps); ++id) {
    Step& step = program.steps[id];
    ancestry.Add();
    KeepNeededEdges(std::exchange(step.after, {}), ancestry, step.after);
    for (const BufferId buffer : used[id]) {
      if (users[buffer].front() != id) continue;
      const bool may_wait =
          program.target.kind == DeviceKind::kCpu || size_of(buffer) >= kSaturatingBytes;
      const auto is_past = [&](int user) {
        return ancestry.PrecedesLatest(user) || id - user >= Ancestry::kWindow;
      };
      const auto usable = [&](const Arena::Gap& gap) {
        return may_wait || absl::c_all_of(gap.users, is_past);
      };
      std::vector<int> waits;
      program.buffers[buffer].offset = arena.Take(size_of(buffer), usable, waits);
      KeepNeededEdges(std::move(waits), ancestry, step.after);
    }
    absl::c_sort(step.after);
    for (const BufferId buffer : used[id]) {
      if (users[buffer].back() != id || !reuses) continue;
      arena.Release(program.buffers[buffer].offset, {size_of(buffer), std::move(users[buffer])});
    }
  }
  program.workspace_bytes = arena.size();
}

}  // namespace fusegraph::planner
