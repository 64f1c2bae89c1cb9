#ifndef FUSEGRAPH_PLANNER_PROGRAM_STEP_CROP_H_
#define FUSEGRAPH_PLANNER_PROGRAM_STEP_CROP_H_

#include <algorithm>
#include <cstdint>

#include "fusegraph/planner/program/library_call.h"
#include "fusegraph/planner/program/loop_nest.h"

namespace fusegraph::planner {

// Of a step that need only do the first `size` in `bound` of its work: of its nests' first
// variables, its GEMM's rows, or an axis of its call's result. See `ir::Crop`.
struct StepCrop {
  // What is left of `extent` at a size.
  int64_t Of(int64_t extent, int64_t at) const { return extent / bound * at; }

  // The sizes that launches give are `step`, twice that, and so on up to `bound`.
  int levels() const { return static_cast<int>(ir::CeilDiv(bound, step)); }
  int LevelOf(int64_t at) const { return static_cast<int>((at - 1) / step); }
  int64_t SizeAt(int level) const { return std::min((level + 1) * step, bound); }

  BufferId size;  // A scalar.
  int64_t bound;
  int64_t step;
  int axis = 0;  // Of a call.
};

LoopNest Cropped(LoopNest nest, const StepCrop& crop, int64_t size);
LibraryCall Cropped(LibraryCall call, const StepCrop& crop, int64_t size);

// Visits the tensors of `call` that have axis `axis` of its result.
void ForEachTensorAlong(LibraryCall& call, int axis,
                        absl::FunctionRef<void(Strided&, bool written)> visit);

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_PLANNER_PROGRAM_STEP_CROP_H_
