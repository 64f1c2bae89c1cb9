#ifndef FUSEGRAPH_OPS_VISION_SAMPLING_H_
#define FUSEGRAPH_OPS_VISION_SAMPLING_H_

// Sampling images of floats [N, C, spatial...] at places that are known only at run time.

#include <cstdint>
#include <optional>
#include <vector>

#include "fusegraph/graph/tensor.h"
#include "fusegraph/ops/concat.h"
#include "fusegraph/ops/vision/resize.h"

namespace fusegraph {

// What lies outside an image.
enum class Border : uint8_t { kZeros, kEdge, kReflect };

struct GridSampleOptions {
  Interpolation mode = Interpolation::kLinear;
  Border border = Border::kZeros;
  // -1 and 1 are the centres of the first and the last element, and not their outer edges.
  bool align_corners = false;
};

// PyTorch's grid_sample, as [N, C, outputs...]. `grid` [N, outputs..., axes] has coordinates from
// -1 to 1, of which the last spatial axis's comes first.
Tensor GridSample(const Operand& x, const Operand& grid, const GridSampleOptions& options = {});

struct RoiAlignOptions {
  // From the boxes' coordinates to the image's.
  double scale = 1;
  // Samples along each axis of a bin. By default as many as it has pixels, rounded up.
  int64_t sampling_ratio = 0;
  // Pixels' centres lie at halves. If false they lie at integers, and a box is at least 1 by 1.
  bool aligned = true;
  // As in ONNX, the greatest weighted pixel of any sample, and not the samples' mean.
  bool maximum = false;
};

// For each of `boxes` [R, 4], which are {x1, y1, x2, y2} in the image of `x` [N, C, H, W] that the
// integers `images` [R] name, `size` bins: [R, C, size...].
Tensor RoiAlign(const Operand& x, const Operand& boxes, const Operand& images, const Dims& size,
                const RoiAlignOptions& options = {});

// The same with the greatest whole pixel of each bin, or 0 if it has none, as in Fast R-CNN.
Tensor RoiPool(const Operand& x, const Operand& boxes, const Operand& images, const Dims& size,
               double scale = 1);

struct DeformConvOptions {
  // [N, offset_groups * taps, outputs...]. It multiplies the samples.
  std::optional<Tensor> mask;
  // The channels are cut into this many runs, each with offsets of its own.
  int64_t offset_groups = 1;
  // As in `ConvOptions`.
  std::optional<Tensor> bias;
  Dims strides;
  Dims dilations;
  std::vector<Padding> padding;
  int64_t groups = 1;
  bool allow_tf32 = false;
};

// `Conv` with each tap moved by `offsets` [N, offset_groups * taps * axes, outputs...], and
// interpolated linearly.
Tensor DeformConv(const Operand& x, const Operand& filters, const Operand& offsets,
                  const DeformConvOptions& options = {});

}  // namespace fusegraph

#endif  // FUSEGRAPH_OPS_VISION_SAMPLING_H_
