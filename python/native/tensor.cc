// Dims and tensors, with Python's operators.

#include <functional>
#include <string>

#include "absl/strings/str_cat.h"
#include "fusegraph/python/native/module.h"

namespace fusegraph::python {
namespace {

using namespace nb::literals;  // NOLINT(google-build-using-namespace)

// Defines __name__ and __rname__.
template <typename Operator>
void DefineDimOperator(nb::class_<SymbolicDim>& type, std::string_view name) {
  type.def(
      absl::StrCat("__", name, "__").c_str(),
      [](const SymbolicDim& a, const Dim& b) { return Operator()(a.dim, b); }, nb::is_operator());
  type.def(
      absl::StrCat("__r", name, "__").c_str(),
      [](const SymbolicDim& b, const Dim& a) { return Operator()(a, b.dim); }, nb::is_operator());
}

void DefineDim(nb::module_& module) {
  nb::class_<SymbolicDim> type(module, "Dim",
                               "A size that is known only at run time: a name from "
                               "`GraphBuilder.dim`, or arithmetic on those.");
  DefineDimOperator<std::plus<>>(type, "add");
  DefineDimOperator<std::minus<>>(type, "sub");
  DefineDimOperator<std::multiplies<>>(type, "mul");
  DefineDimOperator<std::divides<>>(type, "floordiv");
  DefineDimOperator<std::modulus<>>(type, "mod");
  type.def("__neg__", [](const SymbolicDim& a) { return -a.dim; })
      .def(
          "__eq__", [](const SymbolicDim& a, const Dim& b) { return a.dim == b; },
          nb::is_operator(), nb::sig("def __eq__(self, other: object, /) -> bool"))
      .def("__hash__", [](const SymbolicDim& a) { return nb::hash(TextOf(a.dim.ToString())); })
      .def("__repr__", [](const SymbolicDim& a) { return TextOf(a.dim.ToString()); })
      .def_prop_ro(
          "bounds", [](const SymbolicDim& a) { return Dims{a.dim.min(), a.dim.max()}; },
          "The least and the greatest that it can be.")
      .def_static("min", &Dim::Min, "a"_a, "b"_a, "The lesser of two sizes.")
      .def_static("max", &Dim::Max, "a"_a, "b"_a, "The greater of two sizes.");
}

// Python's `/` never truncates.
Tensor TrueDivide(const Operand& a, const Operand& b, const MathOptions&) {
  const auto is_float = [](const Operand& x) { return x.tensor() && IsFloat(x.tensor()->dtype()); };
  return is_float(a) || is_float(b) ? Div(a, b) : Div(a, b, {DType::kF32, DType::kF32});
}

using BinaryOp = Tensor (*)(const Operand&, const Operand&, const MathOptions&);

void DefineOperator(nb::class_<Tensor>& type, std::string_view name, BinaryOp op) {
  const std::string method = absl::StrCat("__", name, "__");
  const std::string signature =
      absl::StrCat("def ", method, "(self, other: fusegraph.typing.Operand, /) -> Tensor");
  type.def(
      method.c_str(),
      [op](const Tensor& a, const Operand& b) { return Checked(op({a, b.where()}, b, {})); },
      nb::is_operator(), nb::sig(signature.c_str()));
}

void DefineBothWays(nb::class_<Tensor>& type, std::string_view name, BinaryOp op) {
  DefineOperator(type, name, op);
  type.def(
      absl::StrCat("__r", name, "__").c_str(),
      [op](const Tensor& b, const Operand& a) { return Checked(op(a, {b, a.where()}, {})); },
      nb::is_operator());
}

Tensor Subscript(Tensor x, nb::handle key) {
  const nb::tuple items =
      nb::isinstance<nb::tuple>(key) ? nb::borrow<nb::tuple>(key) : nb::make_tuple(key);
  int spare_axes = x.rank();
  int ellipses = 0;
  int tensors = 0;
  for (const nb::handle item : items) {
    ellipses += item.is(nb::ellipsis());
    tensors += nb::isinstance<Tensor>(item);
    spare_axes -= !item.is_none() && !item.is(nb::ellipsis());
  }
  if (spare_axes < 0) Raise(PyExc_IndexError, "too many indices for a tensor of rank ", x.rank());
  if (ellipses > 1) Raise(PyExc_IndexError, "an index can have only one ellipsis");
  if (tensors > 1) Raise(PyExc_IndexError, "only one index can be a tensor; see gather_nd");

  int axis = 0;
  for (const nb::handle item : items) {
    const Operand from(x, Caller());
    if (item.is(nb::ellipsis())) {
      axis += spare_axes;
    } else if (item.is_none()) {
      x = Checked(Unsqueeze(from, {axis++}));
    } else if (SliceRange range; nb::try_cast(item, range)) {
      x = Checked(Slice(from, axis++, range));
    } else if (Operand index = 0; !PyBool_Check(item.ptr()) && nb::try_cast(item, index)) {
      x = Checked(Gather(from, index, axis));
      axis += index.tensor() != nullptr ? index.tensor()->rank() : 0;
    } else {
      Raise(PyExc_TypeError, "a tensor cannot be indexed by ", nb::repr(item).c_str());
    }
  }
  return x;
}

}  // namespace

void DefineTensors(nb::module_& module) {
  DefineDim(module);
  nb::class_<Tensor> type(module, "Tensor",
                          "A value in a graph under construction. It has no elements yet.");
  // Has NumPy leave its operators to ours, and not make an array of tensors.
  type.attr("__array_ufunc__") = nb::none();

  DefineBothWays(type, "add", Add);
  DefineBothWays(type, "sub", Sub);
  DefineBothWays(type, "mul", Mul);
  DefineBothWays(type, "truediv", TrueDivide);
  DefineBothWays(type, "mod", Mod);
  DefineBothWays(type, "pow", Pow);
  DefineBothWays(type, "and", LogicalAnd);
  DefineBothWays(type, "or", LogicalOr);
  DefineBothWays(type, "xor", LogicalXor);
  DefineOperator(type, "matmul", [](const Operand& a, const Operand& b, const MathOptions&) {
    return Matmul(a, b);
  });
  DefineOperator(type, "eq", Equal);
  DefineOperator(type, "ne", NotEqual);
  DefineOperator(type, "lt", Less);
  DefineOperator(type, "le", LessEqual);
  DefineOperator(type, "gt", Greater);
  DefineOperator(type, "ge", GreaterEqual);

  type.def("__neg__", [](const Tensor& x) { return Checked(Neg({x, Caller()})); })
      .def("__abs__", [](const Tensor& x) { return Checked(Abs({x, Caller()})); })
      .def("__invert__", [](const Tensor& x) { return Checked(LogicalNot({x, Caller()})); })
      .def("__getitem__", &Subscript, "key"_a.none(),
           "Indexes by integers, slices, None, an ellipsis and one tensor of indices.")
      .def("__iter__",
           [](const Tensor&) { Raise(PyExc_TypeError, "a Tensor is not iterable; see split"); })
      .def("__bool__",
           [](const Tensor&) -> bool {
             Raise(PyExc_TypeError, "a Tensor has no value while its graph is built; see where");
           })
      .def("__repr__",
           [](const Tensor& x) {
             const std::string name = x.name().empty() ? "" : x.name() + ": ";
             return TextOf(absl::StrCat("Tensor(", name, x.dtype(), x.shape(), ")"));
           })
      .def(
          "astype",
          [](const Tensor& x, DType dtype) { return Checked(Cast({x, Caller()}, dtype)); },
          "dtype"_a, "As `cast`.")
      .def(
          "reshape",
          [](const Tensor& x, const Shape& shape) {
            return Checked(Reshape({x, Caller()}, shape));
          },
          "shape"_a, "As `reshape`.")
      .def_prop_ro(
          "T", [](const Tensor& x) { return Checked(Transpose({x, Caller()})); },
          "With its axes reversed.")
      .def_prop_ro(
          "mT", [](const Tensor& x) { return Checked(SwapAxes({x, Caller()}, -2, -1)); },
          "With its last two axes exchanged.")
      .def_prop_ro("name", &Tensor::name, "As given to `input`, `output` or `name`, or else empty.")
      .def_prop_ro("dtype", &Tensor::dtype)
      .def_prop_ro("shape", &Tensor::shape)
      .def_prop_ro("ndim", &Tensor::rank);

  nb::class_<ScoreIndices>(module, "ScoreIndices",
                           "The coordinates of attention's scores, as i32 tensors that broadcast "
                           "to [B, H, Q, K].")
      .def_ro("batch", &ScoreIndices::batch, nb::rv_policy::copy)
      .def_ro("head", &ScoreIndices::head, nb::rv_policy::copy)
      .def_ro("query", &ScoreIndices::query, nb::rv_policy::copy)
      .def_ro("key", &ScoreIndices::key, nb::rv_policy::copy);
}

}  // namespace fusegraph::python
