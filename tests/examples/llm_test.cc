#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <map>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "fusegraph/examples/llm/scheduler.h"
#include "fusegraph/fusegraph.h"
#include "fusegraph/tests/support/device_fixture.h"
#include "nlohmann/json.hpp"

namespace fusegraph::test {
namespace {

using llm::Token;
using Tokens = std::vector<Token>;
using Vector = std::vector<double>;

constexpr int64_t kLayers = 2, kWidth = 64, kHeads = 4, kGroups = 2, kHead = 16, kInner = 96;
constexpr int64_t kVocabulary = 50, kWindow = 20;

// A Qwen2, whose second layer has a window.
nlohmann::json TinyConfig() {
  return {{"model_type", "qwen2"},          {"num_hidden_layers", kLayers},
          {"hidden_size", kWidth},          {"num_attention_heads", kHeads},
          {"num_key_value_heads", kGroups}, {"vocab_size", kVocabulary},
          {"max_position_embeddings", 64},  {"use_sliding_window", true},
          {"sliding_window", kWindow},      {"max_window_layers", 1},
          {"rope_scaling", nullptr},        {"rope_theta", 100}};
}

// Each group of 32 of a matrix is whole numbers from -8 to 7, times a power of two. So int4 holds
// it.
NamedArrays TinyWeights() {
  NamedArrays weights;
  const auto add = [&](const std::string& name, const Dims& dims) {
    const Array codes = RandomIntegers(DType::kI32, dims, weights.size(), -7, 7);
    weights[name] = Tabulate(DType::kBF16, dims, [&](int64_t i) {
      const double code = i % 32 == i / 32 % 32 ? -8 : codes[i].ToDouble();
      return dims.size() == 1 ? 1 + code / 16 : std::ldexp(code, i / 32 % 2 == 0 ? -5 : -6);
    });
  };
  // The tables are held in int8.
  for (const std::string name : {"model.embed_tokens.weight", "lm_head.weight"}) {
    const Array codes = RandomIntegers(DType::kI32, {kVocabulary, kWidth}, name.size(), -127, 127);
    weights[name] = Tabulate(DType::kBF16, codes.dims(), [&](int64_t i) {
      return (i % kWidth == i / kWidth ? 127 : codes[i].ToDouble()) / 128;
    });
  }
  add("model.norm.weight", {kWidth});
  for (int layer = 0; layer < kLayers; ++layer) {
    const std::string name = absl::StrCat("model.layers.", layer, ".");
    for (const auto& [part, heads] : {std::pair("q", kHeads), {"k", kGroups}, {"v", kGroups}}) {
      add(name + "self_attn." + part + "_proj.weight", {heads * kHead, kWidth});
      add(name + "self_attn." + part + "_proj.bias", {heads * kHead});
    }
    add(name + "self_attn.o_proj.weight", {kWidth, kWidth});
    add(name + "mlp.gate_proj.weight", {kInner, kWidth});
    add(name + "mlp.up_proj.weight", {kInner, kWidth});
    add(name + "mlp.down_proj.weight", {kWidth, kInner});
    add(name + "input_layernorm.weight", {kWidth});
    add(name + "post_attention_layernorm.weight", {kWidth});
  }
  return weights;
}

// The model in plain loops, a token at a time.
class NaiveModel {
 public:
  explicit NaiveModel(const NamedArrays& weights) {
    for (const auto& [name, array] : weights) weights_[name] = array.ToDoubles();
  }

  Vector LogitsAfter(Token token) {
    const auto row = weights_.at("model.embed_tokens.weight").begin() + token * kWidth;
    Vector x(row, row + kWidth);
    for (int layer = 0; layer < kLayers; ++layer) {
      const std::string name = absl::StrCat("model.layers.", layer, ".");
      const Vector mixed = Attend(layer, name + "self_attn.", Norm(name + "input_layernorm", x));
      std::ranges::transform(x, Dense(name + "self_attn.o_proj", mixed), x.begin(), std::plus());
      const Vector normed = Norm(name + "post_attention_layernorm", x);
      Vector h = Dense(name + "mlp.gate_proj", normed);
      std::ranges::transform(
          h, Dense(name + "mlp.up_proj", normed), h.begin(),
          [](double gate, double up) { return gate / (1 + std::exp(-gate)) * up; });
      std::ranges::transform(x, Dense(name + "mlp.down_proj", h), x.begin(), std::plus());
    }
    return Dense("lm_head", Norm("model.norm", x));
  }

