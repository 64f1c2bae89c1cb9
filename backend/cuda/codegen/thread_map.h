#ifndef FUSEGRAPH_BACKEND_CUDA_CODEGEN_THREAD_MAP_H_
#define FUSEGRAPH_BACKEND_CUDA_CODEGEN_THREAD_MAP_H_

// Deals a loop nest's points out to a GPU's threads.
//
// It is all substitution in the index algebra: the nest's variables become expressions in the
// variables below, and the edges of the domain become guards. What is contiguous, aligned or always
// in range can then be read off the result.

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include "fusegraph/planner/program/program.h"
#include "fusegraph/planner/program/row_passes.h"

namespace fusegraph::cuda {

// From the outermost to the innermost.
enum ThreadVariable : uint8_t {
  kBlock,   // Or cluster of blocks.
  kRank,    // Of the block in its cluster.
  kRound,   // A loop over the rows that a block has staged.
  kY,       // The thread's place in the block.
  kX,       //
  kStep,    // A loop along a row too long to keep in registers.
  kUnroll,  // The vectors of one step.
  kLane,    // The elements of one vector.
  kNumThreadVariables,
};

// The extents of the thread variables.
struct ThreadGrid {
  planner::IndexExpr operator[](ThreadVariable variable) const {
    return planner::IndexExpr::Variable(variable, extents[variable]);
  }

  // The given variables as the digits of one number, the first the highest.
  planner::IndexExpr Join(std::initializer_list<ThreadVariable> variables) const;

  Dims extents = Dims(kNumThreadVariables, 1);
};

// A nest's variables in terms of the thread variables.
struct ThreadMapping {
  // Where threads overshoot the domain: whatever depends on `variables` needs `guard`.
  struct Edge {
    planner::VariableSet variables;
    planner::IndexExpr guard;
  };

  ThreadGrid grid;
  planner::Coordinates variables;
  std::vector<Edge> edges;
};

// What all threads of a block do between two barriers.
struct Phase {
  int64_t extent(ThreadVariable variable) const { return nest.extents[variable]; }

  planner::LoopNest nest;  // Over the thread variables, with the values numbered as before.
  std::vector<planner::Pass> passes;
  planner::IndexExpr in_row = 1;  // Whether a point counts in reductions and scans.

  // The loads that stream from memory, and so should all be issued before any is used.
  std::vector<bool> streams;

  // Statements to run once those are issued, and before anything else of their step.
  std::vector<std::string> meanwhile;

  bool unrolls_steps = false;
  bool keeps_loads = false;  // As in `GpuShape`.
  bool loads_at_outset =
      false;  // Even what only later passes need, however many registers it takes.
};

// A block's part of a tensor, in shared memory.
struct Tile {
  DType dtype;
  int64_t elements;
};

// Addresses name tiles by buffer ids below -1.
constexpr planner::BufferId BufferOfTile(size_t tile) { return -2 - static_cast<int>(tile); }
constexpr bool IsTile(planner::BufferId buffer) { return buffer < -1; }

struct BlockProgram {
  std::vector<Tile> tiles;
  std::vector<Phase> phases;  // The nest, between the copies to and from its tiles.
};

Phase Apply(const planner::LoopNest& nest, const ThreadMapping& mapping);

BlockProgram MapToThreads(const planner::Kernel::Part& part);

// The greatest `IndexExpr::magnitude` in it.
int64_t MagnitudeOf(const Phase& phase);
int64_t MagnitudeOf(const planner::Address& address);

// If a thread's `lanes` offsets are consecutive, the first of them.
std::optional<planner::IndexExpr> FirstOfRun(const planner::IndexExpr& offset, int64_t lanes);

}  // namespace fusegraph::cuda

#endif  // FUSEGRAPH_BACKEND_CUDA_CODEGEN_THREAD_MAP_H_
