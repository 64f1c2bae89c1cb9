#include "fusegraph/io/onnx/importer.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "fusegraph/graph/ir/draft.h"
#include "fusegraph/graph/ir/element.h"
#include "fusegraph/graph/ir/evaluator.h"
#include "fusegraph/graph/ir/op_scope.h"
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

class Importer {
 public:
  Importer(const Model& model, GraphBuilder& builder, const OnnxOptions& options)
      : model_(model),
        builder_(builder),
        options_(options),
        precision_(model, ir::DraftOf(builder)->dag.Edit(), options.precision),
        context_{builder,     evaluator_,         sizes_,
                 model.opset, options.allow_tf32, options.clamp_indices},
        values_(model.values.size()),
        is_small_(model.values.size()) {}

  absl::StatusOr<std::map<std::string, Tensor>> Run(const std::map<std::string, Tensor>& given) {
    ABSL_RETURN_IF_ERROR(BindInputs(given));
    for (int position = 0; position < std::ssize(model_.nodes); ++position) {
      Declare(position);
      if (!builder_.status().ok()) return About(model_.nodes[position].label, builder_.status());
    }
    std::map<std::string, Tensor> outputs;
    for (const OnnxArgument& output : model_.outputs) {
      ABSL_ASSIGN_OR_RETURN(outputs[output.name], Output(model_.ids.at(output.name)));
    }
    ABSL_RETURN_IF_ERROR(builder_.status());
    return outputs;
  }

 private:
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

  absl::StatusOr<Tensor> DeclareInput(const OnnxArgument& input, const Shape& shape) {
    const std::string name = options_.prefix + input.name;
    if (ir::DraftOf(builder_)->names.contains(name)) {
      return Invalid("the builder already has a tensor named ", Quoted(name),
                     "; pass a tensor for that input, or give the import a prefix");
    }
    const bool narrow = options_.narrow_arguments && input.dtype == DType::kF32;
    Tensor tensor =
        builder_.Input(name, narrow ? *options_.precision : input.dtype, shape, {}, kNowhere);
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

  // Declares a constant when it is first used.
  const Imported& ValueOf(ValueId id) {
    const Value& value = model_.values[id];
    if (!values_[id].tensor.valid() && value.constant) {
      DeclareConstant(id, *value.constant, value.is_huge);
    }
    return values_[id];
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
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      const ValueId id = node.inputs[i];
      inputs.push_back(id == kAbsent ? nullptr : &ValueOf(id));
      if (id == kAbsent) continue;
      operands.emplace_back(inputs.back()->tensor, kNowhere);
      all_small &= is_small_[id] || node.op->unread_inputs.contains(i);
    }
    ir::OpScope op(node.op->type, operands, ir::DraftOf(builder_), kNowhere);
    const Precision::Setting setting = precision_.Prepare(position, inputs);
    const std::vector<Tensor> results =
        Call(context_, op, node, setting.inputs, setting.math).Run();

    for (int i = 0; i < std::ssize(results) && op.ok(); ++i) {
      const ValueId id = node.outputs[i];
      if (id == kAbsent) continue;
      Imported value = precision_.Finish(setting, i, results[i]);
      is_small_[id] = all_small && value.tensor.shape().known() &&
                      value.tensor.num_elements() <= kMostSmallElements;
      value.tensor = Named(id, is_small_[id] ? Folded(value.tensor) : value.tensor);
      values_[id] = std::move(value);
    }
  }

  // A number that follows from shapes, such as attention's scale, becomes a literal.
  Tensor Folded(const Tensor& tensor) {
    if (!tensor.valid()) return tensor;
    if (const auto* elements =
            sizes_.Evaluate(ir::DraftOf(builder_)->dag.Edit(), ir::OpScope::IdOf(tensor))) {
      return Folded(tensor, *elements);
    }
    if (tensor.num_elements() != 1) return tensor;
    const absl::StatusOr<Array> array =
        evaluator_.Evaluate(ir::DraftOf(builder_)->dag.Edit(), ir::OpScope::IdOf(tensor));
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
    const std::optional<DType> declared = model_.values[id].output_dtype;
    if (declared && declared != value.model_dtype) {
      return Invalid("the output ", Quoted(model_.values[id].name), " is declared as ", *declared,
                     ", but the model computes ", value.model_dtype);
    }
    const ir::OpScope op("Cast", {}, ir::DraftOf(builder_), kNowhere, ir::Tally::kNothing);
    return options_.narrow_arguments ? precision_.Narrow(value) : precision_.AsInModel(value);
  }

  const Model& model_;
  GraphBuilder& builder_;
  const OnnxOptions& options_;
  ir::Evaluator evaluator_{/*budget=*/1 << 22};
  SizeEvaluator sizes_{evaluator_};
  Precision precision_;
  Call::Context context_;
  std::vector<Imported> values_;
  std::vector<bool> is_small_;  // It follows from shapes and small constants alone.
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
  return Importer(model, builder, options).Run(inputs);
}

}  // namespace fusegraph::onnx_import
