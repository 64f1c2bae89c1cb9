// Matrix products, convolution, and the pools that share its windows.

#include <algorithm>
#include <string>
#include <vector>

#include "fusegraph/graph/ir/primitives.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/io/onnx/call.h"
#include "fusegraph/io/onnx/messages.h"
#include "fusegraph/io/onnx/operator.h"
#include "fusegraph/io/onnx/operators/windows.h"
#include "fusegraph/ops/internal/arguments.h"
#include "fusegraph/ops/ops.h"

namespace fusegraph::onnx_import {
namespace {

Tensor ImportMatMul(Call& call) {
  return Matmul(call[0], call[1], {.allow_tf32 = call.allow_tf32()});
}

Tensor ImportGemm(Call& call) {
  const double alpha = call.Float("alpha").value_or(1);
  const double beta = call.Float("beta").value_or(1);
  const Tensor a = call.Flag("transA") ? Transpose(call[0]) : call[0];
  const Tensor weight = call.Flag("transB") ? call[1] : Transpose(call[1]);
  if (a.rank() != 2 || weight.rank() != 2) return call.Fail("the factors must be matrices");
  const std::optional<Tensor> c = beta != 0 ? call.OptionalInput(2) : std::nullopt;
  const DType dtype = a.dtype();
  if (c && c->dtype() != dtype) return call.Fail("the dtypes differ");

  LinearOptions options{.allow_tf32 = call.allow_tf32()};
  const Dim n = weight.shape()[0];
  const bool is_row = c && (c->shape() == Shape{n} || c->shape() == Shape{1, n});
  if (alpha == 1 && (!c || (is_row && beta == 1))) {
    if (c) options.bias = Reshape(*c, {n});
    return Linear(a, weight, options);
  }
  options.output_dtype = ir::Widened(dtype);
  const bool scales_integers = !IsFloat(dtype) && (alpha != 1 || beta != 1);
  const auto scaled = [&](const Tensor& x, double factor) {
    const Tensor wide = Cast(x, scales_integers ? DType::kF64 : ir::Widened(dtype));
    return factor == 1 ? wide : wide * factor;
  };
  const Tensor product = scaled(Linear(a, weight, options), alpha);
  return Cast(c ? product + BroadcastTo(scaled(*c, beta), product.shape()) : product, dtype);
}

Tensor ImportConv(Call& call) {
  auto [x, options] = ConvolutionOf(call, call[0], call[1], 0);
  options.bias = call.OptionalInput(2);
  return Conv(x, call[1], options);
}

Tensor ImportAveragePool(Call& call) { return AveragePoolOf(call, call[0]); }

Tensor ImportLpPool(Call& call) {
  const Window window = WindowOf(call, call[0].shape());
  return LpPool(PaddedFor(window, call[0], 0), window.taps, ir::Real(call.Int("p").value_or(2)),
                window.options);
}

Tensor ImportEinsum(Call& call) {
  const std::optional<std::string> equation = call.String("equation");
  if (!equation) return call.Fail("the attribute 'equation' is missing");
  return Cast(Einsum(*equation, call.AllInputs(), {.allow_tf32 = call.allow_tf32()}),
              call[0].dtype());
}

Tensor ImportDet(Call& call) { return Det(call[0]); }

// ONNX's positions in a tensor of `dims`, for `spatial` ones that are row-major.
Tensor PositionsInTensor(Call& call, Tensor spatial, const Shape& shape, bool column_major) {
  std::vector<Operand> dims;
  std::vector<Operand> strides;
  for (auto dim = shape.begin(); dim != shape.end(); ++dim) {
    dims.push_back(SizeOperand(call.op(), *dim, DType::kI64));
    strides.push_back(
        SizeOperand(call.op(), Shape(dim + 1, shape.end()).num_elements(), DType::kI64));
  }
  const auto plane = [&](int axis) {
    return GenIndex(spatial, axis, {.output_dtype = DType::kI64}) * strides[axis];
  };
  if (column_major) {
    Tensor reversed = Fmod(spatial, dims.back());
    for (size_t axis = dims.size() - 1; axis-- > 2;) {
      reversed = reversed * dims[axis] + Fmod(spatial / strides[axis], dims[axis]);
    }
    spatial = reversed;
  }
  return plane(0) + plane(1) + spatial;
}

Tensor ImportMaxPool(Call& call) {
  const Window window = WindowOf(call, call[0].shape());
  const auto& [taps, options, before, after] = window;
  const bool column_major = call.Flag("storage_order");
  if (call.Wants(1) && !before.empty())
    call.Fail("indices need padding that is known; give the dims sizes");
  if (call.Wants(1) && call.ok()) {
    call.Give(1, PositionsInTensor(call, MaxPoolIndices(call[0], taps, options), call[0].shape(),
                                   column_major));
  }
  return MaxPool(PaddedFor(window, call[0], ir::IdentityOf(ir::ScalarOp::kMax, call[0].dtype())),
                 taps, options);
}

constexpr Operator kContractionOperators[] = {
    {.type = "AveragePool", .declare = ImportAveragePool, .role = Role::kMovement},
    {.type = "Conv", .declare = ImportConv, .role = Role::kContraction, .inputs = {2, 3}},
    {.type = "Det", .declare = ImportDet, .needs_launch = true},
    {.type = "Einsum", .declare = ImportEinsum, .role = Role::kContraction, .inputs = {1, kAny}},
    {.type = "Gemm", .declare = ImportGemm, .role = Role::kContraction, .inputs = {2, 3}},
    {.type = "LpPool", .declare = ImportLpPool, .role = Role::kReduction},
    {.type = "MatMul", .declare = ImportMatMul, .role = Role::kContraction, .inputs = {2}},
    {.type = "MaxPool", .declare = ImportMaxPool, .role = Role::kMovement, .most_outputs = 2},
};

}  // namespace

absl::Span<const Operator> ContractionOperators() { return kContractionOperators; }

}  // namespace fusegraph::onnx_import
