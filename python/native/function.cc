// A graph as a Python callable, from arrays to arrays.

#include <algorithm>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "absl/strings/str_join.h"
#include "fusegraph/backend/runtime/dlpack.h"
#include "fusegraph/graph/ir/data_dims.h"
#include "fusegraph/graph/ir/specialize.h"
#include "fusegraph/io/saved/saved.h"
#include "fusegraph/python/native/launcher.h"
#include "fusegraph/python/native/module.h"
#include "nanobind/stl/filesystem.h"
#include "nanobind/stl/map.h"
#include "nanobind/stl/unique_ptr.h"

namespace fusegraph::python {
namespace {

using namespace nb::literals;  // NOLINT(google-build-using-namespace)

template <typename T>
using BySlot = absl::InlinedVector<T, 16>;

class Function {
 public:
  Function(Graph graph, Launcher::Options options, std::optional<Place> place, uint64_t seed)
      : launcher_(std::move(graph), std::move(options), seed),
        arguments_(launcher_.graph().arguments()),
        place_(place),
        last_place_(place.value_or(std::nullopt)) {
    for (int slot = 0; slot < std::ssize(arguments_); ++slot) {
      names_.push_back(TextOf(arguments_[slot].name));
      slots_[names_.back()] = slot;
      (arguments_[slot].access == Access::kWrite ? outputs_ : inputs_).push_back(slot);
    }
    const ir::Dag& dag = ir::DagOf(launcher_.graph());
    const ir::Dependencies dependencies(dag);
    for (const int slot : outputs_) {
      if (!dag.data_dims.empty() && dependencies.HasDataDim(dag.shapes[slot]))
        sized_by_data_.push_back(slot);
    }
  }

  Launcher& launcher() { return launcher_; }

  // Takes inputs that the graph lacks, and returns outputs under other names.
  void Rename(const std::vector<std::string>& ignored,
              const std::map<std::string, std::string>& outputs) {
    for (const std::string& name : ignored) ignored_.add(TextOf(name));
    for (const int slot : outputs_) names_[slot] = TextOf(outputs.at(arguments_[slot].name));
  }

  // What pickling needs: the file that it was loaded from or None, the options of `compile` that a
  // file does not hold, and the arguments of `Rename`.
  nb::tuple State() const {
    const Launcher::Options& options = launcher_.options();
    nb::object saved = nb::none();
    if (options.saved)
      saved = nb::bytes(options.saved->bytes().data(), options.saved->bytes().size());
    nb::dict keywords;
    if (place_) keywords["device"] = NameOfPlace(*place_);
    keywords["threads"] = options.threads;
    keywords["seed"] = launcher_.seed();
    keywords["wait_for_index_checks"] = options.wait_for_index_checks;
    keywords["max_bytes"] = options.family.max_bytes;
    nb::dict outputs;
    for (const int slot : outputs_) outputs[TextOf(arguments_[slot].name)] = names_[slot];
    return nb::make_tuple(saved, keywords, nb::make_tuple(nb::list(ignored_), outputs));
  }

  Place Choose(const std::optional<std::string>& device) const {
    return device ? ParsePlace(*device) : last_place_;
  }

  nb::dict operator()(const nb::args& positional, const nb::kwargs& keywords) {
    Sizes given_sizes;
    const BySlot<nb::handle> given = Match(positional, keywords, given_sizes);
    const Context context = ContextOf(given);
    BySlot<ArrayView> arrays(given.size());
    for (size_t slot = 0; slot < given.size(); ++slot) {
      if (given[slot]) arrays[slot] = View(given[slot], arguments_[slot], context);
    }
    const std::shared_ptr<Layout> layout = LayoutFor(arrays, given_sizes, context);
    for (const int slot : sized_by_data_) {
      if (given[slot])
        Raise(PyExc_TypeError, "the shape of '", arguments_[slot].name,
              "' depends on data, so the call makes its array");
    }
    for (size_t slot = 0; slot < given.size(); ++slot) {
      if (given[slot]) {
        Admit(arrays[slot], arguments_[slot].access, layout->specs[slot], context);
      } else if (layout->allocators[slot]) {
        arrays[slot] =
            context.framework.View(layout->allocators[slot](), context.place, context.stream);
      }
    }
    const auto make_output = [&](int slot, const TensorSpec& spec) -> const ArrayView& {
      const nb::gil_scoped_acquire gil;
      const nb::object array = context.framework.AllocatorFor(spec, context.place)();
      return arrays[slot] = context.framework.View(array, context.place, context.stream);
    };

    const Place place = last_place_ = place_.value_or(context.place);
    const Launcher::Launch launch{layout->sizes,
                                  layout->specs,
                                  arrays,
                                  place,
                                  context.stream,
                                  /*stages=*/place && !context.place,
                                  /*waits=*/context.is_mixed || context.framework.is_immutable(),
                                  sized_by_data_,
                                  make_output};
    WithoutGil([&] { launcher_.Run(launch); });
    nb::dict results;
    for (const int slot : outputs_) results[names_[slot]] = arrays[slot].array;
    return results;
  }

