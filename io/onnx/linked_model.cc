#include "fusegraph/io/onnx/linked_model.h"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <iterator>
#include <queue>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"
#include "fusegraph/io/onnx/input_roles.h"
#include "fusegraph/io/onnx/messages.h"
#include "fusegraph/io/onnx/operator.h"
#include "fusegraph/io/onnx/precision.h"
#include "fusegraph/io/onnx/pruning.h"
#include "fusegraph/io/onnx/support.h"

namespace fusegraph::onnx_import {
namespace {

// Attributes that became inputs. Linking makes them so, and operators know the later form alone.
struct FormerAttribute {
  std::string_view type;
  std::string_view name;
  int input_since;  // The opset.
  int position;
  enum Kind : uint8_t { kFloat, kFloats, kInt, kInts } kind;
  bool is_required;
};

using enum FormerAttribute::Kind;
constexpr FormerAttribute kFormerAttributes[] = {
    {"Clip", "min", 11, 1, kFloat, false},       {"Clip", "max", 11, 2, kFloat, false},
    {"Pad", "pads", 11, 1, kInts, true},         {"Pad", "value", 11, 2, kFloat, false},
    {"Slice", "starts", 10, 1, kInts, true},     {"Slice", "ends", 10, 2, kInts, true},
    {"Slice", "axes", 10, 3, kInts, false},      {"TopK", "k", 10, 1, kInt, true},
    {"Upsample", "scales", 9, 1, kFloats, true}, {"DFT", "axis", 20, 2, kInt, false},
};

absl::StatusOr<Array> ValueOfAttribute(const Attribute& attribute) {
  const auto& [name, content] = attribute;
  const auto list = [](DType dtype, const auto& values) {
    return Array::FromScalars(dtype, {std::ssize(values)},
                              std::vector<Scalar>(values.begin(), values.end()));
  };
  if (const auto* x = std::get_if<int64_t>(&content))
    return Array::FromScalars(DType::kI64, {}, {*x});
  if (const auto* x = std::get_if<double>(&content))
    return Array::FromScalars(DType::kF32, {}, {*x});
  if (const auto* x = std::get_if<Dims>(&content)) return list(DType::kI64, *x);
  if (const auto* x = std::get_if<std::vector<double>>(&content)) return list(DType::kF32, *x);
  return absl::UnimplementedError(
      absl::StrCat("a Constant with the attribute ", Quoted(name), " is not supported"));
}

absl::StatusOr<Array> ValueOfConstant(StoredNode& node, TensorReader& tensors) {
  if (node.attributes.size() + node.value.has_value() != 1) {
    return Invalid("a Constant takes exactly one attribute");
  }
  if (node.value) return tensors.Read(*std::move(node.value));
  return ValueOfAttribute(node.attributes.front());
}

absl::Status CheckArity(const StoredNode& stored, const Node& node, int opset) {
  const Operator& op = *node.op;
  if (opset < op.since) {
    return Invalid(op.type, " came with opset ", op.since, ", and the model has opset ", opset);
  }
  const auto& [fewest, most] = op.inputs;
  if (std::ssize(node.inputs) < fewest || std::ssize(node.inputs) > most) {
    return Invalid(op.type, " cannot take ", stored.inputs.size(), " inputs");
  }
  for (int i = 0; i < std::ssize(stored.inputs); ++i) {
    if (stored.inputs[i].empty() && (i < fewest || (most == kAny && fewest > 0))) {
      return Invalid(op.type, " needs its input ", i);
    }
  }
  if (std::ssize(stored.outputs) > op.most_outputs) {
    return Invalid(op.type, " cannot give ", stored.outputs.size(), " outputs");
  }
  return absl::OkStatus();
}

absl::StatusOr<OnnxArgument> ArgumentOf(const StoredArgument& stored) {
  if (!stored.is_tensor) return absl::UnimplementedError("only tensors are supported");
  ABSL_ASSIGN_OR_RETURN(const DType dtype, DTypeOfElementType(stored.element_type));
  return OnnxArgument{stored.name, stored.name, dtype, stored.dims};
}

std::vector<ValueId> AllReadBy(const Node& node) {
  std::vector<ValueId> all = node.captures;
  std::ranges::remove_copy(node.inputs, std::back_inserter(all), kAbsent);
  return all;
}

class Linker {
 public:
  Linker(int opset, Pruned pruned, const OnnxOperators& operators, TensorReader& tensors,
         bool is_nested)
      : pruned_(std::move(pruned)),
        operators_(operators),
        tensors_(tensors),
        is_nested_(is_nested) {
    model_.opset = opset;
  }

