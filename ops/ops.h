#ifndef FUSEGRAPH_OPS_OPS_H_
#define FUSEGRAPH_OPS_OPS_H_

// Every op; docs/ops.md is the reference. An op declares its result in the graph of its tensor
// operands, of which it needs one. It computes nothing, and `GraphBuilder::Build` reports errors.
// Wherever options have a `compute_dtype` or an `output_dtype`, they are as in `MathOptions`.

// IWYU pragma: begin_exports
#include "fusegraph/ops/activations.h"
#include "fusegraph/ops/arithmetic.h"
#include "fusegraph/ops/attention.h"
#include "fusegraph/ops/axes.h"
#include "fusegraph/ops/bitwise.h"
#include "fusegraph/ops/concat.h"
#include "fusegraph/ops/control_flow.h"
#include "fusegraph/ops/convolution.h"
#include "fusegraph/ops/custom.h"
#include "fusegraph/ops/dropout.h"
#include "fusegraph/ops/elementary.h"
#include "fusegraph/ops/indexing.h"
#include "fusegraph/ops/language/experts.h"
#include "fusegraph/ops/language/paged_attention.h"
#include "fusegraph/ops/language/quantized_weights.h"
#include "fusegraph/ops/language/sample.h"
#include "fusegraph/ops/linalg.h"
#include "fusegraph/ops/logic.h"
#include "fusegraph/ops/math_options.h"
#include "fusegraph/ops/matmul.h"
#include "fusegraph/ops/normalization.h"
#include "fusegraph/ops/pointwise_op.h"
#include "fusegraph/ops/quantization.h"
#include "fusegraph/ops/random.h"
#include "fusegraph/ops/reductions.h"
#include "fusegraph/ops/selection/compaction.h"
#include "fusegraph/ops/selection/scatter.h"
#include "fusegraph/ops/selection/sort.h"
#include "fusegraph/ops/sequence/recurrent.h"
#include "fusegraph/ops/sequence/signal.h"
#include "fusegraph/ops/tensor_ops.h"
#include "fusegraph/ops/views.h"
#include "fusegraph/ops/vision/nms.h"
#include "fusegraph/ops/vision/resize.h"
#include "fusegraph/ops/vision/sampling.h"
#include "fusegraph/ops/vision/upsampling.h"
#include "fusegraph/ops/xorwow.h"
// IWYU pragma: end_exports

#endif  // FUSEGRAPH_OPS_OPS_H_
