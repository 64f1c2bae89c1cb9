#include "fusegraph/io/onnx/input_dims.h"

#include <algorithm>
#include <optional>
#include <set>
#include <string_view>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_join.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/io/onnx/messages.h"

namespace fusegraph::onnx_import {
namespace {

// An empty batch or an empty cache of past keys is as valid as any.
constexpr DimBounds kGenerousBounds = {.min = 0};

template <typename Names>
std::string Listed(const Names& names) {
  if (names.empty()) return "none";
  return absl::StrJoin(names, ", ", [](std::string* out, std::string_view name) {
    absl::StrAppend(out, Quoted(name));
  });
}

// An axis that the model leaves open and nameless is "input[axis]".
std::string SymbolOf(const OnnxArgument& input, size_t axis) {
  const std::string& symbol = (*input.dims)[axis].symbol;
  return symbol.empty() ? absl::StrCat(input.name, "[", axis, "]") : symbol;
}

class Binder {
 public:
  Binder(const Model& model, const OnnxOptions& options, GraphBuilder& builder)
      : model_(model), options_(options), builder_(builder) {
    for (const auto* inputs : {&model.inputs, &model.optional_inputs}) {
      for (const OnnxArgument& input : *inputs) {
        inputs_[input.name] = &input;
        for (size_t axis = 0; input.dims && axis < input.dims->size(); ++axis) {
          if (!(*input.dims)[axis].size) symbols_.insert(SymbolOf(input, axis));
        }
      }
    }
  }

  absl::Status CheckSymbol(const std::string& symbol) const {
    if (symbols_.contains(symbol)) return absl::OkStatus();
    return Invalid("the model has no dim named ", Quoted(symbol), "; it has ", Listed(symbols_));
  }

  absl::Status BindSymbol(const std::string& symbol, int64_t size) {
    ABSL_RETURN_IF_ERROR(CheckSymbol(symbol));
    if (options_.dim_bounds.contains(symbol)) {
      return Invalid("the dim ", Quoted(symbol), " is given both a size and bounds");
    }
    if (size < 0) return Invalid("the dim ", Quoted(symbol), " cannot be ", size);
    sizes_[symbol] = {.size = size, .is_given = true};
    return absl::OkStatus();
  }

