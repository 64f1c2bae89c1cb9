#include "fusegraph/examples/gpt2/tokenizer.h"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <queue>

#include "absl/status/status_macros.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include "pcre2.h"

namespace gpt2 {
namespace {

constexpr std::string_view kEndOfText = "<|endoftext|>";

// What GPT-2 was trained to take for a word. Some branch matches at every character.
constexpr std::string_view kWord =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\p{Space}\p{L}\p{N}]+|)"
    R"(\p{Space}+(?!\P{Space})|\p{Space}+)";

PCRE2_SPTR CodeUnits(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

absl::StatusOr<std::vector<std::string_view>> SplitWords(std::string_view text) {
  int error = 0;
  size_t where = 0;
  const std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)> pattern(
      pcre2_compile(CodeUnits(kWord), kWord.size(), PCRE2_UTF | PCRE2_ANCHORED, &error, &where,
                    nullptr),
      pcre2_code_free);
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);

  std::vector<std::string_view> words;
  for (size_t at = 0; at < text.size(); at += words.back().size()) {
    const int result = pcre2_match(pattern.get(), CodeUnits(text), text.size(), at,
                                   at == 0 ? 0 : PCRE2_NO_UTF_CHECK, match.get(), nullptr);
    if (result < 0) {
      char why[128] = {};
      pcre2_get_error_message(result, reinterpret_cast<PCRE2_UCHAR*>(why), sizeof(why));
      return absl::InvalidArgumentError(absl::StrCat("cannot read the text: ", why));
    }
    words.push_back(text.substr(at, pcre2_get_ovector_pointer(match.get())[1] - at));
  }
  return words;
}

// How a vocabulary writes each byte: a visible one as that character of Latin-1, and the rest as
// the characters from U+0100 on.
std::array<std::string, 256> SpellingsOfBytes() {
  std::array<std::string, 256> spellings;
  for (int byte = 0, spare = 0x100; byte < 256; ++byte) {
    const bool visible = (byte > 0x20 && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
    const int code = visible ? byte : spare++;
    if (code >= 0x80) spellings[byte] += static_cast<char>(0xc0 | code >> 6);
    spellings[byte] += static_cast<char>(code >= 0x80 ? 0x80 | (code & 0x3f) : code);
  }
  return spellings;
}

using BytesBySpelling = absl::flat_hash_map<std::string_view, char>;

// What spells no byte, as in a token that was added by hand, stands for itself.
std::string Unspell(std::string_view spelling, const BytesBySpelling& bytes_by_spelling) {
  std::string bytes;
  while (!spelling.empty()) {
    const auto byte = bytes_by_spelling.find(spelling.substr(0, spelling[0] & 0x80 ? 2 : 1));
    const bool known = byte != bytes_by_spelling.end();
    bytes += known ? byte->second : spelling[0];
    spelling.remove_prefix(known ? byte->first.size() : 1);
  }
  return bytes;
}

// Whether `byte` may follow `start` in one character, by table 3-7 of the Unicode Standard.
bool Continues(std::string_view start, uint8_t byte) {
  if (start == "\xe0" && byte < 0xa0) return false;
  if (start == "\xed" && byte > 0x9f) return false;
  if (start == "\xf0" && byte < 0x90) return false;
  if (start == "\xf4" && byte > 0x8f) return false;
  return byte >= 0x80 && byte <= 0xbf;
}

}  // namespace