 private:
  // What a call takes from its first array.
  struct Context {
    const Framework& framework;
    Place place;
    void* stream;
    bool is_mixed;  // Another array is of a framework that does not know that stream.
  };

  // What follows from the inputs' dims, for one framework and place.
  struct Layout {
    Sizes sizes;
    std::vector<TensorSpec> specs;
    std::vector<nb::object> allocators;  // For the outputs.
  };

  static constexpr size_t kMostLayouts = 1024;

  BySlot<nb::handle> Match(const nb::args& positional, const nb::kwargs& keywords, Sizes& sizes) {
    if (positional.size() > inputs_.size()) {
      Raise(PyExc_TypeError, "the graph has ", inputs_.size(), " inputs, but is given ",
            positional.size());
    }
    BySlot<nb::handle> given(arguments_.size());
    for (size_t i = 0; i < positional.size(); ++i) given[inputs_[i]] = positional[i];
    for (const auto& [name, value] : keywords) {
      if (PyObject* slot = PyDict_GetItem(slots_.ptr(), name.ptr())) {
        if (std::exchange(given[PyLong_AsLong(slot)], value)) {
          Raise(PyExc_TypeError, nb::repr(name).c_str(), " is given twice");
        }
      } else if (!ignored_.contains(name)) {
        MatchDim(nb::cast<std::string>(name), value, sizes);
      }
    }
    for (const int slot : inputs_) {
      if (!given[slot]) {
        Raise(PyExc_TypeError, "the input '", arguments_[slot].name, "' is not given");
      }
    }
    return given;
  }

  void MatchDim(const std::string& name, nb::handle value, Sizes& sizes) {
    if (std::ranges::count(launcher_.graph().named_dims(), name, &NamedDim::name) == 0) {
      const auto quote = [&](std::string* out, int slot) {
        absl::StrAppend(out, "'", arguments_[slot].name, "'");
      };
      Raise(PyExc_TypeError, "the graph has no input, output or dim named '", name,
            "'. Its inputs are ", absl::StrJoin(inputs_, ", ", quote));
    }
    if (!nb::try_cast(value, sizes[name])) {
      Raise(PyExc_TypeError, "the size of ", name, " must be an integer");
    }
  }

  Context ContextOf(absl::Span<const nb::handle> given) const {
    const Framework* first = nullptr;
    Place place;
    bool is_mixed = false;
    for (size_t slot = 0; slot < given.size(); ++slot) {
      if (!given[slot]) continue;
      const Framework& framework = Framework::Of(given[slot], arguments_[slot].name);
      if (first == nullptr) place = (first = &framework)->PlaceOf(given[slot]);
      is_mixed |= framework != *first;
    }
    if (first == nullptr) first = &Framework::Default();
    return {*first, place, first->StreamOn(place), is_mixed};
  }

  static ArrayView View(nb::handle array, const Argument& argument, const Context& context) {
    const Framework& framework =
        context.is_mixed ? Framework::Of(array, argument.name) : context.framework;
    const bool is_own = framework == context.framework;
    const auto check_place = [&](Place place) {
      if (place == context.place) return;
      Raise(PyExc_ValueError, "'", argument.name, "' is on ", NameOfPlace(place),
            ", but the first array is on ", NameOfPlace(context.place));
    };
    if (!is_own) check_place(framework.PlaceOf(array));
    ArrayView view = framework.View(array, context.place, context.stream, is_own);
    check_place(view.place());
    return view;
  }

