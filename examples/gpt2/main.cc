// Continues a text with GPT-2, one launch a token.
//
//   files="config.json model.safetensors vocab.json merges.txt"
//   hf download distilbert/distilgpt2 $files --local-dir distilgpt2
//   ./dev run //examples/gpt2 -- --model=distilgpt2 --prompt="The quick brown fox"
//
// network.cc declares the model, and generator.cc runs it.

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <iostream>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/flags/usage.h"
#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "fusegraph/examples/gpt2/checkpoint.h"
#include "fusegraph/examples/gpt2/generator.h"
#include "fusegraph/examples/gpt2/tokenizer.h"
#include "fusegraph/fusegraph.h"

ABSL_FLAG(std::string, model, "", "a folder of config.json, *.safetensors, vocab.json, merges.txt");
ABSL_FLAG(std::string, prompt, "The meaning of life is", "the text to continue");
ABSL_FLAG(int, tokens, 40, "how many tokens to add, unless the model ends the text first");
ABSL_FLAG(std::string, device, "", "cpu or cuda; by default the GPU if there is one");
ABSL_FLAG(std::string, precision, "f32", "f32, f16 or bf16");
ABSL_FLAG(std::vector<std::string>, prompt_ids, {}, "tokens to continue, in place of --prompt");
ABSL_FLAG(bool, print_ids, false, "print the prompt's tokens and the new ones, in place of text");
ABSL_FLAG(std::string, logits, "", "a .npy file for the scores that each new token was chosen by");
ABSL_FLAG(bool, timing, false, "say how long a decoding step takes");

namespace gpt2 {
namespace {

absl::StatusOr<fg::Device> ChooseDevice(const std::string& name) {
  if (name.empty()) return fg::Device::Default();
  if (name == "cpu") return fg::Device::Cpu();
  if (name == "cuda") return fg::Device::Cuda();
  return absl::InvalidArgumentError("--device takes cpu or cuda");
}

absl::StatusOr<fg::DType> ChoosePrecision(const std::string& name) {
  const std::optional<fg::DType> dtype = fg::ParseDType(name);
  if (dtype && fg::IsFloat(*dtype) && fg::SizeOf(*dtype) <= 4) return *dtype;
  return absl::InvalidArgumentError("--precision takes f32, f16 or bf16");
}

// Nothing if tokens go in and tokens come out: the folder then needs no vocabulary.
absl::StatusOr<std::optional<Tokenizer>> LoadTokenizer(const std::string& folder) {
  if (!absl::GetFlag(FLAGS_prompt_ids).empty() && absl::GetFlag(FLAGS_print_ids)) {
    return std::nullopt;
  }
  ABSL_ASSIGN_OR_RETURN(const Vocabulary vocabulary, ReadVocabulary(folder));
  return Tokenizer::Create(vocabulary);
}

absl::StatusOr<std::vector<Token>> ReadPrompt(const std::optional<Tokenizer>& tokenizer,
                                              const Config& config) {
  std::vector<Token> prompt;
  for (const std::string& id : absl::GetFlag(FLAGS_prompt_ids)) {
    if (absl::SimpleAtoi(id, &prompt.emplace_back())) continue;
    return absl::InvalidArgumentError("--prompt_ids takes integers, with commas between");
  }
  if (prompt.empty()) {
    ABSL_ASSIGN_OR_RETURN(prompt, tokenizer->Encode(absl::GetFlag(FLAGS_prompt)));
  }
  // In training, every text began after the end of another.
  if (prompt.empty() && config.end_of_text) prompt = {*config.end_of_text};
  return prompt;
}

// Sizes the cache to a power of two, so that other prompts find their kernels already compiled.
absl::StatusOr<int64_t> ChooseCapacity(const Config& config, int64_t prompt, int64_t count) {
  if (count < 1) return absl::InvalidArgumentError("--tokens must be at least 1");
  const int64_t needed = prompt + count - 1;  // The last token is never read.
  if (needed <= config.context) {
    return std::min<int64_t>(std::bit_ceil<uint64_t>(needed), config.context);
  }
  return absl::InvalidArgumentError(absl::StrCat("a prompt of ", prompt, " tokens and ", count,
                                                 " more do not fit this model's context of ",
                                                 config.context));
}

// Prints tokens as they come: as text, in whole characters, or as numbers.
class Printer {
 public:
  Printer(const std::optional<Tokenizer>& tokenizer, const std::vector<Token>& prompt)
      : tokenizer_(absl::GetFlag(FLAGS_print_ids) ? nullptr : &*tokenizer) {
    if (tokenizer_ == nullptr) {
      std::cout << absl::StrJoin(prompt, " ") << "\n";
    } else {
      for (const Token token : prompt) Print(token);
    }
  }