 private:
  Vector Dense(const std::string& name, const Vector& x) const {
    const Vector& matrix = weights_.at(name + ".weight");
    Vector y = weights_.contains(name + ".bias") ? weights_.at(name + ".bias")
                                                 : Vector(matrix.size() / x.size());
    for (size_t i = 0; i < matrix.size(); ++i) y[i / x.size()] += matrix[i] * x[i % x.size()];
    return y;
  }

  Vector Norm(const std::string& name, Vector x) const {
    const double size =
        std::sqrt(std::inner_product(x.begin(), x.end(), x.begin(), 0.0) / kWidth + 1e-6);
    for (int i = 0; i < kWidth; ++i) x[i] *= weights_.at(name + ".weight")[i] / size;
    return x;
  }

  static Vector Rotated(Vector x, int64_t position) {
    for (size_t head = 0; head < x.size(); head += kHead) {
      for (int i = 0; i < kHead / 2; ++i) {
        const double angle = static_cast<double>(position) * std::pow(100, -2.0 * i / kHead);
        const double a = x[head + i], b = x[head + i + kHead / 2];
        x[head + i] = a * std::cos(angle) - b * std::sin(angle);
        x[head + i + kHead / 2] = b * std::cos(angle) + a * std::sin(angle);
      }
    }
    return x;
  }

  Vector Attend(int layer, const std::string& name, const Vector& x) {
    const int64_t position = std::ssize(keys_[layer]);
    const Vector q = Rotated(Dense(name + "q_proj", x), position);
    keys_[layer].push_back(Rotated(Dense(name + "k_proj", x), position));
    values_[layer].push_back(Dense(name + "v_proj", x));
    Vector y(kWidth);
    for (int64_t head = 0; head < kHeads; ++head) {
      const int64_t own = head * kHead, shared = head / (kHeads / kGroups) * kHead;
      double total = 0;
      for (int64_t j = layer == 0 ? 0 : std::max<int64_t>(position + 1 - kWindow, 0); j <= position;
           ++j) {
        const double share = std::exp(std::inner_product(q.data() + own, q.data() + own + kHead,
                                                         &keys_[layer][j][shared], 0.0) /
                                      std::sqrt(kHead));
        for (int i = 0; i < kHead; ++i) y[own + i] += share * values_[layer][j][shared + i];
        total += share;
      }
      for (int i = 0; i < kHead; ++i) y[own + i] /= total;
    }
    return y;
  }

  std::map<std::string, Vector> weights_;
  std::vector<Vector> keys_[kLayers];
  std::vector<Vector> values_[kLayers];
};

class LlmTest : public DeviceTest {
 protected:
  // In two shards.
  absl::StatusOr<llm::Scheduler> Serve(const llm::RunnerOptions& options) {
    const std::filesystem::path folder =
        std::filesystem::path(testing::TempDir()) / absl::StrCat("llm", getpid());
    std::filesystem::create_directories(folder);
    std::ofstream(folder / "config.json") << config;
    Safetensors shards[2];
    for (const auto& weight : weights) shards[weight.first.size() % 2].tensors.insert(weight);
    for (const int i : {0, 1})
      ABSL_EXPECT_OK(WriteSafetensors(folder / absl::StrCat(i, ".safetensors"), shards[i]));
    const absl::StatusOr<llm::Checkpoint> checkpoint = llm::ReadCheckpoint(folder);
    std::filesystem::remove_all(folder);
    if (!checkpoint.ok()) return checkpoint.status();
    return llm::Scheduler::Create(device(), *checkpoint, options);
  }

  // One more prompt comes after each step.
  std::vector<Tokens> Generate(const llm::RunnerOptions& options) {
    llm::Scheduler scheduler = Serve(options).value();
    std::vector<Tokens> answers(prompts.size());
    size_t ended = 0;
    for (size_t next = 0; next < prompts.size() || !scheduler.idle(); ++next) {
      if (next < prompts.size()) {
        ABSL_EXPECT_OK(scheduler.Submit(static_cast<int64_t>(next), prompts[next], 12));
      }
      const std::vector<llm::Choice> choices = scheduler.Advance().value();
      for (const llm::Choice& choice : choices) {
        answers[choice.request].push_back(choice.token);
        ended += choice.is_last ? 1 : 0;
      }
    }
    EXPECT_EQ(ended, prompts.size());
    return answers;
  }

