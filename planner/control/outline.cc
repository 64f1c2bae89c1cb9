#include "fusegraph/planner/control/outline.h"

#include <algorithm>
#include <memory>
#include <set>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "fusegraph/graph/ir/evaluator.h"
#include "fusegraph/planner/control/regions.h"

namespace fusegraph::planner {
namespace {

using ir::Node;
using ir::NodeId;

bool IsEmpty(const Node& node) { return ir::NumElements(node.dims) == 0; }

std::vector<Node> WithoutKnownChoices(const ir::Dag& dag) {
  std::vector<Node> nodes = dag.nodes;
  ir::Evaluator evaluator(/*budget=*/1 << 20);
  for (Node& node : nodes) {
    if (!node.Is<ir::Outcome>()) continue;
    const Node& choice = dag.nodes[node.operands[0]];
    if (!choice.Is<ir::If>() || !evaluator.IsKnown(dag, choice.operands[0])) continue;
    const absl::StatusOr<Array> holds = evaluator.Evaluate(dag, choice.operands[0]);
    if (!holds.ok()) continue;
    const size_t first = (*holds)[0].ToInt64() != 0 ? 1 : 1 + choice.operands.size() / 2;
    node.operands = {choice.operands[first + node.As<ir::Outcome>()->index]};
    node.kind = ir::Reshape{};
  }
  return nodes;
}

// What all writers share.
struct Source {
  const ir::Dag& dag;
  std::vector<Node> nodes;
  Regions regions;
  // A body computes these again, and is not passed them. So its weights stay constants, and nothing
  // is stored broadcast.
  std::vector<bool> is_repeated;
  absl::flat_hash_map<NodeId, std::vector<NodeId>> outcomes;  // The live ones of each construct.
};

std::vector<bool> FindRepeated(absl::Span<const Node> nodes) {
  std::vector<bool> is_constant;
  std::vector<bool> is_repeated;
  for (const Node& node : nodes) {
    is_constant.push_back(
        !node.Is<ir::Input, ir::Generator, ir::Carried, ir::If, ir::While>() &&
        std::ranges::all_of(node.operands, [&](NodeId id) { return is_constant[id]; }));
    is_repeated.push_back(is_constant.back() || node.is_view());
  }
  return is_repeated;
}

// The nodes from outside that a construct's bodies read, which become its operands.
class Captures {
 public:
  explicit Captures(int first_argument) : first_argument_(first_argument) {}

  int ArgumentFor(NodeId id) {
    const auto [found, is_new] = arguments_.emplace(id, first_argument_ + nodes_.size());
    if (is_new) nodes_.push_back(id);
    return found->second;
  }
  const std::vector<NodeId>& nodes() const { return nodes_; }

 private:
  const int first_argument_;
  std::vector<NodeId> nodes_;
  absl::flat_hash_map<NodeId, int> arguments_;
};

// Writes one region as a graph.
class Writer {
 public:
  // Without `captures` it is the whole graph's.
  Writer(const Source& source, Captures* captures) : source_(source), captures_(captures) {
    out_.dag = {
        .ops = source.dag.ops, .constants = source.dag.constants, .sizes = source.dag.sizes};
  }

  void Bind(NodeId id, int argument) { Add(id, ir::Input{argument}, {}); }

  void WriteRegion(int region) {
    for (const NodeId id : source_.regions.members[region]) {
      const Node& node = source_.nodes[id];
      if (places_.contains(id) || node.Is<ir::Carried, ir::Outcome>()) continue;
      node.Is<ir::If, ir::While>() ? WriteConstruct(id) : Copy(id);
    }
  }

  void AddResult(int argument, NodeId id) { out_.dag.results.push_back({argument, Resolve(id)}); }

  Outlined Finish(std::vector<Argument> arguments) && {
    out_.dag.arguments = std::move(arguments);
    for (const auto& [name, value] : source_.dag.names) {
      if (places_.contains(value)) out_.dag.names.push_back({name, places_[value]});
    }
    return std::move(out_);
  }

 private:
  void Add(NodeId id, Node::Kind kind, absl::Span<const NodeId> operands) {
    const Node& node = source_.nodes[id];
    places_[id] = static_cast<NodeId>(out_.dag.nodes.size());
    out_.dag.nodes.push_back(
        {std::move(kind), node.dtype, node.dims, {operands.begin(), operands.end()}, node.op});
  }

  void Copy(NodeId id) {
    std::vector<NodeId> operands;
    for (const NodeId operand : source_.nodes[id].operands) operands.push_back(Resolve(operand));
    Add(id, source_.nodes[id].kind, operands);
  }

  // Brings in a node of an outer region.
  NodeId Resolve(NodeId wanted) {
    std::set<NodeId> repeated;
    for (std::vector<NodeId> pending = {wanted}; !pending.empty();) {
      const NodeId id = pending.back();
      pending.pop_back();
      const Node& node = source_.nodes[id];
      if (places_.contains(id)) continue;
      if (IsEmpty(node)) {
        Add(id, ir::Literal{Scalar().As(node.dtype)}, {});
      } else if (!source_.is_repeated[id]) {
        Bind(id, captures_->ArgumentFor(id));
      } else if (repeated.insert(id).second) {
        pending.insert(pending.end(), node.operands.begin(), node.operands.end());
      }
    }
    for (const NodeId id : repeated) Copy(id);
    return places_[wanted];
  }

