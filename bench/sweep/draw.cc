#include "fusegraph/bench/sweep/draw.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_join.h"
#include "fusegraph/graph/ir/shape.h"

namespace fusegraph::bench {
namespace {

Dims ChannelsLastStrides(Dims dims) {
  std::rotate(dims.begin() + 1, dims.begin() + 2, dims.end());
  Dims strides = RowMajorStrides(dims);
  std::rotate(strides.begin() + 1, strides.end() - 1, strides.end());
  return strides;
}

}  // namespace

Draw::Draw(uint64_t seed, int64_t bytes)
    : random_(seed), bytes_(static_cast<double>(bytes) * (70 + Below(61)) / 100) {}

Dims Draw::Fit(Dims dims, DType dtype, double copies) const {
  const double elements = std::max(bytes_ / static_cast<double>(SizeOf(dtype)) / copies, 1.0);
  const auto count = [&] { return static_cast<double>(ir::NumElements(dims)); };
  while (count() > elements) {
    int64_t& longest = *std::ranges::max_element(dims);
    longest = (longest + 1) / 2;
  }
  dims[0] *= std::llround(elements / count());
  return dims;
}

Dims Draw::AnyDims() {
  switch (Below(4)) {
    case 0:
      return {1, Of({2, 3, 7, 16, 49, 64, 100, 197, 768, 1001, 4096, 32000, 50257, 1 << 20})};
    case 1:
      return {1, Of({2, 5, 12, 64, 197, 512, 1023, 4096}), Of({3, 8, 33, 64, 80, 128, 769, 2048})};
    case 2:
      return {1, Of({4, 12, 32}), Of({49, 128, 577, 1024}), Of({2, 49, 64, 80, 128})};
    default:
      return ImageDims(Channels(), 2);
  }
}

Dims Draw::ImageDims(int64_t channels, int spatial_axes) {
  if (spatial_axes == 1) return {1, channels, Of({250, 1024, 1499, 4096, 16000})};
  const int64_t side = spatial_axes == 2 ? Of({7, 14, 17, 28, 35, 56, 64, 75, 112, 150, 224, 513})
                                         : Of({14, 28, 33, 56, 64});
  const int64_t width = OneIn(4) ? side * 4 / 3 : side;
  if (spatial_axes == 2) return {1, channels, side, width};
  return {1, channels, Of({8, 13, 16, 32}), side, width};
}

Tensor Draw::Input(DType dtype, const Dims& dims, bool channels_last) {
  Say(dtype, "[", absl::StrJoin(dims, ","), "]", channels_last ? " channels-last" : "");
  return builder.Input(NextName(), dtype, dims,
                       {.strides = channels_last ? ChannelsLastStrides(dims) : Dims()});
}

Tensor Draw::Image(DType dtype, const Dims& dims) {
  if (inputs_ == 0) channels_last_ = OneIn(2);
  return Input(dtype, dims, channels_last_);
}

Tensor Draw::Indices(const Dims& dims, int64_t limit) {
  std::vector<int64_t> indices(ir::NumElements(dims));
  std::ranges::generate(indices, [&] { return Below(limit); });
  const std::string name = NextName();
  arrays[name] = Array::From<int64_t>(dims, indices).value();
  Say("at [", absl::StrJoin(dims, ","), "]");
  return builder.Input(name, DType::kI64, dims);
}

Tensor Draw::Weights(DType dtype, const Dims& dims) {
  std::vector<Scalar> values(ir::NumElements(dims));
  std::ranges::generate(values, [&] { return Scalar((Below(255) - 127) / 256.0); });
  return builder.Constant(Array::FromScalars(dtype, dims, values).value());
}

void Draw::Output(const Tensor& value) {
  const bool is_image = channels_last_ && value.dims().size() > 2;
  builder.Output("y", value, {.strides = is_image ? ChannelsLastStrides(value.dims()) : Dims()});
}

}  // namespace fusegraph::bench