  // No token's logit is more than `slack` under the greatest.
  void ExpectGreedy(const llm::RunnerOptions& options, double slack) {
    const std::vector<Tokens> answers = Generate(options);
    for (size_t i = 0; i < prompts.size(); ++i) {
      EXPECT_EQ(answers[i].size(), std::min<size_t>(12, 64 - prompts[i].size()));
      NaiveModel model(weights);
      Vector logits;
      for (const Token token : prompts[i]) logits = model.LogitsAfter(token);
      for (const Token token : answers[i]) {
        EXPECT_GE(logits[token], std::ranges::max(logits) - slack) << "prompt " << i;
        logits = model.LogitsAfter(token);
      }
    }
  }

  static Tokens Prompt(int length) {
    Tokens prompt(length);
    for (int i = 0; i < length; ++i) prompt[i] = static_cast<Token>((i * i + length) % kVocabulary);
    return prompt;
  }

  nlohmann::json config = TinyConfig();
  NamedArrays weights = TinyWeights();
  std::vector<Tokens> prompts = {Prompt(5), Prompt(37), Prompt(1), Prompt(60), Prompt(16)};
};
FG_TEST_ON_EVERY_DEVICE(LlmTest);

// Prompts wait for rows and for pages, take several chunks, and reuse the pages of others.
TEST_P(LlmTest, ABatchGivesWhatEachPromptWouldAlone) {
  ExpectGreedy({.model = {.pages = 7}, .batch = 3, .chunk = 8, .burst = 3}, 1e-3);
}

TEST_P(LlmTest, WeightsThatInt4HoldsLoseNothingInIt) {
  ExpectGreedy({.model = {.weights = WeightFormat::kInt4}, .batch = 2, .chunk = 8}, 1e-3);
}

// The logits of a step span about 20.
TEST_P(LlmTest, InSixteenBits) {
  ExpectGreedy(
      {.model = {.dtype = DType::kF16, .weights = WeightFormat::kInt4}, .batch = 3, .chunk = 32},
      0.1);
}

TEST_P(LlmTest, AStopTokenEndsAnAnswerInTheMiddleOfABurst) {
  prompts.resize(1);
  Tokens expected = Generate({.batch = 1})[0];
  config["eos_token_id"] = {expected[3], kVocabulary};
  expected.erase(std::ranges::find(expected, expected[3]) + 1, expected.end());
  EXPECT_EQ(Generate({.batch = 1})[0], expected);
}

TEST_P(LlmTest, TheSeedDecidesTheDraws) {
  prompts.resize(1);
  llm::RunnerOptions options = {.temperature = 5, .top_k = 20, .top_p = 0.95, .batch = 1};
  const std::vector<Tokens> first = Generate(options);
  EXPECT_EQ(Generate(options), first);
  options.seed = 1;
  EXPECT_NE(Generate(options), first);
}

TEST_P(LlmTest, RefusalsNameTheirCause) {
  FG_ASSERT_OK_AND_ASSIGN(scheduler, Serve({}));
  EXPECT_THAT(scheduler.Submit(0, {}, 1), IsRefusal("has 0 tokens"));
  EXPECT_THAT(scheduler.Submit(0, Prompt(64), 1), IsRefusal("from 1 to 63"));
  EXPECT_THAT(scheduler.Submit(0, {1, kVocabulary}, 1), IsRefusal("no token 50"));
  EXPECT_TRUE(scheduler.idle());

  EXPECT_THAT(Serve({.batch = 0}).status(), IsRefusal("the batch"));
  weights.erase("model.layers.1.mlp.up_proj.weight");
  EXPECT_THAT(Serve({}).status(), IsRefusal("no tensor model.layers.1.mlp.up_proj.weight"));
  config["rope_scaling"] = {{"type", "yarn"}};
  EXPECT_THAT(Serve({}).status(), IsRefusal("config.json", "'yarn' is not supported"));
  config["num_hidden_layers"] = 2.5;
  EXPECT_THAT(Serve({}).status(), IsRefusal("num_hidden_layers must be an integer"));
  config["model_type"] = "gpt2";
  EXPECT_THAT(Serve({}).status(), IsRefusal("'gpt2' is not supported"));
}

}  // namespace
}  // namespace fusegraph::test
