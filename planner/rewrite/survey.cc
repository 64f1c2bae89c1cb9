#include "fusegraph/planner/rewrite/survey.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <variant>

#include "absl/algorithm/container.h"
#include "fusegraph/graph/ir/shape.h"

namespace fusegraph::planner {
namespace {

using ir::Node;
using ir::NodeId;
using ir::ScalarOp;

constexpr uint32_t kEveryAxis = ~uint32_t{0};

bool IsConstruct(const Node& node) {
  return node.Is<ir::Opaque>() && node.As<ir::Opaque>()->call->name == ir::Construct::kName;
}

uint32_t VaryingAxes(const Node& node, absl::Span<const Finding> findings) {
  if (node.Is<ir::Literal>()) return 0;
  if (const auto* iota = node.As<ir::Iota>()) return uint32_t{1} << iota->axis;
  if (!node.Is<ir::Map, ir::View, ir::Reshape>()) return kEveryAxis;
  uint32_t inherited = 0;
  for (const NodeId operand : node.operands) inherited |= findings[operand].varying_axes;
  if (node.Is<ir::Reshape>()) return inherited == 0 ? 0 : kEveryAxis;
  const auto* view = node.As<ir::View>();
  if (view == nullptr) return inherited;
  uint32_t axes = 0;
  for (size_t axis = 0; axis < view->axes.size(); ++axis) {
    const int source = view->axes[axis].source;
    if (source != ir::View::kNoSource) axes |= (inherited >> source & 1) << axis;
  }
  return axes;
}

// Exporters stretch a padding mask over the queries by a constant that is true throughout, or by a
// comparison that is, such as whether each query's position is at least 0.
bool IsUniformBoolArray(const Node& node, const Rewritten& graph) {
  const auto* constant = node.As<ir::Constant>();
  if (constant == nullptr || node.dtype != DType::kBool) return false;
  const auto* array = std::get_if<Array>(&graph.constants[constant->array].origin);
  if (array == nullptr) return false;
  const absl::Span<const std::byte> bytes = array->bytes();
  return std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0;
}

// Follows the arithmetic with which exporters spell a scale. A double holds each of these results
// exactly enough to round it once more.
std::optional<Scalar> UniformValue(const Node& node, absl::Span<const Finding> findings) {
  if (const auto* literal = node.As<ir::Literal>()) return literal->value;
  const auto is_known = [&](NodeId id) { return findings[id].uniform.has_value(); };
  if (node.operands.empty() || !absl::c_all_of(node.operands, is_known)) return std::nullopt;
  const Scalar first = *findings[node.operands.front()].uniform;
  if (node.is_view() || IsMap(node, ScalarOp::kCast)) return first.As(node.dtype);
  if (!IsFloat(node.dtype)) return std::nullopt;
  const double x = first.ToDouble();
  const double y = findings[node.operands.back()].uniform->ToDouble();
  if (IsMap(node, ScalarOp::kSqrt)) return Scalar(std::sqrt(x)).As(node.dtype);
  if (IsMap(node, ScalarOp::kMul)) return Scalar(x * y).As(node.dtype);
  if (IsMap(node, ScalarOp::kDiv)) return Scalar(x / y).As(node.dtype);
  return std::nullopt;
}

void CountReadsOfConstants(absl::Span<const Node> nodes, absl::Span<Finding> findings) {
  std::vector<NodeId> origins(nodes.size());
  for (NodeId id = 0; id < std::ssize(nodes); ++id) {
    const Node& node = nodes[id];
    const bool repeats = node.is_view() || IsMap(node, ScalarOp::kCast);
    origins[id] = repeats ? origins[node.operands[0]] : id;
  }
  std::vector<double> elements_read(nodes.size());
  const auto size = [&](NodeId id) { return ir::Real(ir::NumElements(nodes[id].dims)); };
  for (NodeId id = 0; id < std::ssize(nodes); ++id) {
    if (findings[id].is_constant) continue;
    for (const NodeId operand : nodes[id].operands) {
      const NodeId origin = origins[operand];
      if (findings[operand].is_constant)
        elements_read[origin] += std::min(size(operand), size(origin));
    }
  }
  for (NodeId id = 0; id < std::ssize(nodes); ++id) {
    const double read = elements_read[origins[id]];
    if (read > 0) findings[id].times_read = read / size(origins[id]);
  }
}

}  // namespace

Ranges RangesOf(const Rewritten& graph) {
  return {[&graph](NodeId id) -> const Node& { return graph.nodes[id]; },
          [&graph](const ir::Constant& constant) -> const Array& {
            return std::get<Array>(graph.constants[constant.array].origin);
          }};
}

std::vector<Finding> Survey(const Rewritten& graph) {
  std::vector<Finding> findings(graph.nodes.size());
  Ranges ranges = RangesOf(graph);
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    const Node& node = graph.nodes[id];
    Finding& finding = findings[id];
    finding.is_constant = !node.Is<ir::Input, ir::Generator, ir::Size>() && !IsConstruct(node);
    for (const NodeId operand : node.operands) {
      ++findings[operand].uses;
      findings[operand].sole_user = id;
      finding.is_constant &= findings[operand].is_constant;
    }
    finding.uniform = UniformValue(node, findings);
    const bool is_uniform = IsUniformBoolArray(node, graph) || ranges.Decide(id).has_value();
    const uint32_t varying = is_uniform ? 0 : VaryingAxes(node, findings);
    for (size_t axis = 0; axis < node.dims.size(); ++axis) {
      if (node.dims[axis] != 1) finding.varying_axes |= varying & uint32_t{1} << axis;
    }
  }
  for (const ir::Result& result : graph.results) ++findings[result.value].uses;
  for (const NodeId cut : graph.cuts) {
    ++findings[cut].uses;
    findings[cut].is_cut = true;
  }
  for (Finding& finding : findings) {
    if (finding.uses != 1) finding.sole_user = -1;
  }
  CountReadsOfConstants(graph.nodes, absl::MakeSpan(findings));
  return findings;
}

}  // namespace fusegraph::planner
