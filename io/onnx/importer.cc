#include "fusegraph/io/onnx/importer.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"
#include "fusegraph/graph/ir/draft.h"
#include "fusegraph/graph/ir/element.h"
#include "fusegraph/graph/ir/evaluator.h"
#include "fusegraph/graph/ir/op_scope.h"
#include "fusegraph/graph/ir/primitives.h"
#include "fusegraph/io/onnx/call.h"
#include "fusegraph/io/onnx/input_dims.h"
#include "fusegraph/io/onnx/messages.h"
#include "fusegraph/io/onnx/operator.h"
#include "fusegraph/io/onnx/precision.h"
#include "fusegraph/ops/views.h"

namespace fusegraph::onnx_import {
namespace {

// A model's ops stand on no line of source.
constexpr SourceLocation kNowhere;

// Constants of up to this many elements are shapes and the like, not weights.
constexpr int64_t kMostSmallElements = 64;

// What the importers of a model and of the graphs within it share.
struct Shared {
  Shared(GraphBuilder& builder, const OnnxOptions& options)
      : context{builder, evaluator, sizes, options} {}

  ir::Evaluator evaluator{/*budget=*/1 << 22};
  SizeEvaluator sizes{evaluator};
  Call::Context context;
};

// Declares one graph, once.
class Importer final : public Call::Scope {
 public:
  Importer(const Model& model, const Call::Context& context)
      : model_(model),
        context_(context),
        precision_(model, ir::DraftOf(builder_)->dag.Edit(), options_.precision) {}

  absl::StatusOr<std::map<std::string, Tensor>> RunModel(
      const std::map<std::string, Tensor>& given) {
    ABSL_RETURN_IF_ERROR(BindInputs(given));
    ABSL_RETURN_IF_ERROR(DeclareNodes());
    absl::flat_hash_set<ValueId> stored;
    for (const Cache& cache : model_.caches) {
      if (caches_.contains(cache.past)) stored.insert(cache.output);
    }
    std::map<std::string, Tensor> outputs;
    for (const OnnxArgument& output : model_.outputs) {
      if (stored.contains(model_.ids.at(output.name))) continue;
      ABSL_ASSIGN_OR_RETURN(outputs[output.name], Output(model_.ids.at(output.name)));
    }
    ABSL_RETURN_IF_ERROR(builder_.status());
    return outputs;
  }

  const Model& model() const override { return model_; }

  std::vector<Datum> Run(const Model& graph, absl::Span<const Datum> arguments) override {
    Importer inner(graph, *this);
    for (size_t i = 0; i < arguments.size(); ++i) inner.Bind(graph.parameters[i], arguments[i]);
    if (absl::Status status = inner.DeclareNodes(); !status.ok()) {
      ir::DraftOf(builder_)->first_error = std::move(status);
      return {};
    }
    std::vector<Datum> results;
    results.reserve(graph.results.size());
    for (const ValueId id : graph.results) results.push_back(inner.DatumOf(id));
    return results;
  }

  std::optional<Tensor> CacheOf(ValueId past) const override {
    const auto found = caches_.find(past);
    return found != caches_.end() ? std::optional(found->second) : std::nullopt;
  }

 private:
  Importer(const Model& graph, Importer& outer)
      : model_(graph),
        context_(outer.context_),
        outer_(&outer),
        precision_(graph, outer.precision_) {}

  absl::Status DeclareNodes() {
    for (int position = 0; position < std::ssize(model_.nodes); ++position) {
      Declare(position);
      if (!builder_.status().ok()) return About(model_.nodes[position].label, builder_.status());
    }
    return absl::OkStatus();
  }

  absl::Status BindInputs(const std::map<std::string, Tensor>& given) {
    for (const auto& [name, tensor] : given) {
      const ir::OpScope check("Import", {{tensor, kNowhere}}, ir::DraftOf(builder_), kNowhere,
                              ir::Tally::kNothing);
      ABSL_RETURN_IF_ERROR(About(absl::StrCat("input ", Quoted(name)), builder_.status()));
    }
    ABSL_ASSIGN_OR_RETURN(const auto to_declare,
                          ShapesOfInputsToDeclare(model_, given, options_, builder_));
    for (const auto* inputs : {&model_.inputs, &model_.optional_inputs}) {
      for (const OnnxArgument& input : *inputs) {
        const ValueId id = model_.ids.at(input.name);
        Tensor tensor;
        if (const auto dims = to_declare.find(input.name); dims != to_declare.end()) {
          ABSL_ASSIGN_OR_RETURN(tensor, DeclareInput(input, dims->second));
        } else if (given.contains(input.name)) {
          tensor = given.at(input.name);
        } else if (options_.fixed_inputs.contains(input.name)) {
          const Array& array = options_.fixed_inputs.at(input.name);
          DeclareConstant(id, array, options_.precision && HasHugeElement(array));
        }
        if (tensor.valid()) values_[id] = precision_.Input(tensor, input.dtype);
      }
    }
    return builder_.status();
  }

