#ifndef FUSEGRAPH_GRAPH_TENSOR_H_
#define FUSEGRAPH_GRAPH_TENSOR_H_

#include <concepts>
#include <cstdint>
#include <memory>
#include <source_location>
#include <string>
#include <type_traits>
#include <utility>
#include <variant>

#include "fusegraph/graph/dim.h"
#include "fusegraph/graph/dtype.h"
#include "fusegraph/graph/scalar.h"
#include "fusegraph/graph/source_location.h"
#include "fusegraph/graph/tensor_spec.h"

namespace fusegraph {
namespace ir {
struct Draft;
class OpScope;
}  // namespace ir

// A value in a graph under construction: a cheap handle, which stays safe to use after its builder
// is gone. A faulty op gives an invalid tensor, which further ops pass along, and
// `GraphBuilder::Build` reports the error. An invalid tensor reads as a nameless f32 of rank 0.
class Tensor {
 public:
  // Invalid, and of no graph.
  Tensor() = default;

  bool valid() const { return node_ >= 0; }

  // As given to `Input`, `Output` or `Name`; otherwise empty.
  std::string name() const;

  // Known as soon as the op is declared.
  DType dtype() const;
  Shape shape() const;
  int rank() const;

  // These three are for a tensor with no named dim. Asking them of another is an error, which
  // `GraphBuilder::Build` reports.
  Dims dims() const;
  int64_t num_elements() const;

  // In elements. An input's or output's are as declared. Other tensors need not ever be in memory,
  // and report row-major strides.
  Dims strides() const;

 private:
  friend class ir::OpScope;
  Tensor(std::shared_ptr<ir::Draft> draft, int node) : draft_(std::move(draft)), node_(node) {}

  std::shared_ptr<ir::Draft> draft_;
  int node_ = -1;
};

// What ops take: a tensor or a number, together with the place in the caller's source that passed
// it. It exists only to be converted to, so that errors can name that place even for operators.
class Operand {
 public:
  Operand(Tensor tensor, SourceLocation where = std::source_location::current())
      : value_(std::move(tensor)), where_(where) {}

  Operand(Scalar literal, SourceLocation where = std::source_location::current())
      : value_(literal), where_(where) {}

  template <typename Number>
    requires std::is_arithmetic_v<Number>
  Operand(Number literal, SourceLocation where = std::source_location::current())
      : value_(Scalar(literal)), where_(where) {}

  // Exactly one of these is not null.
  const Tensor* tensor() const { return std::get_if<Tensor>(&value_); }
  const Scalar* literal() const { return std::get_if<Scalar>(&value_); }

  SourceLocation where() const { return where_; }

 private:
  std::variant<Tensor, Scalar> value_;
  SourceLocation where_;
};

}  // namespace fusegraph

#endif  // FUSEGRAPH_GRAPH_TENSOR_H_
