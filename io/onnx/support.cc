#include "fusegraph/io/onnx/support.h"

#include <map>
#include <set>
#include <vector>

#include "absl/strings/str_join.h"
#include "fusegraph/io/onnx/linked_model.h"
#include "fusegraph/io/onnx/messages.h"
#include "fusegraph/io/onnx/operator.h"

namespace fusegraph::onnx_import {
namespace {

// What is missing, with where it is first needed.
class Lacks {
 public:
  explicit Lacks(const OnnxOperators& operators) : custom_(operators) {}

  void Visit(const StoredGraph& graph) {
    for (const StoredTensor& tensor : graph.initializers)
      NoteTensor(tensor, tensor.name, "initializer " + Quoted(tensor.name));
    for (const StoredNode& node : graph.nodes) {
      const std::string type = node.qualified_type();
      if (!IsConstant(node) && !node.standard_call && !custom_.contains(type) &&
          FindOperator(type) == nullptr) {
        Note(operators_[type], LabelOf(node));
      }
      if (node.value) NoteTensor(*node.value, node.outputs.front(), LabelOf(node));
      if (node.type != "DequantizeLinear") {
        for (const std::string& input : node.inputs) NoteRead(input, LabelOf(node));
      }
      for (const auto& [name, content] : node.attributes) {
        if (type == "Cast" && name == "to" && std::holds_alternative<int64_t>(content))
          NoteType(std::get<int64_t>(content), LabelOf(node));
      }
      for (const StoredGraph& inner : node.graphs) Visit(inner);
    }
    for (const StoredArgument& output : graph.outputs)
      NoteRead(output.name, "output " + Quoted(output.name));
  }

  void Visit(const StoredArgument& argument, std::string_view kind) {
    const std::string place = absl::StrCat(kind, " ", Quoted(argument.name));
    argument.is_tensor ? NoteType(argument.element_type, place)
                       : Note(types_["only tensors are supported"], place);
  }

  void AppendTo(std::vector<std::string>& faults) const {
    const auto describe = [](std::string* out, const auto& entry) {
      absl::StrAppend(out, Printable(entry.first), " (", entry.second.Text(), ")");
    };
    if (!operators_.empty())
      faults.push_back("unsupported operators: " + absl::StrJoin(operators_, ", ", describe));
    for (const auto& [why, uses] : types_) faults.push_back(absl::StrCat(uses.Text(), ": ", why));
  }

 private:
  struct Uses {
    std::string Text() const {
      return count > 1 ? absl::StrCat(first, " and ", count - 1, " more") : first;
    }

    std::string first;
    int count = 0;
  };

  static void Note(Uses& uses, const std::string& place) {
    if (uses.count++ == 0) uses.first = place;
  }

  void NoteType(int64_t element_type, const std::string& place) {
    const absl::Status status = DTypeOfElementType(element_type).status();
    if (absl::IsUnimplemented(status)) Note(types_[std::string(status.message())], place);
  }

  void NoteTensor(const StoredTensor& tensor, const std::string& name, const std::string& place) {
    if (DTypeOfNibbles(tensor.element_type)) {
      nibbles_.insert(name);
    } else {
      NoteType(tensor.element_type, place);
    }
  }

  // They are held in bytes, whose arithmetic and range are not theirs.
  void NoteRead(const std::string& name, const std::string& place) {
    if (nibbles_.contains(name)) Note(types_["only DequantizeLinear takes 4-bit tensors"], place);
  }

  const OnnxOperators& custom_;
  std::set<std::string> nibbles_;
  std::map<std::string, Uses> operators_;
  std::map<std::string, Uses> types_;
};

}  // namespace

std::string LabelOf(const StoredNode& node) {
  if (!node.name.empty()) return absl::StrCat("node ", Quoted(node.name));
  return absl::StrCat("the node that gives ", Quoted(node.outputs.front()));
}

absl::Status CheckSupport(const File& file, const Pruned& pruned, const OnnxOperators& operators) {
  std::vector<std::string> faults;
  if (file.opset && (*file.opset < kOldestOpset || *file.opset > kNewestOpset)) {
    faults.push_back(absl::StrCat("opset ", *file.opset, " is not supported, only ", kOldestOpset,
                                  " to ", kNewestOpset, "; convert the model or export it again"));
  }
  Lacks lacks(operators);
  for (const StoredArgument& input : file.inputs) {
    if (pruned.live.contains(input.name)) lacks.Visit(input, "input");
  }
  lacks.Visit(file);
  for (const StoredArgument& output : file.outputs) lacks.Visit(output, "output");
  lacks.AppendTo(faults);
  if (!faults.empty()) return absl::UnimplementedError(absl::StrJoin(faults, "; "));
  if (!file.opset) return Invalid("the model names no opset of ONNX's own domain");
  return absl::OkStatus();
}

}  // namespace fusegraph::onnx_import
