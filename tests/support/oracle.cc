#include "fusegraph/tests/support/oracle.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <concepts>
#include <cstdlib>
#include <utility>
#include <variant>

#include "absl/strings/str_cat.h"
#include "fusegraph/graph/ir/dag.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/tests/support/graph_text.h"
#include "fusegraph/tests/support/matchers.h"
#include "fusegraph/tests/support/oracle_contractions.h"
#include "fusegraph/tests/support/product_sum.h"
#include "fusegraph/tests/support/reference_random.h"

namespace fusegraph::test {
namespace {

using Values = std::vector<Interval>;

int64_t PositionOf(const Dims& coordinates, const Dims& dims) {
  int64_t position = 0;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    position = position * dims[axis] + coordinates[axis];
  }
  return position;
}

template <typename Kind>
concept BeyondTheOracle = std::same_as<Kind, ir::Sort> || std::same_as<Kind, ir::Scatter> ||
                          std::same_as<Kind, ir::If> || std::same_as<Kind, ir::While> ||
                          std::same_as<Kind, ir::Carried> || std::same_as<Kind, ir::Outcome>;

// Calls `visit` with each element's coordinates and row-major position.
void ForEachElement(const Dims& dims, auto visit) {
  Dims at(dims.size());
  for (int64_t position = 0, count = ir::NumElements(dims); position < count; ++position) {
    visit(std::as_const(at), position);
    for (size_t axis = dims.size(); axis-- > 0;) {
      if (++at[axis] < dims[axis]) break;
      at[axis] = 0;
    }
  }
}

Values ValuesOf(const Array& array) {
  Values values(array.num_elements());
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = Interval::Exactly(array[i]);
  return values;
}

// Evaluates one node from the values of its operands.
struct NodeEvaluator {
  const Values& operand(size_t i) const { return values[node.operands[i]]; }
  const Dims& operand_dims(size_t i) const { return dag.nodes[node.operands[i]].dims; }
  int rank() const { return static_cast<int>(node.dims.size()); }

  Values Each(auto element) const {
    Values result;
    result.reserve(ir::NumElements(node.dims));
    ForEachElement(node.dims, [&](const Dims& at, int64_t position) {
      result.push_back(element(at, position));
    });
    return result;
  }

  Values operator()(const ir::Input& input) const {
    return ValuesOf(inputs.at(dag.arguments[input.argument].name));
  }

  Values operator()(const ir::Constant& constant) const {
    return ValuesOf(dag.constants[constant.array]);
  }

  Values operator()(const ir::Generator&) const {
    return {Interval::Exactly(seed), Interval::Exactly(step)};
  }

  Values operator()(const ir::Size&) const { std::abort(); }  // The oracle takes static graphs.

  Values operator()(const BeyondTheOracle auto&) const { std::abort(); }
  Values operator()(const ir::Literal& literal) const {
    return Values(ir::NumElements(node.dims), Interval::Exactly(literal.value));
  }

  Values operator()(const ir::Iota& iota) const {
    return Each([&](const Dims& at, int64_t) { return Interval::Exactly(at[iota.axis]); });
  }

  Values operator()(const ir::Philox& philox) const {
    const Values& state = operand(0);
    return Each([&](const Dims&, int64_t position) {
      if (!state[0].exact() || !state[1].exact()) return kInDoubt;
      return Interval::Exactly(
          PhiloxBits(state[0].low.ToInt64(), philox.stream, state[1].low.ToInt64(), position));
    });
  }

  // XORWOW is the only one.
  Values operator()(const ir::Opaque& xorwow) const {
    const int64_t draws = xorwow.call->scalars.at(ir::Xorwow::kDraws);
    const int64_t threshold = xorwow.call->scalars.at(ir::Xorwow::kThreshold);
    const Values& words = operand(0);
    if (!std::ranges::all_of(words, &Interval::exact)) {
      return Values(ir::NumElements(node.dims), kInDoubt);
    }
    std::vector<std::array<uint32_t, 6>> states(words.size() / 6);
    for (size_t i = 0; i < words.size(); ++i) states[i / 6][i % 6] = words[i].low.ToInt64();
    Values mask;
    for (int64_t i = 0; i < draws; ++i) {
      mask.push_back(Interval::Exactly(XorwowNext(states[i % states.size()]) >= threshold));
    }
    if (xorwow.result == ir::Xorwow::kMask) return mask;
    return Each([&](const Dims& at, int64_t) {
      return Interval::Exactly(static_cast<int32_t>(states[at[0]][at[1]]));
    });
  }