  absl::StatusOr<Model> Run(StoredGraph file) && {
    model_.role = file.role;
    ABSL_RETURN_IF_ERROR(SkipUnusedTensors());
    for (StoredTensor& tensor : file.initializers) {
      const std::string subject = absl::StrCat("initializer ", Quoted(tensor.name));
      ABSL_RETURN_IF_ERROR(About(subject, AddInitializer(std::move(tensor))));
    }
    for (const StoredArgument& input : file.inputs) {
      ABSL_RETURN_IF_ERROR(About(absl::StrCat("input ", Quoted(input.name)), AddInput(input)));
    }
    std::vector<const StoredNode*> sources;
    for (StoredNode& node : file.nodes) {
      const absl::Status status = IsConstant(node) ? AddConstant(node) : AddNode(node);
      if (!status.ok()) return About(LabelOf(node), status);
      if (!IsConstant(node)) sources.push_back(&node);
    }
    for (size_t i = 0; i < sources.size(); ++i) {
      ABSL_RETURN_IF_ERROR(ResolveInputs(*sources[i], model_.nodes[i]));
    }
    for (const StoredArgument& output : file.outputs) {
      ABSL_RETURN_IF_ERROR(About(absl::StrCat("output ", Quoted(output.name)), AddOutput(output)));
    }
    if (model_.outputs.empty() && !is_nested_) return Invalid("the model has no outputs");
    ABSL_RETURN_IF_ERROR(SortNodes());
    CountUses();
    MarkInputsThatDecideShapes(model_);
    model_.caches = FindCaches(model_);
    return std::move(model_);
  }

 private:
  ValueId Add(std::string name, std::optional<Array> constant) {
    const bool is_huge = constant && HasHugeElement(*constant);
    model_.values.push_back({std::move(name), std::move(constant), std::nullopt, is_huge});
    return static_cast<ValueId>(model_.values.size() - 1);
  }

  absl::StatusOr<ValueId> Define(const std::string& name, std::optional<Array> constant = {}) {
    if (name.empty()) return Invalid("it has no name");
    if (!model_.ids.emplace(name, model_.values.size()).second) {
      return Invalid(Quoted(name), " is defined twice");
    }
    return Add(name, std::move(constant));
  }

  absl::Status SkipUnusedTensors() {
    for (const StoredTensor& tensor : std::exchange(pruned_.initializers, {})) {
      unused_initializers_.insert(tensor.name);
      ABSL_RETURN_IF_ERROR(
          About(absl::StrCat("initializer ", Quoted(tensor.name)), tensors_.Skip(tensor)));
    }
    for (const StoredTensor& tensor : std::exchange(pruned_.node_values, {})) {
      ABSL_RETURN_IF_ERROR(tensors_.Skip(tensor));
    }
    return absl::OkStatus();
  }

  absl::Status AddInitializer(StoredTensor tensor) {
    const std::string name = tensor.name;
    ABSL_ASSIGN_OR_RETURN(Array array, tensors_.Read(std::move(tensor)));
    return Define(name, std::move(array)).status();
  }

  absl::Status AddInput(const StoredArgument& stored) {
    if (is_nested_) {
      // Old files list a graph's initializers among its inputs.
      if (model_.ids.contains(stored.name) || unused_initializers_.contains(stored.name))
        return absl::OkStatus();
      ABSL_ASSIGN_OR_RETURN(model_.parameters.emplace_back(), Define(stored.name));
      return absl::OkStatus();
    }
    const bool is_unused = !pruned_.live.contains(stored.name);
    if (is_unused && !ArgumentOf(stored).ok()) return absl::OkStatus();
    ABSL_ASSIGN_OR_RETURN(OnnxArgument input, ArgumentOf(stored));
    input.is_unused = is_unused;
    if (!argument_names_.insert(input.name).second) return Invalid("it is listed twice");
    const auto known = model_.ids.find(input.name);
    if (known == model_.ids.end()) {
      const bool is_optional = unused_initializers_.contains(input.name);
      (is_optional ? model_.optional_inputs : model_.inputs).push_back(std::move(input));
      return Define(stored.name).status();
    }
    const DType stored_dtype = model_.values[known->second].constant->dtype();
    if (stored_dtype != input.dtype) {
      return Invalid("it is declared as ", input.dtype, ", but its initializer is ", stored_dtype);
    }
    model_.optional_inputs.push_back(std::move(input));
    return absl::OkStatus();
  }

