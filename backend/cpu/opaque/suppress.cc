#include <algorithm>
#include <cstdint>

#include "fusegraph/backend/cpu/opaque/opaque_kernels.h"

namespace fusegraph::cpu {
namespace {

using ir::Suppress;
using planner::OpaqueStep;

struct Box {
  float area() const { return (bottom - top) * (right - left); }

  float top, left, bottom, right;
};

// Step for step as on a GPU, so that both keep the same boxes.
bool Overlaps(const Box& a, const Box& b, float threshold) {
  const float height = std::min(a.bottom, b.bottom) - std::max(a.top, b.top);
  const float width = std::min(a.right, b.right) - std::max(a.left, b.left);
  if (!(height > 0 && width > 0)) return false;
  const float shared = height * width;
  return shared / (a.area() + b.area() - shared) > threshold;
}

void SuppressRow(const OpaqueStep& step, backend::Addresses addresses, int64_t row) {
  const int64_t length = step.operands[Suppress::kBoxes].dims[1];
  const Box* boxes = ElementsOf<Box>(step.operands[Suppress::kBoxes], addresses) +
                     row / step.results[0]->dims[1] * length;
  const int32_t* order =
      ElementsOf<int32_t>(step.operands[Suppress::kOrder], addresses) + row * length;
  const int64_t candidates = std::min<int64_t>(
      ElementsOf<int32_t>(step.operands[Suppress::kCandidates], addresses)[row], length);
  const float threshold = *ElementsOf<float>(step.operands[Suppress::kThreshold], addresses);
  const int64_t most = step.results[0]->dims[2] - 1;
  int32_t* const count = ElementsOf<int32_t>(*step.results[0], addresses) + row * (most + 1);
  int32_t* const kept = count + 1;
  *count = 0;
  for (int32_t i = 0; i < candidates && *count < most; ++i) {
    const auto suppresses = [&](int32_t other) {
      return Overlaps(boxes[other], boxes[order[i]], threshold);
    };
    if (std::none_of(kept, kept + *count, suppresses)) kept[(*count)++] = order[i];
  }
}

}  // namespace

const OpaqueKernel kSuppress = {
    Suppress::kName,
    [](const OpaqueStep& step) { return step.results[0]->dims[0] * step.results[0]->dims[1]; },
    SuppressRow};

}  // namespace fusegraph::cpu
