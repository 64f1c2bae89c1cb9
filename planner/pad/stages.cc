#include "fusegraph/planner/pad/stages.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "fusegraph/graph/ir/dag.h"
#include "fusegraph/graph/ir/data_dims.h"
#include "fusegraph/graph/ir/polynomial.h"

namespace fusegraph::planner {
namespace {

using ir::DimAlgebra;
using ir::Node;
using ir::NodeId;

class Splitter {
 public:
  explicit Splitter(const ir::Dag& dag)
      : dag_(dag), dependencies_(dag), levels_(dag.nodes.size()), repeats_(dag.nodes.size()) {
    while (std::ranges::any_of(dag.arguments,
                               [&](const Argument& a) { return a.name.starts_with(prefix_); })) {
      prefix_ += '#';
    }
  }

  // From the last stage to the first, so that each knows what the later ones want of it.
  std::vector<Stage> Run() && {
    FindLevels();
    FindOwners();
    std::vector<Stage> stages;
    for (int stage = last_; stage >= 0; --stage) stages.push_back(Write(stage));
    std::ranges::reverse(stages);
    return stages;
  }

 private:
  // One stage as it is collected.
  struct Part {
    int stage;
    std::set<NodeId> nodes;
    std::set<std::string> names;
    std::vector<NodeId> pending;
    ir::Dag dag;
    absl::flat_hash_map<NodeId, NodeId> places;
  };

  // The first stage that each node can be in.
  void FindLevels() {
    for (size_t id = 0; id < dag_.nodes.size(); ++id) {
      const Node& node = dag_.nodes[id];
      bool is_constant = !node.Is<ir::Carried, ir::If, ir::While, ir::Opaque, ir::Philox>();
      for (const NodeId operand : node.operands) {
        levels_[id] = std::max(levels_[id], levels_[operand]);
        is_constant &= repeats_[operand] == Repeat::kConstant;
      }
      dependencies_.ForEachName(node, [&](const NamedDim& named) {
        levels_[id] = std::max(levels_[id], LevelOf(named));
      });
      repeats_[id] =
          node.is_view() || node.Is<ir::Input, ir::Generator>() ? Repeat::kCheap : Repeat::kNo;
      if (is_constant && !node.Is<ir::Input, ir::Generator>()) repeats_[id] = Repeat::kConstant;
    }
    for (const ir::DataDim& dim : dag_.data_dims) last_ = std::max(last_, LevelOf(dim.named));
  }

  int LevelOf(const NamedDim& named) {
    const ir::DataDim* dim = dependencies_.Find(named.name);
    if (dim == nullptr) return 0;
    if (const auto found = dim_levels_.find(dim); found != dim_levels_.end()) return found->second;
    int level = levels_[dim->value] + !dim->bound;
    DimAlgebra::ForEachName(dim->bound.value_or(0), [&](const NamedDim& other) {
      level = std::max(level, LevelOf(other));
    });
    return dim_levels_[dim] = level;
  }

  // A node is computed by the first stage that needs it.
  void FindOwners() {
    owners_.assign(dag_.nodes.size(), last_);
    for (const ir::DataDim& dim : dag_.data_dims) {
      if (!dim.bound) owners_[dim.value] = levels_[dim.value];
    }
    for (size_t id = dag_.nodes.size(); id-- > 0;) {
      const auto claim = [&](NodeId used) { owners_[used] = std::min(owners_[used], owners_[id]); };
      dependencies_.ForEachNode(dag_.nodes[id], claim);
    }
    // The results of one call come together.
    absl::flat_hash_map<const ir::OpaqueCall*, int> calls;
    for (int pass = 0; pass < 2; ++pass) {
      for (size_t id = 0; id < dag_.nodes.size(); ++id) {
        const Node& node = dag_.nodes[id];
        if (node.Is<ir::Outcome>()) owners_[id] = owners_[node.operands[0]];
        if (!node.Is<ir::Opaque>()) continue;
        int& owner = calls.try_emplace(node.As<ir::Opaque>()->call.get(), last_).first->second;
        owners_[id] = owner = std::min(owner, owners_[id]);
      }
    }
    // A check joins the last stage that it needs anything of.
    std::vector<int> ready(dag_.nodes.size());
    for (size_t id = 0; id < dag_.nodes.size(); ++id) {
      const Node& node = dag_.nodes[id];
      ready[id] = node.Is<ir::Size, ir::BoundsCheck>() ? levels_[id] : owners_[id];
      if (!node.Is<ir::Size, ir::BoundsCheck>()) continue;
      dependencies_.ForEachNode(node,
                                [&](NodeId used) { ready[id] = std::max(ready[id], ready[used]); });
    }
    for (const NodeId check : dag_.checks) owners_[check] = std::min(owners_[check], ready[check]);
  }

