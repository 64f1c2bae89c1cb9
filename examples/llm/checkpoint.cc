#include "fusegraph/examples/llm/checkpoint.h"

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <fstream>
#include <numbers>
#include <set>
#include <stdexcept>
#include <string>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "fusegraph/fusegraph.h"
#include "nlohmann/json.hpp"

namespace llm {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

constexpr int64_t kMostLayers = 1 << 10;
constexpr int64_t kMostHeadWidth = 1 << 10;

// As the JSON library reports its own faults.
template <typename... Parts>
void Require(bool holds, const Parts&... parts) {
  if (!holds) throw std::invalid_argument(absl::StrCat(parts...));
}

bool Has(const Json& json, const char* key) { return json.contains(key) && !json[key].is_null(); }

int64_t Count(const Json& json, const char* key, int64_t most = 1 << 24) {
  Require(Has(json, key) && json[key].is_number_integer() && json[key] >= 1 && json[key] <= most,
          key, " must be an integer from 1 to ", most);
  return json[key];
}

// Version 5 of transformers moved rope_theta and rope_scaling into rope_parameters.
std::vector<float> FrequenciesOf(const Json& json, int64_t head_width) {
  const char* key = Has(json, "rope_parameters") ? "rope_parameters" : "rope_scaling";
  const Json& rope = Has(json, key) ? json[key] : json;
  const double theta = rope.value("rope_theta", json.value("rope_theta", 1e4));
  const std::string type = rope.value("rope_type", rope.value("type", "default"));
  Require(type == "default" || type == "linear" || type == "llama3", "the rope_type '", type,
          "' is not supported");
  Require(rope.value("partial_rotary_factor", json.value("partial_rotary_factor", 1.0)) == 1,
          "partial_rotary_factor must be 1");

  std::vector<float> frequencies;
  for (int64_t i = 0; i < head_width; i += 2) {
    const double frequency =
        std::pow(theta, -static_cast<double>(i) / static_cast<double>(head_width));
    double kept = type == "default" ? 1 : 0;
    if (type ==
        "llama3") {  // It slows the pairs that turn but a few times in the original context.
      const double turns = rope.at("original_max_position_embeddings").get<double>() * frequency /
                           (2 * std::numbers::pi);
      const double low = rope.at("low_freq_factor");
      kept =
          std::clamp((turns - low) / (rope.at("high_freq_factor").get<double>() - low), 0.0, 1.0);
    }
    frequencies.push_back(
        static_cast<float>(frequency * (kept + (1 - kept) / rope.value("factor", 1.0))));
  }
  return frequencies;
}

Layer LayerOf(const Json& json, int64_t i) {
  bool slides = json["model_type"] == "mistral" || (json.value("use_sliding_window", false) &&
                                                    i >= json.value("max_window_layers", 0));
  if (Has(json, "layer_types")) slides = json["layer_types"].at(i) == "sliding_attention";
  Layer layer = {.rotates = !Has(json, "no_rope_layers") || json["no_rope_layers"].at(i) != 0};
  if (slides && Has(json, "sliding_window")) layer.window = Count(json, "sliding_window");
  return layer;
}

void AddStopTokens(const Json& json, Config& config) {
  if (!Has(json, "eos_token_id")) return;
  for (const Json& token : json["eos_token_id"]) config.stop_tokens.push_back(token);
}

void Describe(const Json& json, Config& config) {
  const std::set<std::string> known = {"llama", "mistral",   "qwen2",
                                       "qwen3", "qwen3_moe", "smollm3"};
  const std::string type = json.at("model_type");
  Require(known.contains(type), "the model_type '", type, "' is not supported");
  Require(json.value("hidden_act", "silu") == "silu", "hidden_act must be silu");
  Require(!Has(json, "quantization_config"), "the weights are quantised; give the float ones");

  const int64_t layers = Count(json, "num_hidden_layers", kMostLayers);
  for (int64_t i = 0; i < layers; ++i) config.layers.push_back(LayerOf(json, i));
  config.heads = Count(json, "num_attention_heads");
  config.groups =
      Has(json, "num_key_value_heads") ? Count(json, "num_key_value_heads") : config.heads;
  config.head_width =
      Has(json, "head_dim") ? Count(json, "head_dim") : Count(json, "hidden_size") / config.heads;
  Require(config.head_width <= kMostHeadWidth, "a head may have ", kMostHeadWidth, " elements");
  config.context = Count(json, "max_position_embeddings");
  config.vocabulary = Count(json, "vocab_size");
  config.epsilon = json.value("rms_norm_eps", 1e-6);
  config.frequencies = FrequenciesOf(json, config.head_width);
  config.ties_embeddings = json.value("tie_word_embeddings", type == "smollm3");
  if (type == "qwen3_moe") {
    config.experts =
        Count(json, Has(json, "num_experts") ? "num_experts" : "num_local_experts", 1 << 12);
    config.experts_per_token = Count(json, "num_experts_per_tok");
    config.renormalize_experts = json.value("norm_topk_prob", false);
  }
  AddStopTokens(json, config);
}

absl::Status ReadInto(Config& config, const fs::path& path,
                      void (*read)(const Json&, Config&)) try {
  std::ifstream in(path);
  if (!in) return absl::ErrnoToStatus(errno, path.string());
  read(Json::parse(in), config);
  return absl::OkStatus();
} catch (const std::exception& error) {
  return absl::InvalidArgumentError(absl::StrCat(path.string(), ": ", error.what()));
}

}  // namespace

absl::StatusOr<Checkpoint> ReadCheckpoint(const fs::path& folder) {
  Config config;
  ABSL_RETURN_IF_ERROR(ReadInto(config, folder / "config.json", Describe));
  if (const fs::path more = folder / "generation_config.json"; fs::exists(more)) {
    ABSL_RETURN_IF_ERROR(ReadInto(config, more, AddStopTokens));
  }
  ABSL_ASSIGN_OR_RETURN(fg::Safetensors files, fg::ReadSafetensors(folder));
  return Checkpoint{std::move(config), std::move(files.tensors)};
}

}  // namespace llm
