#ifndef FUSEGRAPH_EXAMPLES_GPT2_TOKENIZER_H_
#define FUSEGRAPH_EXAMPLES_GPT2_TOKENIZER_H_

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "fusegraph/examples/gpt2/checkpoint.h"

namespace gpt2 {

// GPT-2's byte-level byte-pair encoding: text is cut into words, each word into bytes, and
// neighbours are merged as the vocabulary prefers.
class Tokenizer {
 public:
  static absl::StatusOr<Tokenizer> Create(const Vocabulary& vocabulary);

  // `text` must be UTF-8. "<|endoftext|>" in it is one token.
  absl::StatusOr<std::vector<Token>> Encode(std::string_view text) const;

  // These bytes need not be whole characters. A token that the vocabulary lacks has none.
  std::string_view Decode(Token token) const;

 private:
  struct Merge {
    int rank;
    Token result;
  };

  Tokenizer() = default;

  void EncodeWord(std::string_view word, std::vector<Token>& tokens) const;

  std::array<Token, 256> token_of_byte_ = {};
  absl::flat_hash_map<Token, std::string> bytes_of_token_;
  absl::flat_hash_map<std::pair<Token, Token>, Merge> merges_;
  std::optional<Token> end_of_text_;
};

// Removes the whole characters from the start of `bytes` and returns them, with U+FFFD for
// whatever cannot be UTF-8. An unfinished character stays until more comes, or until `at_end`.
std::string TakeCharacters(std::string& bytes, bool at_end);

}  // namespace gpt2

#endif  // FUSEGRAPH_EXAMPLES_GPT2_TOKENIZER_H_
