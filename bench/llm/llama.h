#ifndef FUSEGRAPH_BENCH_LLM_LLAMA_H_
#define FUSEGRAPH_BENCH_LLM_LLAMA_H_

// A step of a decoder in Llama's shapes, with random weights: what llama_peer.py times in PyTorch.

#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/status/statusor.h"
#include "fusegraph/core.h"

namespace fusegraph::bench {

struct LlamaSize {
  int64_t layers;
  int64_t hidden;
  int64_t heads;
  int64_t groups;
  int64_t inner;
  int64_t vocabulary = 128256;
  int64_t experts = 0;
  int64_t experts_per_token = 0;
};

struct LlamaCase {
  // SIZE:BATCH:CACHED:NEW, and then any of :int8, :int4, :int4g128, :fp8, :paged, :kv8 and :inputs.
  static absl::StatusOr<LlamaCase> Parse(std::string_view name);

  LlamaSize size;
  int64_t batch;
  int64_t cached;  // Tokens of each sequence, as is the next.
  int64_t fresh;

  std::optional<QuantizeWeightsOptions> quantization;
  bool paged = false;
  bool float8_cache = false;
  bool weights_are_inputs = false;
};

struct LlamaStep {
  Graph graph;  // Its output is "chosen".
  NamedArrays inputs;
};

// Like the peer, it has merged weights and a cache cut to the exact length.
absl::StatusOr<LlamaStep> DeclareLlamaStep(const LlamaCase& step);

}  // namespace fusegraph::bench

#endif  // FUSEGRAPH_BENCH_LLM_LLAMA_H_
