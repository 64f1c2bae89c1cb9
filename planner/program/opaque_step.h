#ifndef FUSEGRAPH_PLANNER_PROGRAM_OPAQUE_STEP_H_
#define FUSEGRAPH_PLANNER_PROGRAM_OPAQUE_STEP_H_

#include <optional>
#include <vector>

#include "fusegraph/graph/custom.h"
#include "fusegraph/graph/ir/opaque.h"
#include "fusegraph/planner/program/library_call.h"

namespace fusegraph::planner {

// An opaque call on tensors that lie in memory.
struct OpaqueStep {
  ir::OpaqueCall call;
  std::vector<Strided> operands;
  std::vector<std::optional<Strided>> results;
  std::vector<BufferId> scalars;  // Kernels read these, and not the values in `call`.
  std::optional<BufferId> scratch;
};

// What a user's kernel is told. It has all its results.
inline KernelCall KernelCallOf(const OpaqueStep& step) {
  auto dtype = step.call.dtypes.begin();
  const auto spec = [&](const Strided& x) {
    return TensorSpec{"", *dtype++, x.dims, RowMajorStrides(x.dims)};
  };
  KernelCall call{.attributes = step.call.attributes};
  for (const Strided& operand : step.operands) call.operands.push_back(spec(operand));
  for (const std::optional<Strided>& result : step.results) call.results.push_back(spec(*result));
  return call;
}

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_PLANNER_PROGRAM_OPAQUE_STEP_H_
