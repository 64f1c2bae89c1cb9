#ifndef FUSEGRAPH_OPS_LANGUAGE_EXPERTS_H_
#define FUSEGRAPH_OPS_LANGUAGE_EXPERTS_H_

// Mixtures of experts. A layer that takes `x` [T, K] is:
//
//   auto [experts, weights] = RouteToExperts(Linear(x, router), 2);
//   Tensor h = Swish(GroupedLinear(Unsqueeze(x, {1}), up, experts));
//   Tensor y = Sum(GroupedLinear(h, down, experts) * Unsqueeze(weights, {2}), {1});

#include <cstdint>

#include "fusegraph/graph/tensor.h"

namespace fusegraph {

struct RouteOptions {
  // The softmax is of the chosen logits, as in Mixtral. If false it is of all of them.
  bool renormalize = true;
};

struct RouteResult {
  Tensor experts;  // As i32, the likeliest first.
  Tensor weights;
};

// The `count` experts with the greatest `logits` [..., E], and their softmax, as [..., count].
RouteResult RouteToExperts(const Operand& logits, int64_t count, const RouteOptions& options = {});

// `Linear`, in which each row of `x` [..., K] takes the one of `weights` [E, N, K] that `experts`
// [...] gives it. The rows broadcast to the experts, which are as the indices of `Gather`. Only the
// chosen weights are read, and rows that choose the same share the reading.
Tensor GroupedLinear(const Operand& x, const Operand& weights, const Operand& experts);

}  // namespace fusegraph

#endif  // FUSEGRAPH_OPS_LANGUAGE_EXPERTS_H_
