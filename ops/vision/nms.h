#ifndef FUSEGRAPH_OPS_VISION_NMS_H_
#define FUSEGRAPH_OPS_VISION_NMS_H_

#include <optional>

#include "fusegraph/graph/tensor.h"

namespace fusegraph {

struct NmsOptions {
  // A box is dropped if its intersection over union with one that is kept is above this.
  Operand iou_threshold = 0.5;
  // Only boxes that score above this take part. By default all do.
  std::optional<Operand> score_threshold;
  // The most boxes to keep of each image and class. A literal also bounds the result's size.
  std::optional<Operand> max_per_class;
  // The boxes are {centre x, centre y, width, height}, and not two opposite corners.
  bool centered = false;
};

// Greedy non-maximum suppression of `boxes` [B, N, 4] by `scores` [B, C, N], both floats. Gives an
// i64[count, 3] of {image, class, box}, in that order and then by falling score. The count depends
// on data. The options' operands are literals or tensors with one element.
Tensor NonMaxSuppression(const Operand& boxes, const Operand& scores,
                         const NmsOptions& options = {});

}  // namespace fusegraph

#endif  // FUSEGRAPH_OPS_VISION_NMS_H_
