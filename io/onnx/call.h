#ifndef FUSEGRAPH_IO_ONNX_CALL_H_
#define FUSEGRAPH_IO_ONNX_CALL_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "fusegraph/graph/builder.h"
#include "fusegraph/graph/ir/evaluator.h"
#include "fusegraph/graph/ir/op_scope.h"
#include "fusegraph/io/onnx/linked_model.h"
#include "fusegraph/io/onnx/size_evaluator.h"
#include "fusegraph/ops/math_options.h"

namespace fusegraph::onnx_import {

// One node as its operator sees it. As everywhere in a builder, the first error is kept and what
// is returned after it means nothing, so an operator checks `ok()` only before it relies on a size.
class Call {
 public:
  // What all the calls of an import share.
  struct Context {
    GraphBuilder& builder;
    ir::Evaluator& evaluator;
    SizeEvaluator& sizes;
    int opset;
    bool allow_tf32;
    bool clamp_indices;
  };

  Call(const Context& context, ir::OpScope& op, const Node& node,
       std::vector<std::optional<Tensor>> inputs, const MathOptions& math);

  GraphBuilder& builder() const { return context_.builder; }
  ir::OpScope& op() const { return op_; }
  int opset() const { return context_.opset; }
  bool allow_tf32() const { return context_.allow_tf32; }
  bool clamp_indices() const { return context_.clamp_indices; }

  // Names the 16-bit dtype that the result will be rounded to, if any, so that the op can take the
  // cheaper formulas. An operator is free to ignore it.
  const MathOptions& math() const { return math_; }

  bool ok() const { return op_.ok(); }
  Tensor Fail(const auto&... why) const { return op_.Fail(absl::StrCat(why...)); }

  // Inputs. Those that the operator's arity demands are there.
  Tensor operator[](int i) const { return *inputs_[i]; }
  std::optional<Tensor> OptionalInput(int i) const;
  std::vector<Tensor> AllInputs() const;

  // An input that may hold just one element, at rank 0.
  std::optional<Tensor> ScalarInput(int i) const;

  // The value of an input that is known to have a single one, whatever its dims.
  std::optional<Scalar> LiteralInput(int i) const;

  // The elements of the operator's `static_inputs`; nothing if the input is absent.
  std::optional<Dims> StaticInts(int i) const;
  std::optional<Scalar> StaticScalar(int i) const;

  // As `StaticInts`, but they may depend on named dims.
  std::optional<Shape> Sizes(int i) const;

  // The same for an input with one element, of any dtype.
  Dim WholeNumber(int i) const;

  // Whether the elements of an input that is there do.
  bool HasNamedDims(int i) const;

  // Attributes. An operator must ask for each that it knows, since any other is refused.
  std::optional<int64_t> Int(std::string_view name);
  std::optional<double> Float(std::string_view name);
  std::optional<std::string> String(std::string_view name);
  std::optional<Dims> Ints(std::string_view name);
  bool Flag(std::string_view name, bool absent = false) { return Int(name).value_or(absent) != 0; }
  int64_t RequiredInt(std::string_view name);
  void Ignore(std::string_view name) { Find(name); }

  // A list that later opsets moved from the attribute `name` to input `i`.
  std::optional<Dims> IntsOrStaticInts(std::string_view name, int i);

  // Counted from the front. A list keeps its order and may not repeat an axis; a set may.
  int Axis(int64_t axis, int rank) const;
  std::vector<int> AxisList(const Dims& axes, int rank) const;
  std::vector<int> AxisSet(const Dims& axes, int rank) const;

  DType DTypeOf(int64_t element_type) const;

  // Outputs after the first.
  int num_outputs() const { return static_cast<int>(node_.outputs.size()); }
  bool Wants(int i) const { return i < num_outputs() && node_.outputs[i] != kAbsent; }
  void Give(int i, const Tensor& output);

  // Declares the node. Gives a tensor for each output that is wanted.
  std::vector<Tensor> Run() &&;

 private:
  const Attribute* Find(std::string_view name);

  template <typename T>
  std::optional<T> Get(std::string_view name, std::string_view kind);

  std::optional<Array> Static(int i) const;
  const SizeEvaluator::Elements* ElementsOf(int i) const;
  Dim AsDim(int i, const SizeEvaluator::Element& element) const;

  const Context& context_;
  ir::OpScope& op_;
  const Node& node_;
  std::vector<std::optional<Tensor>> inputs_;
  MathOptions math_;
  std::vector<bool> attributes_read_;
  std::vector<Tensor> outputs_;
};

// `first`, `first` + 1, ..., up to but without `end`.
std::vector<int> AxesFrom(int first, int end);

}  // namespace fusegraph::onnx_import

#endif  // FUSEGRAPH_IO_ONNX_CALL_H_
