// Prints a model's perplexity on the token ids in the standard input, for small_model.py.

#include <cmath>
#include <cstdint>
#include <iostream>
#include <iterator>
#include <string>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/status/status_macros.h"
#include "fusegraph/examples/llm/transformer.h"

ABSL_FLAG(std::string, model, "", "a folder with config.json and safetensors");
ABSL_FLAG(std::string, dtype, "f32", "f32, f16 or bf16");
ABSL_FLAG(std::string, weights, "float", "float, int8, int4 or fp8");
ABSL_FLAG(bool, fp8_cache, false, "keep keys and values in 8 bits");

namespace llm {
namespace {

using enum fg::DType;

// The text is cut into windows, each of which is scored without those before it.
constexpr int64_t kWindow = 512;
constexpr int64_t kPages = kWindow / kPageSize;

absl::StatusOr<fg::Graph> LossGraph(const Checkpoint& checkpoint, const ModelOptions& options) {
  fg::GraphBuilder b;
  Transformer model(b, checkpoint, options);
  const fg::Tensor text = b.Input("text", kI32, {kWindow + 1});
  const fg::Tensor length = b.Full(kI32, {1}, kWindow);
  const fg::Tensor states = model.Read(
      {Slice(text, 0, {.stop = -1}), GenIndex(b.Full(kI32, {1, kPages}, 0), 1), length, length});
  const fg::Tensor next = Unsqueeze(Slice(text, 0, {.start = 1}), {1});
  b.Output("loss", -Mean(GatherElements(LogSoftmax(model.Logits(states)), next, 1)));
  return model.Build();
}

absl::StatusOr<double> Perplexity(absl::Span<const Token> text) {
  const int64_t windows = (std::ssize(text) - 1) / kWindow;
  if (windows < 1) return absl::InvalidArgumentError("the text is shorter than one window");
  ABSL_ASSIGN_OR_RETURN(ModelOptions options, ParseModelOptions(absl::GetFlag(FLAGS_dtype),
                                                                absl::GetFlag(FLAGS_weights)));
  options.float8_cache = absl::GetFlag(FLAGS_fp8_cache);
  options.pages = kPages;
  ABSL_ASSIGN_OR_RETURN(const Checkpoint checkpoint, ReadCheckpoint(absl::GetFlag(FLAGS_model)));
  ABSL_ASSIGN_OR_RETURN(const fg::Graph graph, LossGraph(checkpoint, options));
  ABSL_ASSIGN_OR_RETURN(const fg::Device device, fg::Device::Default());
  ABSL_ASSIGN_OR_RETURN(fg::Instance instance, device.Instantiate(graph));

  fg::NamedArrays inputs;
  for (const fg::Argument& pool : graph.arguments()) {
    if (pool.access != fg::Access::kReadWrite) continue;
    ABSL_ASSIGN_OR_RETURN(
        inputs[pool.name],
        fg::Array::FromBytes(pool.dtype, pool.dims, std::vector<std::byte>(pool.size_bytes())));
  }
  double loss = 0;
  for (int64_t window = 0; window < windows; ++window) {
    ABSL_ASSIGN_OR_RETURN(
        inputs["text"],
        fg::Array::From<Token>({kWindow + 1}, text.subspan(window * kWindow, kWindow + 1)));
    ABSL_ASSIGN_OR_RETURN(const fg::NamedArrays results, instance.Run(inputs));
    loss += results.at("loss")[0].ToDouble();
  }
  return std::exp(loss / static_cast<double>(windows));
}

}  // namespace
}  // namespace llm

int main(int argc, char** argv) {
  absl::ParseCommandLine(argc, argv);
  const std::vector<llm::Token> text(std::istream_iterator<llm::Token>(std::cin), {});
  const absl::StatusOr<double> perplexity = llm::Perplexity(text);
  if (!perplexity.ok()) {
    std::cerr << "perplexity: " << perplexity.status().message() << "\n";
    return 1;
  }
  std::cout << *perplexity << "\n";
}
