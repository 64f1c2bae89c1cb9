#ifndef FUSEGRAPH_PLANNER_REWRITE_OPERANDS_ENCODE_WEIGHTS_H_
#define FUSEGRAPH_PLANNER_REWRITE_OPERANDS_ENCODE_WEIGHTS_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "fusegraph/planner/rewrite/editor.h"
#include "fusegraph/planner/rewrite/operands/quantized.h"

namespace fusegraph::planner {

// The weights of an `ir::Linear`: its fields, and its operands from the codes on.
struct EncodedWeights {
  ir::Linear linear;
  std::vector<NodeId> operands;
};

// For weights [E, N, K] that are taken as they are. Both pad K as `ir::Linear` asks.
EncodedWeights PlainWeights(Editor& editor, NodeId weights);

// For quantised ones of `dims`, unless their groups are too small. Codes that take only 16 values
// are packed.
std::optional<EncodedWeights> EncodeWeights(Editor& editor, const Quantized& weights,
                                            const Dims& dims);

// With zeros up to the next `ir::Linear::kDepthMultiple` along the last axis.
NodeId PadToLinearDepth(Editor& editor, NodeId x);

// The greatest power of two for which `parameter`, of `dims`, is the same all through each such
// group along the last axis.
int64_t GroupOf(const Viewed& parameter, const Dims& dims);

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_PLANNER_REWRITE_OPERANDS_ENCODE_WEIGHTS_H_
