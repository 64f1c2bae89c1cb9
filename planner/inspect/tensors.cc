#include "fusegraph/planner/inspect/tensors.h"

#include <algorithm>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "fusegraph/graph/ir/dag.h"
#include "fusegraph/graph/ir/shape.h"

namespace fusegraph::planner {
namespace {

using absl::StrCat;
using Tensor = PlanDescription::Tensor;

// Finds the user's name for what a buffer holds.
class Namer {
 public:
  explicit Namer(const Program& program)
      : program_(program), dag_(ir::DagOf(program.graph)), results_(dag_.ops.size()) {
    for (const ir::Node& node : dag_.nodes) results_[node.op] = &node;
    for (const auto& [name, value] : dag_.names) {
      if (const auto* constant = dag_.nodes[value].As<ir::Constant>()) {
        array_names_.emplace(Constant::KeyOf(dag_.constants[constant->array]), name);
      }
    }
    roots_.reserve(program.constants.size());
    for (int index = 0; index < std::ssize(program.constants); ++index) {
      roots_.push_back(RootOf(index));
    }
  }

  std::string NameOfConstant(int index) const {
    const Constant& constant = program_.constants[index];
    if (const auto* packed = std::get_if<Constant::Packed>(&constant.origin)) {
      return StrCat(NameOfConstant(packed->source), " (packed)");
    }
    // It is called after the array that it mostly comes from.
    const int root = roots_[index];
    const auto found = array_names_.find(program_.constants[root].key);
    if (found == array_names_.end()) return StrCat("constant ", index);
    return StrCat(found->second, root == index ? "" : " (derived)");
  }

  std::string NameOfValue(const BufferInfo& buffer) const {
    if (!buffer.op) return "scratch";
    const ir::DeclaredOp& op = dag_.ops[*buffer.op];
    const ir::Node* result = results_[*buffer.op];
    std::string name = op.name.empty() ? StrCat(op.type, " #", *buffer.op) : op.name;
    if (result == nullptr) return name;
    if (const auto* input = result->As<ir::Input>()) name = dag_.arguments[input->argument].name;
    if (buffer.is_copy) return StrCat(name, " (copy)");
    const bool is_result = result->symbolic == nullptr && result->dtype == buffer.dtype &&
                           ir::NumElements(result->dims) == ir::NumElements(buffer.dims);
    return is_result ? name : StrCat(name, " (intermediate)");
  }

  Dims DimsOfConstant(int index) const {
    const Constant& constant = program_.constants[index];
    if (const auto* array = std::get_if<Array>(&constant.origin)) return array->dims();
    if (const auto* derived = std::get_if<Constant::Derived>(&constant.origin)) {
      return derived->recipe.arguments().back().dims;
    }
    return DimsOfConstant(std::get<Constant::Packed>(constant.origin).source);
  }

  // Empty for a constant that is only copied to the device.
  std::string SetUpOf(int index) const {
    const Constant& constant = program_.constants[index];
    if (const auto* packed = std::get_if<Constant::Packed>(&constant.origin)) {
      const std::string before = SetUpOf(packed->source);
      return StrCat(before, before.empty() ? "" : ", then ", "packed for step ", packed->step);
    }
    const auto* derived = std::get_if<Constant::Derived>(&constant.origin);
    if (derived == nullptr) return "";
    std::vector<std::string> sources;
    sources.reserve(derived->sources.size());
    for (const int source : derived->sources) sources.push_back(NameOfConstant(source));
    return StrCat(Computes(*derived) ? "computed" : "rearranged", sources.empty() ? "" : " from ",
                  absl::StrJoin(sources, ", "));
  }

 private:
  static bool Computes(const Constant::Derived& derived) {
    return !std::ranges::all_of(ir::DagOf(derived.recipe).nodes, [&](const ir::Node& node) {
      const auto* map = node.As<ir::Map>();
      return map != nullptr ? map->op == ir::ScalarOp::kCast &&
                                  node.dtype == derived.recipe.arguments()[0].dtype
                            : node.Is<ir::Input, ir::Literal, ir::View, ir::Reshape, ir::Concat>();
    });
  }

  // Those of its sources are known.
  int RootOf(int index) const {
    const auto* derived = std::get_if<Constant::Derived>(&program_.constants[index].origin);
    if (derived == nullptr || derived->sources.empty()) return index;
    return roots_[std::ranges::max(
        derived->sources, {}, [&](int source) { return program_.constants[source].size_bytes; })];
  }

  const Program& program_;
  const ir::Dag& dag_;
  std::vector<const ir::Node*> results_;  // Each op's last node.
  std::vector<int> roots_;
  std::map<Constant::Key, std::string_view> array_names_;
};

Tensor::Kind KindOf(Access access) {
  if (access == Access::kRead) return Tensor::Kind::kInput;
  return access == Access::kWrite ? Tensor::Kind::kOutput : Tensor::Kind::kInPlace;
}

}  // namespace

void DescribeTensors(const Program& program, PlanDescription& description) {
  const Namer namer(program);
  for (const BufferInfo& buffer : program.buffers) {
    const auto id = static_cast<int>(description.tensors.size());
    Tensor& tensor = description.tensors.emplace_back();
    tensor.dtype = buffer.dtype;
    tensor.dims = buffer.dims;
    tensor.bytes = buffer.size_bytes;
    switch (buffer.kind) {
      case BufferInfo::Kind::kArgument:
        tensor.kind = KindOf(program.arguments[buffer.index].access);
        tensor.name = program.arguments[buffer.index].name;
        tensor.dims = program.arguments[buffer.index].dims;
        break;
      case BufferInfo::Kind::kConstant:
        tensor.kind = Tensor::Kind::kConstant;
        tensor.name = namer.NameOfConstant(buffer.index);
        tensor.dims = namer.DimsOfConstant(buffer.index);
        if (std::string work = namer.SetUpOf(buffer.index); !work.empty()) {
          description.set_up.push_back({id, std::move(work)});
        }
        break;
      case BufferInfo::Kind::kGenerator:
        tensor.kind = Tensor::Kind::kRandomState;
        tensor.name = "the random state";
        break;
      case BufferInfo::Kind::kScalar:
        tensor.kind = Tensor::Kind::kScalar;
        tensor.name = StrCat("scalar ", buffer.index);
        break;
      case BufferInfo::Kind::kReport:
        tensor.kind = Tensor::Kind::kOutput;
        tensor.name = "the dims that depend on data";
        tensor.dims = {buffer.size_bytes / SizeOf(buffer.dtype)};
        break;
      case BufferInfo::Kind::kCheck:
        tensor.kind = Tensor::Kind::kIndexError;
        tensor.name = StrCat("bounds check ", buffer.index);
        break;
      case BufferInfo::Kind::kWorkspace:
        tensor.kind = Tensor::Kind::kWorkspace;
        tensor.name = namer.NameOfValue(buffer);
        tensor.workspace_offset = buffer.offset;
        if (!buffer.op) tensor.dims = {buffer.size_bytes / SizeOf(buffer.dtype)};
    }
  }
}

}  // namespace fusegraph::planner