  bool IsImported(NodeId id, int stage) const {
    return owners_[id] < stage && repeats_[id] == Repeat::kNo;
  }

  void Need(NodeId id, Part& part) const {
    if (part.nodes.insert(id).second) part.pending.push_back(id);
  }

  void NeedDim(const Dim& dim, Part& part) {
    DimAlgebra::ForEachName(dim, [&](const NamedDim& named) {
      if (!part.names.insert(named.name).second) return;
      const ir::DataDim* data = dependencies_.Find(named.name);
      if (data == nullptr) return;
      if (owners_[data->value] < part.stage) {
        wanted_dims_.insert(data);
      } else {
        Need(data->value, part);
        NeedDim(*data->bound, part);
      }
    });
  }

  void Collect(Part& part) {
    while (!part.pending.empty()) {
      const NodeId id = part.pending.back();
      part.pending.pop_back();
      const Node& node = dag_.nodes[id];
      if (IsImported(id, part.stage)) {
        exported_.insert(id);
        for (const Dim& dim : node.shape()) NeedDim(dim, part);
        continue;
      }
      for (const NodeId operand : node.operands) Need(operand, part);
      dependencies_.ForEachName(
          node, [&](const NamedDim& named) { NeedDim(DimAlgebra::Named(named), part); });
    }
  }

  Stage Write(int stage) {
    Part part{.stage = stage,
              .dag = {.ops = dag_.ops,
                      .constants = dag_.constants,
                      .sizes = dag_.sizes,
                      .verify_constants = dag_.verify_constants}};
    const auto is_own = [&](NodeId id) { return owners_[id] == stage; };
    std::vector<NodeId> exports;
    std::ranges::copy_if(exported_, std::back_inserter(exports), is_own);
    std::ranges::copy_if(dag_.checks, std::back_inserter(part.dag.checks), is_own);
    std::vector<const ir::DataDim*> found;
    for (const ir::DataDim& dim : dag_.data_dims) {
      if (is_own(dim.value) && (!dim.bound || wanted_dims_.contains(&dim))) found.push_back(&dim);
    }

    for (const NodeId id : exports) Need(id, part);
    for (const NodeId id : part.dag.checks) Need(id, part);
    for (const ir::DataDim* dim : found)
      dim->bound ? NeedDim(DimAlgebra::Named(dim->named), part) : Need(dim->value, part);
    if (stage == last_) {
      for (const ir::Result& result : dag_.results) Need(result.value, part);
      for (const Shape& shape : dag_.shapes) {
        for (const Dim& dim : shape) NeedDim(dim, part);
      }
      part.dag.arguments = dag_.arguments;
      part.dag.shapes = dag_.shapes;
    }
    Collect(part);

    CopyNodes(part);
    CopyDims(part);
    for (const NodeId id : exports) {
      part.dag.results.push_back({AddArgument(id, Access::kWrite, part), part.places[id]});
    }
    std::vector<std::string> names =
        stage < last_ ? AddSizes(found, part) : std::vector<std::string>();
    return {ir::AsGraph(std::move(part.dag)), std::move(names)};
  }

  int AddArgument(NodeId id, Access access, Part& part) const {
    const Node& node = dag_.nodes[id];
    Argument argument{{absl::StrCat(prefix_, id), node.dtype}, access};
    for (const Dim& dim : node.shape())
      argument.dims.push_back(dim.known().value_or(Argument::kNamed));
    if (node.shape().known()) argument.strides = RowMajorStrides(argument.dims);
    return AddArgument(std::move(argument), node.shape(), part);
  }

