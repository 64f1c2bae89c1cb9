// Serves a language model over the standard streams, in token ids. chat.py puts text around it.
//
// Each line of the input is a prompt, and may come at any time. A line of the output is a prompt's
// number, counted from 0, and then a token, "end", or "error" and the cause.

#include <cstdint>
#include <iostream>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/flags/usage.h"
#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "fusegraph/examples/llm/scheduler.h"

ABSL_FLAG(std::string, model, "", "a folder with config.json and safetensors");
ABSL_FLAG(std::string, device, "", "cuda or cpu; by default a GPU if there is one");
ABSL_FLAG(int, threads, 0, "on the CPU; by default one for each core");
ABSL_FLAG(std::string, dtype, "", "f32, f16 or bf16; by default bf16 on a GPU, and f32 on the CPU");
ABSL_FLAG(std::string, weights, "float", "float, int8, int4 or fp8");
ABSL_FLAG(bool, fp8_cache, false, "keep keys and values in 8 bits");
ABSL_FLAG(int64_t, tokens, 256, "the most that follow a prompt");
ABSL_FLAG(double, temperature, 0, "at 0 the likeliest token is taken");
ABSL_FLAG(std::optional<int64_t>, top_k, std::nullopt, "draw among so many of the likeliest");
ABSL_FLAG(std::optional<double>, top_p, std::nullopt, "draw among the likeliest that reach this");
ABSL_FLAG(uint64_t, seed, 0, "of the draws");
ABSL_FLAG(int64_t, batch, 8, "the most prompts that are served at once");
ABSL_FLAG(int64_t, context, 2048, "the most tokens of a prompt and what follows it");
ABSL_FLAG(int64_t, pages, 0, "of 16 tokens in the cache; by default enough for a full batch");
ABSL_FLAG(int64_t, chunk, 512, "the most tokens that one step reads");
ABSL_FLAG(double, tune_seconds, 0, "spent on timing alternatives for each plan");

namespace llm {
namespace {

absl::StatusOr<fg::Device> OpenDevice() {
  const std::string name = absl::GetFlag(FLAGS_device);
  if (name == "cpu") return fg::Device::Cpu({.threads = absl::GetFlag(FLAGS_threads)});
  if (name == "cuda") return fg::Device::Cuda();
  if (name.empty()) return fg::Device::Default();
  return absl::InvalidArgumentError("--device must be cuda or cpu");
}

absl::StatusOr<RunnerOptions> OptionsFor(const fg::Device& device) {
  std::string dtype = absl::GetFlag(FLAGS_dtype);
  if (dtype.empty()) dtype = device.kind() == fg::DeviceKind::kCuda ? "bf16" : "f32";
  ABSL_ASSIGN_OR_RETURN(ModelOptions model, ParseModelOptions(dtype, absl::GetFlag(FLAGS_weights)));
  model.float8_cache = absl::GetFlag(FLAGS_fp8_cache);
  model.pages = absl::GetFlag(FLAGS_pages);
  return RunnerOptions{.model = model,
                       .temperature = absl::GetFlag(FLAGS_temperature),
                       .top_k = absl::GetFlag(FLAGS_top_k),
                       .top_p = absl::GetFlag(FLAGS_top_p),
                       .seed = absl::GetFlag(FLAGS_seed),
                       .tune_seconds = absl::GetFlag(FLAGS_tune_seconds),
                       .batch = absl::GetFlag(FLAGS_batch),
                       .context = absl::GetFlag(FLAGS_context),
                       .chunk = absl::GetFlag(FLAGS_chunk)};
}

absl::Status Submit(Scheduler& scheduler, int64_t request, std::string_view line) {
  std::vector<Token> prompt;
  for (const std::string_view word :
       absl::StrSplit(line, absl::ByAsciiWhitespace(), absl::SkipEmpty())) {
    if (!absl::SimpleAtoi(word, &prompt.emplace_back()))
      return absl::InvalidArgumentError("a prompt is a line of token ids");
  }
  return scheduler.Submit(request, std::move(prompt), absl::GetFlag(FLAGS_tokens));
}

absl::Status Serve() {
  ABSL_ASSIGN_OR_RETURN(const fg::Device device, OpenDevice());
  ABSL_ASSIGN_OR_RETURN(const RunnerOptions options, OptionsFor(device));
  ABSL_ASSIGN_OR_RETURN(const Checkpoint checkpoint, ReadCheckpoint(absl::GetFlag(FLAGS_model)));
  ABSL_ASSIGN_OR_RETURN(Scheduler scheduler, Scheduler::Create(device, checkpoint, options));
  for (int64_t request = 0; std::cin || !scheduler.idle(); std::cout.flush()) {
    // It waits for a prompt only while it has nothing else to do.
    std::string line;
    if ((scheduler.idle() || std::cin.rdbuf()->in_avail() > 0) && std::getline(std::cin, line)) {
      const absl::Status status = Submit(scheduler, request, line);
      if (!status.ok()) std::cout << request << " error " << status.message() << "\n";
      ++request;
      continue;
    }
    ABSL_ASSIGN_OR_RETURN(const std::vector<Choice> choices, scheduler.Advance());
    for (const Choice& choice : choices) {
      std::cout << choice.request << " " << choice.token << "\n";
      if (choice.is_last) std::cout << choice.request << " end\n";
    }
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace llm

int main(int argc, char** argv) {
  absl::SetProgramUsageMessage("continues each line of token ids in the standard input");
  const std::vector<char*> words = absl::ParseCommandLine(argc, argv);
  if (words.size() > 1) {
    std::cerr << "llm: '" << words[1] << "' is not a flag\n";
    return 2;
  }
  std::ios::sync_with_stdio(false);  // Only then does the input tell how much has come.
  const absl::Status status = llm::Serve();
  if (!status.ok()) std::cerr << "llm: " << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
