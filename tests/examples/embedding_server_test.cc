// examples/embedding_server, on a tiny model.

#include <cmath>
#include <cstdint>
#include <future>
#include <map>
#include <memory>
#include <numeric>
#include <sstream>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "fusegraph/examples/embedding_server/json_lines.h"
#include "fusegraph/examples/embedding_server/model.h"
#include "fusegraph/examples/embedding_server/server.h"
#include "fusegraph/fusegraph.h"
#include "fusegraph/planner/program/program.h"
#include "fusegraph/tests/examples/tiny_bert.h"
#include "fusegraph/tests/onnx/model_text.h"
#include "fusegraph/tests/support/device_fixture.h"

namespace fusegraph::test {
namespace {

using embedding::Embedding;
using embedding::Model;
using embedding::Server;
using embedding::Tokens;
using testing::HasSubstr;

// Neither limit is a power of two. The batches are 1, 2, 4 and 5, and the lengths 16 and 24.
constexpr embedding::ModelOptions kOptions = {
    .max_batch = 5, .max_length = kBertPositions, .vocabulary = kBertVocabulary};

const OnnxModel& Encoder() {
  static const OnnxModel encoder = OnnxModel::Parse(TinyBert()).value();
  return encoder;
}

Tokens TextOf(int length) {
  Tokens text(length);
  for (int i = 0; i < length; ++i) text[i] = (length * 31 + i * i * 7) % kBertVocabulary;
  return text;
}

// With none of the example's code: the text alone and unpadded on the CPU, pooled by plain loops.
absl::StatusOr<Embedding> EmbedAlone(const Tokens& text) {
  const int64_t length = std::ssize(text);
  ABSL_ASSIGN_OR_RETURN(const Graph graph,
                        Encoder().ToGraph({.dims = {{"batch", 1}, {"length", length}}}));
  ABSL_ASSIGN_OR_RETURN(const Device cpu, Device::Cpu({.threads = 1}));
  ABSL_ASSIGN_OR_RETURN(Instance instance, cpu.Instantiate(graph));
  const std::vector<int64_t> ids(text.begin(), text.end());
  const std::vector<int64_t> ones(length, 1);
  const std::vector<int64_t> zeros(length, 0);
  std::vector<float> states(length * kBertWidth);
  ABSL_RETURN_IF_ERROR(instance.Launch({{"input_ids", absl::MakeSpan(ids)},
                                        {"attention_mask", absl::MakeSpan(ones)},
                                        {"token_type_ids", absl::MakeSpan(zeros)},
                                        {"last_hidden_state", absl::MakeSpan(states)}}));
  Embedding mean(kBertWidth);
  for (size_t i = 0; i < states.size(); ++i) mean[i % kBertWidth] += states[i] / length;
  const double norm = std::sqrt(std::inner_product(mean.begin(), mean.end(), mean.begin(), 0.0));
  for (float& x : mean) x /= norm;
  return mean;
}

auto IsEmbeddingOf(const Tokens& text) {
  return absl_testing::IsOkAndHolds(
      testing::Pointwise(testing::FloatNear(2e-5), EmbedAlone(text).value()));
}

using Answer = std::future<absl::StatusOr<Embedding>>;

Answer Ask(Server& server, const Tokens& text) {
  const auto promise = std::make_shared<std::promise<absl::StatusOr<Embedding>>>();
  server.Submit(text, [promise](const auto& answer) { promise->set_value(answer); });
  return promise->get_future();
}

class EmbeddingServerTest : public DeviceTest {
 protected:
  const absl::StatusOr<Model>& model() {
    static auto* const models = new std::map<DeviceKind, absl::StatusOr<Model>>;
    if (!models->contains(GetParam())) {
      models->emplace(GetParam(), Model::Compile(device(), Encoder(), kOptions));
    }
    return models->at(GetParam());
  }