absl::StatusOr<Tokenizer> Tokenizer::Create(const Vocabulary& vocabulary) {
  const auto find = [&](const std::string& spelling) -> absl::StatusOr<Token> {
    const auto token = vocabulary.tokens.find(spelling);
    if (token != vocabulary.tokens.end()) return token->second;
    return absl::InvalidArgumentError(
        absl::StrCat("vocab.json lacks the token '", absl::Utf8SafeCHexEscape(spelling), "'"));
  };

  Tokenizer tokenizer;
  const std::array<std::string, 256> spellings = SpellingsOfBytes();
  BytesBySpelling bytes_by_spelling;
  for (int byte = 0; byte < 256; ++byte) {
    ABSL_ASSIGN_OR_RETURN(tokenizer.token_of_byte_[byte], find(spellings[byte]));
    bytes_by_spelling[spellings[byte]] = static_cast<char>(byte);
  }
  for (const auto& [spelling, token] : vocabulary.tokens) {
    tokenizer.bytes_of_token_[token] = Unspell(spelling, bytes_by_spelling);
    if (spelling == kEndOfText) tokenizer.end_of_text_ = token;
  }
  for (int rank = 0; const std::string& merge : vocabulary.merges) {
    const std::pair<std::string, std::string> parts = absl::StrSplit(merge, ' ');
    ABSL_ASSIGN_OR_RETURN(const Token left, find(parts.first));
    ABSL_ASSIGN_OR_RETURN(const Token right, find(parts.second));
    ABSL_ASSIGN_OR_RETURN(const Token result, find(parts.first + parts.second));
    tokenizer.merges_.try_emplace({left, right}, Merge{rank++, result});
  }
  return tokenizer;
}

absl::StatusOr<std::vector<Token>> Tokenizer::Encode(std::string_view text) const {
  std::vector<Token> tokens;
  while (true) {
    const size_t end = end_of_text_ ? text.find(kEndOfText) : std::string_view::npos;
    ABSL_ASSIGN_OR_RETURN(const std::vector<std::string_view> words,
                          SplitWords(text.substr(0, end)));
    for (const std::string_view word : words) EncodeWord(word, tokens);
    if (end == std::string_view::npos) return tokens;
    tokens.push_back(*end_of_text_);
    text.remove_prefix(end + kEndOfText.size());
  }
}

// The pieces of the word form a linked list, and a queue offers the best merge, leftmost first.
void Tokenizer::EncodeWord(std::string_view word, std::vector<Token>& tokens) const {
  struct Piece {
    Token token;
    int previous;
    int next;
  };
  const int end = static_cast<int>(word.size());
  std::vector<Piece> pieces(end);
  for (int i = 0; i < end; ++i) {
    pieces[i] = {token_of_byte_[static_cast<uint8_t>(word[i])], i - 1, i + 1};
  }

  const auto merge_at = [&](int i) -> const Merge* {
    if (i < 0 || pieces[i].next == end) return nullptr;
    const auto merge = merges_.find({pieces[i].token, pieces[pieces[i].next].token});
    return merge == merges_.end() ? nullptr : &merge->second;
  };
  using Offer = std::pair<int, int>;  // A merge's rank, and its left piece.
  std::priority_queue<Offer, std::vector<Offer>, std::greater<>> offers;
  const auto offer = [&](int i) {
    if (const Merge* merge = merge_at(i)) offers.emplace(merge->rank, i);
  };

  for (int i = 0; i < end; ++i) offer(i);
  while (!offers.empty()) {
    const auto [rank, i] = offers.top();
    offers.pop();
    const Merge* merge = merge_at(i);
    if (merge == nullptr || merge->rank != rank) continue;  // Another merge took one of the two.
    Piece& piece = pieces[i];
    piece.token = merge->result;
    piece.next = std::exchange(pieces[piece.next].next, end);
    if (piece.next != end) pieces[piece.next].previous = i;
    offer(piece.previous);
    offer(i);
  }
  for (int i = 0; i != end; i = pieces[i].next) tokens.push_back(pieces[i].token);
}

std::string_view Tokenizer::Decode(Token token) const {
  const auto bytes = bytes_of_token_.find(token);
  return bytes == bytes_of_token_.end() ? std::string_view() : bytes->second;
}

std::string TakeCharacters(std::string& bytes, bool at_end) {
  std::string text;
  std::string_view rest = bytes;
  while (!rest.empty()) {
    const uint8_t lead = rest[0];
    const bool starts_several = lead >= 0xc2 && lead <= 0xf4;
    const size_t length = starts_several ? std::countl_one(lead) : 1;
    size_t valid = 1;
    while (valid < std::min(length, rest.size()) && Continues(rest.substr(0, valid), rest[valid])) {
      ++valid;
    }
    if (valid < length && valid == rest.size() && !at_end) break;
    text += valid == length && (starts_several || lead < 0x80) ? rest.substr(0, valid) : "\uFFFD";
    rest.remove_prefix(valid);
  }
  bytes.erase(0, bytes.size() - rest.size());
  return text;
}

}  // namespace gpt2
