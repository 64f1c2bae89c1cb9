#ifndef FUSEGRAPH_IO_ONNX_CALL_H_
#define FUSEGRAPH_IO_ONNX_CALL_H_

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "fusegraph/graph/builder.h"
#include "fusegraph/graph/ir/evaluator.h"
#include "fusegraph/graph/ir/op_scope.h"
#include "fusegraph/io/onnx/datum.h"
#include "fusegraph/io/onnx/linked_model.h"
#include "fusegraph/io/onnx/messages.h"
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
    const OnnxOptions& options;
  };

  // What a node may ask of the graph that it is in.
  class Scope {
   public:
    virtual const Model& model() const = 0;
    // Declares one of the node's graphs, which may read the values of this one.
    virtual std::vector<Datum> Run(const Model& graph, absl::Span<const Datum> arguments) = 0;
    // The whole cache, if `past` is the filled part of one.
    virtual std::optional<Tensor> CacheOf(ValueId past) const = 0;

   protected:
    ~Scope() = default;
  };

  Call(const Context& context, Scope& scope, ir::OpScope& op, const Node& node,
       std::vector<std::optional<Datum>> inputs, const MathOptions& math);

  GraphBuilder& builder() const { return context_.builder; }
  ir::OpScope& op() const { return op_; }
  const Node& node() const { return node_; }
  int opset() const { return scope_.model().opset; }
  const OnnxOptions& options() const { return context_.options; }
  bool allow_tf32() const { return options().allow_tf32; }
  bool clamp_indices() const { return options().clamp_indices; }

  // Names the 16-bit dtype that the result will be rounded to, if any, so that the op can take the
  // cheaper formulas. An operator is free to ignore it.
  const MathOptions& math() const { return math_; }

  bool ok() const { return op_.ok(); }
  Tensor Fail(const auto&... why) const { return op_.Fail(absl::StrCat(why...)); }

  // Inputs. Those that the operator's arity demands are there.
  Tensor operator[](int i) const { return *OptionalInput(i); }
  int num_inputs() const { return static_cast<int>(inputs_.size()); }
  // For an operator of `Role::kStructure`. An absent input is nothing.
  Datum DatumAt(int i) const;
  std::optional<Tensor> OptionalInput(int i) const;
  std::vector<Tensor> AllInputs() const;

  // An input that may hold just one element, at rank 0.
  std::optional<Tensor> ScalarInput(int i) const;

  // The value of an input that is known to have a single one, whatever its dims.
  std::optional<Scalar> LiteralInput(int i) const;

  // The elements of the operator's `static_inputs`; nothing if the input is absent.
  std::optional<Dims> StaticInts(int i) const;
  std::optional<Scalar> StaticScalar(int i) const;

  std::optional<std::vector<double>> StaticFloats(int i) const;
  // As `StaticInts`, but they may depend on named dims, or on data. One that does must be from 0 to
  // `bound`; without that it is read back. `resolved` has its value, if that is not the input's.
  std::optional<Shape> Sizes(int i, const std::optional<Dim>& bound = std::nullopt,
                             const std::optional<Tensor>& resolved = std::nullopt) const;
  // The same, but those that depend on data are left as they are.
  std::vector<std::variant<Dim, SizeEvaluator::Unknown>> PartialSizes(int i) const;

  // The same for an input with one element, of any dtype.
  Dim WholeNumber(int i) const;

  // Whether the elements of an input that is there follow from named dims, or from constants alone.
  bool HasNamedDims(int i) const;
  bool IsStatic(int i) const;
  // The one element of any tensor, if it follows from constants and shapes.
  std::optional<Scalar> Known(const Tensor& x) const;

  // Attributes. An operator must ask for each that it knows, since any other is refused.
  std::optional<int64_t> Int(std::string_view name);
  std::optional<double> Float(std::string_view name);
  std::optional<std::string> String(std::string_view name);
  std::optional<Dims> Ints(std::string_view name);
  std::optional<std::vector<double>> Floats(std::string_view name);
  std::optional<std::vector<std::string>> Strings(std::string_view name);
  // The value that the string stands for. If it is absent, the first.
  template <typename T>
  T Choice(std::string_view name, std::initializer_list<std::pair<std::string_view, T>> choices) {
    const std::optional<std::string> given = String(name);
    for (const auto& [text, value] : choices) {
      if (!given || text == *given) return value;
    }
    Fail("the ", name, " ", Quoted(*given), " is unknown");
    return choices.begin()->second;
  }
  // Null after an error.
  const Model* Graph(std::string_view name) const;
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
  const std::string& OutputName(int i) const {
    return scope_.model().values[node_.outputs[i]].name;
  }
  void Give(int i, const Datum& output);

  // Gives as many results as `graph` has, even after an error.
  std::vector<Datum> Run(const Model& graph, absl::Span<const Datum> arguments) const;

  // If input `i` is kept in a cache: all of that. The operator then gives its new value to `Store`.
  std::optional<Tensor> CacheOf(int i) const {
    return i < num_inputs() ? scope_.CacheOf(node_.inputs[i]) : std::nullopt;
  }
  void Store(int i, const Tensor& cache) const { builder().Assign(*CacheOf(i), cache); }
  // Input `i`, with `fresh` after it along `axis`.
  Tensor Extended(int i, const Tensor& fresh, int axis) const;

  // Declares the node. Gives each output that is wanted.
  std::vector<Datum> Declare() &&;

 private:
  const Attribute* Find(std::string_view name);

  template <typename T>
  std::optional<T> Get(std::string_view name, std::string_view kind);

  std::optional<Array> Static(int i) const;
  const SizeEvaluator::Elements* ElementsOf(int i) const;
  Dim AsDim(int i, const SizeEvaluator::Element& element) const;

  const Context& context_;
  Scope& scope_;
  ir::OpScope& op_;
  const Node& node_;
  std::vector<std::optional<Datum>> inputs_;
  MathOptions math_;
  std::vector<bool> attributes_read_;
  std::vector<Datum> outputs_;
};

// `first`, `first` + 1, ..., up to but without `end`.
std::vector<int> AxesFrom(int first, int end);

}  // namespace fusegraph::onnx_import

#endif  // FUSEGRAPH_IO_ONNX_CALL_H_
