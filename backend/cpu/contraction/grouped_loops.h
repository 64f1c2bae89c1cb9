#ifndef FUSEGRAPH_BACKEND_CPU_CONTRACTION_GROUPED_LOOPS_H_
#define FUSEGRAPH_BACKEND_CPU_CONTRACTION_GROUPED_LOOPS_H_

// The inner loops of a direct convolution in narrow groups. Vectors run along the channels.

#include <cstddef>
#include <cstdint>

#include "absl/types/span.h"
#include "fusegraph/graph/dtype.h"

namespace fusegraph::cpu {

// Some pixels of one output row. A *line* of the input runs along its last spatial axis.
struct GroupedRow {
  struct Line {
    const std::byte* pixels;
    int64_t first_weight;  // Of those in one channel's filter that apply to it.
  };

  // Those that the filter meets, without the lines of padding.
  absl::Span<const Line> lines;
  size_t fresh_lines = 0;  // The last ones, which the row before did not read.

  // Along a line, in pixels. Tap t of output i reads start + i * stride + t * dilation.
  int64_t length = 0;
  int64_t start = 0;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t taps = 1;
  int64_t outputs = 0;

  // Of the input and of the output alike.
  int64_t channels = 0;
  int64_t group_channels = 1;

  // [blocks of channels, all taps, group_channels, block]. The last block ends with the last
  // channel, and so may overlap the one before it.
  const float* filters = nullptr;
  int64_t all_taps = 1;
  const float* bias = nullptr;  // May be null.

  float* sums = nullptr;  // [outputs, channels]
};

struct GroupedLoop {
  // Outputs that are summed together: enough to hide the latency of two multiply-add units.
  static constexpr int kPixels = 8;

  // For rows of this geometry. `run` is null unless a vector holds several whole groups,
  // and the channels fill one.
  static GroupedLoop For(DType dtype, const GroupedRow& row);

  void (*run)(const GroupedRow&);
  int block;    // Of channels.
  bool slides;  // Whether it is specialised to the window, and loads each pixel once.
};

}  // namespace fusegraph::cpu

#endif  // FUSEGRAPH_BACKEND_CPU_CONTRACTION_GROUPED_LOOPS_H_
