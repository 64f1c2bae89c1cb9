#ifndef FUSEGRAPH_GRAPH_IR_OPAQUE_H_
#define FUSEGRAPH_GRAPH_IR_OPAQUE_H_

// Work that is no composition of nodes, and that each back end has a kernel of its own for. The
// planner knows it only by what its call declares.

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "fusegraph/graph/dtype.h"

namespace fusegraph::ir {

struct OpaqueCall {
  enum class Layout : uint8_t { kStrided, kRowMajor };

  struct Result {
    Layout layout = Layout::kStrided;
    std::optional<int> alias;  // An operand that it may be written over, with the same strides.
    bool operator==(const Result&) const = default;
  };

  std::string name;              // Under which the back ends list its kernels.
  std::string attributes;        // Bytes that the kernel is specialised for.
  std::vector<int64_t> scalars;  // Passed at launch, so that one kernel serves all their values.
  std::vector<Layout> operands;  // None is empty.
  std::vector<Result> results;   // The kernel is spared those that nothing needs.
  int64_t scratch_bytes = 0;

  double instructions = 0;  // Its cost.
  std::string summary;      // For people.
  bool is_random = false;
  // Its kernels take their sizes from the tensors, and padding there spoils no true element.
  bool takes_padding = false;
  // Of the operands and then the results, if the kernel is spared none. The scalars are then each
  // result's rank and dims.
  std::vector<DType> dtypes;

  bool operator==(const OpaqueCall&) const = default;
};

// One result of a call. The nodes of a call share it and their operands, and run as one step.
struct Opaque {
  std::shared_ptr<const OpaqueCall> call;
  int result;
  bool operator==(const Opaque&) const = default;
};

// Operand: keys [R, N], and maybe their i32 positions, which are otherwise their coordinates. Sorts
// each chunk of a row by key and position, and keeps its first so many. Results: the keys and the
// positions, as [R, chunks, kept]. Where a chunk runs out, they are the greatest of their dtypes.
struct SortChunks {
  static constexpr std::string_view kName = "sort_chunks";
  enum Results : uint8_t { kKeys, kPositions };
  static constexpr int64_t kLongestOnGpu = 2048;  // There a chunk's length is a power of two.

  // Its attributes are that length, in decimal. The CPU's scratch holds so many keys of a chunk.
  static int64_t CandidatesOf(int64_t length, int64_t kept) {
    return std::min(length, 2 * kept + 64);
  }
};

// Operands: the results of `SortChunks`. Gives the same for each two chunks together. For a GPU.
struct MergeChunks {
  static constexpr std::string_view kName = "merge_chunks";
};

// A `Scatter` node's work. Its attributes are the combiner's name, if any. On a GPU a fourth
// operand, an i32[R, U], may give the order that sorts the indices; these then come sorted.
struct ScatterRows {
  static constexpr std::string_view kName = "scatter";
  enum Operands : uint8_t { kIndices, kUpdates, kBase, kOrder };
};

// Greedy non-maximum suppression. Operands: f32 boxes [B, N, 4] as {low y, low x, high y, high x};
// their order for each class, an i32[B, C, N]; the i32[B, C] counts of those that take part; and
// the f32 of rank 0 that an intersection over union must exceed to suppress. Gives an i32[B, C, 1 +
// M]: the count of kept boxes, which stops at M, then their numbers, and then anything.
struct Suppress {
  static constexpr std::string_view kName = "suppress";
  enum Operands : uint8_t { kBoxes, kOrder, kCandidates, kThreshold };
};

// Stands for an `If` or a `While` until the steps of its bodies take its place.
struct Construct {
  static constexpr std::string_view kName = "construct";
};

// Operand: S states, an i32[S, 6] of five words and the counter each. Draw i comes from state
// i mod S. The mask has a bool for each draw, true where that is at least the threshold (0 to
// 2^32).
struct Xorwow {
  static constexpr std::string_view kName = "xorwow";
  enum Scalars : uint8_t { kDraws, kThreshold };
  enum Results : uint8_t { kMask, kNextStates };
};

}  // namespace fusegraph::ir

#endif  // FUSEGRAPH_GRAPH_IR_OPAQUE_H_
