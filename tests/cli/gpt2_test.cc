// The GPT-2 example, on a tiny generated checkpoint.

#include <algorithm>
#include <cmath>
#include <fstream>
#include <numbers>
#include <numeric>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "fusegraph/examples/gpt2/checkpoint.h"
#include "fusegraph/examples/gpt2/generator.h"
#include "fusegraph/examples/gpt2/tokenizer.h"
#include "fusegraph/tests/cli/process.h"
#include "fusegraph/tests/io/scratch_folder.h"
#include "fusegraph/tests/support/device_fixture.h"

namespace fusegraph::test {
namespace {

using gpt2::Token;
using testing::ElementsAre;
using Row = std::vector<double>;

constexpr int kWidth = 16;
constexpr int kHeadWidth = 8;
constexpr int kContext = 12;

// Tokens 0 to 255 are the bytes, and the merged ones follow in this order.
constexpr const char* kMerges[] = {"Ġ t", "h e", "Ġt he", "a a", "' s", "Ġ Ġ", "Ã ©", "e 1"};
enum : Token { kSpaceT = 256, kHe, kSpaceThe, kAa, kS, kSpaces, kAcute, kE1, kEnd, kTokens };

gpt2::Checkpoint TinyCheckpoint() {
  gpt2::Checkpoint checkpoint = {.config = {.layers = 2,
                                            .heads = kWidth / kHeadWidth,
                                            .width = kWidth,
                                            .context = kContext,
                                            .vocabulary = kTokens,
                                            .epsilon = 1e-3}};
  uint64_t seed = 0;
  const auto add = [&](const std::string& module, const Dims& dims, bool biased = true) {
    checkpoint.weights[module + ".weight"] = RandomReals(DType::kF32, dims, ++seed, -0.5, 0.5);
    if (!biased) return;
    checkpoint.weights[module + ".bias"] = RandomReals(DType::kF32, {dims.back()}, ++seed, -.1, .1);
  };
  add("wte", {kTokens, kWidth}, false);
  add("wpe", {kContext, kWidth}, false);
  for (const std::string block : {"h.0.", "h.1."}) {
    add(block + "ln_1", {kWidth});
    add(block + "attn.c_attn", {kWidth, 3 * kWidth});
    add(block + "attn.c_proj", {kWidth, kWidth});
    add(block + "ln_2", {kWidth});
    add(block + "mlp.c_fc", {kWidth, 4 * kWidth});
    add(block + "mlp.c_proj", {4 * kWidth, kWidth});
  }
  add("ln_f", {kWidth});
  return checkpoint;
}

// GPT-2 in plain loops over doubles, one token at a time.
class Reference {
 public:
  Row Read(Token token) {
    Row x = Add(RowOf("wte", token), RowOf("wpe", position_++));
    for (const std::string block : {"h.0.", "h.1."}) {
      std::vector<Row>& past = past_[block];
      past.push_back(Dense(block + "attn.c_attn", Norm(block + "ln_1", x)));
      x = Add(x, Dense(block + "attn.c_proj", Attend(past)));
      Row hidden = Dense(block + "mlp.c_fc", Norm(block + "ln_2", x));
      for (double& h : hidden) {
        h *= (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (h + 0.044715 * h * h * h))) / 2;
      }
      x = Add(x, Dense(block + "mlp.c_proj", hidden));
    }
    x = Norm("ln_f", x);
    Row logits(kTokens);
    for (int t = 0; t < kTokens; ++t) logits[t] = Dot(x.data(), RowOf("wte", t).data(), kWidth);
    return logits;
  }

 private:
  static double Dot(const double* a, const double* b, int n) {
    return std::inner_product(a, a + n, b, 0.0);
  }

  static Row Add(Row a, const Row& b) {
    for (size_t i = 0; i < a.size(); ++i) a[i] += b[i];
    return a;
  }

  // Each of `past` is a token's query, key and value.
  static Row Attend(const std::vector<Row>& past) {
    Row y(kWidth);
    for (int i = 0; i < kWidth; ++i) {
      const int head = i / kHeadWidth * kHeadWidth;
      double total = 0;
      for (const Row& other : past) {
        const double score = Dot(&past.back()[head], &other[kWidth + head], kHeadWidth);
        const double weight = std::exp(score / std::sqrt(kHeadWidth));
        y[i] += weight * other[2 * kWidth + i];
        total += weight;
      }
      y[i] /= total;
    }
    return y;
  }

  Row RowOf(const std::string& module, int64_t row) const {
    const Array& table = weights_.at(module + ".weight");
    Row values(kWidth);
    for (int i = 0; i < kWidth; ++i) values[i] = table[row * kWidth + i].ToDouble();
    return values;
  }

