#ifndef FUSEGRAPH_OPS_RANDOM_H_
#define FUSEGRAPH_OPS_RANDOM_H_

// Random numbers from Philox. As with dropout, they follow from the seed, the step, the op's stream
// and each element's position, whatever the device and the plan. docs/numerics.md has the formulas.

#include <optional>

#include "fusegraph/graph/tensor.h"

namespace fusegraph {

struct RandomOptions {
  // By default that of the operand; for `RandomCategorical`, i64.
  std::optional<DType> dtype;
  // An i64[2] of {seed, step}. By default the instance's, which each launch advances.
  std::optional<Tensor> state;
  // From 0 to 2^20 - 1. By default the graph's ops that draw are numbered as they are declared.
  std::optional<int> stream;
};

// Floats from [0, 1), in the dims of `like`, whose elements are not read.
Tensor RandomUniform(const Operand& like, const RandomOptions& options = {});

// The same with a normal distribution, of mean 0 and variance 1.
Tensor RandomNormal(const Operand& like, const RandomOptions& options = {});

// `count` draws from each row of `logits` [..., classes], as [..., count]. Class i comes with the
// probability softmax(logits)[i].
Tensor RandomCategorical(const Operand& logits, const Dim& count,
                         const RandomOptions& options = {});

}  // namespace fusegraph

#endif  // FUSEGRAPH_OPS_RANDOM_H_
