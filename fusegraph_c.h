#ifndef FUSEGRAPH_FUSEGRAPH_C_H_
#define FUSEGRAPH_FUSEGRAPH_C_H_

// fusegraph's C API, in C11. See docs/c.md.
//
// Everywhere:
// - A call returns a status, and on failure leaves what it would have returned alone. Null or
//   mismatched arguments give FG_STATUS_BAD_PARAM, and `fgGetLastErrorMessage` says why.
// - A pointer to options may be null, for the defaults. Start options from their `_INIT` macro,
//   which records their size, so that later releases can add fields.
// - Handles keep alive whatever they need of each other, and may be destroyed in any order.
//   Destroying a null one does nothing.
// - A `stream` is a `cudaStream_t`, so null is CUDA's default stream. The CPU ignores it.

// IWYU pragma: begin_exports
#include "fusegraph/c/builder.h"
#include "fusegraph/c/descriptors.h"
#include "fusegraph/c/graph.h"
#include "fusegraph/c/ops.h"
#include "fusegraph/c/runtime.h"
#include "fusegraph/c/types.h"
// IWYU pragma: end_exports

#endif  // FUSEGRAPH_FUSEGRAPH_C_H_