  Row Dense(const std::string& module, const Row& x) const {
    const Row matrix = weights_.at(module + ".weight").ToDoubles();
    Row y = weights_.at(module + ".bias").ToDoubles();
    for (size_t i = 0; i < matrix.size(); ++i) y[i % y.size()] += x[i / y.size()] * matrix[i];
    return y;
  }

  Row Norm(const std::string& module, Row x) const {
    const double mean = std::reduce(x.begin(), x.end()) / kWidth;
    const double variance = Dot(x.data(), x.data(), kWidth) / kWidth - mean * mean;
    const Row scale = RowOf(module, 0);
    for (int i = 0; i < kWidth; ++i) x[i] = (x[i] - mean) / std::sqrt(variance + 1e-3) * scale[i];
    return Add(x, weights_.at(module + ".bias").ToDoubles());
  }

  Arrays weights_ = TinyCheckpoint().weights;
  std::map<std::string, std::vector<Row>> past_;
  int position_ = 0;
};

Token Best(const Row& logits) {
  return static_cast<Token>(std::ranges::max_element(logits) - logits.begin());
}

using Gpt2Test = DeviceTest;
FG_TEST_ON_EVERY_DEVICE(Gpt2Test);

TEST_P(Gpt2Test, EachStepMatchesTheReferenceUntilTheCacheIsFull) {
  const std::vector<Token> prompt = {7, 260, 0, 99, 7};
  for (const auto& [dtype, tolerance] :
       {std::pair{DType::kF32, 1e-5}, {DType::kF16, 5e-3}, {DType::kBF16, 4e-2}}) {
    SCOPED_TRACE(dtype);
    FG_ASSERT_OK_AND_ASSIGN(generator, gpt2::Generator::Create(device(), TinyCheckpoint(),
                                                               {.dtype = dtype, .capacity = 10}));
    ABSL_ASSERT_OK(generator.Prefill(prompt));
    Reference reference;
    Row expected;
    for (const Token token : prompt) expected = reference.Read(token);
    for (int length = 5; length <= 10; ++length) {
      FG_ASSERT_OK_AND_ASSIGN(logits, generator.logits());
      FG_ASSERT_OK_AND_ASSIGN(token, generator.token());
      EXPECT_THAT(logits, ValuesNear(expected, {.absolute = tolerance})) << length;
      EXPECT_EQ(token, Best(logits.ToDoubles()));
      EXPECT_EQ(generator.Step().ok(), length < 10);
      expected = reference.Read(token);
    }
  }
}

TEST_P(Gpt2Test, RewindingForgetsTheLaterTokens) {
  FG_ASSERT_OK_AND_ASSIGN(generator,
                          gpt2::Generator::Create(device(), TinyCheckpoint(), {.capacity = 10}));
  ABSL_ASSERT_OK(generator.Prefill({1, 2, 3, 4, 5}));
  ABSL_ASSERT_OK(generator.Rewind(1));
  ABSL_ASSERT_OK(generator.Prefill({8, 9}));
  Reference reference;
  Row expected;
  for (const Token token : {1, 8, 9}) expected = reference.Read(token);
  EXPECT_THAT(*generator.logits(), ValuesNear(expected, {.absolute = 1e-5}));
}

class Gpt2FolderTest : public ScratchFolderTest {
 protected:
  void SetUp() override {
    ScratchFolderTest::SetUp();
    SetConfig("");
    SetWeights("");
    std::ofstream(folder() / "merges.txt") << "#version: 0.2\n" << absl::StrJoin(kMerges, "\r\n");
    std::ofstream vocabulary(folder() / "vocab.json");
    vocabulary << R"({"<|endoftext|>": )" << kEnd;
    for (int byte = 0; byte < 256; ++byte) {
      int code = byte;
      if (byte <= 32) code += 256;
      if (byte >= 127 && byte <= 160) code += 162;
      vocabulary << absl::StreamFormat(R"(, "\u%04x": %d)", byte == 173 ? 323 : code, byte);
    }
    for (int token = 256; std::string merge : kMerges) {
      vocabulary << ", \"" << merge.erase(merge.find(' '), 1) << "\": " << token++;
    }
    vocabulary << "}";
  }

  void SetConfig(const std::string& more) const {
    std::ofstream(folder() / "config.json")
        << R"({"n_layer": 2, "n_head": 2, "n_embd": 16, "n_positions": 12, "vocab_size": 265, )"
        << R"("layer_norm_epsilon": 1e-3)" << more << "}";
  }