  Values operator()(const ir::Map& map) const {
    const Values& first = operand(0);
    const Values& last = operand(node.operands.size() - 1);
    return Each([&](const Dims&, int64_t i) {
      if (map.op == ir::ScalarOp::kSelect) return Select(first[i], operand(1)[i], last[i]);
      return AllowAbsorbing(map.op, node.dtype, first[i], last[i],
                            Apply(map.op, node.dtype, first[i], last[i]));
    });
  }

  Values operator()(const ir::Reshape&) const { return operand(0); }

  Values operator()(const ir::View& view) const {
    Dims from;
    return Each([&](const Dims& at, int64_t) {
      from = view.starts;
      for (int axis = 0; axis < rank(); ++axis) {
        const auto [source, stride] = view.axes[axis];
        if (source != ir::View::kNoSource) from[source] += stride * at[axis];
      }
      return operand(0).at(PositionOf(from, operand_dims(0)));
    });
  }

  Values operator()(const ir::Concat& concat) const {
    Dims from;
    return Each([&](const Dims& at, int64_t) {
      from = at;
      size_t part = 0;
      while (from[concat.axis] >= operand_dims(part)[concat.axis]) {
        from[concat.axis] -= operand_dims(part++)[concat.axis];
      }
      return operand(part)[PositionOf(from, operand_dims(part))];
    });
  }

  Values operator()(const ir::Gather& gather) const {
    const Dims& dims = operand_dims(0);
    Dims from(dims.size());
    return Each([&](const Dims& at, int64_t position) {
      size_t next_indices = 1;
      for (size_t axis = 0; axis < dims.size(); ++axis) {
        if (gather.from[axis] != ir::Gather::kIndexed) {
          from[axis] = at[gather.from[axis]];
          continue;
        }
        const Interval& index = operand(next_indices++)[position];
        if (!index.exact()) return kInDoubt;
        from[axis] = std::clamp<int64_t>(index.low.ToInt64(), 0, dims[axis] - 1);
      }
      return operand(0).at(PositionOf(from, dims));
    });
  }

  Values operator()(const ir::Update&) const {
    const Dims& patch_dims = operand_dims(1);
    Dims from(rank());
    return Each([&](const Dims& at, int64_t position) {
      for (int axis = 0; axis < rank(); ++axis) {
        const auto& own_start = operand(2 + axis)[operand_dims(2 + axis).empty() ? 0 : at[0]];
        if (!own_start.exact()) return kInDoubt;
        const int64_t start = own_start.low.ToInt64();
        if (start > at[axis] || start <= at[axis] - patch_dims[axis]) return operand(0)[position];
        from[axis] = at[axis] - start;
      }
      return operand(1)[PositionOf(from, patch_dims)];
    });
  }

  Values operator()(const ir::BoundsCheck& check) const {
    for (const Interval& index : operand(0)) {
      if (!index.exact()) {
        stray = std::max(stray, StrayIndex::kPossible);
      } else if (index.low.ToInt64() < check.min || index.low.ToInt64() > check.max) {
        stray = StrayIndex::kCertain;
      }
    }
    return operand(0);
  }

  Values operator()(const ir::Reduce& reduce) const {
    std::vector<Fold> folds(ir::NumElements(node.dims), Fold(reduce.combiner, node.dtype));
    Dims to;
    ForEachElement(operand_dims(0), [&](const Dims& at, int64_t position) {
      to = at;
      for (const int axis : reduce.axes) to[axis] = 0;
      folds[PositionOf(to, node.dims)].Add(operand(0)[position]);
    });
    return Each([&](const Dims&, int64_t position) { return folds[position].Result(); });
  }

  Values operator()(const ir::Scan& scan) const {
    Dims lines = node.dims;
    lines[scan.axis] = 1;
    std::vector<Fold> folds(ir::NumElements(lines), Fold(ir::ScalarOp::kAdd, node.dtype));
    Dims line;
    return Each([&](const Dims& at, int64_t position) {
      line = at;
      line[scan.axis] = 0;
      Fold& fold = folds[PositionOf(line, lines)];
      fold.Add(operand(0)[position]);
      return fold.Result();
    });
  }

