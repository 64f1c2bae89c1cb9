#ifndef FUSEGRAPH_BACKEND_CPU_OPAQUE_OPAQUE_KERNELS_H_
#define FUSEGRAPH_BACKEND_CPU_OPAQUE_OPAQUE_KERNELS_H_

// The CPU's kernels of opaque calls.

#include <cstdint>
#include <string_view>

#include "fusegraph/backend/runtime/backend.h"
#include "fusegraph/planner/program/opaque_step.h"

namespace fusegraph::cpu {

// Its work comes in units that are independent of each other.
struct OpaqueKernel {
  std::string_view name;
  int64_t (*count_units)(const planner::OpaqueStep& step);
  void (*run)(const planner::OpaqueStep& step, backend::Addresses addresses, int64_t unit);
};

extern const OpaqueKernel kSortChunks;
extern const OpaqueKernel kScatterRows;
extern const OpaqueKernel kSuppress;

template <typename T>
T* ElementsOf(const planner::Strided& tensor, backend::Addresses addresses) {
  return static_cast<T*>(addresses[tensor.buffer]);
}

// Null if there is none.
const OpaqueKernel* FindOpaqueKernel(std::string_view name);

}  // namespace fusegraph::cpu

#endif  // FUSEGRAPH_BACKEND_CPU_OPAQUE_OPAQUE_KERNELS_H_
