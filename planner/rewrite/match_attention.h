#ifndef FUSEGRAPH_PLANNER_REWRITE_MATCH_ATTENTION_H_
#define FUSEGRAPH_PLANNER_REWRITE_MATCH_ATTENTION_H_

// Recognises attention that is spelled out as a matmul, a softmax and a matmul.

#include <optional>
#include <vector>

#include "absl/types/span.h"
#include "fusegraph/planner/rewrite/rewritten.h"
#include "fusegraph/planner/rewrite/survey.h"

namespace fusegraph::planner {

struct AttentionMatch {
  // No chain of views or casts is followed further, since it may have any number of users.
  static constexpr int kMaxFollowed = 64;

  // What lies between the first matmul and the softmax.
  struct Scores {
    ir::NodeId matmul = -1;
    double scale = 1;
    double softcap = 0;
    // Any other pointwise work before the masks, as `TraceScoreMod` takes it.
    std::vector<ir::NodeId> modified;
    // Several additive ones, or one of bools. Each has the dims of the node that applies it.
    std::vector<ir::NodeId> masks;
    bool masks_where_true = false;
    std::optional<double> fill;  // For bools.

    bool is_rounded = false;  // To the operands' dtype, on the way to the softmax.
  };

  Scores scores;
  ir::Attention::ZeroRows zero_rows = ir::Attention::ZeroRows::kNone;
  std::vector<ir::NodeId> inside;  // From the first matmul to the weights. Nothing else uses them.
};

// The attention that ends in the node `last`, if any.
std::optional<AttentionMatch> MatchAttention(const Rewritten& graph,
                                             absl::Span<const Finding> findings, ir::NodeId last);

// Kernels hold the scale in the dtype of their sums.
bool CanScaleBy(double scale, DType dtype);

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_PLANNER_REWRITE_MATCH_ATTENTION_H_
