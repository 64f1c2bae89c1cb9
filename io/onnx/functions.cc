#include "fusegraph/io/onnx/functions.h"

#include <algorithm>
#include <exception>
#include <limits>
#include <map>
#include <new>
#include <tuple>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "fusegraph/graph/ir/shape.h"
#include "onnx/defs/schema.h"

namespace fusegraph::onnx_import {
namespace {

using onnx::AttributeProto;
using onnx::FunctionProto;
using onnx::NodeProto;

// Of calls and graphs together. Protobuf's own limit on messages is the same.
constexpr int kDeepest = 100;

// Rewrites a function's nodes for one call. ONNX's own inliner neither bounds its work nor refuses
// recursion.
class Binding {
 public:
  Binding(const FunctionProto& function, const NodeProto& call, std::string prefix)
      : prefix_(std::move(prefix)) {
    for (int i = 0; i < function.input_size(); ++i)
      names_[function.input(i)] = i < call.input_size() ? call.input(i) : "";
    for (int i = 0; i < std::min(function.output_size(), call.output_size()); ++i) {
      if (call.output(i).empty() || names_.emplace(function.output(i), call.output(i)).second)
        continue;
      NodeProto& copy = copies_.emplace_back();
      copy.set_op_type("Identity");
      copy.add_input(names_[function.output(i)]);
      copy.add_output(call.output(i));
    }
    for (const auto* attributes : {&function.attribute_proto(), &call.attribute()}) {
      for (const AttributeProto& attribute : *attributes)
        attributes_[attribute.name()] = &attribute;
    }
  }

  // For the outputs that are inputs, or come twice.
  const std::vector<NodeProto>& copies() const { return copies_; }

  void Apply(NodeProto& node) const {
    if (!node.name().empty()) node.set_name(prefix_ + node.name());
    for (std::string& name : *node.mutable_input()) Rename(name);
    for (std::string& name : *node.mutable_output()) Rename(name);
    for (AttributeProto& attribute : std::exchange(*node.mutable_attribute(), {})) {
      if (attribute.ref_attr_name().empty()) {
        if (attribute.has_g()) Apply(*attribute.mutable_g());
        *node.add_attribute() = std::move(attribute);
      } else if (const auto given = attributes_.find(attribute.ref_attr_name());
                 given != attributes_.end()) {
        (*node.add_attribute() = *given->second).set_name(attribute.name());
      }
    }
  }

 private:
  void Rename(std::string& name) const {
    if (name.empty()) return;
    const auto found = names_.find(name);
    name = found != names_.end() ? found->second : prefix_ + name;
  }

  void Apply(onnx::GraphProto& graph) const {
    for (auto& value : *graph.mutable_input()) Rename(*value.mutable_name());
    for (auto& value : *graph.mutable_output()) Rename(*value.mutable_name());
    for (auto& tensor : *graph.mutable_initializer()) Rename(*tensor.mutable_name());
    for (NodeProto& node : *graph.mutable_node()) Apply(node);
  }

  std::string prefix_;
  std::map<std::string, std::string> names_;
  std::map<std::string, const AttributeProto*> attributes_;
  std::vector<NodeProto> copies_;
};

class Inliner {
 public:
  Inliner(const onnx::ModelProto& model, IsKnown is_known) {
    for (const FunctionProto& function : model.functions()) {
      const std::string domain = DomainOf(function.domain());
      if (is_known(absl::StrCat(domain, domain.empty() ? "" : ".", function.name()))) continue;
      functions_[{domain, function.name(), function.overload()}] = &function;
    }
  }

  absl::Status Inline(onnx::GraphProto& graph, int depth) {
    for (NodeProto& node : std::exchange(*graph.mutable_node(), {}))
      ABSL_RETURN_IF_ERROR(Add(std::move(node), graph, depth));
    return absl::OkStatus();
  }