  absl::StatusOr<std::unique_ptr<Server>> Start(int threads) {
    return model().ok() ? Server::Start(*model(), threads) : model().status();
  }
};
FG_TEST_ON_EVERY_DEVICE(EmbeddingServerTest);

TEST_P(EmbeddingServerTest, AnswersManyClientsAsIfEachWereAlone) {
  constexpr int kLengths[] = {1, 7, 16, 17, kBertPositions};
  FG_ASSERT_OK_AND_ASSIGN(server, Start(3));
  std::vector<std::vector<Answer>> answers(std::size(kLengths));
  {
    std::vector<std::jthread> clients;
    clients.reserve(answers.size());
    for (size_t client = 0; client < answers.size(); ++client) {
      clients.emplace_back([&, client] {
        for (int i = 0; i < 11; ++i) {
          answers[client].push_back(Ask(*server, TextOf(kLengths[client])));
          if (i % 4 == 0) answers[client].back().wait();
        }
      });
    }
  }
  for (size_t client = 0; client < answers.size(); ++client) {
    const auto is_right = IsEmbeddingOf(TextOf(kLengths[client]));
    for (Answer& answer : answers[client]) EXPECT_THAT(answer.get(), is_right) << kLengths[client];
  }
}

TEST_P(EmbeddingServerTest, BatchesWaitingTextsOfLikeLength) {
  FG_ASSERT_OK_AND_ASSIGN(server, Start(1));
  std::promise<void> busy;
  std::promise<void> resume;
  server->Submit(TextOf(1), [&](const auto&) {
    busy.set_value();
    resume.get_future().wait();
  });
  busy.get_future().wait();

  // Six short texts need two batches. The three long ones make a third.
  const std::vector<int> lengths = {3, 20, 16, 9, 24, 3, 17, 9, 16};
  std::vector<Answer> answers;
  answers.reserve(lengths.size());
  for (const int length : lengths) answers.push_back(Ask(*server, TextOf(length)));
  resume.set_value();
  for (size_t i = 0; i < lengths.size(); ++i) {
    EXPECT_THAT(answers[i].get(), IsEmbeddingOf(TextOf(lengths[i]))) << i;
  }
  EXPECT_EQ(server->batches(), 1 + 3);
}

// A device holds the constant of each key once.
TEST_P(EmbeddingServerTest, HoldsTheWeightsOnceForAllSizes) {
  ABSL_ASSERT_OK(model());
  ASSERT_GT(model()->family().statistics().plans_held, 4);
  std::map<planner::Constant::Key, int64_t> sizes;
  for (int64_t length = 1; length <= model()->max_length(); ++length) {
    const Sizes sizes_of_dims = {{"batch", length % model()->max_batch() + 1}, {"length", length}};
    FG_ASSERT_OK_AND_ASSIGN(executable, model()->family().ExecutableFor(sizes_of_dims));
    const planner::Program& program = planner::ProgramOf(executable.plan());
    for (const planner::BufferInfo& buffer : program.buffers) {
      if (buffer.kind != planner::BufferInfo::Kind::kConstant) continue;
      sizes[program.constants[buffer.index].key] = program.constants[buffer.index].size_bytes;
    }
  }
  double held = 0;
  for (const auto& [key, size] : sizes) held += size;
  EXPECT_NEAR(held / TinyBert().size(), 1, 0.1);
}

TEST_P(EmbeddingServerTest, AnswersEveryLineAndGoesOnAfterBadOnes) {
  const auto error = [](const std::string& id, const std::string& part) {
    return testing::AllOf(testing::StartsWith(R"({"id":)" + id + R"(,"error":")"), HasSubstr(part));
  };
  const auto answer = [](const std::string& id) {
    return testing::AllOf(testing::StartsWith(R"({"id":)" + id + R"(,"embedding":[)"),
                          testing::EndsWith("]}"));
  };
  const std::string too_long = "[0,0,0,0,0, 0,0,0,0,0, 0,0,0,0,0, 0,0,0,0,0, 0,0,0,0,0]";
  const std::vector<std::pair<std::string, testing::Matcher<std::string>>> exchanges = {
      {"\xEF\xBB\xBF{\"id\": 1, \"tokens\": [0, 99]}\r\n \r", answer("1")},
      {R"({"id": 2, "tokens": []})", error("2", "1 to 24 tokens, not 0")},
      {R"({"id": 3, "tokens": )" + too_long + "}", error("3", "1 to 24 tokens, not 25")},
      {R"({"id": 4, "tokens": [100]})", error("4", "token 100 is outside")},
      {R"({"id": 5, "tokens": [-1]})", error("5", "integers from 0")},
      {R"({"id": 6, "tokens": [4294967297]})", error("6", "integers from 0")},
      {R"({"id": 7, "tokens": [1.5]})", error("7", "integers from 0")},
      {R"({"id": 8, "text": "hello"})", error("8", R"(a list of \"tokens\")")},
      {R"({"id": 9, "tokens": [1], "mask": [0]})", error("9", "no more")},
      {R"({"id": [], "tokens": [1]})", error("null", "an integer or a string")},
      {R"({"id": 10, "tok)", error("null", "not a JSON object")},
      {std::string((1 << 20) + 1, '['), error("null", "over 1 MiB")},
      {R"({"tokens": [1]})", answer("null")},
      {R"({"tokens": [1], "id": "a\n\"b"})", answer(R"("a\n\"b")")},
  };
  std::stringstream in;
  std::vector<testing::Matcher<std::string>> expected;
  expected.reserve(exchanges.size());
  for (const auto& [request, reply] : exchanges) {
    in << (expected.empty() ? "" : "\n") << request;
    expected.push_back(reply);
  }
  FG_ASSERT_OK_AND_ASSIGN(server, Start(2));
  std::ostringstream out;
  embedding::ServeJsonLines(std::move(server), in, out);
  const std::vector<std::string> lines = absl::StrSplit(out.str(), '\n', absl::SkipEmpty());
  EXPECT_THAT(lines, testing::UnorderedElementsAreArray(expected));
}

TEST(EmbeddingModelTest, RefusesWhatItCannotServe) {
  FG_ASSERT_OK_AND_ASSIGN(cpu, Device::Cpu({.threads = 1}));
  const auto compile = [&](const std::string& inputs) {
    const std::string text = absl::StrCat("(", inputs, ") => (y) { y = Neg(input_ids) }");
    return Model::Compile(cpu, OnnxModel::Parse(ModelBytes(text)).value(), {}).status();
  };
  EXPECT_THAT(compile("int64[b, n] input_ids"), IsRefusal("must take", "attention_mask"));
  EXPECT_THAT(compile("int64[b, n] input_ids, float[b] pixels"), IsRefusal("pixels"));
  EXPECT_THAT(compile("int64[b, n] input_ids, int64[b, n] attention_mask"),
              IsRefusal("[batch, length, width]"));
  EXPECT_THAT(Model::Compile(cpu, Encoder(), {.max_batch = 0}).status(), IsRefusal("at least 1"));
  EXPECT_THAT(Model::Compile(cpu, Encoder(), {.max_length = 32}).status(),
              IsRefusal("for texts of 32 tokens"));
}

}  // namespace
}  // namespace fusegraph::test
