#include "fusegraph/planner/lower/lower.h"

#include <limits>
#include <tuple>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/planner/lower/loop_domain.h"
#include "fusegraph/planner/lower/nest_builder.h"
#include "fusegraph/planner/program/row_passes.h"
#include "fusegraph/planner/schedule/loop_order.h"

namespace fusegraph::planner {
namespace {

// Keeps planning and compiling linear in the size of the graph.
constexpr int kMaxEvaluations = 4096;
constexpr size_t kMaxNests = 64;

// Each pass over a row may compute again all that the earlier ones did.
constexpr int kMaxPasses = 32;

// An epilogue is compiled for each of a thread's sums, and holds up the tensor cores.
constexpr int kMaxEpilogueEvaluations = 256;

// CUDA allows 4,096 bytes of kernel parameters.
constexpr size_t kMaxBuffers = 4096 / sizeof(void*);

// Something to store, and the node whose domain suits it.
struct Task {
  NodeId anchor;
  NodeId value;  // The anchor, its patch, or the indices that it checks.
  NodeId hero;
};

// Those that need a reduction come first, so that its nest can take in the others; then the large.
std::vector<Task> OrderedTasks(const Dataflow& flow, absl::Span<const NodeId> computed,
                               absl::Span<const NodeId> stored) {
  absl::flat_hash_map<NodeId, NodeId> reduction_under;
  for (const NodeId id : computed) {
    if (flow.nodes[id].Is<ir::Reduce, ir::Scan>()) reduction_under[id] = id;
    for (const NodeId operand : flow.nodes[id].operands) {
      if (const auto found = reduction_under.find(operand); found != reduction_under.end()) {
        reduction_under.emplace(id, NodeId{found->second});
      }
    }
  }
  std::vector<Task> tasks;
  for (const NodeId anchor : stored) {
    const ir::Node& node = flow.nodes[anchor];
    const NodeId value = flow.facts[anchor].storage.patch_only ? node.operands[1]
                         : node.Is<ir::BoundsCheck>()          ? node.operands[0]
                                                               : anchor;
    const auto found = reduction_under.find(value);
    tasks.push_back({anchor, value, found == reduction_under.end() ? value : found->second});
  }
  const auto rank = [&](const Task& task) {
    return std::tuple(reduction_under.contains(task.value),
                      ir::NumElements(flow.nodes[task.value].dims));
  };
  absl::c_stable_sort(tasks, [&](const Task& a, const Task& b) { return rank(a) > rank(b); });
  return tasks;
}

Neighbourhood NeighbourhoodOf(const Dataflow& flow, absl::Span<const NodeId> computed) {
  Neighbourhood neighbourhood;
  neighbourhood.reserve(computed.size());
  for (const NodeId id : computed) {
    neighbourhood.try_emplace(id);
    for (const NodeId operand : flow.nodes[id].operands) neighbourhood[operand].push_back(id);
  }
  return neighbourhood;
}

absl::StatusOr<Domain> DomainFor(const Dataflow& flow, const Neighbourhood& neighbourhood,
                                 const Task& task) {
  Domain domain(flow, neighbourhood, task.hero);
  if (domain.Find(task.value) != nullptr) return domain;
  const ir::Node& hero = flow.nodes[task.hero];
  if (hero.Is<ir::Reduce>() &&
      ir::NumElements(flow.nodes[task.value].dims) <= ir::NumElements(hero.dims)) {
    return Domain(flow, neighbourhood, task.value, task.hero);
  }
  return absl::FailedPreconditionError("a result does not line up with the reduction's rows");
}

// Each point of an epilogue has `run` neighbouring sums to hand, and no others.
absl::Status CheckSums(const LoopNest& nest, const Dims& dims, int64_t run) {
  Coordinates first = VariablesOf(nest.extents);
  first.back() = first.back() * run;
  for (const Instruction& load : nest.instructions) {
    if (load.address.buffer != GemmKernel::kSums) continue;
    const IndexExpr ahead = load.address.offset - Linearize(first, dims);
    if (!ahead.is_constant() || Within(ahead, run) != 1) {
      return absl::FailedPreconditionError(
          "a matmul, convolution or attention is read out of its order");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckBuffers(absl::Span<const LoopNest> nests) {
  absl::flat_hash_map<BufferId, std::pair<const LoopNest*, const Store*>> writers;
  absl::flat_hash_set<BufferId> buffers;
  for (const LoopNest& nest : nests) {
    for (const Store& store : nest.stores) {
      if (!writers.try_emplace(store.address.buffer, &nest, &store).second) {
        return absl::FailedPreconditionError("updates of one tensor must follow each other");
      }
      buffers.insert(store.address.buffer);
    }
  }
  for (const LoopNest& nest : nests) {
    for (const Instruction& load : nest.instructions) {
      if (load.kind != Instruction::Kind::kLoad) continue;
      buffers.insert(load.address.buffer);
      const auto found = writers.find(load.address.buffer);
      if (found == writers.end()) continue;
      // Where the store's guards fail, equal offsets may be another thread's element.
      const auto [writer, store] = found->second;
      if (writer != &nest || store->address.offset != load.address.offset ||
          store->address.guards != load.address.guards) {
        return absl::FailedPreconditionError(
            "an update in place would overwrite what is yet to be read");
      }
    }
  }
  if (buffers.size() > kMaxBuffers) {
    return absl::FailedPreconditionError("the kernel would have too many parameters");
  }
  return absl::OkStatus();
}

}  // namespace

std::vector<NodeId> ComputedNodes(const Dataflow& flow, absl::Span<const NodeId> members) {
  std::vector<NodeId> computed(members.begin(), members.end());
  absl::flat_hash_set<NodeId> seen;
  for (size_t next = 0; next < computed.size(); ++next) {
    for (const NodeId operand : flow.nodes[computed[next]].operands) {
      if (!flow.has_buffer(operand) && seen.insert(operand).second) computed.push_back(operand);
    }
  }
  absl::c_sort(computed);
  return computed;
}

absl::StatusOr<std::vector<LoopNest>> Lower(const Dataflow& flow, absl::Span<const NodeId> members,
                                            absl::Span<const NodeId> stored) {
  int budget = members.size() == 1 ? std::numeric_limits<int>::max() : kMaxEvaluations;
  const std::vector<NodeId> computed = ComputedNodes(flow, members);
  if (std::ssize(computed) > budget) {
    return absl::FailedPreconditionError("the kernel would be too large");
  }
  const Neighbourhood neighbourhood = NeighbourhoodOf(flow, computed);

  std::vector<LoopNest> nests;
  for (std::vector<Task> tasks = OrderedTasks(flow, computed, stored); !tasks.empty();) {
    if (nests.size() == kMaxNests) {
      return absl::FailedPreconditionError("the kernel would have too many loops");
    }
    ABSL_ASSIGN_OR_RETURN(const Domain domain, DomainFor(flow, neighbourhood, tasks.front()));
    NestBuilder builder(flow, members, domain, budget);
    std::erase_if(tasks, [&](const Task& task) {
      const Placement* placement = domain.Find(task.value);
      if (placement != nullptr) builder.AddStore(task.anchor, *placement);
      return placement != nullptr;
    });
    ABSL_ASSIGN_OR_RETURN(nests.emplace_back(), std::move(builder).Finish());
    if (nests.back().Count(Instruction::Kind::kReduce) >= kMaxPasses &&
        std::ssize(SplitIntoPasses(nests.back())) > kMaxPasses) {
      return absl::FailedPreconditionError("the kernel would make too many passes over its rows");
    }
  }
  ABSL_RETURN_IF_ERROR(CheckBuffers(nests));
  for (LoopNest& nest : nests) OrderLoops(nest);
  return nests;
}

absl::StatusOr<LoopNest> LowerEpilogue(const Dataflow& flow, NodeId contraction,
                                       absl::Span<const NodeId> members,
                                       absl::Span<const NodeId> stored) {
  if (absl::c_any_of(members, [&](NodeId id) {
        return flow.nodes[id].Is<ir::Reduce, ir::Scan, ir::BoundsCheck>();
      })) {
    return absl::FailedPreconditionError(
        "only pointwise work can join a matmul, convolution or attention");
  }
  const std::vector<NodeId> computed = ComputedNodes(flow, members);
  const Neighbourhood neighbourhood = NeighbourhoodOf(flow, computed);
  const std::vector<Task> tasks = OrderedTasks(flow, computed, stored);

  // A gate makes one element out of neighbouring sums: two for a GLU, and four for an LSTM's cell.
  const Dims& dims = flow.nodes[contraction].dims;
  const NodeId largest = tasks.front().value;
  const auto gates_by = [&](int64_t sums) {
    return flow.nodes[contraction].Is<ir::Matmul, ir::Linear>() && dims.back() % sums == 0 &&
           sums * ir::NumElements(flow.nodes[largest].dims) == ir::NumElements(dims);
  };
  const int64_t run = gates_by(2) ? 2 : gates_by(4) ? 4 : 1;
  const Domain domain(flow, neighbourhood, run > 1 ? largest : contraction);
  int budget = kMaxEpilogueEvaluations;
  NestBuilder builder(flow, members, domain, budget);
  for (const Task& task : tasks) {
    const Placement* placement = domain.Find(task.value);
    if (placement == nullptr || placement->per_row) {
      return absl::FailedPreconditionError(
          "a result does not line up with that of the matmul, convolution or attention");
    }
    builder.AddStore(task.anchor, *placement);
  }
  ABSL_ASSIGN_OR_RETURN(LoopNest nest, std::move(builder).Finish());
  ABSL_RETURN_IF_ERROR(CheckBuffers({nest}));

  Dims extents = dims;
  extents.at(dims.size() - 1) /= run;
  nest.Substitute(Delinearize(Linearize(VariablesOf(extents), extents), domain.extents()), extents,
                  static_cast<int>(extents.size()));
  nest.ForEachExpr([](IndexExpr& expr) { expr = expr.Recombined(); });
  ABSL_RETURN_IF_ERROR(CheckSums(nest, dims, run));
  return nest;
}

}  // namespace fusegraph::planner