  std::shared_ptr<Layout> LayoutFor(absl::Span<const ArrayView> arrays, const Sizes& given,
                                    const Context& context) {
    const Graph& graph = launcher_.graph();
    key_ = {reinterpret_cast<intptr_t>(&context.framework), context.place.value_or(-1)};
    for (const NamedDim& dim : graph.named_dims()) {
      const auto size = given.find(dim.name);
      key_.insert(key_.end(), {size != given.end(), size != given.end() ? size->second : 0});
    }
    if (!graph.named_dims().empty()) {
      for (const int slot : inputs_) {
        key_.push_back(arrays[slot].tensor.ndim);
        key_.insert(key_.end(), arrays[slot].dims().begin(), arrays[slot].dims().end());
      }
    }
    if (const auto known = layouts_.find(key_); known != layouts_.end()) return known->second;

    Dims key = key_;  // Another thread may call while Python makes the allocators.
    std::vector<ir::SeenDims> seen;
    seen.reserve(inputs_.size());
    for (const int slot : inputs_) seen.push_back({slot, arrays[slot].dims()});
    const ir::Dag& dag = ir::DagOf(graph);
    auto layout = std::make_shared<Layout>(ir::InferSizes(dag, seen, given).value());
    Check(ir::CheckSizes(dag, layout->sizes));
    layout->allocators.resize(arguments_.size());
    layout->specs.resize(arguments_.size());
    for (int slot = 0; slot < std::ssize(arguments_); ++slot) {
      if (std::ranges::count(sized_by_data_, slot) > 0) continue;
      layout->specs[slot] = ir::ArgumentAt(dag, slot, layout->sizes).value();
      if (arguments_[slot].access != Access::kWrite) continue;
      layout->allocators[slot] = context.framework.AllocatorFor(layout->specs[slot], context.place);
    }
    if (layouts_.size() >= kMostLayouts) layouts_.clear();
    return layouts_[std::move(key)] = layout;
  }

  // Checks one of the caller's arrays. One that is only read is copied if its strides are others.
  static void Admit(ArrayView& view, Access access, const TensorSpec& spec,
                    const Context& context) {
    if (!backend::HasDType(view.tensor, spec.dtype)) {
      Raise(PyExc_TypeError, "'", spec.name, "' must be of ", spec.dtype, ", not ",
            nb::str(nb::getattr(view.array, "dtype")).c_str());
    }
    if (view.dims() != absl::MakeSpan(spec.dims)) {
      Raise(PyExc_ValueError, "'", spec.name, "' must have the shape ", Shape(spec.dims), ", not [",
            absl::StrJoin(view.dims(), ", "), "]");
    }
    const bool is_laid_out = !backend::FindStrideMismatch(view.tensor, spec);
    if (access == Access::kRead && is_laid_out) return;
    const Framework& framework = Framework::Of(view.array, spec.name);
    if (access == Access::kRead) {
      const nb::object copy =
          framework.Conform(view.array, framework.AllocatorFor(spec, context.place));
      view = framework.View(copy, context.place, context.stream, framework == context.framework);
      return;
    }
    if (view.is_read_only)
      Raise(PyExc_ValueError, "'", spec.name, "' is written, but is read-only");
    if (!is_laid_out) {
      Raise(PyExc_ValueError, "'", spec.name, "' is written, so it must have the strides ",
            Shape(spec.strides), ", in elements");
    }
    framework.NoteWrite(view.array);
  }

  Launcher launcher_;
  const absl::Span<const Argument> arguments_;
  const std::optional<Place> place_;  // Where it runs, if not where its arrays are.
  Place last_place_;

  std::vector<int> inputs_;
  std::vector<int> outputs_;
  std::vector<int> sized_by_data_;  // Of those.
  std::vector<nb::str> names_;
  nb::dict slots_;
  nb::set ignored_;

