#include "fusegraph/examples/gpt2/checkpoint.h"

#include <cerrno>
#include <exception>
#include <fstream>
#include <limits>
#include <set>
#include <string_view>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "nlohmann/json.hpp"

namespace gpt2 {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

template <typename... Parts>
absl::Status Refuse(const fs::path& path, const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(path.string(), ": ", parts...));
}

absl::StatusOr<std::ifstream> Open(const fs::path& path) {
  std::ifstream in(path);
  if (!in) return absl::ErrnoToStatus(errno, path.string());
  return in;
}

// The library's own conversion would take 2.5 for 2, and 2^32 for 0.
bool IsCount(const Json& value) {
  return value.is_number_unsigned() && value.get<uint64_t>() <= std::numeric_limits<Token>::max();
}

// A value from the file is never copied or printed: both recurse as deeply as it is nested.
absl::StatusOr<Config> ReadConfig(const fs::path& path) try {
  ABSL_ASSIGN_OR_RETURN(std::ifstream in, Open(path));
  const Json json = Json::parse(in);

  // Settings that transformers lets vary, and this network does not.
  const Json fixed = {{"model_type", "gpt2"},
                      {"activation_function", "gelu_new"},
                      {"scale_attn_weights", true},
                      {"scale_attn_by_inverse_layer_idx", false},
                      {"tie_word_embeddings", true}};
  for (const auto& [key, value] : fixed.items()) {
    if (!json.contains(key) || json[key] == value) continue;
    return Refuse(path, key, " must be ", value.dump());
  }
  for (const char* key : {"n_layer", "n_head", "n_embd", "n_positions", "vocab_size"}) {
    if (!IsCount(json.at(key))) return Refuse(path, key, " must be an integer in [0, 2^31)");
  }

  Config config = {.layers = json.at("n_layer"),
                   .heads = json.at("n_head"),
                   .width = json.at("n_embd"),
                   .context = json.at("n_positions"),
                   .vocabulary = json.at("vocab_size"),
                   .epsilon = json.value("layer_norm_epsilon", 1e-5)};
  if (const auto end = json.find("eos_token_id"); end != json.end() && !end->is_null()) {
    if (!IsCount(*end)) return Refuse(path, "eos_token_id must be an integer in [0, 2^31)");
    config.end_of_text = end->get<Token>();
  }
  if (config.layers < 1 || config.heads < 1 || config.width % config.heads != 0) {
    return Refuse(path, "n_layer and n_head must be positive, and n_head must divide n_embd");
  }
  return config;
} catch (const std::exception& error) {
  return Refuse(path, error.what());
}

absl::Status CheckWeights(const Checkpoint& checkpoint, const fs::path& folder) {
  const auto check = [&](const std::string& name, const fg::Dims& dims) {
    const auto weight = checkpoint.weights.find(name);
    if (weight == checkpoint.weights.end()) return Refuse(folder, "there is no tensor ", name);
    if (weight->second.dims() == dims && fg::IsFloat(weight->second.dtype())) {
      return absl::OkStatus();
    }
    return Refuse(folder, "by config.json, ", name, " holds floats of [", absl::StrJoin(dims, ", "),
                  "], but it does not");
  };
  const auto check_module = [&](const std::string& name, const fg::Dims& dims) -> absl::Status {
    ABSL_RETURN_IF_ERROR(check(name + ".weight", dims));
    return check(name + ".bias", {dims.back()});
  };

  const Config& config = checkpoint.config;
  const int64_t width = config.width;
  ABSL_RETURN_IF_ERROR(check("wte.weight", {config.vocabulary, width}));
  ABSL_RETURN_IF_ERROR(check("wpe.weight", {config.context, width}));
  const std::pair<std::string_view, fg::Dims> modules[] = {
      {"ln_1", {width}}, {"attn.c_attn", {width, 3 * width}}, {"attn.c_proj", {width, width}},
      {"ln_2", {width}}, {"mlp.c_fc", {width, 4 * width}},    {"mlp.c_proj", {4 * width, width}}};
  for (int64_t layer = 0; layer < config.layers; ++layer) {
    for (const auto& [name, dims] : modules) {
      ABSL_RETURN_IF_ERROR(check_module(absl::StrCat("h.", layer, ".", name), dims));
    }
  }
  return check_module("ln_f", {width});
}

// Some files also hold each layer's causal mask, and a second copy of the embedding.
bool IsWeight(std::string_view name) {
  return !name.ends_with(".attn.bias") && !name.ends_with(".masked_bias") &&
         name != "lm_head.weight";
}

absl::StatusOr<std::map<std::string, Token>> ReadTokens(const fs::path& path) try {
  ABSL_ASSIGN_OR_RETURN(std::ifstream in, Open(path));
  const Json json = Json::parse(in);
  if (!json.is_object()) return Refuse(path, "it must map tokens to ids");
  std::map<std::string, Token> tokens;
  std::set<Token> ids;
  for (const auto& [spelling, id] : json.items()) {
    if (!IsCount(id) || !ids.insert(id.get<Token>()).second) {
      return Refuse(path, "'", absl::Utf8SafeCHexEscape(spelling),
                    "' needs an id of its own in [0, 2^31)");
    }
    tokens[spelling] = id.get<Token>();
  }
  return tokens;
} catch (const std::exception& error) {
  return Refuse(path, error.what());
}

}  // namespace

absl::StatusOr<Checkpoint> ReadCheckpoint(const fs::path& folder) {
  Checkpoint checkpoint;
  ABSL_ASSIGN_OR_RETURN(checkpoint.config, ReadConfig(folder / "config.json"));
  ABSL_ASSIGN_OR_RETURN(const fg::Safetensors files,
                        fg::ReadSafetensors(folder, {.select = IsWeight}));
  for (const auto& [name, weight] : files.tensors) {
    checkpoint.weights.emplace(absl::StripPrefix(name, "transformer."), weight);
  }
  ABSL_RETURN_IF_ERROR(CheckWeights(checkpoint, folder));
  return checkpoint;
}

absl::StatusOr<Vocabulary> ReadVocabulary(const fs::path& folder) {
  Vocabulary vocabulary;
  ABSL_ASSIGN_OR_RETURN(vocabulary.tokens, ReadTokens(folder / "vocab.json"));
  ABSL_ASSIGN_OR_RETURN(std::ifstream merges, Open(folder / "merges.txt"));
  for (std::string line; std::getline(merges, line);) {
    absl::StripTrailingAsciiWhitespace(&line);
    if (!line.empty() && !line.starts_with("#version")) vocabulary.merges.push_back(line);
  }
  if (merges.bad()) return Refuse(folder / "merges.txt", "reading it failed");
  return vocabulary;
}

}  // namespace gpt2
