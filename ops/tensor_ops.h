#ifndef FUSEGRAPH_OPS_TENSOR_OPS_H_
#define FUSEGRAPH_OPS_TENSOR_OPS_H_

// cuDNN's tensor operations. Each takes its destination, which gives the result's dims and dtype,
// and returns the destination's new value. `Assign` stores that, in the destination's own layout:
//
//   b.Assign(y, AddTensor(bias, y, {.alpha = 2, .beta = 1}));
//
// Tensors may be of any dtypes. The default compute type is f64 if one of them is, else f32 if one
// is a float, else an integer type; ask for f32 to have i8 round and saturate as in cuDNN.
//
// A factor (alpha or beta) is a literal, or a tensor that broadcasts to the destination and can
// change between launches. Where beta is 0 the old destination has no effect, even if it is NaN;
// with a literal 0 it is not read.

#include <cstdint>
#include <optional>
#include <string_view>

#include "fusegraph/graph/dtype.h"
#include "fusegraph/graph/tensor.h"

namespace fusegraph {

struct BlendOptions {
  Operand alpha = 1;
  Operand beta = 0;
  std::optional<DType> compute_dtype;
};

// alpha * x + beta * y, for `x` of the dims of `y`: a change of layout or dtype.
Tensor TransformTensor(const Operand& x, const Operand& y, const BlendOptions& options = {});

// The same for an `x` that broadcasts to `y`. To accumulate, set beta to 1.
Tensor AddTensor(const Operand& x, const Operand& y, const BlendOptions& options = {});

struct FillOptions {
  std::optional<DType> compute_dtype;
};

// `value` in every element of `y`, and alpha * y. Both take a factor.
Tensor SetTensor(const Operand& y, const Operand& value, const FillOptions& options = {});
Tensor ScaleTensor(const Operand& y, const Operand& alpha, const FillOptions& options = {});

// kSqrt and kNot, which is 1 - a, ignore their second operand.
enum class OpTensorMode : uint8_t { kAdd, kMul, kMin, kMax, kSqrt, kNot };

// "add", "mul", "min", "max", "sqrt" or "not", and back.
std::string_view NameOf(OpTensorMode mode);
std::optional<OpTensorMode> ParseOpTensorMode(std::string_view name);

struct OpTensorOptions {
  Operand alpha1 = 1;
  Operand alpha2 = 1;
  Operand beta = 0;
  // For kMin and kMax. If false, a NaN yields to the other operand.
  bool propagate_nan = true;
  std::optional<DType> compute_dtype;
};

// mode(alpha1 * a, alpha2 * b) + beta * c, where `a` and `b` broadcast to `c`.
Tensor OpTensor(OpTensorMode mode, const Operand& a, const Operand& b, const Operand& c,
                const OpTensorOptions& options = {});

// Sum, Prod, Min, Max, AbsMax, Mean, Norm1, Norm2 and ProdNoZeros, under cuDNN's names.
enum class ReduceTensorMode : uint8_t {
  kAdd,
  kMul,
  kMin,
  kMax,
  kAmax,
  kAvg,
  kNorm1,
  kNorm2,
  kMulNoZeros,
};

// "add", "mul", "min", "max", "amax", "avg", "norm1", "norm2" or "mul_no_zeros", and back.
std::string_view NameOf(ReduceTensorMode mode);
std::optional<ReduceTensorMode> ParseReduceTensorMode(std::string_view name);

struct ReduceTensorOptions {
  Operand alpha = 1;
  Operand beta = 0;
  // For kMin, kMax and kAmax. If false, NaNs are skipped unless there is nothing else.
  bool propagate_nan = true;
  std::optional<DType> compute_dtype;
  // Of `ReduceTensorIndices`.
  DType index_dtype = DType::kI32;
};

// alpha * mode(a) + beta * c, over the axes on which `c`, of the same rank, has size 1.
Tensor ReduceTensor(ReduceTensorMode mode, const Operand& a, const Operand& c,
                    const ReduceTensorOptions& options = {});

// For kMin, kMax and kAmax: the row-major position among the reduced axes of the first element that
// gives the result, in the dims of `c`.
Tensor ReduceTensorIndices(ReduceTensorMode mode, const Operand& a, const Operand& c,
                           const ReduceTensorOptions& options = {});

}  // namespace fusegraph

#endif  // FUSEGRAPH_OPS_TENSOR_OPS_H_
