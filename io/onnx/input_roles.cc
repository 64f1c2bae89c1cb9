#include "fusegraph/io/onnx/input_roles.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <string>

#include "fusegraph/io/onnx/demands.h"
#include "fusegraph/io/onnx/operator.h"

namespace fusegraph::onnx_import {
namespace {

// Whether the import could work out each value, if all inputs were fixed. `outer` is about the
// graph around, if any.
std::vector<bool> FindComputable(const Model& model,
                                 const std::function<bool(const std::string&)>& outer = nullptr) {
  std::vector<bool> computable;
  computable.reserve(model.values.size());
  for (const Value& value : model.values)
    computable.push_back(!value.is_captured || !outer || outer(value.name));
  for (const Node& node : model.nodes) {
    const Role role = node.op->role;
    bool can = role != Role::kContraction && role != Role::kAttention && !node.op->needs_launch;
    for (int i = 0; i < std::ssize(node.inputs); ++i)
      can &= !Reads(node, i) || computable[node.inputs[i]];
    for (const Model& graph : node.graphs) {
      if (!can) break;
      const std::vector<bool> inner = FindComputable(
          graph, [&](const std::string& name) { return computable[model.ids.at(name)]; });
      can = std::ranges::all_of(graph.results, [&](ValueId id) { return inner[id]; });
    }
    for (const ValueId id : node.outputs) {
      if (id != kAbsent) computable[id] = can;
    }
  }
  return computable;
}

// The values that reach one of `seeds`, or an input which `counts`, by way of computable ones.
std::vector<bool> FindSources(const Model& model, const std::vector<bool>& computable,
                              bool (*counts)(const Node&, int input),
                              absl::Span<const ValueId> seeds = {}) {
  std::vector<bool> reaches(model.values.size());
  for (const ValueId id : seeds) reaches[id] = true;
  for (auto node = model.nodes.rbegin(); node != model.nodes.rend(); ++node) {
    const bool passes = std::ranges::any_of(
        node->outputs, [&](ValueId id) { return id != kAbsent && reaches[id]; });
    for (int i = 0; i < std::ssize(node->inputs); ++i) {
      if (Reads(*node, i) && computable[node->inputs[i]] && (passes || counts(*node, i)))
        reaches[node->inputs[i]] = true;
    }
    if (!passes) continue;
    for (const Model& graph : node->graphs) {
      const std::vector<bool> inner =
          FindSources(graph, std::vector(graph.values.size(), true), counts, graph.results);
      for (size_t id = 0; id < inner.size(); ++id) {
        if (!inner[id] || !graph.values[id].is_captured) continue;
        const ValueId outside = model.ids.at(graph.values[id].name);
        reaches[outside] = reaches[outside] || computable[outside];
      }
    }
  }
  return reaches;
}

std::optional<int64_t> AxisOf(const Node& node) {
  const auto found = std::ranges::find(node.attributes, "axis", &Attribute::name);
  const auto* axis =
      found != node.attributes.end() ? std::get_if<int64_t>(&found->content) : nullptr;
  return axis != nullptr ? std::optional(*axis) : std::nullopt;
}

}  // namespace

void MarkInputsThatDecideShapes(Model& model) {
  const std::vector<bool> computable = FindComputable(model);
  const std::vector<bool> decides = FindSources(model, computable, [](const Node& node, int i) {
    // Resize had its scales there in opset 10.
    return node.op->static_inputs.contains(i) ||
           (IsOneOf(node, {"Resize"}) && i == 1 && node.inputs.size() == 2);
  });
  const std::vector<bool> chooses =
      FindSources(model, computable, [](const Node& node, int) { return IsOneOf(node, {"If"}); });
  for (auto* inputs : {&model.inputs, &model.optional_inputs}) {
    for (OnnxArgument& input : *inputs) {
      const ValueId id = model.ids.at(input.name);
      input.decides_shape = decides[id] || (chooses[id] && input.dtype == DType::kBool);
    }
  }
}

std::vector<Cache> FindCaches(const Model& model) {
  std::vector<ValueId> originals(model.values.size());  // Before any mere copying.
  std::iota(originals.begin(), originals.end(), 0);
  for (const Node& node : model.nodes) {
    if (IsOneOf(node, {"Concat", "Identity"}) && node.inputs.size() == 1)
      originals[node.outputs[0]] = originals[node.inputs[0]];
  }
  absl::flat_hash_map<ValueId, ValueId> outputs;
  for (const OnnxArgument& output : model.outputs)
    outputs[originals[model.ids.at(output.name)]] = model.ids.at(output.name);
  absl::flat_hash_map<ValueId, int> ranks;
  for (const OnnxArgument& input : model.inputs) {
    if (input.dims) ranks[model.ids.at(input.name)] = static_cast<int>(input.dims->size());
  }

  std::vector<Cache> caches;
  for (const Node& node : model.nodes) {
    const bool is_concat = IsOneOf(node, {"Concat"});
    if (is_concat && node.inputs.size() != 2) continue;
    for (const auto [past, present] : node.op->pasts) {
      if (past < 0 || past >= std::ssize(node.inputs) || present >= std::ssize(node.outputs) ||
          node.inputs[past] == kAbsent)
        continue;
      const auto input = ranks.find(originals[node.inputs[past]]);
      const auto output = outputs.find(node.outputs[present]);
      if (input == ranks.end() || output == outputs.end()) continue;
      const int rank = input->second;
      const int64_t axis = is_concat ? AxisOf(node).value_or(rank) : -2;
      if (axis < -rank || axis >= rank) continue;
      const bool grows = !IsOneOf(node, {"TensorScatter"});
      caches.push_back({input->first, node.inputs[past], output->second,
                        grows ? std::optional<int>((axis + rank) % rank) : std::nullopt});
      ranks.erase(input);
    }
  }
  return caches;
}

}  // namespace fusegraph::onnx_import