  Argument ArgumentLike(NodeId id, Access access) const {
    const Node& node = source_.nodes[id];
    return {{absl::StrCat(id), node.dtype, node.dims, RowMajorStrides(node.dims)}, access};
  }

  // The positions of the values that it gives: an `If`'s live ones, and all of a loop's.
  std::vector<int> ResultsOf(NodeId id) const {
    const Node& node = source_.nodes[id];
    std::vector<int> results;
    for (int index = 0; node.Is<ir::While>() && index < std::ssize(node.operands) / 2; ++index)
      results.push_back(index);
    for (const NodeId outcome : source_.outcomes.at(id)) {
      if (node.Is<ir::If>()) results.push_back(source_.nodes[outcome].As<ir::Outcome>()->index);
    }
    std::erase_if(results, [&](int index) {
      return IsEmpty(source_.nodes[node.operands[node.Is<ir::If>() + index]]);
    });
    return results;
  }

  void WriteConstruct(NodeId id) {
    const Node& node = source_.nodes[id];
    const bool is_loop = node.Is<ir::While>();
    const std::vector<int> results = ResultsOf(id);
    if (results.empty()) return;
    const auto halves = absl::MakeSpan(node.operands).subspan(is_loop ? 0 : 1);
    const auto first = halves.first(halves.size() / 2);
    const auto second = halves.last(halves.size() / 2);

    Captures captures(static_cast<int>(results.size()));
    captures.ArgumentFor(is_loop ? source_.nodes[first[0]].operands[0] : node.operands[0]);
    Writer bodies[] = {{source_, &captures}, {source_, &captures}};
    for (int i = 0; is_loop && i < std::ssize(results); ++i) bodies[1].Bind(first[results[i]], i);
    const int region = source_.regions.first_of.at(id);
    if (!is_loop) bodies[0].WriteRegion(region);
    bodies[1].WriteRegion(is_loop ? region : region + 1);
    std::vector<Argument> arguments;
    for (int i = 0; i < std::ssize(results); ++i) {
      const NodeId value = first[results[i]];
      bodies[0].AddResult(i, is_loop ? source_.nodes[value].operands[0] : value);
      bodies[1].AddResult(i, second[results[i]]);
      arguments.push_back(ArgumentLike(value, Access::kWrite));
    }
    std::vector<NodeId> operands;
    for (const NodeId captured : captures.nodes()) {
      arguments.push_back(ArgumentLike(captured, Access::kRead));
      operands.push_back(Resolve(captured));
    }

    Construct construct{is_loop};
    construct.bodies.push_back(std::move(bodies[0]).Finish(arguments));
    for (size_t i = 0; is_loop && i < results.size(); ++i) arguments[i].access = Access::kReadWrite;
    construct.bodies.push_back(std::move(bodies[1]).Finish(arguments));

    using Layout = ir::OpaqueCall::Layout;
    const auto call = std::make_shared<const ir::OpaqueCall>(ir::OpaqueCall{
        .name = std::string(ir::Construct::kName),
        .attributes = absl::StrCat(out_.constructs.size()),
        .operands = std::vector(operands.size(), Layout::kRowMajor),
        .results = std::vector<ir::OpaqueCall::Result>(results.size(), {Layout::kRowMajor})});
    out_.constructs.push_back(std::move(construct));
    for (const NodeId outcome : source_.outcomes.at(id)) {
      const auto found =
          std::ranges::find(results, source_.nodes[outcome].As<ir::Outcome>()->index);
      if (found != results.end())
        Add(outcome, ir::Opaque{call, static_cast<int>(found - results.begin())}, operands);
    }
  }

  const Source& source_;
  Captures* const captures_;
  Outlined out_;
  absl::flat_hash_map<NodeId, NodeId> places_;
};

}  // namespace

bool HasControlFlow(const ir::Dag& dag) {
  return std::ranges::any_of(dag.nodes,
                             [](const Node& node) { return node.Is<ir::If, ir::Carried>(); });
}

absl::StatusOr<Outlined> Outline(const ir::Dag& dag) {
  Source source{dag, WithoutKnownChoices(dag)};
  ABSL_ASSIGN_OR_RETURN(source.regions, FindRegions(source.nodes, dag.results));
  source.is_repeated = FindRepeated(source.nodes);
  for (const std::vector<NodeId>& members : source.regions.members) {
    for (const NodeId id : members) {
      if (source.nodes[id].Is<ir::Outcome>())
        source.outcomes[source.nodes[id].operands[0]].push_back(id);
    }
  }
  Writer writer(source, nullptr);
  writer.WriteRegion(0);
  for (const auto& [argument, value] : dag.results) writer.AddResult(argument, value);
  Outlined whole = std::move(writer).Finish(dag.arguments);
  whole.dag.crop = dag.crop;
  return whole;
}

}  // namespace fusegraph::planner