  // Of a cache, it gives the part that is filled.
  absl::StatusOr<Tensor> DeclareInput(const OnnxArgument& input, const Shape& shape) {
    const std::string name = options_.prefix + input.name;
    if (ir::DraftOf(builder_)->names.contains(name)) {
      return Invalid("the builder already has a tensor named ", Quoted(name),
                     "; pass a tensor for that input, or give the import a prefix");
    }
    const auto cache = std::ranges::find(model_.caches, model_.ids.at(input.name), &Cache::input);
    const bool is_cache = options_.cache_length > 0 && cache != model_.caches.end();
    Shape whole = shape;
    if (is_cache && cache->axis) whole[*cache->axis] = options_.cache_length;
    const bool narrow = options_.narrow_arguments && input.dtype == DType::kF32;
    Tensor tensor =
        builder_.Input(name, narrow ? *options_.precision : input.dtype, whole, {}, kNowhere);
    if (is_cache) caches_[cache->past] = tensor;
    if (is_cache && cache->axis) {
      ir::OpScope op("Cache", {{tensor, kNowhere}});
      op.RequireAtMost(shape[*cache->axis], options_.cache_length,
                       "the past is longer than the cache");
      tensor = AddNarrow(op, tensor, *cache->axis, 0, shape[*cache->axis]);
    }
    ABSL_RETURN_IF_ERROR(About(absl::StrCat("input ", Quoted(input.name)), builder_.status()));
    return tensor;
  }

  void DeclareConstant(ValueId id, const Array& array, bool is_huge) {
    const ir::OpScope op("Constant", {}, ir::DraftOf(builder_), kNowhere, ir::Tally::kSource);
    const Tensor tensor = array.num_elements() == 1
                              ? builder_.Full(array.dtype(), array.dims(), array[0])
                              : builder_.Constant(array);
    values_[id] = precision_.Constant(Named(id, tensor), is_huge);
    is_small_[id] = array.num_elements() <= kMostSmallElements;
  }

  // Declares a constant, or fetches a value from outside, when it is first used.
  const Imported& ValueOf(ValueId id) {
    const Value& value = model_.values[id];
    if (values_[id].tensor.valid()) return values_[id];
    if (value.constant) DeclareConstant(id, *value.constant, value.is_huge);
    if (!value.is_captured) return values_[id];
    const ValueId outside = outer_->model_.ids.at(value.name);
    values_[id] = outer_->ValueOf(outside);
    is_small_[id] = outer_->is_small_[outside];
    if (outer_->others_.contains(outside)) others_[id] = outer_->others_.at(outside);
    return values_[id];
  }

  // In the model's dtype.
  Datum DatumOf(ValueId id) {
    const Imported& value = ValueOf(id);
    if (others_.contains(id)) return others_.at(id);
    if (value.tensor.dtype() == value.model_dtype) return value.tensor;
    const ir::OpScope op("Cast", {}, ir::DraftOf(builder_), kNowhere, ir::Tally::kNothing);
    return precision_.AsInModel(value);
  }

  void Bind(ValueId id, const Datum& datum) {
    if (!datum.is_tensor()) {
      others_[id] = datum;
    } else if (datum.tensor.valid()) {
      values_[id] = precision_.Input(datum.tensor, datum.tensor.dtype());
      is_small_[id] = IsSmall(datum.tensor);
    }
  }

  static bool IsSmall(const Tensor& x) {
    return x.shape().known() && x.num_elements() <= kMostSmallElements;
  }

  // The name labels the tensor without being taken: it is no argument's, so the caller may use it.
  Tensor Named(ValueId id, const Tensor& tensor) {
    if (model_.values[id].name.empty()) return tensor;
    const std::string name = options_.prefix + model_.values[id].name;
    auto& taken = ir::DraftOf(builder_)->names;
    const bool was_taken = taken.erase(name) > 0;
    Tensor named = builder_.Name(name, tensor);
    if (!was_taken) taken.erase(name);
    return named;
  }

  void Declare(int position) {
    const Node& node = model_.nodes[position];
    std::vector<const Imported*> inputs;
    std::vector<Operand> operands;
    bool all_small = true;
    bool all_tensors = true;
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      const ValueId id = node.inputs[i];
      inputs.push_back(id == kAbsent ? nullptr : &ValueOf(id));
      if (id == kAbsent) continue;
      all_tensors &= !others_.contains(id);
      if (!others_.contains(id)) operands.emplace_back(inputs.back()->tensor, kNowhere);
      all_small &= is_small_[id] || node.op->unread_inputs.contains(i);
    }
    ir::OpScope op(node.type, operands, ir::DraftOf(builder_), kNowhere);
    if (node.op->role == Role::kStructure || !all_tensors) return DeclareAsWritten(op, node);
    const Precision::Setting setting = precision_.Prepare(position, inputs);
    const std::vector<Datum> results =
        Call(context_, *this, op, node, {setting.inputs.begin(), setting.inputs.end()},
             setting.math)
            .Declare();
    for (int i = 0; i < std::ssize(results) && op.ok(); ++i) {
      const ValueId id = node.outputs[i];
      if (id == kAbsent) continue;
      Imported value = precision_.Finish(setting, i, results[i].tensor);
      is_small_[id] = all_small && IsSmall(value.tensor);
      value.tensor = Named(id, is_small_[id] ? Folded(value.tensor) : value.tensor);
      values_[id] = std::move(value);
    }
  }