  Values operator()(const ir::Linear&) const { return {}; }  // Only the planner makes these.
  Values operator()(const ir::Matmul&) const { return EvaluateContraction(dag, node, values); }
  Values operator()(const ir::Conv&) const { return EvaluateContraction(dag, node, values); }
  Values operator()(const ir::Attention&) const { return EvaluateContraction(dag, node, values); }

  const ir::Dag& dag;
  const Arrays& inputs;
  uint64_t seed;
  uint64_t step;
  const std::vector<Values>& values;
  const ir::Node& node;
  StrayIndex& stray;
};

}  // namespace

Allowed AskOracle(const Graph& graph, const Arrays& inputs, uint64_t seed, uint64_t step,
                  StrayIndex* stray) {
  const ir::Dag& dag = ir::DagOf(graph);
  const std::vector<bool> live = LiveNodes(graph);
  std::vector<int> uses(dag.nodes.size());  // Values are freed after their last.
  for (const ir::Result& result : dag.results) ++uses[result.value];
  for (size_t id = 0; id < dag.nodes.size(); ++id) {
    for (const ir::NodeId operand : dag.nodes[id].operands) uses[operand] += live[id] ? 1 : 0;
  }

  StrayIndex found = StrayIndex::kNone;
  bool has_empty_node = false;
  std::vector<Values> values(dag.nodes.size());
  for (size_t id = 0; id < dag.nodes.size(); ++id) {
    if (!live[id]) continue;
    const ir::Node& node = dag.nodes[id];
    values[id] = std::visit(NodeEvaluator{dag, inputs, seed, step, values, node, found}, node.kind);
    has_empty_node |= values[id].empty();
    for (const ir::NodeId operand : node.operands) {
      if (--uses[operand] == 0) values[operand] = Values();
    }
  }
  // An op that leads only to an empty tensor need not run.
  if (stray != nullptr) *stray = has_empty_node ? std::min(found, StrayIndex::kPossible) : found;
  Allowed allowed;
  for (const ir::Result& result : dag.results) {
    allowed[dag.arguments[result.argument].name] = values[result.value];
  }
  return allowed;
}

std::string DescribeViolations(const Arrays& results, const Allowed& allowed) {
  std::string text;
  for (const auto& [name, intervals] : allowed) {
    const auto result = results.find(name);
    if (result == results.end() || result->second.num_elements() != std::ssize(intervals)) {
      absl::StrAppend(&text, "'", name, "' is missing, or of another size\n");
      continue;
    }
    const Array& actual = result->second;
    const std::string wrong = DescribeMismatches(
        actual, [&](int64_t i) { return intervals[i].Contains(actual[i]); },
        [&](int64_t i) { return intervals[i].ToString(); });
    if (!wrong.empty()) absl::StrAppend(&text, "'", name, "', ", wrong, "\n");
  }
  return text;
}

std::string DescribeDisagreements(const Arrays& results, const Arrays& others,
                                  const Allowed& allowed) {
  std::string text;
  for (const auto& [name, intervals] : allowed) {
    const Array& actual = results.at(name);
    const Array& other = others.at(name);
    if (DescribeDifference(actual, other).empty()) continue;
    const std::string wrong = DescribeMismatches(
        actual,
        [&](int64_t i) {
          return intervals[i].varies_by_plan || Interval::Exactly(other[i]).Contains(actual[i]);
        },
        [&](int64_t i) { return other[i].ToString(); });
    if (!wrong.empty()) absl::StrAppend(&text, "'", name, "', ", wrong, "\n");
  }
  return text;
}

void Sharpness::Count(const Allowed& allowed) {
  for (const auto& [name, intervals] : allowed) {
    elements += std::ssize(intervals);
    exact += std::ranges::count_if(intervals, &Interval::exact);
    unbounded += std::ranges::count(intervals, false, &Interval::bounded);
  }
}

bool OracleKnows(const Graph& graph) {
  const ir::Dag& dag = ir::DagOf(graph);
  return dag.data_dims.empty() && std::ranges::none_of(dag.nodes, [](const ir::Node& node) {
           return node.dtype == DType::kU64 ||
                  std::visit([]<typename Kind>(const Kind&) { return BeyondTheOracle<Kind>; },
                             node.kind);
         });
}

}  // namespace fusegraph::test
