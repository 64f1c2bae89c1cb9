// Declaring graphs, importing them, and asking about them.

#include <filesystem>
#include <map>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "fusegraph/io/onnx/model.h"
#include "fusegraph/io/saved/saved.h"
#include "fusegraph/python/native/arrays.h"
#include "fusegraph/python/native/module.h"
#include "nanobind/stl/filesystem.h"
#include "nanobind/stl/map.h"
#include "nanobind/stl/pair.h"
#include "nanobind/stl/tuple.h"

namespace fusegraph::python {
namespace {

using namespace nb::literals;  // NOLINT(google-build-using-namespace)

using Bounds = std::pair<int64_t, int64_t>;

// By name, in the order declared.
using TypesByName = nb::typed<nb::dict, std::string, std::pair<DType, Shape>>;

TypesByName TypesOf(const Graph& graph, bool outputs) {
  nb::dict types;
  for (const Argument& argument : graph.arguments()) {
    if ((argument.access == Access::kWrite) != outputs) continue;
    types[TextOf(argument.name)] = std::pair(argument.dtype, graph.ShapeOf(argument.name).value());
  }
  return types;
}

void DefineGraph(nb::module_& module) {
  nb::class_<Graph>(module, "Graph", "A finished, checked computation. It is immutable.")
      .def_prop_ro(
          "inputs", [](const Graph& graph) { return TypesOf(graph, /*outputs=*/false); },
          "The dtype and shape of each, by name.")
      .def_prop_ro(
          "outputs", [](const Graph& graph) { return TypesOf(graph, /*outputs=*/true); },
          "The dtype and shape of each, by name.")
      .def_prop_ro(
          "dims",
          [](const Graph& graph) {
            std::map<std::string, Bounds> dims;
            for (const auto& [name, bounds] : graph.named_dims()) {
              dims[name] = {bounds.min, bounds.max};
            }
            return dims;
          },
          "The bounds of each named dim.")
      .def(
          "specialize",
          [](const Graph& graph, const nb::kwargs& sizes) {
            return graph.Specialize(SizesFrom(sizes)).value();
          },
          nb::sig("def specialize(self, /, **sizes: int) -> Graph"),
          "The graph for these sizes of its named dims alone.")
      .def(
          "plan",
          [](const Graph& graph, std::string_view target, Fusion fusion,
             std::vector<std::string> cuts, const std::vector<std::string>& disabled) {
            const PlanOptions options = PlanOptionsFrom(fusion, std::move(cuts), disabled);
            return WithoutGil(
                [&] { return MakePlan(graph, Target::Parse(target).value(), options).value(); });
          },
          "target"_a = "cpu", nb::kw_only(), "fusion"_a = Fusion::kFull, "cuts"_a = nb::tuple(),
          "disabled"_a = nb::tuple(),
          "How it would run on a `target` such as 'cpu' or 'sm_90', which need not be there.");
}

void DefineBuilder(nb::module_& module) {
  nb::class_<GraphBuilder>(module, "GraphBuilder",
                           "Declares a graph's inputs, constants and results. The ops declare what "
                           "lies between.\n\nA faulty call raises at once, and the builder can go "
                           "on.")
      .def(nb::init())
      .def(
          "dim",
          [](GraphBuilder& b, std::string_view name, int64_t min, int64_t max) {
            Dim dim = b.Dim(name, {min, max}, Caller());
            Check(b.TakeError());
            return dim;
          },
          "name"_a, nb::kw_only(), "min"_a = DimBounds().min, "max"_a = DimBounds().max,
          "A size that is known only at run time, for use in shapes.")
      .def(
          "value_of",
          [](GraphBuilder& b, const Dim& dim, DType dtype) {
            return Checked(b.ValueOf(dim, dtype, Caller()));
          },
          "dim"_a, "dtype"_a = DType::kI64,
          "The size that `dim` has at run time, as a tensor of rank 0.")
      .def(
          "input",
          [](GraphBuilder& b, std::string_view name, DType dtype, const Shape& shape,
             Dims strides) {
            return Checked(b.Input(name, dtype, shape, {std::move(strides)}, Caller()));
          },
          "name"_a, "dtype"_a, "shape"_a, nb::kw_only(), "strides"_a = Dims(),
          "A tensor that each call is given. `strides` count elements, and are row-major by "
          "default.")
      .def(
          "constant",
          [](GraphBuilder& b, nb::handle array) {
            return Checked(b.Constant(CopyOf(array), Caller()));
          },
          "array"_a, "A copy of an array of NumPy, PyTorch, JAX or CuPy.")
      .def(
          "full",
          [](GraphBuilder& b, DType dtype, const Shape& shape, Scalar value) {
            return Checked(b.Full(dtype, shape, value, Caller()));
          },
          "dtype"_a, "shape"_a, "value"_a, "`value` in every element. It takes no memory.")
      .def(
          "random_state", [](GraphBuilder& b) { return Checked(b.RandomState(Caller())); },
          "The seed and step of this call, as an i64[2].")
      .def(
          "output",
          [](GraphBuilder& b, std::string_view name, const Operand& value, Dims strides) {
            return Checked(b.Output(name, value, {std::move(strides)}));
          },
          "name"_a, "value"_a, nb::kw_only(), "strides"_a = Dims(),
          "Has each call return `value` under `name`.")
      .def(
          "assign",
          [](GraphBuilder& b, const Operand& input, const Operand& value) {
            b.Assign(input, value);
            Check(b.TakeError());
          },
          "input"_a, "value"_a,
          "Updates `input` in place. Every read in the graph sees the old value.")
      .def(
          "name",
          [](GraphBuilder& b, std::string_view name, const Operand& value) {
            return Checked(b.Name(name, value));
          },
          "name"_a, "value"_a, "`value` under a name that plans and errors will use.")
      .def(
          "import_onnx",
          [](GraphBuilder& b, const std::filesystem::path& path,
             const std::map<std::string, Tensor>& inputs, std::optional<DType> precision,
             std::string prefix) {
            const OnnxModel model = OnnxModel::Load(path).value();
            auto outputs =
                model.Import(b, inputs, {.precision = precision, .prefix = std::move(prefix)});
            Check(b.TakeError());
            return outputs.value();
          },
          "path"_a, "inputs"_a, nb::kw_only(), "precision"_a = nb::none(), "prefix"_a = "",
          "Declares a model's ops on `inputs`, and returns its outputs by name. Any other input of "
          "the model becomes one of the graph. `prefix` goes before the model's names.")
      .def(
          "build", [](const GraphBuilder& b) { return b.Build().value(); },
          "The graph as declared so far. It needs an output or an assignment.");
}

// The graph, the model's unused inputs, and its names for the graph's outputs.
using Imported = std::tuple<Graph, std::vector<std::string>, std::map<std::string, std::string>>;

Imported ImportOnnx(const std::filesystem::path& path, std::map<std::string, int64_t> dims,
                    const std::map<std::string, Bounds>& bounds,
                    std::map<std::string, Dims> input_dims,
                    const std::map<std::string, nb::object>& fixed_inputs,
                    std::optional<DType> precision, bool narrow_arguments, bool allow_tf32,
                    bool clamp_indices, int64_t cache_length,
                    std::optional<int64_t> max_iterations) {
  OnnxOptions options{.dims = std::move(dims),
                      .input_dims = std::move(input_dims),
                      .precision = precision,
                      .narrow_arguments = narrow_arguments,
                      .allow_tf32 = allow_tf32,
                      .clamp_indices = clamp_indices,
                      .cache_length = cache_length};
  options.max_iterations = max_iterations.value_or(options.max_iterations);
  for (const auto& [name, ends] : bounds) options.dim_bounds[name] = {ends.first, ends.second};
  for (const auto& [name, array] : fixed_inputs) options.fixed_inputs[name] = CopyOf(array);

  const nb::gil_scoped_release release;
  const OnnxModel model = OnnxModel::Load(path).value();
  std::vector<std::string> unused;
  for (const OnnxArgument& input : model.inputs()) {
    if (input.is_unused) unused.push_back(input.name);
  }
  std::map<std::string, std::string> names;
  for (const OnnxArgument& output : model.outputs()) names[output.graph_name] = output.name;
  return {model.ToGraph(options).value(), unused, names};
}

}  // namespace

Sizes SizesFrom(const nb::kwargs& keywords) {
  Sizes sizes;
  for (const auto& [name, size] : keywords) {
    if (!nb::try_cast(size, sizes[nb::cast<std::string>(name)])) {
      Raise(PyExc_TypeError, "the size of ", nb::str(name).c_str(), " must be an integer");
    }
  }
  return sizes;
}

void DefineGraphs(nb::module_& module) {
  DefineGraph(module);
  DefineBuilder(module);
  module.def("is_saved_executable", &IsSavedExecutable, "path"_a);
  module.def("import_onnx", &ImportOnnx, "path"_a, "dims"_a, "bounds"_a, "input_dims"_a,
             "fixed_inputs"_a, "precision"_a.none(), "narrow_arguments"_a, "allow_tf32"_a,
             "clamp_indices"_a, "cache_length"_a, "max_iterations"_a.none());
}

}  // namespace fusegraph::python
