#ifndef FUSEGRAPH_OPS_INTERNAL_FORMULA_H_
#define FUSEGRAPH_OPS_INTERNAL_FORMULA_H_

// The rounding contract in one place: operands widen once to a compute type, an op's body is plain
// arithmetic on `Term`s, and the result rounds once.
//
//   Tensor Cube(const Operand& x, const MathOptions& options) {
//     return Elementwise("Cube", Domain::kNumbers, options, x,
//                        [](const Term& x) { return x * x * x; });
//   }

#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "fusegraph/graph/ir/op_scope.h"
#include "fusegraph/ops/math_options.h"

namespace fusegraph::compose {

// The compute types that an op takes.
enum class Domain : uint8_t {
  kBools,
  kFloats,
  kNumbers,
  kWrapping,    // Numbers; but with narrow integers a literal such as 128.0 must have meant floats.
  kTruncating,  // The same with any integers.
  kAny,
  kCompared,  // Any; and since literals are only compared, they need not fit the operands' dtype.
};

class Formula;

// A tensor or a literal within a `Formula`, which must outlive it. Terms broadcast together.
class Term {
 public:
  template <typename Number>
    requires std::is_arithmetic_v<Number>
  Term(Number literal) : literal_(literal) {}

  // Not for a term that was converted from a bare number.
  Formula& formula() const { return *formula_; }

  const std::optional<Scalar>& literal() const { return literal_; }

  // A literal becomes a tensor of rank 0.
  Tensor tensor() const;

  // One primitive. At least one operand must belong to a formula.
  static Term Apply(ir::ScalarOp scalar_op, absl::Span<const Term> operands);

 private:
  friend class Formula;
  Term() = default;

  Formula* formula_ = nullptr;
  std::optional<Scalar> literal_;
  Scalar as_written_;  // The literal, before it took the compute type.
  Tensor tensor_;
  Tensor unwidened_;  // If valid, `tensor_` is only this one widened.
};

// The dtypes of one declared op. After an error, its terms hold invalid tensors and add no nodes.
class Formula {
 public:
  // `operands` are those that decide the default dtypes.
  Formula(ir::OpScope& op, Domain domain, absl::Span<const Operand> operands,
          const MathOptions& options);

  Formula(const Formula&) = delete;
  Formula& operator=(const Formula&) = delete;

  ir::OpScope& op() const { return op_; }
  DType compute_dtype() const { return compute_dtype_; }

  // The dtype in which the operands' values, and so the least and greatest of them, lie.
  DType value_dtype() const { return value_dtype_; }

  // Whether the result is about to lose so many bits that the kFast primitives will do.
  bool fast() const;

  // `operand` in the compute type.
  Term Read(const Operand& operand);

  // How a literal shows in the result.
  enum class Role : uint8_t { kValue, kFactor, kLowerBound, kUpperBound };

  // `term`, but an error if it is a literal that a float result would turn into infinity or 0.
  // Whoever gives a compute type has thought of that.
  Term Held(const Term& term, Role role = Role::kValue);

  // A tensor as it is: a predicate, or a rearrangement of another term's.
  Term Adopt(const Tensor& tensor);

  // A tensor that a step of arithmetic gave, rounded to the compute type.
  Term Rounded(const Tensor& tensor);

  // `result` in the output dtype, broadcast to `dims` if they are given.
  Tensor Finish(const Term& result);
  Tensor Finish(const Term& result, const Shape& shape);

 private:
  ir::OpScope& op_;
  DType compute_dtype_ = DType::kF32;
  DType value_dtype_ = DType::kF32;
  DType default_output_dtype_ = DType::kF32;
  std::optional<DType> output_dtype_;
  bool has_compute_dtype_;
  bool refuses_real_literals_ = false;
};

// The two dtype fields of any option struct.
MathOptions MathOptionsOf(const auto& options) {
  return {options.compute_dtype, options.output_dtype};
}

// The dims that the tensors among `operands` broadcast to; an error if there are none.
Shape CommonShape(ir::OpScope& op, absl::Span<const Operand> operands);

// Declares an op that is `body` of each element.
Tensor Elementwise(std::string_view type, Domain domain, const MathOptions& options,
                   const Operand& x, absl::FunctionRef<Term(const Term&)> body);
Tensor Elementwise(std::string_view type, Domain domain, const MathOptions& options,
                   const Operand& a, const Operand& b,
                   absl::FunctionRef<Term(const Term&, const Term&)> body);

// The same for a body of one primitive.
Tensor Elementwise(std::string_view type, Domain domain, const MathOptions& options,
                   absl::Span<const Operand> operands, ir::ScalarOp scalar_op);

}  // namespace fusegraph::compose

#endif  // FUSEGRAPH_OPS_INTERNAL_FORMULA_H_
