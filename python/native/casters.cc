#include "fusegraph/python/native/casters.h"

#include <string>

#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"

namespace fusegraph::python {
namespace {

// A sequence of them, or one alone.
template <typename T>
std::vector<T> OneOrMany(nb::handle object) {
  if (!PySequence_Check(object.ptr())) return {nb::cast<T>(object)};
  std::vector<T> all;
  for (const nb::handle item : object) all.push_back(nb::cast<T>(item));
  return all;
}

nb::object TupleOf(const auto& values) {
  nb::list items;
  for (const auto& value : values) items.append(value);
  return nb::tuple(items);
}

}  // namespace

// Ours are "f32" and "bf16". NumPy's, JAX's and PyTorch's come down to "float32" and "bfloat16".
DType Spelling<DType>::From(nb::handle object) {
  const nb::str text(object.is_type() ? nb::getattr(object, "__name__") : nb::borrow(object));
  const std::string name =
      absl::StrReplaceAll(absl::StripPrefix(text.c_str(), "torch."),
                          {{"float", "f"}, {"uint", "u"}, {"int", "i"}, {"bool_", "bool"}});
  const std::optional<DType> dtype = ParseDType(name);
  if (!dtype) throw nb::cast_error();
  return *dtype;
}

nb::object Spelling<DType>::To(const DType& value) { return nb::cast(NameOf(value)); }

Scalar Spelling<Scalar>::From(nb::handle object) {
  if (PyFloat_Check(object.ptr())) return nb::cast<double>(object);
  if (PyLong_Check(object.ptr())) return nb::cast<int64_t>(nb::int_(object));
  // Of arrays, only NumPy's scalars count: the others' values may not be known yet, or may change.
  if (PySequence_Check(object.ptr()) || !nb::hasattr(object, "item")) throw nb::cast_error();
  return From(object.attr("item")());
}

nb::object Spelling<Scalar>::To(const Scalar& value) {
  return value.is_integer() ? nb::cast(value.ToInt64()) : nb::cast(value.ToDouble());
}

Operand Spelling<Operand>::From(nb::handle object) {
  if (nb::isinstance<Tensor>(object)) return {nb::cast<Tensor>(object), Caller()};
  return {Spelling<Scalar>::From(object), Caller()};
}

nb::object Spelling<Operand>::To(const Operand& value) {
  return value.tensor() != nullptr ? nb::cast(*value.tensor()) : nb::cast(*value.literal());
}

Dim Spelling<Dim>::From(nb::handle object) {
  if (nb::isinstance<SymbolicDim>(object)) return nb::cast<SymbolicDim>(object).dim;
  return nb::cast<int64_t>(object);
}

nb::object Spelling<Dim>::To(const Dim& value) {
  return value.known() ? nb::cast(*value.known()) : nb::cast(SymbolicDim{value});
}

Shape Spelling<Shape>::From(nb::handle object) {
  const std::vector<Dim> dims = OneOrMany<Dim>(object);
  return {dims.begin(), dims.end()};
}

nb::object Spelling<Shape>::To(const Shape& value) { return TupleOf(value); }

Dims Spelling<Dims>::From(nb::handle object) { return OneOrMany<int64_t>(object); }

nb::object Spelling<Dims>::To(const Dims& value) { return TupleOf(value); }

Axes Spelling<Axes>::From(nb::handle object) {
  return object.is_none() ? Axes::All() : OneOrMany<int>(object);
}

nb::object Spelling<Axes>::To(const Axes& value) {
  return value.list() ? TupleOf(*value.list()) : nb::none();
}

std::vector<Padding> Spelling<std::vector<Padding>>::From(nb::handle object) {
  std::vector<Padding> padding;
  for (const Dims& ends : OneOrMany<Dims>(object)) {
    if (ends.empty() || ends.size() > 2) throw nb::cast_error();
    padding.push_back({ends.front(), ends.back()});
  }
  return padding;
}

nb::object Spelling<std::vector<Padding>>::To(const std::vector<Padding>& value) {
  nb::list pairs;
  for (const auto& [before, after] : value) pairs.append(nb::make_tuple(before, after));
  return nb::tuple(pairs);
}

SliceRange Spelling<SliceRange>::From(nb::handle object) {
  if (!PySlice_Check(object.ptr())) throw nb::cast_error();
  return {nb::cast<std::optional<Dim>>(object.attr("start")),
          nb::cast<std::optional<Dim>>(object.attr("stop")),
          nb::cast<std::optional<int64_t>>(object.attr("step")).value_or(1)};
}

nb::object Spelling<SliceRange>::To(const SliceRange& value) {
  return nb::slice(nb::cast(value.start), nb::cast(value.stop), nb::cast(value.step));
}

GraphBuilder BuilderOf(const Tensor& tensor) {
  std::optional<GraphBuilder> builder = GraphBuilder::Of(tensor);
  if (!builder) Raise(PyExc_TypeError, "an op needs a Tensor among its operands");
  return *std::move(builder);
}

Tensor Checked(Tensor result) {
  Check(BuilderOf(result).TakeError());
  return result;
}

}  // namespace fusegraph::python