  absl::Status AddConstant(StoredNode& node) {
    if (!node.inputs.empty() || node.outputs.size() != 1) {
      return Invalid("a Constant has no input and one output");
    }
    ABSL_ASSIGN_OR_RETURN(Array array, ValueOfConstant(node, tensors_));
    return Define(node.outputs.front(), std::move(array)).status();
  }

  // All but the node's inputs, which a later node may define.
  absl::Status AddNode(StoredNode& stored) {
    Node node{.label = LabelOf(stored),
              .type = stored.qualified_type(),
              .attributes = std::move(stored.attributes),
              .standard_call = std::move(stored.standard_call)};
    if (const auto custom = operators_.find(node.type); custom != operators_.end())
      node.custom = custom->second;
    node.op = node.custom          ? &kCustomOperator
              : node.standard_call ? &kStandardFunction
                                   : FindOperator(node.type);
    for (StoredGraph& graph : stored.graphs) {
      const std::string role = graph.role;
      absl::StatusOr<Model> linked = Linker(model_.opset, std::move(pruned_.within[next_within_++]),
                                            operators_, tensors_, /*is_nested=*/true)
                                         .Run(std::move(graph));
      ABSL_RETURN_IF_ERROR(About(Printable(role), linked.status()));
      node.graphs.push_back(*std::move(linked));
    }
    for (auto* names : {&stored.inputs, &stored.outputs}) {
      // Those go by their count of outputs.
      if (names == &stored.outputs && node.op->most_outputs == kAny) break;
      while (!names->empty() && names->back().empty()) names->pop_back();
    }
    node.inputs.assign(stored.inputs.size(), kAbsent);
    ABSL_RETURN_IF_ERROR(MoveFormerAttributes(stored, node));
    ABSL_RETURN_IF_ERROR(CheckArity(stored, node, model_.opset));
    if (stored.value && !node.standard_call) {
      if (stored.type != "ConstantOfShape") return Invalid("it takes no attribute 'value'");
      ABSL_ASSIGN_OR_RETURN(Array array, tensors_.Read(*std::move(stored.value)));
      node.inputs.push_back(Add("", std::move(array)));
    }
    for (const std::string& name : stored.outputs) {
      ABSL_ASSIGN_OR_RETURN(node.outputs.emplace_back(), name.empty() ? kAbsent : Define(name));
    }
    model_.nodes.push_back(std::move(node));
    return absl::OkStatus();
  }

  absl::Status MoveFormerAttributes(const StoredNode& stored, Node& node) {
    for (const FormerAttribute& former : kFormerAttributes) {
      if (former.type != node.op->type || model_.opset >= former.input_since) continue;
      if (std::ssize(stored.inputs) > former.position) {
        return Invalid(stored.type, " takes ", former.position == 1 ? "one input" : "fewer inputs",
                       " before opset ", former.input_since);
      }
      const auto attribute = std::ranges::find(node.attributes, former.name, &Attribute::name);
      if (attribute == node.attributes.end()) {
        if (former.is_required) return Invalid("the attribute '", former.name, "' is missing");
        continue;
      }
      const std::pair<Attribute::Content, std::string_view> kinds[] = {
          {0.0, "a float"},
          {std::vector<double>(), "a list of floats"},
          {int64_t{0}, "an integer"},
          {Dims(), "a list of integers"}};
      if (attribute->content.index() != kinds[former.kind].first.index()) {
        return Invalid("the attribute '", former.name, "' must be ", kinds[former.kind].second);
      }
      ABSL_ASSIGN_OR_RETURN(Array array, ValueOfAttribute(*attribute));
      node.attributes.erase(attribute);
      node.inputs.resize(former.position, kAbsent);
      node.inputs.push_back(Add("", std::move(array)));
    }
    return absl::OkStatus();
  }

  // A graph within another takes what it lacks from there.
  absl::StatusOr<ValueId> Resolve(const std::string& name, std::string_view reader) {
    if (const auto known = model_.ids.find(name); known != model_.ids.end()) return known->second;
    if (!is_nested_) return Invalid(reader, " reads ", Quoted(name), ", which nothing defines");
    ABSL_ASSIGN_OR_RETURN(const ValueId id, Define(name));
    model_.values[id].is_captured = true;
    return id;
  }

  absl::Status ResolveInputs(const StoredNode& stored, Node& node) {
    for (size_t i = 0; i < stored.inputs.size(); ++i) {
      if (stored.inputs[i].empty()) continue;
      ABSL_ASSIGN_OR_RETURN(node.inputs[i], Resolve(stored.inputs[i], node.label));
    }
    for (const std::string& name : stored.captures) {
      ABSL_ASSIGN_OR_RETURN(node.captures.emplace_back(), Resolve(name, node.label));
    }
    return absl::OkStatus();
  }