  // An f32 input may also come in `narrow`.
  absl::Status BindInput(const std::string& name, const Shape& dims,
                         std::optional<DType> dtype = {}, std::optional<DType> narrow = {}) {
    const auto found = inputs_.find(name);
    if (found == inputs_.end()) {
      std::vector<std::string_view> names;
      names.reserve(model_.inputs.size());
      for (const OnnxArgument& input : model_.inputs) names.push_back(input.name);
      return Invalid("the model has no input named ", Quoted(name), "; it needs ", Listed(names));
    }
    const OnnxArgument& input = *found->second;
    absl::Status mismatch = Invalid("the model's input is ", input.ToString(), ", not ",
                                    dtype.value_or(input.dtype), dims);
    if (dtype && dtype != input.dtype && !(input.dtype == DType::kF32 && dtype == narrow)) {
      return mismatch;
    }
    const auto [known, is_new] = given_.emplace(name, dims);
    if (!is_new && known->second != dims) {
      return Invalid("the input ", Quoted(name), " is given as both ", known->second, " and ",
                     dims);
    }
    if (!input.dims) return absl::OkStatus();
    if (input.dims->size() != dims.size()) return mismatch;
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      if (const std::optional<int64_t> size = (*input.dims)[axis].size) {
        if (dims[axis] != *size) return mismatch;
        continue;
      }
      const std::string symbol = SymbolOf(input, axis);
      Size& first = sizes_.emplace(symbol, Size{dims[axis]}).first->second;
      if (first.size == dims[axis]) continue;
      if (first.is_given) {
        return Invalid("the dim ", Quoted(symbol), " is ", first.size, " as given, but ",
                       dims[axis], " in the input ", Quoted(name));
      }
      // Exporters reuse a name such as "n" for unrelated dims. The operators judge what must agree.
      first.other = dims[axis];
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Shape> ShapeOf(const OnnxArgument& input) {
    if (const auto given = given_.find(input.name); given != given_.end()) return given->second;
    const auto open = [&] {
      return Invalid("the model leaves the shape of the input ", input.ToString(),
                     " open; give it");
    };
    if (!input.dims) return open();
    Shape shape;
    for (size_t axis = 0; axis < input.dims->size(); ++axis) {
      if (const std::optional<int64_t> size = (*input.dims)[axis].size) {
        shape.emplace_back(*size);
        continue;
      }
      const std::string symbol = SymbolOf(input, axis);
      if (!sizes_.contains(symbol)) {
        if (input.is_unused) return open();
        const auto given = options_.dim_bounds.find(symbol);
        const DimBounds bounds =
            given != options_.dim_bounds.end() ? given->second : kGenerousBounds;
        sizes_[symbol] = {builder_.Dim(options_.prefix + symbol, bounds, SourceLocation())};
      }
      const Size& bound = sizes_.at(symbol);
      if (bound.other) {
        return Invalid("other inputs have both ", bound.size, " and ", *bound.other,
                       " for the dim ", Quoted(symbol), "; give the shape of ", input.ToString());
      }
      shape.push_back(bound.size);
    }
    return shape;
  }

 private:
  struct Size {
    Dim size;
    bool is_given = false;     // By its name, and not by an input.
    std::optional<Dim> other;  // Another size that an input has for it.
  };

  const Model& model_;
  const OnnxOptions& options_;
  GraphBuilder& builder_;
  std::map<std::string_view, const OnnxArgument*> inputs_;
  std::set<std::string> symbols_;
  std::map<std::string, Size> sizes_;
  std::map<std::string, Shape> given_;
};

}  // namespace

absl::StatusOr<std::map<std::string, Shape>> ShapesOfInputsToDeclare(
    const Model& model, const std::map<std::string, Tensor>& tensors, const OnnxOptions& options,
    GraphBuilder& builder) {
  Binder binder(model, options, builder);
  for (const auto& [symbol, bounds] : options.dim_bounds)
    ABSL_RETURN_IF_ERROR(binder.CheckSymbol(symbol));
  for (const auto& [symbol, size] : options.dims) {
    ABSL_RETURN_IF_ERROR(binder.BindSymbol(symbol, size));
  }
  for (const auto& [name, dims] : options.input_dims) {
    ABSL_RETURN_IF_ERROR(binder.BindInput(name, dims));
  }
  for (const auto& [name, array] : options.fixed_inputs) {
    ABSL_RETURN_IF_ERROR(binder.BindInput(name, array.dims(), array.dtype()));
  }
  for (const auto& [name, tensor] : tensors) {
    if (options.fixed_inputs.contains(name)) {
      return Invalid("the input ", Quoted(name), " is both fixed and given as a tensor");
    }
    ABSL_RETURN_IF_ERROR(binder.BindInput(name, tensor.shape(), tensor.dtype(), options.precision));
  }

  std::vector<const OnnxArgument*> left;
  for (const auto* inputs : {&model.inputs, &model.optional_inputs}) {
    for (const OnnxArgument& input : *inputs) {
      if (tensors.contains(input.name) || options.fixed_inputs.contains(input.name)) continue;
      if (inputs == &model.inputs || options.input_dims.contains(input.name))
        left.push_back(&input);
    }
  }
  // An unused input is declared only if the others have settled its shape.
  std::ranges::stable_partition(left, [](const OnnxArgument* input) { return !input->is_unused; });
  std::map<std::string, Shape> declared;
  for (const OnnxArgument* input : left) {
    const absl::StatusOr<Shape> shape = binder.ShapeOf(*input);
    if (!shape.ok() && input->is_unused) continue;
    ABSL_ASSIGN_OR_RETURN(declared[input->name], shape);
  }
  ABSL_RETURN_IF_ERROR(builder.status());
  return declared;
}

}  // namespace fusegraph::onnx_import
