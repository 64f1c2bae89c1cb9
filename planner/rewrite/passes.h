#ifndef FUSEGRAPH_PLANNER_REWRITE_PASSES_H_
#define FUSEGRAPH_PLANNER_REWRITE_PASSES_H_

// The passes of `Rewrite`, in the order in which they run.

#include "fusegraph/planner/program/policy.h"
#include "fusegraph/planner/rewrite/rewritten.h"

namespace fusegraph::planner {

// Turns matmul, softmax and matmul into attention, with the scales, the soft cap, the mask, the
// guard against NaN and the repeated key-value heads that exporters put around them. Any other
// pointwise work on the scores becomes a score mod, if an engine takes that.
void FindAttention(Rewritten& graph, const Policy& policy);

// Hides the padding from each reduction and matmul that has a length.
void ApplyLengths(Rewritten& graph);

// Where a slice or a gather is all that is used of a matmul, as the last token is of a prefill or
// the class token of an encoder, has the matmul and the work around it compute those rows alone.
void PushDownSlices(Rewritten& graph);

// Gives masked attention the span of keys that each query needs, where skipping the rest pays.
void AddSpans(Rewritten& graph, const Policy& policy);

// Stores masks and the operands of score mods only along the axes that they vary on, or not at all
// where a score mod can compute them from far smaller parts.
void ShrinkScoreOperands(Rewritten& graph, const Policy& policy);

// Has attention read its keys and values through the gather of their pages, and through a cast from
// 8-bit floats.
void ReadCachesInPlace(Rewritten& graph, const Policy& policy);

// Turns into an `ir::Linear` each matmul whose weights are dequantised, or gathered from experts,
// or whose operands have 8 bits.
void FindLinears(Rewritten& graph, const Policy& policy);

// Has the other contractions of 8-bit floats work in f32.
void WidenFloat8Contractions(Rewritten& graph);

// Moves constant per-channel arithmetic on a contraction's result into its weights and bias.
void FoldIntoWeights(Rewritten& graph);

// Makes one matmul of those that multiply one input by constant weights, or by small ones that are
// inputs and are then joined at each launch.
void MergeMatmuls(Rewritten& graph, const Policy& policy);

// Where the two halves of a matmul's columns meet, as in a GLU, lays its constant weights out so
// that they take turns. Its epilogue can then do the gating.
void InterleaveGates(Rewritten& graph, const Policy& policy);

// Pads the summed axis of 16-bit matmuls, and the channels of convolutions, with zeros: a GPU's
// tensor cores take them by the vector, and an image has three.
void AlignDepths(Rewritten& graph, const Policy& policy);

// Lays constant weights out as the engines want them. That does not depend on the input's size, so
// all shapes of a model share one copy. A stencil's other filters are laid out at each launch.
void LayOutWeights(Rewritten& graph, const Policy& policy);

// Turns padding with a tensor's own elements from a concatenation into a gather. A GPU would
// otherwise try a load from each margin at each element: nine, for two axes.
void GatherPadding(Rewritten& graph);

// Turns a 16-bit division by a literal into a multiplication, where that gives the same bits for
// every dividend. A GPU takes eight instructions to divide.
void MultiplyByReciprocals(Rewritten& graph);

// Turns into a scatter each scattered update that will not be done in place.
void SpellOutScatteredUpdates(Rewritten& graph);

// Constant folding: replaces what depends on constants alone by derived constants.
void FoldConstants(Rewritten& graph);

// Gives wider operands to each `ir::Linear` that no engine takes, or decodes its weights first.
void ExpandLinears(Rewritten& graph, const Policy& policy);

// Spells out in ordinary nodes each contraction that no engine takes, and each bias that none does.
void ExpandAttention(Rewritten& graph, const Policy& policy);
void ExpandMatmulsAndConvs(Rewritten& graph, const Policy& policy);

}  // namespace fusegraph::planner

#endif  // FUSEGRAPH_PLANNER_REWRITE_PASSES_H_
