#include "fusegraph/bench/sweep/cases.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_join.h"
#include "fusegraph/bench/sweep/draw.h"
#include "fusegraph/ops/ops.h"

namespace fusegraph::bench {
namespace {

int RankOf(const Tensor& x) { return static_cast<int>(x.dims().size()); }

// The dims of a tensor that broadcasts to `x` and varies along `axis`.
Dims Along(const Tensor& x, int axis) {
  Dims dims(x.dims().size(), 1);
  dims[axis] = x.dims()[axis];
  return dims;
}

Tensor AnyInput(Draw& d, DType dtype, double copies) {
  const Dims dims = d.Fit(d.AnyDims(), dtype, copies);
  return dims.size() == 4 ? d.Image(dtype, dims) : d.Input(dtype, dims);
}

Tensor AnyImage(Draw& d, DType dtype, int spatial_axes, double copies) {
  return d.Image(dtype, d.Fit(d.ImageDims(d.Channels(), spatial_axes), dtype, copies));
}

int AnyAxis(Draw& d, const Tensor& x) {
  const int axis = d.Below(RankOf(x));
  d.Say("along ", axis);
  return axis;
}

Tensor MaybeActivated(Draw& d, const Tensor& x) {
  const int which = d.Below(4);
  if (which < 2) return x;
  d.Say(which == 2 ? "relu" : "swish");
  return which == 2 ? Relu(x) : Swish(x);
}

Tensor PointwiseCase(Draw& d) {
  const DType dtype = d.FloatType();
  const bool residual = d.OneIn(2);
  const Tensor x = AnyInput(d, dtype, residual ? 3 : 2);
  Dims broadcast = x.dims();
  broadcast[d.Below(RankOf(x))] = 1;
  for (int64_t& size : broadcast) size = d.OneIn(2) ? 1 : size;
  d.Say("times");
  Tensor y = x * d.Input(dtype, broadcast);
  if (residual) {
    d.Say("plus");
    y = y + d.Image(dtype, x.dims());
  }
  if (!d.OneIn(4)) return MaybeActivated(d, y);
  d.Say("gelu");
  return Gelu(y);
}

Tensor CastCase(Draw& d) {
  const DType from =
      d.Of({DType::kU8, DType::kU8, DType::kI8, DType::kI32, DType::kF16, DType::kF32});
  const DType to = IsFloat(from) ? d.Of({DType::kU8, DType::kBF16, DType::kBool}) : d.FloatType();
  const double copies = 1 + static_cast<double>(SizeOf(to)) / static_cast<double>(SizeOf(from));
  if (from != DType::kU8 || d.OneIn(3)) {
    const Tensor x = AnyInput(d, from, copies);
    d.Say("to ", to);
    return Cast(x, to);
  }
  const Dims dims = d.Fit(d.ImageDims(d.Of({1, 3, 3, 4}), 2), from, copies);
  const Tensor pixels = d.Input(from, dims, /*channels_last=*/true);
  d.Say("to normalised planes of ", to);
  const Tensor mean = d.Weights(to, Along(pixels, 1));
  return (Cast(pixels, to) / 255 - mean) * d.Weights(to, Along(pixels, 1));
}

Tensor ReduceCase(Draw& d) {
  const Tensor x = AnyInput(d, d.FloatType(), 1.1);
  std::vector<int> axes;
  const int set = 1 + d.Below((1 << RankOf(x)) - 1);
  for (int axis = 0; axis < RankOf(x); ++axis) {
    if ((set >> axis & 1) != 0) axes.push_back(axis);
  }
  const auto [name, op] = d.Of({std::pair{"sum", &Sum}, std::pair{"mean", &Mean},
                                std::pair{"max", &Max}, std::pair{"norm2", &Norm2}});
  d.Say(name, " over ", absl::StrJoin(axes, ","));
  return op(x, axes, {.keep_dims = true});
}

Tensor ArgReduceCase(Draw& d) {
  const Tensor x = AnyInput(d, d.FloatType(), 1.2);
  return ArgMax(x, {AnyAxis(d, x)}, {.keep_dims = true});
}

Tensor ScanCase(Draw& d) {
  const Tensor x = AnyInput(d, d.Of({DType::kF32, DType::kF16, DType::kI32}), 2);
  const int axis = AnyAxis(d, x);
  const bool reverse = d.OneIn(5);
  if (reverse) d.Say("reversed");
  return CumSum(x, axis, {.reverse = reverse});
}

Tensor SoftmaxCase(Draw& d) {
  const Tensor x = AnyInput(d, d.FloatType(), 2);
  const int axis = d.OneIn(2) ? RankOf(x) - 1 : d.Below(RankOf(x));
  const bool log = d.OneIn(3);
  d.Say(log ? "log, " : "", "along ", axis);
  return log ? LogSoftmax(x, {axis}) : Softmax(x, {axis});
}

Tensor NormCase(Draw& d) {
  const Tensor x = AnyInput(d, d.FloatType(), 2);
  const int axis = d.OneIn(3) ? 1 : RankOf(x) - 1;
  const bool rms = d.OneIn(2);
  d.Say(rms ? "RMS" : "layer", " norm along ", axis);
  const Tensor scale = d.Weights(x.dtype(), Along(x, axis));
  if (rms) return RmsNorm(x, {axis}, {.scale = scale});
  return LayerNorm(x, {axis}, {.scale = scale, .bias = d.Weights(x.dtype(), Along(x, axis))});
}

Tensor GroupNormCase(Draw& d) {
  const DType dtype = d.FloatType();
  const Tensor x = AnyImage(d, dtype, d.SpatialAxes(), 2);
  const int64_t channels = x.dims()[1];
  const int64_t groups = std::gcd(channels, d.Of<int64_t>({1, 8, 32, 32, channels}));
  d.Say("in ", groups, " groups");
  return MaybeActivated(
      d, GroupNorm(x, groups,
                   {.scale = d.Weights(dtype, {channels}), .bias = d.Weights(dtype, {channels})}));
}

Tensor TransposeCase(Draw& d) {
  const DType dtype = d.AnyType();
  const Tensor x = d.Input(dtype, d.Fit(d.AnyDims(), dtype, 2));
  std::vector<int> order(RankOf(x));
  std::iota(order.begin(), order.end(), 0);
  while (std::ranges::is_sorted(order)) {
    for (int i = RankOf(x) - 1; i > 0; --i) std::swap(order[i], order[d.Below(i + 1)]);
  }
  d.Say("to order ", absl::StrJoin(order, ","));
  return Transpose(x, order);
}

Tensor ShuffleCase(Draw& d) {
  const DType dtype = d.AnyType();
  const int64_t r = d.Of({2, 2, 3, 4, 8});
  const Dims dims = d.Fit(d.ImageDims(d.Of({1, 3, 16, 29, 64}), 2), dtype, 2.0 * r * r);
  const int64_t n = dims[0], c = dims[1], h = dims[2], w = dims[3];
  const Dims deep = {n, c * r * r, h, w};
  const Dims wide = {n, c, h * r, w * r};
  const auto permuted = [&](const Dims& from, const Dims& split, const std::vector<int>& order,
                            const Dims& to, const char* name) {
    const Tensor x = d.Image(dtype, from);
    d.Say(name, " by ", r);
    return Reshape(Transpose(Reshape(x, split), order), to);
  };
  switch (d.Below(3)) {
    case 0:
      return permuted(deep, {n, c, r, r, h, w}, {0, 1, 4, 2, 5, 3}, wide, "pixel shuffle");
    case 1:
      return permuted(wide, {n, c, h, r, w, r}, {0, 1, 3, 5, 2, 4}, deep, "pixel unshuffle");
    default:
      return permuted(deep, {n, r, c * r, h, w}, {0, 2, 1, 3, 4}, deep, "channel shuffle");
  }
}

Tensor PadCase(Draw& d) {
  const DType dtype = d.AnyType();
  const Tensor x = AnyImage(d, dtype, d.SpatialAxes(), 2.2);
  const auto [name, mode] =
      d.Of({std::pair{"constant", PadMode::kConstant}, std::pair{"edge", PadMode::kEdge},
            std::pair{"reflect", PadMode::kReflect}, std::pair{"wrap", PadMode::kWrap}});
  const int64_t after = d.Of({1, 1, 2, 3, 4});
  const int64_t before = d.OneIn(4) ? 0 : after;
  d.Say(name, " ", before, ",", after);
  std::vector<Padding> padding(RankOf(x), {before, after});
  padding[0] = padding[1] = {};
  return Pad(x, padding, {.mode = mode});
}

Tensor ConcatCase(Draw& d) {
  const DType dtype = d.AnyType();
  const int count = d.Of({2, 2, 3, 4, 8, 16, 27});
  const Dims dims = d.Fit(d.AnyDims(), dtype, 2.0 * count);
  const int axis = d.Below(std::ssize(dims));
  const bool ragged = d.OneIn(2);
  std::vector<Tensor> parts;
  std::string first_two;
  for (int i = 0; i < count; ++i) {
    Dims part = dims;
    if (ragged) part[axis] = std::max<int64_t>(dims[axis] * (2 + d.Below(5)) / 4, 1);
    parts.push_back(dims.size() == 4 ? d.Image(dtype, part) : d.Input(dtype, part));
    if (i == 1) first_two = d.text;
  }
  d.text = first_two;
  d.Say("(", count, " parts) along ", axis);
  return Concat(parts, axis);
}

Tensor SliceCase(Draw& d) {
  const Tensor x = AnyInput(d, d.AnyType(), 1.5);
  const int axis = AnyAxis(d, x);
  const int64_t size = x.dims()[axis];
  const int64_t step = d.Of({1, 1, 2, 3, -1});
  d.Say("step ", step);
  if (step < 0) return Flip(x, {axis});
  const int64_t start = std::min<int64_t>(d.Of<int64_t>({0, 1, size / 4}), size - 1);
  const int64_t stop = step == 1 ? start + (size + 1) / 2 : size;
  d.Say("from ", start, " to ", stop);
  return Slice(x, axis, {start, stop, step});
}

Tensor GatherCase(Draw& d) {
  const DType dtype = d.FloatType();
  if (d.OneIn(3)) {
    const Tensor x = AnyInput(d, dtype, 2);
    const int axis = AnyAxis(d, x);
    const int64_t size = x.dims()[axis];
    return Gather(x, d.Indices({std::min<int64_t>(size, 1 << 20)}, size), axis);
  }
  const bool bags = d.OneIn(2);
  const Dims dims = d.Fit({1, d.Of({32, 50, 64, 128, 300, 768, 4096})}, dtype, bags ? 1.1 : 2);
  const Tensor table = d.Input(dtype, dims);
  if (!bags) return Gather(table, d.Indices({dims[0]}, dims[0]));
  const int64_t bag = d.Of({4, 20, 32});
  const Tensor rows = Gather(table, d.Indices({(dims[0] + bag - 1) / bag, bag}, dims[0]));
  d.Say("summed");
  return Sum(rows, {1});
}

// Doubles `axis` by linear interpolation between pixel centres.
Tensor Interpolated(const Tensor& x, int axis) {
  std::vector<Padding> padding(RankOf(x));
  padding[axis] = {1, 1};
  const Tensor padded = Pad(x, padding, {.mode = PadMode::kEdge});
  const Tensor even = 0.75 * x + 0.25 * Slice(padded, axis, {.stop = -2});
  const Tensor odd = 0.75 * x + 0.25 * Slice(padded, axis, {.start = 2});
  Dims dims = x.dims();
  dims[axis] *= 2;
  return Reshape(Stack({even, odd}, axis + 1), dims);
}

Tensor ResizeCase(Draw& d) {
  const bool linear = d.OneIn(3);
  const int64_t r = linear ? 2 : d.Of({2, 2, 3, 4});
  const Tensor x = AnyImage(d, linear ? d.FloatType() : d.AnyType(), 2, 1.0 + r * r);
  d.Say(linear ? "bilinear" : "nearest", " by ", r);
  if (linear) return Interpolated(Interpolated(x, 2), 3);
  const int64_t n = x.dims()[0], c = x.dims()[1], h = x.dims()[2], w = x.dims()[3];
  return Reshape(BroadcastTo(Unsqueeze(x, {3, 5}), {n, c, h, r, w, r}), {n, c, h * r, w * r});
}

Tensor PoolCase(Draw& d) {
  const DType dtype = d.FloatType();
  const int axes = d.SpatialAxes();
  const int64_t window = d.Of({2, 3, 3, axes == 3 ? 2 : 5});
  const int64_t stride = window == 2 ? 2 : d.Of({1, 2});
  const Tensor x = AnyImage(d, dtype, axes, 1 + std::pow(stride, -axes));
  const bool max = d.OneIn(2);
  d.Say(max ? "max" : "average", " of ", window, ", stride ", stride);
  const int64_t pad = (window - 1) / 2;
  const PoolOptions options = {.strides = {stride}, .padding = {{pad, pad}}};
  return max ? MaxPool(x, Dims(axes, window), options)
             : AveragePool(x, Dims(axes, window), options);
}

// Each group has `width` channels on both sides.
Tensor Convolved(Draw& d, int64_t width) {
  const DType dtype = d.FloatType();
  const int axes = d.SpatialAxes();
  const int64_t window = axes == 1                 ? d.Of({3, 4, 7, 15})
                         : axes == 2 && width == 1 ? d.Of({3, 3, 5, 7})
                                                   : 3;
  const int64_t stride = d.Of({1, 1, 2});
  const int64_t dilation = stride == 1 && d.OneIn(8) ? 2 : 1;
  Dims dims = d.ImageDims(width == 1 ? d.Channels() : d.Of({8, 17, 32}), axes);
  dims = d.Fit(dims, dtype, static_cast<double>(width) * (1 + std::pow(stride, -axes)));
  const int64_t groups = dims[1];
  dims[1] *= width;
  const Tensor x = d.Image(dtype, dims);
  d.Say(groups, " groups, window ", window, ", stride ", stride, dilation > 1 ? ", dilated" : "");
  Dims filters(axes + 2, window);
  filters[0] = dims[1];
  filters[1] = width;
  const Tensor weights = d.Weights(dtype, filters);
  const int64_t reach = (window - 1) * dilation;
  const Padding padding = window % 2 == 0 ? Padding{reach, 0} : Padding{reach / 2, reach / 2};
  return MaybeActivated(d, Conv(x, weights,
                                {.bias = d.Weights(dtype, {dims[1]}),
                                 .strides = {stride},
                                 .dilations = {dilation},
                                 .padding = {padding},
                                 .groups = groups}));
}

Tensor DepthwiseCase(Draw& d) { return Convolved(d, 1); }
Tensor GroupedCase(Draw& d) { return Convolved(d, d.Of({2, 4, 4, 8, 16})); }

struct Family {
  std::string_view name;
  Tensor (*declare)(Draw&);
};

constexpr Family kFamilies[] = {
    {"pointwise", PointwiseCase},
    {"cast", CastCase},
    {"reduce", ReduceCase},
    {"arg-reduce", ArgReduceCase},
    {"scan", ScanCase},
    {"softmax", SoftmaxCase},
    {"norm", NormCase},
    {"group-norm", GroupNormCase},
    {"transpose", TransposeCase},
    {"shuffle", ShuffleCase},
    {"pad", PadCase},
    {"concat", ConcatCase},
    {"slice", SliceCase},
    {"gather", GatherCase},
    {"resize", ResizeCase},
    {"pool", PoolCase},
    {"depthwise", DepthwiseCase},
    {"grouped", GroupedCase},
};

const Family& FamilyFor(uint64_t seed) { return kFamilies[seed % std::size(kFamilies)]; }

}  // namespace

std::vector<std::string_view> SweepFamilies() {
  std::vector<std::string_view> names;
  for (const Family& family : kFamilies) names.push_back(family.name);
  return names;
}

std::string_view FamilyOf(uint64_t seed) { return FamilyFor(seed).name; }

absl::StatusOr<SweepCase> DrawCase(uint64_t seed, int64_t bytes) {
  Draw draw(seed, bytes);
  draw.Say(FamilyOf(seed));
  draw.Output(FamilyFor(seed).declare(draw));
  ABSL_ASSIGN_OR_RETURN(Graph graph, draw.builder.Build());
  return SweepCase{std::move(draw.text), std::move(graph), std::move(draw.arrays)};
}

}  // namespace fusegraph::bench