  absl::Status AddOutput(StoredArgument stored) {
    if (is_nested_) {
      ABSL_ASSIGN_OR_RETURN(const ValueId id, Resolve(stored.name, "it"));
      ++model_.values[model_.results.emplace_back(id)].uses;
      return absl::OkStatus();
    }
    const auto known = model_.ids.find(stored.name);
    if (known == model_.ids.end()) return Invalid("nothing defines it");
    Value& value = model_.values[known->second];
    if (value.uses > 0) return absl::OkStatus();  // It is listed twice.
    value.uses = 1;

    // People expose an inner value by listing its bare name.
    constexpr int kFloatType = 1;
    const bool has_dtype = stored.element_type != 0;
    if (!has_dtype) stored.element_type = kFloatType;
    ABSL_ASSIGN_OR_RETURN(OnnxArgument output, ArgumentOf(stored));
    if (has_dtype) value.output_dtype = output.dtype;
    if (argument_names_.contains(output.name)) {
      do {
        output.graph_name += ":out";
      } while (model_.ids.contains(output.graph_name) ||
               !argument_names_.insert(output.graph_name).second);
    }
    model_.outputs.push_back(std::move(output));
    return absl::OkStatus();
  }

  // Kahn's algorithm, which here keeps the order of a file that is sorted as it should be.
  absl::Status SortNodes() {
    std::vector<Node>& nodes = model_.nodes;
    std::vector<int> producers(model_.values.size(), -1);
    for (int i = 0; i < std::ssize(nodes); ++i) {
      for (const ValueId output : nodes[i].outputs) {
        if (output != kAbsent) producers[output] = i;
      }
    }
    std::vector<std::vector<int>> users(nodes.size());
    std::vector<int> waits(nodes.size());
    std::priority_queue<int, std::vector<int>, std::greater<>> ready;
    for (int i = 0; i < std::ssize(nodes); ++i) {
      for (const ValueId input : AllReadBy(nodes[i])) {
        if (producers[input] < 0) continue;
        users[producers[input]].push_back(i);
        ++waits[i];
      }
      if (waits[i] == 0) ready.push(i);
    }
    std::vector<Node> sorted;
    while (!ready.empty()) {
      const int next = ready.top();
      ready.pop();
      sorted.push_back(std::move(nodes[next]));
      for (const int user : users[next]) {
        if (--waits[user] == 0) ready.push(user);
      }
    }
    for (size_t i = 0; i < nodes.size(); ++i) {
      if (waits[i] > 0) return Invalid("the graph has a cycle, at or before ", nodes[i].label);
    }
    nodes = std::move(sorted);
    return absl::OkStatus();
  }

  void CountUses() {
    for (auto node = model_.nodes.rbegin(); node != model_.nodes.rend(); ++node) {
      for (ValueId& output : node->outputs) {
        if (output != kAbsent && model_.values[output].uses == 0) output = kAbsent;
      }
      for (const ValueId input : AllReadBy(*node)) ++model_.values[input].uses;
    }
  }

  Pruned pruned_;
  size_t next_within_ = 0;
  const OnnxOperators& operators_;
  TensorReader& tensors_;
  const bool is_nested_;
  Model model_;
  absl::flat_hash_set<std::string> unused_initializers_;
  absl::flat_hash_set<std::string> argument_names_;  // The inputs', and those made up for outputs.
};

}  // namespace

absl::StatusOr<Model> Link(File file, const OnnxOperators& operators, TensorReader& tensors) {
  Pruned pruned = Prune(file);
  // First, since a model with other operators often has other faults that they explain.
  ABSL_RETURN_IF_ERROR(CheckSupport(file, pruned, operators));
  Linker linker(static_cast<int>(*file.opset), std::move(pruned), operators, tensors,
                /*is_nested=*/false);
  return std::move(linker).Run(std::move(file));
}

absl::StatusOr<Model> LinkExpansion(File file) {
  Pruned pruned = Prune(file);
  const OnnxOperators none;
  ABSL_RETURN_IF_ERROR(CheckSupport(file, pruned, none));
  TensorReader tensors(std::nullopt);
  Linker linker(static_cast<int>(*file.opset), std::move(pruned), none, tensors,
                /*is_nested=*/true);
  return std::move(linker).Run(std::move(file));
}

}  // namespace fusegraph::onnx_import