 private:
  absl::Status Add(NodeProto node, onnx::GraphProto& graph, int depth) {
    if (depth > kDeepest)
      return absl::InvalidArgumentError("its functions call themselves, or nest over 100 deep");
    const auto found = functions_.find({DomainOf(node.domain()), node.op_type(), node.overload()});
    if (found == functions_.end()) {
      for (AttributeProto& attribute : *node.mutable_attribute()) {
        if (attribute.has_g()) {
          ABSL_RETURN_IF_ERROR(Inline(*attribute.mutable_g(), depth + 1));
        }
      }
      *graph.add_node() = std::move(node);
      return absl::OkStatus();
    }
    const Binding binding(*found->second, node, absl::StrCat(node.op_type(), "#", calls_++, "/"));
    for (NodeProto part : found->second->node()) {
      binding.Apply(part);
      bytes_ += part.ByteSizeLong();
      if (++nodes_ > ir::kMaxOps || bytes_ > std::numeric_limits<int32_t>::max()) {
        return absl::InvalidArgumentError(
            "with its functions inlined, the model is above the limit of a million nodes or 2 GiB");
      }
      ABSL_RETURN_IF_ERROR(Add(std::move(part), graph, depth + 1));
    }
    for (const NodeProto& copy : binding.copies()) *graph.add_node() = copy;
    return absl::OkStatus();
  }

  std::map<std::tuple<std::string, std::string, std::string>, const FunctionProto*> functions_;
  int calls_ = 0;
  int nodes_ = 0;
  size_t bytes_ = 0;
};

const onnx::OpSchema* SchemaOf(const NodeProto& node, int64_t opset) {
  const std::string domain = DomainOf(node.domain());
  if (!domain.empty() && domain != "ai.onnx.preview") return nullptr;
  return onnx::OpSchemaRegistry::Schema(node.op_type(), static_cast<int>(opset), domain);
}

}  // namespace

absl::Status InlineFunctions(onnx::ModelProto& model, IsKnown is_known) {
  if (model.functions().empty()) return absl::OkStatus();
  // A model may leave the opsets that only its functions use to them. Its own come last, and win.
  const auto own = model.opset_import();
  for (const FunctionProto& function : model.functions())
    model.mutable_opset_import()->MergeFrom(function.opset_import());
  model.mutable_opset_import()->MergeFrom(own);
  return Inliner(model, is_known).Inline(*model.mutable_graph(), 0);
}

bool IsStandardFunction(const NodeProto& node, int64_t opset) {
  const onnx::OpSchema* schema = SchemaOf(node, opset);
  return schema != nullptr && (schema->HasFunction() || schema->HasContextDependentFunction());
}

bool MeansTheSame(const onnx::GraphProto& graph, int64_t from, int64_t to) {
  return std::ranges::all_of(graph.node(), [&](const NodeProto& node) {
    const auto is_the_same = [&](const AttributeProto& inner) {
      return MeansTheSame(inner.g(), from, to);
    };
    return SchemaOf(node, from) == SchemaOf(node, to) &&
           std::ranges::all_of(node.attribute(), is_the_same);
  });
}

absl::StatusOr<onnx::ModelProto> ModelOfStandardCall(
    const NodeProto& node, int opset, const std::vector<onnx::TypeProto>& inputs) try {
  const onnx::OpSchema& schema = *SchemaOf(node, opset);
  onnx::ModelProto model;
  NodeProto& call = *model.mutable_graph()->add_node() = node;
  schema.Verify(call);
  for (const auto& [name, attribute] : schema.attributes()) {
    const auto is_given = [&](const AttributeProto& given) { return given.name() == name; };
    if (attribute.default_value.has_name() && std::ranges::none_of(node.attribute(), is_given))
      *call.add_attribute() = attribute.default_value;
  }
  for (const std::string& name : node.output()) {
    if (!name.empty()) model.mutable_graph()->add_output()->set_name(name);
  }

  // Any version of the body will do, since it is imported at its own opset.
  FunctionProto& function = *model.add_functions();
  if (schema.HasContextDependentFunction()) {
    const int version = schema.context_dependent_function_opset_versions().back();
    if (!schema.BuildContextDependentFunction(onnx::FunctionBodyBuildContextImpl(call, inputs),
                                              function, version)) {
      return absl::InvalidArgumentError(
          "the standard's function does not take these inputs and attributes");
    }
  } else {
    function = *schema.GetFunction(schema.function_opset_versions().back());
  }
  function.set_domain(node.domain());
  function.set_name(node.op_type());
  function.set_overload(node.overload());
  // The bodies of other domains' functions leave their opset unsaid.
  model.add_opset_import()->set_version(
      onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map().at("").second);
  model.mutable_opset_import()->MergeFrom(function.opset_import());
  return model;
} catch (const std::bad_alloc&) {
  throw;
} catch (const std::exception& error) {
  return absl::InvalidArgumentError(error.what());
}

}  // namespace fusegraph::onnx_import
