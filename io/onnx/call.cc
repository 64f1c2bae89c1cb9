#include "fusegraph/io/onnx/call.h"

#include <algorithm>
#include <set>
#include <utility>

#include "fusegraph/graph/ir/draft.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/io/onnx/messages.h"
#include "fusegraph/io/onnx/operator.h"
#include "fusegraph/ops/internal/arguments.h"
#include "fusegraph/ops/views.h"

namespace fusegraph::onnx_import {

Call::Call(const Context& context, ir::OpScope& op, const Node& node,
           std::vector<std::optional<Tensor>> inputs, const MathOptions& math)
    : context_(context),
      op_(op),
      node_(node),
      inputs_(std::move(inputs)),
      math_(math),
      attributes_read_(node.attributes.size()),
      outputs_(node.outputs.size()) {}

std::optional<Tensor> Call::OptionalInput(int i) const {
  return i < std::ssize(inputs_) ? inputs_[i] : std::nullopt;
}

std::vector<Tensor> Call::AllInputs() const {
  std::vector<Tensor> tensors;
  tensors.reserve(inputs_.size());
  for (const std::optional<Tensor>& input : inputs_) tensors.push_back(*input);
  return tensors;
}

std::optional<Tensor> Call::ScalarInput(int i) const {
  const std::optional<Tensor> input = OptionalInput(i);
  if (!input) return std::nullopt;
  if (!op_.RequireEqual(input->shape().num_elements(), 1, "input ", i, " must have one element")) {
    return op_.Invalid();
  }
  return Reshape(*input, {});
}

std::optional<Scalar> Call::LiteralInput(int i) const {
  if (!ok() || !OptionalInput(i)) return std::nullopt;
  const ir::Node* node = &op_.NodeOf((*this)[i]);
  if (node->Is<ir::Reshape>()) node = &op_.draft().dag->nodes[node->operands[0]];  // Its name.
  const auto* literal = node->As<ir::Literal>();
  return literal != nullptr ? std::optional(literal->value) : std::nullopt;
}

std::optional<Array> Call::Static(int i) const {
  if (!OptionalInput(i)) return std::nullopt;
  if (!ok()) return Array();
  absl::StatusOr<Array> array =
      context_.evaluator.Evaluate(op_.draft().dag.Edit(), ir::OpScope::IdOf((*this)[i]));
  if (!array.ok()) Fail("input ", i, " must be known at import, but ", array.status().message());
  return std::move(array).value_or(Array());
}

std::optional<Dims> Call::StaticInts(int i) const {
  // Pads and Split's sizes are the longest lists. A small model can compute one of millions.
  const std::optional<Tensor> input = OptionalInput(i);
  if (input && input->num_elements() > std::max(2 * ir::kMaxRank, num_outputs())) {
    Fail("input ", i, " has too many elements");
  }
  const std::optional<Array> array = Static(i);
  if (!array) return std::nullopt;
  if (!IsInteger(array->dtype()) || array->dims().size() > 1) {
    Fail("input ", i, " must be a list of integers");
  }
  Dims ints(ok() ? array->num_elements() : 0);
  for (int64_t k = 0; k < std::ssize(ints); ++k) ints[k] = (*array)[k].ToInt64();
  return ints;
}

const SizeEvaluator::Elements* Call::ElementsOf(int i) const {
  if (!ok() || !OptionalInput(i)) return nullptr;
  return context_.sizes.Evaluate(op_.draft().dag.Edit(), ir::OpScope::IdOf((*this)[i]));
}

bool Call::HasNamedDims(int i) const { return ElementsOf(i) != nullptr; }

Dim Call::AsDim(int i, const SizeEvaluator::Element& element) const {
  const auto* scalar = std::get_if<Scalar>(&element);
  const Fraction size =
      scalar != nullptr ? Fraction{scalar->ToInt64()} : std::get<Fraction>(element);
  if (size.bottom != 1 ||
      (scalar != nullptr && Scalar(scalar->ToInt64()).ToDouble() != scalar->ToDouble())) {
    Fail("input ", i, " must be a whole number");
  }
  op_.RequireAtMost(size.peak, 1 << 24, "input ", i,
                    " is computed in floats, which would round it");
  return size.top;
}

std::optional<Shape> Call::Sizes(int i) const {
  const SizeEvaluator::Elements* elements = ElementsOf(i);
  if (elements == nullptr) return StaticInts(i);
  if (!IsInteger((*this)[i].dtype()) || (*this)[i].rank() > 1)
    Fail("input ", i, " must be a list of integers");
  Shape sizes;
  for (const SizeEvaluator::Element& element : *elements) sizes.push_back(AsDim(i, element));
  return sizes;
}

Dim Call::WholeNumber(int i) const {
  const Scalar known = HasNamedDims(i) && ScalarInput(i)->valid() ? Scalar() : *StaticScalar(i);
  const SizeEvaluator::Elements* elements = ElementsOf(i);
  return AsDim(i, elements != nullptr ? elements->front() : known);
}

std::optional<Scalar> Call::StaticScalar(int i) const {
  if (!ScalarInput(i)) return std::nullopt;
  const Array array = *Static(i);
  return ok() ? array[0] : Scalar();
}

const Attribute* Call::Find(std::string_view name) {
  const auto found = std::ranges::find(node_.attributes, name, &Attribute::name);
  if (found == node_.attributes.end()) return nullptr;
  attributes_read_[found - node_.attributes.begin()] = true;
  return &*found;
}

template <typename T>
std::optional<T> Call::Get(std::string_view name, std::string_view kind) {
  const Attribute* attribute = Find(name);
  if (attribute == nullptr) return std::nullopt;
  if (const T* content = std::get_if<T>(&attribute->content)) return *content;
  Fail("the attribute '", name, "' must be ", kind);
  return std::nullopt;
}

std::optional<int64_t> Call::Int(std::string_view name) { return Get<int64_t>(name, "an integer"); }
std::optional<double> Call::Float(std::string_view name) { return Get<double>(name, "a float"); }

std::optional<std::string> Call::String(std::string_view name) {
  return Get<std::string>(name, "a string");
}

std::optional<Dims> Call::Ints(std::string_view name) {
  return Get<Dims>(name, "a list of integers");
}

int64_t Call::RequiredInt(std::string_view name) {
  const std::optional<int64_t> value = Int(name);
  if (!value) Fail("the attribute '", name, "' is missing");
  return value.value_or(0);
}

std::optional<Dims> Call::IntsOrStaticInts(std::string_view name, int i) {
  return OptionalInput(i) ? StaticInts(i) : Ints(name);
}

int Call::Axis(int64_t axis, int rank) const {
  if (axis >= -rank && axis < rank) return static_cast<int>(axis < 0 ? axis + rank : axis);
  Fail("axis ", axis, " is out of range for rank ", rank);
  return 0;
}

std::vector<int> Call::AxisList(const Dims& axes, int rank) const {
  std::vector<int> list;
  for (const int64_t axis : axes) list.push_back(Axis(axis, rank));
  return ok() ? compose::ResolveAxisList(op_, list, rank) : std::vector<int>();
}

std::vector<int> Call::AxisSet(const Dims& axes, int rank) const {
  std::set<int> set;
  for (const int64_t axis : axes) set.insert(Axis(axis, rank));
  return {set.begin(), set.end()};
}

DType Call::DTypeOf(int64_t element_type) const {
  const absl::StatusOr<DType> dtype = DTypeOfElementType(element_type);
  op_.Check(dtype.status());
  return dtype.value_or(DType::kF32);
}

void Call::Give(int i, const Tensor& output) {
  if (i < num_outputs()) outputs_[i] = output;
}

std::vector<Tensor> Call::Run() && {
  if (ok()) Give(0, node_.op->declare(*this));
  for (size_t i = 0; i < attributes_read_.size() && ok(); ++i) {
    if (attributes_read_[i]) continue;
    Fail("the attribute ", Quoted(node_.attributes[i].name), " is unknown, or given twice");
  }
  for (int i = 0; i < num_outputs() && ok(); ++i) {
    if (Wants(i) && !outputs_[i].valid()) Fail("output ", i, " is not supported here");
  }
  return std::move(outputs_);
}

std::vector<int> AxesFrom(int first, int end) {
  std::vector<int> axes;
  for (int axis = first; axis < end; ++axis) axes.push_back(axis);
  return axes;
}

}  // namespace fusegraph::onnx_import
