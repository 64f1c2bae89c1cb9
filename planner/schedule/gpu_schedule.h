#ifndef FUSEGRAPH_PLANNER_SCHEDULE_GPU_SCHEDULE_H_
#define FUSEGRAPH_PLANNER_SCHEDULE_GPU_SCHEDULE_H_

#include <cstdint>
#include <vector>

#include "fusegraph/planner/program/gpu_shape.h"
#include "fusegraph/planner/program/loop_nest.h"
#include "fusegraph/planner/program/traffic.h"
#include "fusegraph/planner/target.h"

namespace fusegraph::planner {

// Of the caches.
inline constexpr int kSectorBytes = 32;
inline constexpr int kLineBytes = 128;

GpuShape ChooseGpuShape(const LoopNest& nest, const Target& target);

// Other shapes that the generator accepts and that may be faster, the nearest to `shape` first.
std::vector<GpuShape> AlternativeShapes(const LoopNest& nest, const GpuShape& shape,
                                        const Target& target);

// A row's threads are a power of two within a warp, or else whole warps.
int64_t FitToWarps(int64_t threads);

int64_t CountBlocks(const LoopNest& nest, const GpuShape& shape);

// How many times a thread loops to cover a row. With 1, it keeps its part of the row in registers.
int64_t CountSteps(const LoopNest& nest, const GpuShape& shape);

// The loads and stores that go through shared memory: those that run across a tile's x axis, or
// along staged rows.
std::vector<Traffic> StagedTraffic(const LoopNest& nest, const GpuShape& shape);

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_PLANNER_SCHEDULE_GPU_SCHEDULE_H_