  static int AddArgument(Argument argument, const Shape& shape, Part& part) {
    part.dag.arguments.push_back(std::move(argument));
    part.dag.shapes.push_back(shape);
    return static_cast<int>(part.dag.arguments.size()) - 1;
  }

  static NodeId Add(Node node, Part& part) {
    part.dag.nodes.push_back(std::move(node));
    return static_cast<NodeId>(part.dag.nodes.size()) - 1;
  }

  void CopyNodes(Part& part) const {
    for (const NodeId id : part.nodes) {
      Node node = dag_.nodes[id];
      if (IsImported(id, part.stage)) {
        node = {ir::Input{AddArgument(id, Access::kRead, part)}, node.dtype, {}, {}, node.op};
        node.SetShape(dag_.nodes[id].shape(), {});
      } else if (auto* input = std::get_if<ir::Input>(&node.kind); input && part.stage < last_) {
        Argument argument = dag_.arguments[input->argument];
        argument.access = Access::kRead;
        input->argument = AddArgument(std::move(argument), dag_.shapes[input->argument], part);
      }
      for (NodeId& operand : node.operands) operand = part.places[operand];
      part.places[id] = Add(std::move(node), part);
    }
    for (NodeId& check : part.dag.checks) check = part.places[check];
    for (const auto& [name, value] : dag_.names) {
      if (part.nodes.contains(value)) part.dag.names.push_back({name, part.places[value]});
    }
    if (part.stage < last_) return;
    for (const auto& [argument, value] : dag_.results)
      part.dag.results.push_back({argument, part.places[value]});
  }

  void CopyDims(Part& part) const {
    const auto has = [&](const NamedDim& dim) { return part.names.contains(dim.name); };
    std::ranges::copy_if(dag_.named_dims, std::back_inserter(part.dag.named_dims), has);
    for (const auto& [named, value, bound] : dag_.data_dims) {
      if (!has(named)) continue;
      if (owners_[value] < part.stage) {
        part.dag.named_dims.push_back(named);
      } else {
        part.dag.data_dims.push_back({named, part.places[value], bound});
      }
    }
    for (const ir::Requirement& requirement : dag_.requirements) {
      bool applies = true;
      for (const Dim& side : {requirement.left, requirement.right}) {
        DimAlgebra::ForEachName(side, [&](const NamedDim& named) { applies &= has(named); });
      }
      if (applies) part.dag.requirements.push_back(requirement);
    }
  }

  std::vector<std::string> AddSizes(absl::Span<const ir::DataDim* const> found, Part& part) const {
    std::vector<std::string> names;
    Node all{ir::Concat{0}, DType::kI64, {std::ssize(found)}};
    for (const ir::DataDim* dim : found) {
      names.push_back(dim->named.name);
      all.op = dag_.nodes[dim->value].op;
      NodeId size = part.places[dim->value];
      if (dim->bound) {
        size = Add({ir::Size{static_cast<int>(part.dag.sizes.size())}, DType::kI64, {}, {}, all.op},
                   part);
        part.dag.sizes.push_back(DimAlgebra::Named(dim->named));
      }
      all.operands.push_back(Add({ir::Reshape{}, DType::kI64, {1}, {size}, all.op}, part));
    }
    const int argument = AddArgument(
        {{prefix_ + "sizes", DType::kI64, all.dims, {1}}, Access::kWrite}, all.dims, part);
    part.dag.results.push_back({argument, Add(std::move(all), part)});
    return names;
  }

  // Whether a later stage computes a node again, rather than be passed it.
  enum class Repeat : uint8_t { kNo, kCheap, kConstant };

  const ir::Dag& dag_;
  const ir::Dependencies dependencies_;
  std::string prefix_ = "#";  // Of the names of what is passed.
  std::vector<int> levels_;
  std::vector<Repeat> repeats_;
  absl::flat_hash_map<const ir::DataDim*, int> dim_levels_;
  std::vector<int> owners_;
  int last_ = 0;
  std::set<NodeId> exported_;
  std::set<const ir::DataDim*> wanted_dims_;
};

}  // namespace

std::vector<Stage> SplitIntoStages(const Graph& graph) { return Splitter(ir::DagOf(graph)).Run(); }

}  // namespace fusegraph::planner