  ~Printer() { std::cout << TakeCharacters(pending_, /*at_end=*/true) << "\n" << std::flush; }

  void Print(Token token) {
    if (tokenizer_ == nullptr) {
      std::cout << std::exchange(separator_, " ") << token << std::flush;
    } else {
      pending_ += tokenizer_->Decode(token);
      std::cout << TakeCharacters(pending_, /*at_end=*/false) << std::flush;
    }
  }

 private:
  const Tokenizer* tokenizer_;
  std::string pending_;
  const char* separator_ = "";
};

struct Record {
  std::vector<std::byte> logits;
  std::vector<double> step_microseconds;
};

absl::StatusOr<Record> Generate(Generator& generator, std::optional<Token> end, Printer printer) {
  Record record;
  ABSL_ASSIGN_OR_RETURN(Token token, generator.token());
  for (int count = 1;; ++count) {
    printer.Print(token);
    if (!absl::GetFlag(FLAGS_logits).empty()) {
      ABSL_ASSIGN_OR_RETURN(const fg::Array logits, generator.logits());
      record.logits.insert(record.logits.end(), logits.bytes().begin(), logits.bytes().end());
    }
    if (token == end || count == absl::GetFlag(FLAGS_tokens)) return record;

    const auto start = std::chrono::steady_clock::now();
    ABSL_RETURN_IF_ERROR(generator.Step());
    ABSL_ASSIGN_OR_RETURN(token, generator.token());
    const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
    record.step_microseconds.push_back(time.count());
  }
}

absl::Status Report(Record record, const Generator& generator, const Config& config) {
  std::vector<double>& times = record.step_microseconds;
  if (absl::GetFlag(FLAGS_timing) && !times.empty()) {
    std::ranges::sort(times);
    std::cerr << absl::StreamFormat("A step is %d kernels, and took %.0f us (the median of %d).\n",
                                    generator.step_plan().num_kernels(), times[times.size() / 2],
                                    times.size());
  }
  if (absl::GetFlag(FLAGS_logits).empty()) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(
      const fg::Array logits,
      fg::Array::FromBytes(fg::DType::kF32, {std::ssize(times) + 1, config.vocabulary},
                           std::move(record.logits)));
  return fg::WriteNpy(absl::GetFlag(FLAGS_logits), logits);
}

absl::Status Run(const std::string& folder) {
  NetworkOptions options;
  ABSL_ASSIGN_OR_RETURN(options.dtype, ChoosePrecision(absl::GetFlag(FLAGS_precision)));
  ABSL_ASSIGN_OR_RETURN(const fg::Device device, ChooseDevice(absl::GetFlag(FLAGS_device)));
  ABSL_ASSIGN_OR_RETURN(const std::optional<Tokenizer> tokenizer, LoadTokenizer(folder));
  ABSL_ASSIGN_OR_RETURN(const Checkpoint checkpoint, ReadCheckpoint(folder));
  const Config& config = checkpoint.config;
  ABSL_ASSIGN_OR_RETURN(const std::vector<Token> prompt, ReadPrompt(tokenizer, config));
  ABSL_ASSIGN_OR_RETURN(options.capacity,
                        ChooseCapacity(config, std::ssize(prompt), absl::GetFlag(FLAGS_tokens)));

  std::cerr << "Running on " << device.description() << "\n";
  ABSL_ASSIGN_OR_RETURN(Generator generator, Generator::Create(device, checkpoint, options));
  ABSL_RETURN_IF_ERROR(generator.Prefill(prompt));
  ABSL_ASSIGN_OR_RETURN(Record record,
                        Generate(generator, config.end_of_text, Printer(tokenizer, prompt)));
  return Report(std::move(record), generator, config);
}

}  // namespace
}  // namespace gpt2

int main(int argc, char** argv) {
  absl::SetProgramUsageMessage("continues a text with GPT-2: gpt2 --model=FOLDER --prompt=TEXT");
  const std::vector<char*> rest = absl::ParseCommandLine(argc, argv);
  const std::string folder = absl::GetFlag(FLAGS_model);
  const absl::Status status = rest.size() > 1 || folder.empty()
                                  ? absl::InvalidArgumentError("give --model=FOLDER --prompt=TEXT")
                                  : gpt2::Run(folder);
  if (!status.ok()) std::cerr << "gpt2: " << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
