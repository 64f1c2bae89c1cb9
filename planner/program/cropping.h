#ifndef FUSEGRAPH_PLANNER_PROGRAM_CROPPING_H_
#define FUSEGRAPH_PLANNER_PROGRAM_CROPPING_H_

#include "fusegraph/planner/program/program.h"

namespace fusegraph::planner {

// Marks the steps that a launch can crop.
//
// Each buffer is thought of as `crop.bound` equal slices, which may be interleaved. Going back from
// the results, a buffer is needed only up to the true size if each of its readers makes slice i of
// such buffers from its slice i alone. The rest of it is then never computed, and may be read but
// reaches no result.
void CropSteps(const ir::Crop& crop, Program& program);

// The share of a program's estimated time that is in steps that can be cropped.
double CroppedShare(const Program& program);

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_PLANNER_PROGRAM_CROPPING_H_
