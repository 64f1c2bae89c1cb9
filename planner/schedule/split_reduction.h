#ifndef FUSEGRAPH_PLANNER_SCHEDULE_SPLIT_REDUCTION_H_
#define FUSEGRAPH_PLANNER_SCHEDULE_SPLIT_REDUCTION_H_

// Spreads a reduction or scan with few, long rows over the whole device. Each row is cut into
// chunks whose partial results meet in a later nest, in a fixed order and with no atomics.

#include <cstdint>
#include <vector>

#include "fusegraph/planner/program/loop_nest.h"
#include "fusegraph/planner/program/program.h"

namespace fusegraph::planner {

// True if no column needs a reduction's result, or if the nest has one scan and no reduction.
bool CanSplit(const LoopNest& nest);

// If memory runs through the last variable in short runs and then on into the next row, as through
// a group's channels in a channels-last image, the length of those runs; otherwise 1. Splitting
// keeps that variable apart at first, and so reads across memory in whole vectors.
int64_t InterleavedColumns(const LoopNest& nest);

// Nests to run one after the other in place of `nest`, with about `chunks` chunks a row. Appends
// the buffers between them to `buffers`.
std::vector<LoopNest> Split(const LoopNest& nest, int64_t chunks, std::vector<BufferInfo>& buffers);

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_PLANNER_SCHEDULE_SPLIT_REDUCTION_H_
