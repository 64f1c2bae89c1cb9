#include "fusegraph/io/report/sketch.h"

#include <algorithm>
#include <limits>
#include <map>
#include <set>
#include <utility>

#include "fusegraph/planner/inspect/repeats.h"

namespace fusegraph::report {
namespace {

using Step = PlanDescription::Step;
using TensorKind = PlanDescription::Tensor::Kind;
constexpr int kNone = Sketch::kNone;

// Past these, a step is one box. Graphviz is much slower with clusters than without.
constexpr size_t kMostOpsInAStep = 32;
constexpr size_t kMostOpsInAll = 400;

// Graphviz places a hidden node wherever an edge passes a rank, and those decide its time.
constexpr int kMostRanksPassed = 3000;

class Sketcher {
 public:
  explicit Sketcher(const PlanDescription& plan)
      : plan_(plan), drawn_as_(planner::RepresentativesOf(plan)), spans_(plan.steps.size()) {}

  Sketch Run() && {
    AddNodes();
    for (int id = 0; id < std::ssize(plan_.steps); ++id) AddEdges(id);
    for (const auto& [from, to] : edges_) sketch_.edges.push_back({from, to});
    return std::move(sketch_);
  }

 private:
  struct Span {
    int first = 0;
    int last = 0;
  };

  int Add(const Sketch::Node& node) {
    sketch_.nodes.push_back(node);
    return static_cast<int>(sketch_.nodes.size() - 1);
  }

  void AddNodes() {
    size_t ops = 0;
    for (int id = 0; id < std::ssize(plan_.steps); ++id) {
      if (drawn_as_[id] == id) ops += std::min(plan_.steps[id].ops.size(), kMostOpsInAStep);
      AddArguments(plan_.steps[id].reads, inputs_);
    }
    for (int id = 0; id < std::ssize(plan_.steps); ++id) {
      const Step& step = plan_.steps[id];
      if (drawn_as_[id] != id) continue;
      spans_[id].first = static_cast<int>(sketch_.nodes.size());
      if (step.ops.empty() || step.ops.size() > kMostOpsInAStep || ops > kMostOpsInAll) {
        spans_[id].last = Add({.step = id});
        continue;
      }
      for (const int op : step.ops) spans_[id].last = op_nodes_[{id, op}] = Add({id, op});
    }
    for (const Step& step : plan_.steps) AddArguments(step.writes, outputs_);
  }

  void AddArguments(const std::vector<int>& tensors, std::map<int, int>& nodes) {
    for (const int tensor : tensors) {
      const TensorKind kind = plan_.tensors[tensor].kind;
      const bool is_argument =
          kind == TensorKind::kInPlace ||
          kind == (&nodes == &inputs_ ? TensorKind::kInput : TensorKind::kOutput);
      if (is_argument && !nodes.contains(tensor)) nodes[tensor] = Add({.tensor = tensor});
    }
  }

  int NodeOf(int step, int op) const {
    const auto found = op_nodes_.find({step, op});
    return found == op_nodes_.end() ? kNone : found->second;
  }

  // The node of `op` in `step` or, in a later round, of the op in its place in the first.
  int PlaceOf(int step, size_t position) const {
    const Span& span = spans_[drawn_as_[step]];
    const bool alike = plan_.steps[step].ops.size() == plan_.steps[drawn_as_[step]].ops.size();
    if (!alike && position + 1 == plan_.steps[step].ops.size()) return span.last;
    return std::min(span.first + static_cast<int>(position), span.last);
  }

  void Connect(int from, int to) {
    if (from < to) edges_.emplace(from, to);
  }

  // Calls `connect` with each of the step's nodes that `takes` holds for, or else with its first.
  void ForEachTaker(int id, const auto& takes, const auto& connect) const {
    const Step& step = plan_.steps[id];
    const Span& span = spans_[drawn_as_[id]];
    bool found = false;
    for (size_t i = 0; span.first != span.last && i < step.ops.size(); ++i) {
      if (!takes(plan_.ops[step.ops[i]])) continue;
      connect(PlaceOf(id, i));
      found = true;
    }
    if (!found) connect(span.first);
  }

  void AddEdges(int id) {
    const Step& step = plan_.steps[id];
    for (const int op : step.ops) {
      for (const int operand : plan_.ops[op].operands) {
        if (NodeOf(id, operand) != kNone) Connect(NodeOf(id, operand), NodeOf(id, op));
      }
    }
    for (const PlanDescription::Cut& cut : step.cuts) {
      // What passes from round to round is understood.
      if (drawn_as_[id] == id) AddCut(cut.from, id);
    }
    for (const int tensor : step.reads) {
      if (!inputs_.contains(tensor)) continue;
      ForEachTaker(
          id, [&](const auto& op) { return std::ranges::count(op.arguments, tensor) > 0; },
          [&](int node) { Connect(inputs_.at(tensor), node); });
    }
    for (const int tensor : step.writes) {
      if (!outputs_.contains(tensor)) continue;
      int node = spans_[drawn_as_[id]].last;
      for (const int op : step.ops) {
        const bool named_so = plan_.ops[op].name == plan_.tensors[tensor].name;
        if (named_so && NodeOf(id, op) != kNone) node = NodeOf(id, op);
      }
      Connect(node, outputs_.at(tensor));
    }
  }

  void AddCut(int from, int to) {
    const std::vector<int>& made = plan_.steps[from].ops;
    int tail = spans_[drawn_as_[from]].last;
    const auto takes = [&](const PlanDescription::Op& op) {
      return std::ranges::any_of(op.operands, [&](int operand) {
        const auto found = std::ranges::find(made, operand);
        if (found == made.end() || NodeOf(to, operand) != kNone) return false;
        tail = PlaceOf(from, found - made.begin());
        return true;
      });
    };
    ForEachTaker(to, takes, [&](int node) { Connect(tail, node); });
  }

  const PlanDescription& plan_;
  const std::vector<int> drawn_as_;
  std::vector<Span> spans_;  // Of each step's nodes.
  std::map<std::pair<int, int>, int> op_nodes_;
  std::map<int, int> inputs_;  // From tensors to nodes.
  std::map<int, int> outputs_;
  std::set<std::pair<int, int>> edges_;
  Sketch sketch_;
};

// The edges must be sorted by their tails.
void DropLongEdges(Sketch& sketch) {
  std::vector<int> ranks(sketch.nodes.size());
  for (const auto& [from, to] : sketch.edges) ranks[to] = std::max(ranks[to], ranks[from] + 1);
  // Like Graphviz, move what has no operand down to its first user.
  std::vector<int> first_users(ranks.size(), std::numeric_limits<int>::max());
  for (const auto& [from, to] : sketch.edges) {
    first_users[from] = std::min(first_users[from], ranks[to]);
  }
  const auto ranks_passed = [&](const Sketch::Edge& edge) {
    return ranks[edge.to] - (ranks[edge.from] == 0 ? first_users[edge.from] : ranks[edge.from] + 1);
  };
  std::ranges::stable_sort(sketch.edges, {}, ranks_passed);
  int passed = 0;
  const auto first_dropped = std::ranges::find_if(sketch.edges, [&](const Sketch::Edge& edge) {
    return (passed += ranks_passed(edge)) > kMostRanksPassed;
  });
  sketch.edges_left_out = static_cast<int>(sketch.edges.end() - first_dropped);
  sketch.edges.erase(first_dropped, sketch.edges.end());
}

}  // namespace

Sketch SketchOf(const PlanDescription& plan) {
  Sketch sketch = Sketcher(plan).Run();
  DropLongEdges(sketch);
  return sketch;
}

}  // namespace fusegraph::report
