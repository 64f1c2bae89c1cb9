#ifndef FUSEGRAPH_PLANNER_FUSION_LINK_H_
#define FUSEGRAPH_PLANNER_FUSION_LINK_H_

// How a program's steps share its buffers.

#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "fusegraph/planner/program/program.h"

namespace fusegraph::planner {

using BufferVisitor = absl::FunctionRef<void(BufferId&, bool written)>;

void ForEachBuffer(Step& step, BufferVisitor visit);

// The arguments keep their ids.
void DropUnusedBuffers(Program& program);

// Derives all that follows from the steps' work: what each reads and writes, which buffers are
// needed, the order among steps and the arena. Call it again after changing any step's buffers.
absl::Status Link(Program& program);

// Each use of a buffer, in an order that `Link` does not change.
std::vector<BufferId> BuffersOf(Step step);

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_PLANNER_FUSION_LINK_H_
