#include "fusegraph/io/onnx/operators/windows.h"

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "fusegraph/ops/arithmetic.h"
#include "fusegraph/ops/concat.h"
#include "fusegraph/ops/convolution.h"
#include "fusegraph/ops/internal/arguments.h"
#include "fusegraph/ops/internal/window.h"

namespace fusegraph::onnx_import {

Dims SizesPerAxis(Call& call, std::string_view name, size_t count, Dims absent) {
  Dims sizes = call.Ints(name).value_or(std::move(absent));
  if (sizes.size() != count) {
    call.Fail(name, " has ", sizes.size(), " entries for ", count, " spatial axes");
  } else if (std::ranges::any_of(sizes, [](int64_t size) { return size < 1 || size >> 31; })) {
    call.Fail(name, " ", compose::Bracketed(sizes), " is out of range");
  }
  return sizes;
}

Tensor PaddedFor(const Window& window, const Tensor& x, const Operand& fill) {
  return window.before.empty() ? x : PadBy(x, window.before, window.after, {.value = fill});
}

Window WindowOf(Call& call, const Shape& dims, const Dims& taps) {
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

std::pair<Tensor, ConvOptions> ConvolutionOf(Call& call, const Tensor& x, const Tensor& filters,
                                             const Operand& zero) {
  if (filters.rank() != x.rank() || x.rank() < 3) {
    return {call.Fail("the operand and the filters must be of one rank, 3 or more"), {}};
  }
  const Dims dims = filters.dims();
  const Dims taps(dims.begin() + 2, dims.end());
  const Window window = WindowOf(call, x.shape(), taps);
  if (window.taps != taps) call.Fail("kernel_shape is not that of the filters");
  return {PaddedFor(window, x, zero),
          {.strides = window.options.strides,
           .dilations = window.options.dilations,
           .padding = window.options.padding,
           .groups = call.Int("group").value_or(1),
           .allow_tf32 = call.allow_tf32()}};
}

Tensor AveragePoolOf(Call& call, const Tensor& x) {
  Window window = WindowOf(call, x.shape());
  window.options.count_padding = call.Flag("count_include_pad");
  const auto pooled = [&](const Tensor& of) {
    return AveragePool(PaddedFor(window, of, 0), window.taps, window.options);
  };
  if (window.before.empty() || window.options.count_padding) return pooled(x);
  // The share of each window that is no padding.
  const DType wide = ir::Widened(x.dtype());
  Shape plane = x.shape();
  plane[0] = plane[1] = 1;
  return Cast(pooled(Cast(x, wide)) / pooled(call.builder().Full(wide, plane, 1)), x.dtype());
}

}  // namespace fusegraph::onnx_import