  Dims key_;
  absl::flat_hash_map<Dims, std::shared_ptr<Layout>> layouts_;
};

std::unique_ptr<Function> Compile(nb::handle source, const std::optional<std::string>& device,
                                  int threads, uint64_t seed, bool wait_for_index_checks,
                                  Fusion fusion, std::vector<std::string> cuts,
                                  const std::vector<std::string>& disabled, int64_t max_bytes) {
  Launcher::Options options{
      .family = {PlanOptionsFrom(fusion, std::move(cuts), disabled), max_bytes},
      .threads = threads,
      .wait_for_index_checks = wait_for_index_checks};
  if (std::filesystem::path path; nb::try_cast(source, path)) {
    options.saved = SavedFile::Open(path).value();
  } else if (!nb::isinstance<Graph>(source)) {
    Raise(PyExc_TypeError, "compile takes a Graph, not ", nb::inst_name(source).c_str());
  }
  const Graph graph = options.saved ? options.saved->graph() : nb::cast<Graph>(source);
  const auto place = device ? std::make_optional(ParsePlace(*device)) : std::nullopt;
  auto function = std::make_unique<Function>(graph, std::move(options), place, seed);
  if (place) WithoutGil([&] { function->launcher().FamilyAt(*place); });
  return function;
}

}  // namespace

void DefineFunctions(nb::module_& module) {
  nb::class_<Function>(module, "Function",
                       "A graph that can be called, from any number of threads. It compiles for "
                       "each device, and each bucket of sizes, when it first meets them.")
      .def("__call__", &Function::operator(),
           nb::sig("def __call__(self, /, *inputs: typing.Any, **named: typing.Any) -> "
                   "dict[str, typing.Any]"),
           R"(Returns the outputs by name, in the first input's kind of array and on its device.

Inputs go by keyword, or in the order declared. A keyword may also give an array for an output, or
the size of a named dim that no input shows. On a GPU the work is queued on the current stream of
the arrays' framework.)")
      .def_prop_ro("graph", [](Function& self) { return self.launcher().graph(); })
      .def(
          "manual_seed", [](Function& self, uint64_t seed) { self.launcher().Seed(seed); },
          "seed"_a, "Restarts dropout's random numbers.")
      .def(
          "plan",
          [](Function& self, const std::optional<std::string>& device, const nb::kwargs& named) {
            const Place place = self.Choose(device);
            const Sizes sizes = SizesFrom(named);
            return WithoutGil([&]() -> Plan {
              return self.launcher().FamilyAt(place).ExecutableFor(sizes).value().plan();
            });
          },
          "device"_a = nb::none(), "sizes"_a,
          nb::sig("def plan(self, device: str | None = None, **sizes: int) -> Plan"),
          "Compiles for these sizes, and returns what will run. The device is by default that of "
          "the last call.")
      .def(
          "save",
          [](Function& self, const std::filesystem::path& path,
             const std::optional<std::string>& target) {
            const Place place = self.Choose(std::nullopt);
            const nb::gil_scoped_release release;
            Launcher& launcher = self.launcher();
            if (!target) return Check(Save(launcher.FamilyAt(place), path));
            Check(SaveFor(Target::Parse(*target).value(), launcher.graph(), path,
                          launcher.options().family));
          },
          "path"_a, nb::kw_only(), "target"_a = nb::none(),
          "Writes a saved executable with the plans compiled so far for the device of the last "
          "call. "
          "Given a `target` such as 'sm_90' or 'cpu', it compiles every plan for that.")
      .def(
          "__reduce__",
          [](nb::handle self) {
            return nb::module_::import_("fusegraph._pickle").attr("reduce")(self);
          },
          nb::sig("def __reduce__(self) -> tuple[typing.Any, ...]"))
      .def("_state", &Function::State)
      .def("_rename", &Function::Rename);

  module.def("compile", &Compile, "graph"_a, nb::kw_only(), "device"_a = nb::none(),
             "threads"_a = 0, "seed"_a = 0, "wait_for_index_checks"_a = true,
             "fusion"_a = Fusion::kFull, "cuts"_a = nb::tuple(), "disabled"_a = nb::tuple(),
             "max_bytes"_a = FamilyOptions().max_bytes,
             R"(Makes a Graph callable. `load` does the same for a file.

Options:
    device: 'cpu', 'cuda' or 'cuda:N'. By default each call runs where its arrays are. Arrays on
        the host are copied to a GPU that is named here, and back.
    threads: On the CPU. 0 means one for each core.
    seed: For dropout.
    wait_for_index_checks: On a GPU, a call of a graph that checks indices waits, so that it can
        raise IndexError. If false, the next call raises it.
    fusion, cuts, disabled: The planner's level, the names of tensors that it must store, and the
        features that it must not use.
    max_bytes: For the plans of a graph with named dims, on each device.)");
}

}  // namespace fusegraph::python
