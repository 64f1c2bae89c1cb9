#ifndef FUSEGRAPH_FUSEGRAPH_H_
#define FUSEGRAPH_FUSEGRAPH_H_

// All of fusegraph's public API but bench/register.h, which needs Google Benchmark. What these
// headers do not declare is internal and may change, as are the namespaces inside `fusegraph`.
//
// Everywhere:
// - Bad input gives a status that names the cause, never an abort or an exception. A message's
//   wording may change.
// - Later releases may add fields to structs, values to enums and overloads to functions. So fill
//   options by name, as in {.seed = 1}, and give a switch a default.
// - An object that was moved from may only be assigned to or destroyed.
// - Objects keep alive whatever they need of each other, and may be destroyed in any order.

// IWYU pragma: begin_exports
#include "fusegraph/bench/compare.h"
#include "fusegraph/bench/profile.h"
#include "fusegraph/bench/tune.h"
#include "fusegraph/core.h"
#include "fusegraph/io/npy.h"
#include "fusegraph/io/onnx/model.h"
#include "fusegraph/io/report/report.h"
#include "fusegraph/io/safetensors.h"
#include "fusegraph/io/saved/saved.h"
// IWYU pragma: end_exports

#endif  // FUSEGRAPH_FUSEGRAPH_H_
