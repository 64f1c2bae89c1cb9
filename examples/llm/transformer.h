#ifndef FUSEGRAPH_EXAMPLES_LLM_TRANSFORMER_H_
#define FUSEGRAPH_EXAMPLES_LLM_TRANSFORMER_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "fusegraph/core.h"
#include "fusegraph/examples/llm/checkpoint.h"

namespace llm {

inline constexpr int64_t kPageSize = 16;

struct ModelOptions {
  fg::DType dtype = fg::DType::kF32;
  std::optional<fg::WeightFormat> weights;  // By default they have `dtype`.
  bool float8_cache = false;
  int64_t pages = 0;  // In each layer's pools.
};

// From flags: "f32", "f16" or "bf16"; and "float", "int8", "int4" or "fp8".
absl::StatusOr<ModelOptions> ParseModelOptions(std::string_view dtype, std::string_view weights);

// The new tokens of B sequences, one sequence after another.
struct Batch {
  fg::Tensor tokens;                 // [T].
  fg::Tensor block_table;            // [B, pages].
  fg::Tensor lengths;                // [B], with the new tokens.
  std::optional<fg::Tensor> counts;  // [B], of the new tokens. By default each has one.
};

// Declares the model. Its pools of keys and values are inputs that it assigns to.
class Transformer {
 public:
  Transformer(fg::GraphBuilder& b, const Checkpoint& checkpoint, const ModelOptions& options)
      : b_(b), config_(checkpoint.config), weights_(checkpoint.weights), options_(options) {}

  // The hidden states, [T, width].
  fg::Tensor Read(const Batch& batch);
  fg::Tensor Logits(const fg::Tensor& states);

  absl::StatusOr<fg::Graph> Build();

 private:
  void Locate();
  fg::Tensor SelfAttention(const std::string& name, const Layer& layer, const fg::Tensor& x);
  fg::Tensor Remember(const std::string& name, const fg::Tensor& entries);
  fg::Tensor Mlp(const std::string& name, const fg::Tensor& x);
  fg::Tensor Experts(const std::string& name, const fg::Tensor& x);
  fg::Tensor Dense(const std::vector<std::string>& names, const fg::Tensor& x);
  fg::Tensor Norm(const std::string& name, const fg::Tensor& x);
  fg::Tensor Table(const std::string& name);
  fg::Tensor Stored(const fg::Tensor& matrix, std::optional<fg::WeightFormat> format) const;
  fg::Tensor Joined(const std::vector<std::string>& names, const std::string& suffix);
  fg::Tensor Parameter(const std::string& name);

  fg::GraphBuilder& b_;
  const Config& config_;
  const fg::NamedArrays& weights_;
  ModelOptions options_;
  std::string missing_;

  Batch batch_;
  fg::Tensor slots_;
  fg::Tensor cos_;
  fg::Tensor sin_;
};

}  // namespace llm

#endif  // FUSEGRAPH_EXAMPLES_LLM_TRANSFORMER_H_