  void SetWeights(const std::string& prefix) const {
    Safetensors file;
    for (const auto& [name, array] : TinyCheckpoint().weights) file.tensors[prefix + name] = array;
    ABSL_ASSERT_OK(WriteSafetensors(folder() / "model.safetensors", file));
  }

  Outcome Example(std::vector<std::string> flags) const {
    flags.insert(flags.end(), {"--model=.", "--device=cpu"});
    return RunProgram("examples/gpt2/gpt2", flags, folder());
  }
};

TEST_F(Gpt2FolderTest, TheTokenizerMergesWithinWordsByRank) {
  FG_ASSERT_OK_AND_ASSIGN(vocabulary, gpt2::ReadVocabulary(folder()));
  FG_ASSERT_OK_AND_ASSIGN(tokenizer, gpt2::Tokenizer::Create(vocabulary));
  EXPECT_THAT(*tokenizer.Encode("the   the's"), ElementsAre('t', kHe, kSpaces, kSpaceThe, kS));
  EXPECT_THAT(*tokenizer.Encode("aaaaa"), ElementsAre(kAa, kAa, 'a'));
  EXPECT_THAT(*tokenizer.Encode("ée1\n"), ElementsAre(kAcute, 'e', '1', '\n'));
  EXPECT_THAT(*tokenizer.Encode("a  <|endoftext|>"), ElementsAre('a', kSpaces, kEnd));
  EXPECT_THAT(tokenizer.Encode("a\xff"), IsRefusal("UTF-8"));

  const std::string text = "the 猫\t😂\u00ad<|endoftext|>";
  FG_ASSERT_OK_AND_ASSIGN(tokens, tokenizer.Encode(text));
  std::string decoded;
  for (const Token token : tokens) decoded += tokenizer.Decode(token);
  EXPECT_EQ(decoded, text);
}

TEST(Gpt2TextTest, OnlyWholeCharactersAreTaken) {
  std::string bytes = "a\xf0\x9f";
  EXPECT_EQ(gpt2::TakeCharacters(bytes, false), "a");
  bytes += "\x98\x82\x80\xe7\x8cz\xed\xa0\xe7";
  EXPECT_EQ(gpt2::TakeCharacters(bytes, false), "😂\uFFFD\uFFFDz\uFFFD\uFFFD");
  EXPECT_EQ(gpt2::TakeCharacters(bytes, true), "\uFFFD");
  EXPECT_EQ(bytes, "");
}

TEST_F(Gpt2FolderTest, TheProgramContinuesAPromptUnderEitherSpellingOfTheWeights) {
  Reference reference;
  reference.Read(kAcute);
  std::vector<Token> tokens = {kSpaceThe};
  for (int i = 0; i < 11; ++i) tokens.push_back(Best(reference.Read(tokens.back())));
  tokens.erase(tokens.begin());
  const std::string ids = absl::StrCat("262 258\n", absl::StrJoin(tokens, " "), "\n");

  EXPECT_EQ(Example({"--prompt=é the", "--tokens=11", "--print_ids"}).out, ids);
  SetWeights("transformer.");
  EXPECT_EQ(Example({"--prompt_ids=262,258", "--tokens=11", "--print_ids", "--logits=l"}).out, ids);
  EXPECT_THAT(ReadNpy(folder() / "l").value_or(Array()), HasShape(DType::kF32, {11, kTokens}));
  EXPECT_THAT(Example({"--prompt=é the", "--tokens=2"}).out, testing::StartsWith("é the"));

  SetConfig(absl::StrCat(R"(, "eos_token_id": )", tokens[0]));
  EXPECT_EQ(Example({"--prompt=é the", "--tokens=11", "--print_ids"}).out,
            absl::StrCat("262 258\n", tokens[0], "\n"));
}

TEST_F(Gpt2FolderTest, TheProgramNamesWhatItCannotDo) {
  EXPECT_THAT(Example({"--prompt=ab", "--tokens=12"}), FailsSaying("context of 12"));
  EXPECT_THAT(Example({"--prompt_ids=265", "--tokens=1"}), FailsSaying("no token 265"));
  SetConfig(R"(, "activation_function": "relu")");
  EXPECT_THAT(Example({}), FailsSaying("activation_function"));
  SetConfig(R"(, "n_layer": 3)");
  EXPECT_THAT(Example({}), FailsSaying("no tensor h.2."));
  SetConfig(",");
  EXPECT_THAT(Example({}), FailsSaying("config.json"));
}

}  // namespace
}  // namespace fusegraph::test
