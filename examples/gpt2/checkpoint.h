#ifndef FUSEGRAPH_EXAMPLES_GPT2_CHECKPOINT_H_
#define FUSEGRAPH_EXAMPLES_GPT2_CHECKPOINT_H_

// A GPT-2 in a folder, as transformers saves it and Hugging Face publishes it.

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "fusegraph/fusegraph.h"

namespace gpt2 {

namespace fg = ::fusegraph;

using Token = int32_t;

struct Config {
  int64_t layers = 0;
  int64_t heads = 0;
  int64_t width = 0;
  int64_t context = 0;  // The most tokens in a text.
  int64_t vocabulary = 0;
  double epsilon = 0;
  std::optional<Token> end_of_text;
};

struct Checkpoint {
  Config config;

  // "wte.weight", "h.0.attn.c_attn.bias" and so on: all that `config` calls for, in the right dims.
  std::map<std::string, fg::Array> weights;
};

// From config.json and the safetensors files, whose names may start with "transformer.".
absl::StatusOr<Checkpoint> ReadCheckpoint(const std::filesystem::path& folder);

// As the files spell it, with a printable character for each byte.
struct Vocabulary {
  std::map<std::string, Token> tokens;
  std::vector<std::string> merges;  // "left right", in order of preference.
};

// From vocab.json and merges.txt.
absl::StatusOr<Vocabulary> ReadVocabulary(const std::filesystem::path& folder);

}  // namespace gpt2

#endif  // FUSEGRAPH_EXAMPLES_GPT2_CHECKPOINT_H_
