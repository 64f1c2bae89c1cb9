#ifndef FUSEGRAPH_PLANNER_LOWER_EPILOGUE_H_
#define FUSEGRAPH_PLANNER_LOWER_EPILOGUE_H_

#include "absl/status/statusor.h"
#include "fusegraph/planner/program/library_call.h"
#include "fusegraph/planner/program/loop_nest.h"
#include "fusegraph/planner/program/policy.h"

namespace fusegraph::planner {

// What a library is to do with its sums.
struct LibraryEpilogue {
  Epilogue epilogue;
  Strided out;
};

// Recognises `nest`, which runs over the axes of `contraction` and loads its sums from
// `GemmKernel::kSums`, as an epilogue that the target's libraries have. `dtype` is the operands'.
absl::StatusOr<LibraryEpilogue> MatchEpilogue(const LoopNest& nest, const ir::Node& contraction,
                                              DType dtype, const Policy& policy);

// If `nest` is a bias, a residual and an activation, leaves out the roundings between them, as a
// library does.
void SkipRoundings(LoopNest& nest, const ir::Node& contraction, DType dtype, const Policy& policy);

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_PLANNER_LOWER_EPILOGUE_H_
