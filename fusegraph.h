#ifndef FUSEGRAPH_FUSEGRAPH_H_
#define FUSEGRAPH_FUSEGRAPH_H_

// All of fusegraph's public API but bench/register.h, which needs Google Benchmark. What these
// headers do not declare is internal, and may change.

// IWYU pragma: begin_exports
#include "fusegraph/backend/device.h"
#include "fusegraph/bench/compare.h"
#include "fusegraph/bench/profile.h"
#include "fusegraph/bench/tune.h"
#include "fusegraph/graph/builder.h"
#include "fusegraph/io/npy.h"
#include "fusegraph/io/onnx/model.h"
#include "fusegraph/io/report/report.h"
#include "fusegraph/io/safetensors.h"
#include "fusegraph/ops/ops.h"
#include "fusegraph/planner/plan.h"
// IWYU pragma: end_exports

#endif  // FUSEGRAPH_FUSEGRAPH_H_
