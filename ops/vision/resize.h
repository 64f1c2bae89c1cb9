#ifndef FUSEGRAPH_OPS_VISION_RESIZE_H_
#define FUSEGRAPH_OPS_VISION_RESIZE_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "fusegraph/graph/tensor.h"

namespace fusegraph {

enum class Interpolation : uint8_t { kNearest, kLinear, kCubic };

// Where output i of m samples an axis of n elements, with a scale s.
enum class Alignment : uint8_t {
  kHalfPixel,           // (i + 0.5) / s - 0.5
  kHalfPixelSymmetric,  // The same, but centred where m is not s n.
  kPytorchHalfPixel,    // The same as the first, but 0 if m is 1.
  kCorners,             // i (n - 1) / (m - 1)
  kAsymmetric,          // i / s
  kCenters,             // (i + 0.5) / s
};

// Which element is nearest.
enum class Rounding : uint8_t { kHalfDown, kHalfUp, kDown, kUp };

struct ResizeOptions {
  Interpolation mode = Interpolation::kLinear;
  Alignment alignment = Alignment::kHalfPixel;
  Rounding rounding = Rounding::kHalfDown;
  // One for each axis. By default, and where it is 0, m / n.
  std::vector<double> scales;
  // When shrinking, widens a linear or cubic filter by 1 / s. The scale must then be known.
  bool antialias = false;
  double cubic_coefficient = -0.75;
  // Taps past the ends weigh 0, and the others more. By default they repeat the ends.
  bool exclude_outside = false;
  // Floats [2, rank] with the start and the end along each axis, from 0 to 1 for the first to the
  // last element. They replace the alignment, and samples outside the operand are `fill`.
  std::optional<Tensor> region;
  double fill = 0;
};

// `x` resampled to `shape`, which has its rank. Integers are interpolated in floats, and rounded.
Tensor Resize(const Operand& x, const Shape& shape, const ResizeOptions& options = {});

}  // namespace fusegraph

#endif  // FUSEGRAPH_OPS_VISION_RESIZE_H_
