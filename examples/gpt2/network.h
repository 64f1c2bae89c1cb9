#ifndef FUSEGRAPH_EXAMPLES_GPT2_NETWORK_H_
#define FUSEGRAPH_EXAMPLES_GPT2_NETWORK_H_

// GPT-2 as a graph. One launch reads some tokens and chooses the next, and these arguments carry
// all that it knows to the next launch, in place:
//
//   token             i32[1]                                 the likeliest next token
//   position          i32[]                                  how many tokens have been read
//   h.N.attn.keys     [1, heads, capacity, width / heads]    and h.N.attn.values: layer N's cache
//
// It also writes `logits`, the f32[vocabulary] scores that `token` was chosen from.

#include <cstdint>

#include "absl/status/statusor.h"
#include "fusegraph/examples/gpt2/checkpoint.h"
#include "fusegraph/fusegraph.h"

namespace gpt2 {

struct NetworkOptions {
  // Of the weights, the activations and the cache.
  fg::DType dtype = fg::DType::kF32;

  // The most tokens that the cache holds.
  int64_t capacity = 1024;
};

// Reads one more input, `prompt`: an i32[length] of any length that the cache holds.
absl::StatusOr<fg::Graph> PrefillGraph(const Checkpoint& checkpoint, const NetworkOptions& options);

// Reads the token that the last launch chose.
absl::StatusOr<fg::Graph> DecodeGraph(const Checkpoint& checkpoint, const NetworkOptions& options);

}  // namespace gpt2

#endif  // FUSEGRAPH_EXAMPLES_GPT2_NETWORK_H_
