#ifndef FUSEGRAPH_EXAMPLES_LLM_CHECKPOINT_H_
#define FUSEGRAPH_EXAMPLES_LLM_CHECKPOINT_H_

// A model of the Llama, Mistral, Qwen or SmolLM family in a folder, as transformers saves it.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "fusegraph/core.h"

namespace llm {

namespace fg = ::fusegraph;

using Token = int32_t;

struct Layer {
  bool rotates = true;
  std::optional<int64_t> window;
};

struct Config {
  std::vector<Layer> layers;
  int64_t heads = 0;
  int64_t groups = 0;  // Heads of keys and values.
  int64_t head_width = 0;
  int64_t context = 0;  // The most tokens in a text.
  int64_t vocabulary = 0;
  double epsilon = 0;
  std::vector<float> frequencies;  // Of the rotary embedding, in radians a position.
  int64_t experts = 0;
  int64_t experts_per_token = 0;
  bool renormalize_experts = false;
  bool ties_embeddings = false;
  std::vector<Token> stop_tokens;
};

struct Checkpoint {
  Config config;
  fg::NamedArrays weights;
};

// From config.json, any generation_config.json, and one safetensors file or several.
absl::StatusOr<Checkpoint> ReadCheckpoint(const std::filesystem::path& folder);

}  // namespace llm

#endif  // FUSEGRAPH_EXAMPLES_LLM_CHECKPOINT_H_