  void DeclareAsWritten(ir::OpScope& op, const Node& node) {
    std::vector<std::optional<Datum>> inputs;
    inputs.reserve(node.inputs.size());
    for (const ValueId id : node.inputs)
      inputs.push_back(id == kAbsent ? std::nullopt : std::optional(DatumOf(id)));
    std::vector<Datum> results = Call(context_, *this, op, node, std::move(inputs), {}).Declare();
    for (size_t i = 0; i < results.size() && op.ok(); ++i) {
      if (node.outputs[i] == kAbsent) continue;
      if (results[i].is_tensor()) results[i] = Named(node.outputs[i], results[i].tensor);
      Bind(node.outputs[i], results[i]);
    }
  }

  // A number that follows from shapes, such as attention's scale, becomes a literal.
  Tensor Folded(const Tensor& tensor) {
    if (!tensor.valid()) return tensor;
    if (const auto* elements =
            context_.sizes.Evaluate(ir::DraftOf(builder_)->dag.Edit(), ir::OpScope::IdOf(tensor))) {
      return Folded(tensor, *elements);
    }
    if (tensor.num_elements() != 1) return tensor;
    const absl::StatusOr<Array> array =
        context_.evaluator.Evaluate(ir::DraftOf(builder_)->dag.Edit(), ir::OpScope::IdOf(tensor));
    return array.ok() ? builder_.Full(tensor.dtype(), tensor.dims(), (*array)[0]) : tensor;
  }

  // What is taken from a shape need not depend on its named dims.
  Tensor Folded(const Tensor& tensor, const SizeEvaluator::Elements& elements) {
    std::vector<Scalar> known;
    for (const auto& element : elements) {
      if (const auto* scalar = std::get_if<Scalar>(&element)) known.push_back(*scalar);
    }
    if (known.size() == elements.size()) {
      return known.size() == 1
                 ? builder_.Full(tensor.dtype(), tensor.dims(), known[0])
                 : builder_.Constant(*Array::FromScalars(tensor.dtype(), tensor.dims(), known));
    }
    const auto* size = elements.size() == 1 ? std::get_if<Fraction>(&elements.front()) : nullptr;
    if (size == nullptr || size->peak != 0 || tensor.dtype() != DType::kI64) return tensor;
    return Reshape(builder_.ValueOf(size->top), tensor.dims());
  }

  absl::StatusOr<Tensor> Output(ValueId id) {
    const Imported& value = ValueOf(id);
    if (others_.contains(id))
      return Invalid("the output ", Quoted(model_.values[id].name), " is no tensor");
    const std::optional<DType> declared = model_.values[id].output_dtype;
    if (declared && declared != value.model_dtype) {
      return Invalid("the output ", Quoted(model_.values[id].name), " is declared as ", *declared,
                     ", but the model computes ", value.model_dtype);
    }
    const ir::OpScope op("Cast", {}, ir::DraftOf(builder_), kNowhere, ir::Tally::kNothing);
    return options_.narrow_arguments ? precision_.Narrow(value) : precision_.AsInModel(value);
  }

  const Model& model_;
  const Call::Context& context_;
  GraphBuilder& builder_ = context_.builder;
  const OnnxOptions& options_ = context_.options;
  Importer* const outer_ = nullptr;
  Precision precision_;
  std::vector<Imported> values_{model_.values.size()};
  absl::flat_hash_map<ValueId, Datum> others_;  // Those that are no tensors.
  // It follows from shapes and small constants alone, or may do.
  std::vector<bool> is_small_ = std::vector<bool>(model_.values.size());
  absl::flat_hash_map<ValueId, Tensor> caches_;  // By their pasts.
};

}  // namespace

absl::StatusOr<std::map<std::string, Tensor>> Import(const Model& model, GraphBuilder& builder,
                                                     const std::map<std::string, Tensor>& inputs,
                                                     const OnnxOptions& options) {
  if (options.precision && !ir::IsHalf(*options.precision)) {
    return Invalid("the precision must be f16 or bf16");
  }
  if (options.narrow_arguments && !options.precision) {
    return Invalid("narrow_arguments needs a precision");
  }
  if (options.cache_length < 0) return Invalid("cache_length is negative");
  if (options.cache_length > 0 && model.caches.empty()) {
    return Invalid(
        "cache_length is given, but no input of the model is extended to give an output");
  }
  Shared shared(builder, options);
  return Importer(model, shared.context).RunModel(inputs);
}

}  // namespace fusegraph::onnx_import
