#ifndef FUSEGRAPH_PLANNER_PROGRAM_BUFFER_INFO_H_
#define FUSEGRAPH_PLANNER_PROGRAM_BUFFER_INFO_H_

#include <cstdint>
#include <optional>

#include "fusegraph/graph/ir/node.h"
#include "fusegraph/graph/ir/shape.h"

namespace fusegraph::planner {

// The workspace's buffers and a GPU's constants start at a multiple of this. Others are aligned to
// their elements only.
inline constexpr int64_t kBufferAlignment = 256;

struct BufferInfo {
  enum class Kind : uint8_t {
    kArgument,
    kConstant,
    kGenerator,
    kWorkspace,

    // One i64 that kernels store and the host reads: 0, or an index that was out of range.
    kCheck,

    // One i64 on the host, which kernels load as any other element. A GPU's get it by value, so it
    // may differ from launch to launch with no new source.
    kScalar,
    // The i64s from which the host learns the dims that depend on data. See `ir::Dag::reported`.
    kReport,
  };

  // What it takes up in the workspace.
  int64_t padded_bytes() const { return ir::RoundUp(size_bytes, kBufferAlignment); }

  Kind kind;
  DType dtype;
  int64_t size_bytes = 0;
  int index = 0;       // Among the program's list of its kind.
  int64_t offset = 0;  // In the workspace.

  // For people, of a value in the workspace: the declared op that it comes from, and whether it
  // only lays that op's result out anew. Scratch memory has no op.
  std::optional<ir::OpId> op;
  bool is_copy = false;
  Dims dims;
};

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_PLANNER_PROGRAM_BUFFER_INFO_H_
