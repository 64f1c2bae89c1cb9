#include "fusegraph/io/onnx/call.h"

#include <algorithm>
#include <set>
#include <utility>

#include "fusegraph/graph/ir/draft.h"
#include "fusegraph/graph/ir/primitives.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/io/onnx/messages.h"
#include "fusegraph/io/onnx/operator.h"
#include "fusegraph/ops/internal/arguments.h"
#include "fusegraph/ops/ops.h"
#include "fusegraph/ops/views.h"

namespace fusegraph::onnx_import {

// The sizes of a split are the longest lists. A small model can compute one of millions.
constexpr int kLongestList = 4096;

Call::Call(const Context& context, Scope& scope, ir::OpScope& op, const Node& node,
           std::vector<std::optional<Datum>> inputs, const MathOptions& math)
    : context_(context),
      scope_(scope),
      op_(op),
      node_(node),
      inputs_(std::move(inputs)),
      math_(math),
      attributes_read_(node.attributes.size()),
      outputs_(node.outputs.size()) {}

std::optional<Tensor> Call::OptionalInput(int i) const {
  if (i >= num_inputs() || !inputs_[i]) return std::nullopt;
  return inputs_[i]->is_tensor() ? inputs_[i]->tensor : Fail("input ", i, " must be a tensor");
}

Datum Call::DatumAt(int i) const {
  return i < num_inputs() && inputs_[i] ? *inputs_[i] : Datum({}, Datum::Kind::kNothing);
}

std::vector<Tensor> Call::AllInputs() const {
  std::vector<Tensor> tensors;
  tensors.reserve(inputs_.size());
  for (int i = 0; i < num_inputs(); ++i)
    tensors.push_back(inputs_[i] ? (*this)[i] : Fail("it needs its input ", i));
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
  const std::optional<Tensor> input = OptionalInput(i);
  if (input && input->num_elements() > std::max(kLongestList, num_outputs())) {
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

bool Call::IsStatic(int i) const {
  return !ok() || context_.evaluator.IsKnown(op_.draft().dag.Edit(), ir::OpScope::IdOf((*this)[i]));
}

std::optional<Scalar> Call::Known(const Tensor& x) const {
  if (!ok() || x.shape().num_elements() != 1) return std::nullopt;
  const SizeEvaluator::Partial found =
      context_.sizes.ElementOf(op_.draft().dag.Edit(), ir::OpScope::IdOf(x), 0);
  const auto* scalar = std::get_if<Scalar>(std::get_if<SizeEvaluator::Element>(&found));
  return scalar != nullptr ? std::optional(*scalar) : std::nullopt;
}

std::optional<std::vector<double>> Call::StaticFloats(int i) const {
  const std::optional<Array> array = Static(i);
  return array ? std::optional(array->ToDoubles()) : std::nullopt;
}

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

std::vector<std::variant<Dim, SizeEvaluator::Unknown>> Call::PartialSizes(int i) const {
  const Tensor list = (*this)[i];
  if (IsStatic(i)) {
    const Dims ints = *StaticInts(i);
    return {ints.begin(), ints.end()};
  }
  if (!IsInteger(list.dtype()) || list.rank() > 1) Fail("input ", i, " must be a list of integers");
  const int64_t count =
      op_.RequireKnown(list.shape().num_elements(), absl::StrCat("the length of input ", i));
  if (count > std::max(kLongestList, num_outputs())) Fail("input ", i, " has too many elements");
  std::vector<std::variant<Dim, SizeEvaluator::Unknown>> sizes;
  for (int64_t k = 0; k < count && ok(); ++k) {
    std::visit(
        ir::Overloaded{
            [&](const SizeEvaluator::Element& element) { sizes.emplace_back(AsDim(i, element)); },
            [&](const SizeEvaluator::Unknown& unknown) { sizes.emplace_back(unknown); }},
        context_.sizes.ElementOf(op_.draft().dag.Edit(), ir::OpScope::IdOf(list), k));
  }
  return sizes;
}

std::optional<Shape> Call::Sizes(int i, const std::optional<Dim>& bound,
                                 const std::optional<Tensor>& resolved) const {
  if (!OptionalInput(i)) return std::nullopt;
  Shape sizes;
  for (const auto& size : PartialSizes(i)) {
    if (const auto* dim = std::get_if<Dim>(&size)) {
      sizes.push_back(*dim);
      continue;
    }
    const Tensor value = Gather(Reshape(resolved.value_or((*this)[i]), {-1}), sizes.size());
    // Two reads of one value give one dim, and so one read back.
    if (!bound) {
      sizes.push_back(AddDataDim(op_, value, std::nullopt));
      if (!resolved) context_.sizes.Name(std::get<SizeEvaluator::Unknown>(size), sizes.back());
      continue;
    }
    sizes.push_back(AddDataDim(op_, AddBoundsCheck(op_, value, 0, *bound, "the size"), bound));
  }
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

std::optional<std::vector<double>> Call::Floats(std::string_view name) {
  return Get<std::vector<double>>(name, "a list of floats");
}

std::optional<std::vector<std::string>> Call::Strings(std::string_view name) {
  return Get<std::vector<std::string>>(name, "a list of strings");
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

const Model* Call::Graph(std::string_view name) const {
  const auto found = std::ranges::find(node_.graphs, name, &Model::role);
  if (found == node_.graphs.end()) Fail("the graph '", name, "' is missing");
  return ok() ? &*found : nullptr;
}

std::vector<Datum> Call::Run(const Model& graph, absl::Span<const Datum> arguments) const {
  if (arguments.size() != graph.parameters.size()) {
    Fail("the graph ", Quoted(graph.role), " has ", graph.parameters.size(),
         " inputs, and should have ", arguments.size());
  }
  std::vector<Datum> results;
  if (ok()) {
    const ir::OpScope::Pause pause(op_);
    results = scope_.Run(graph, arguments);
  }
  results.resize(graph.results.size(), op_.Invalid());
  return results;
}

Tensor Call::Extended(int i, const Tensor& fresh, int axis) const {
  const Tensor past = (*this)[i];
  const std::optional<Tensor> cache = CacheOf(i);
  if (!cache || !ok()) return Concat({Cast(past, fresh.dtype()), fresh}, axis);
  if (fresh.rank() != past.rank()) return Fail("the ranks differ");
  Shape shape = past.shape();
  const Dim filled = std::exchange(shape[axis], fresh.shape()[axis]);
  op_.RequireShape(fresh.shape(), shape, "what is added must be ", shape);
  op_.RequireAtMost(filled + shape[axis], cache->shape()[axis], "the cache is full");
  std::vector<Operand> starts(shape.size(), 0);
  starts[axis] = SizeOperand(op_, filled, DType::kI64);
  const Tensor updated = UpdateSlice(*cache, Cast(fresh, cache->dtype()), starts, {.drop = true});
  Store(i, updated);
  return Cast(AddNarrow(op_, updated, axis, 0, filled + shape[axis]), fresh.dtype());
}

void Call::Give(int i, const Datum& output) {
  if (i < num_outputs()) outputs_[i] = output;
}

std::vector<Datum> Call::Declare() && {
  if (const Tensor first = ok() ? node_.op->declare(*this) : Tensor(); first.valid())
    Give(0, first);
  for (size_t i = 0; i < attributes_read_.size() && ok(); ++i) {
    if (attributes_read_[i]) continue;
    Fail("the attribute ", Quoted(node_.attributes[i].name), " is unknown, or given twice");
  }
  for (int i = 0; i < num_outputs() && ok(); ++i) {
    if (Wants(i) && outputs_[i].is_tensor() && !outputs_[i].tensor.valid())
      Fail("output ", i, " is not supported here");
  }
  return std::move(outputs_);
}

std::vector<int> AxesFrom(int first, int end) {
  std::vector<int> axes;
  for (int axis = first; axis < end; ++axis) axes.push_back(axis);
  return axes;
}

}  // namespace fusegraph::onnx_import
