// Matrix products, convolution, and the pools that share its windows.

#include <algorithm>
#include <string>
#include <vector>

#include "fusegraph/graph/ir/primitives.h"
#include "fusegraph/graph/ir/shape.h"
#include "fusegraph/io/onnx/call.h"
#include "fusegraph/io/onnx/messages.h"
#include "fusegraph/io/onnx/operator.h"
#include "fusegraph/ops/internal/arguments.h"
#include "fusegraph/ops/ops.h"

namespace fusegraph::onnx_import {
namespace {

using compose::Bracketed;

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

// A list of sizes with one for each of `count` spatial axes, all small enough to multiply.
Dims SizesPerAxis(Call& call, std::string_view name, size_t count, Dims absent) {
  Dims sizes = call.Ints(name).value_or(std::move(absent));
  if (sizes.size() != count) {
    call.Fail(name, " has ", sizes.size(), " entries for ", count, " spatial axes");
  } else if (std::ranges::any_of(sizes, [](int64_t size) { return size < 1 || size >> 31; })) {
    call.Fail(name, " ", Bracketed(sizes), " is out of range");
  }
  return sizes;
}

struct Window {
  Dims taps;
  PoolOptions options;

  // Automatic padding, where it depends on a named dim and so is not among the options.
  Shape before;
  Shape after;
};

Tensor PaddedFor(const Window& window, const Tensor& x, Scalar fill) {
  return window.before.empty() ? x : PadBy(x, window.before, window.after, {.value = fill});
}

// `taps` are those of a convolution's filters.
Window WindowOf(Call& call, const Dims& taps = {}) {
  const Shape dims = call[0].shape();
  if (dims.size() < 3) call.Fail("the operand must be [N, C, spatial...]");
  if (!call.ok()) return {};
  const size_t count = dims.size() - 2;
  Window window{SizesPerAxis(call, "kernel_shape", count, taps),
                {.strides = SizesPerAxis(call, "strides", count, Dims(count, 1)),
                 .dilations = SizesPerAxis(call, "dilations", count, Dims(count, 1)),
                 .padding = std::vector<Padding>(count)}};
  const Dims pads = call.Ints("pads").value_or(Dims(2 * count));
  std::string mode = call.String("auto_pad").value_or("");
  if (mode.empty()) mode = "NOTSET";
  const bool same = mode == "SAME_UPPER" || mode == "SAME_LOWER";
  if (!same && mode != "NOTSET" && mode != "VALID")
    call.Fail("auto_pad ", Quoted(mode), " is unknown");
  if (pads.size() != 2 * count) call.Fail("there are ", pads.size(), " pads for ", count, " axes");
  // With automatic padding, both of the specification's formulas give the same size.
  window.options.ceil_mode = call.Flag("ceil_mode") && mode == "NOTSET";

  Shape before(dims.size());
  Shape after(dims.size());
  for (size_t i = 0; i < count && call.ok(); ++i) {
    if (mode == "NOTSET") {
      before[2 + i] = pads[i];
      after[2 + i] = pads[count + i];
    }
    if (!same) continue;
    const int64_t span = (window.taps[i] - 1) * window.options.dilations[i] + 1;
    const Dim total = Dim::Max(span - 1 - (dims[2 + i] - 1) % window.options.strides[i], 0);
    before[2 + i] = mode == "SAME_UPPER" ? total / 2 : (total + 1) / 2;
    after[2 + i] = mode == "SAME_UPPER" ? (total + 1) / 2 : total / 2;
  }
  if (before.known() && after.known()) {
    for (size_t i = 0; i < count; ++i)
      window.options.padding[i] = {before[2 + i].max(), after[2 + i].max()};
  } else {
    window.before = std::move(before);
    window.after = std::move(after);
  }
  return window;
}

Tensor ImportConv(Call& call) {
  const Dims filters = call[1].dims();
  if (call[1].rank() != call[0].rank() || filters.size() < 3) {
    return call.Fail("the operand and the filters must be of one rank, 3 or more");
  }
  const Dims taps(filters.begin() + 2, filters.end());
  const Window window = WindowOf(call, taps);
  if (window.taps != taps) return call.Fail("kernel_shape is not that of the filters");
  return Conv(PaddedFor(window, call[0], 0), call[1],
              {.bias = call.OptionalInput(2),
               .strides = window.options.strides,
               .dilations = window.options.dilations,
               .padding = window.options.padding,
               .groups = call.Int("group").value_or(1),
               .allow_tf32 = call.allow_tf32()});
}

Tensor ImportAveragePool(Call& call) {
  Window window = WindowOf(call);
  window.options.count_padding = call.Flag("count_include_pad");
  const auto pooled = [&](const Tensor& x) {
    return AveragePool(PaddedFor(window, x, 0), window.taps, window.options);
  };
  if (window.before.empty() || window.options.count_padding) return pooled(call[0]);
  // The share of each window that is no padding.
  const DType wide = ir::Widened(call[0].dtype());
  Shape plane = call[0].shape();
  plane[0] = plane[1] = 1;
  return Cast(pooled(Cast(call[0], wide)) / pooled(call.builder().Full(wide, plane, 1)),
              call[0].dtype());
}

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
  const Window window = WindowOf(call);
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
    {.type = "Gemm", .declare = ImportGemm, .role = Role::kContraction, .inputs = {2, 3}},
    {.type = "MatMul", .declare = ImportMatMul, .role = Role::kContraction, .inputs = {2}},
    {.type = "MaxPool", .declare = ImportMaxPool, .role = Role::kMovement, .most_outputs = 2},
};

}  // namespace

absl::Span<const Operator> ContractionOperators() { return kContractionOperators; }

}  // namespace fusegraph::onnx_import
