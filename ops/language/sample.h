#ifndef FUSEGRAPH_OPS_LANGUAGE_SAMPLE_H_
#define FUSEGRAPH_OPS_LANGUAGE_SAMPLE_H_

// Choosing a language model's next token in the graph. Assigned to the input that the next launch
// reads, it lets many launches follow each other with no wait for the host.

#include <cstdint>
#include <optional>

#include "fusegraph/graph/tensor.h"

namespace fusegraph {

struct SampleOptions {
  // What the logits are divided by. At 0 or less the greatest is taken. This and `top_p` are
  // literals, or floats that broadcast to the rows.
  std::optional<Operand> temperature;
  // Only so many of the likeliest tokens can come. Of equal ones the earlier counts as likelier.
  std::optional<int64_t> top_k;
  // Of those, only the fewest likeliest whose probabilities, taken among them, reach this.
  std::optional<Operand> top_p;
  // As in `RandomOptions`.
  std::optional<Tensor> state;
  std::optional<int> stream;
};

// A token for each row of `logits` [..., vocabulary], as i32 [...]. Without `top_k`, `top_p` sorts
// the whole vocabulary.
Tensor Sample(const Operand& logits, const SampleOptions& options = {});

}  // namespace fusegraph

#endif  // FUSEGRAPH_OPS_LANGUAGE_SAMPLE_H_
