#ifndef FUSEGRAPH_BENCH_CASES_H_
#define FUSEGRAPH_BENCH_CASES_H_

// The groups of cases in //bench:suite that have files of their own.

#include "fusegraph/fusegraph.h"

namespace fusegraph::bench {

// plan/SHAPE/NODES: the planner's time and memory as graphs grow.
void RegisterPlannerCases();

// limit/launch: a CUDA Graph of one empty kernel. Only in builds with CUDA.
void RegisterBareLaunch(const Device& gpu);

// cudnn/OP/cudnn beside cudnn/OP/fusegraph. Only in builds with cuDNN's headers.
void RegisterCudnnCases(const Device& gpu);

}  // namespace fusegraph::bench

#endif  // FUSEGRAPH_BENCH_CASES_H_
