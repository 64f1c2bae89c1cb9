#include "fusegraph/examples/llm/scheduler.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"

namespace llm {
namespace {

constexpr int64_t kMostCount = 1 << 24;

}  // namespace

absl::StatusOr<Scheduler> Scheduler::Create(const fg::Device& device, const Checkpoint& checkpoint,
                                            RunnerOptions options) {
  const auto [least, most] =
      std::minmax({options.batch, options.context, options.chunk, options.burst});
  if (least < 1 || most > kMostCount)
    return absl::InvalidArgumentError("the batch, context, chunk and burst must be from 1 to 2^24");
  options.context = std::min(options.context, checkpoint.config.context);
  options.chunk = std::max(options.chunk, options.batch);
  if (options.model.pages == 0)
    options.model.pages = options.batch * ((options.context + kPageSize - 1) / kPageSize);
  ABSL_ASSIGN_OR_RETURN(Runner runner, Runner::Create(device, checkpoint, options));
  options.context = std::min(options.context, options.model.pages * kPageSize);
  return Scheduler(std::move(runner), checkpoint.config, options);
}

Scheduler::Scheduler(Runner runner, Config config, const RunnerOptions& options)
    : runner_(std::move(runner)),
      config_(std::move(config)),
      options_(options),
      free_pages_(options_.model.pages) {
  std::iota(free_pages_.begin(), free_pages_.end(), 0);
}

absl::Status Scheduler::Submit(int64_t request, std::vector<Token> prompt, int64_t most_tokens) {
  const int64_t length = std::ssize(prompt);
  if (length < 1 || length >= options_.context) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the prompt has ", length, " tokens, but must have from 1 to ", options_.context - 1));
  }
  if (most_tokens < 1) return absl::InvalidArgumentError("at least one token must be asked for");
  for (const Token token : prompt) {
    if (token < 0 || token >= config_.vocabulary)
      return absl::InvalidArgumentError(absl::StrCat("this model has no token ", token));
  }
  waiting_.push_back(
      {request, std::move(prompt), length + std::min(most_tokens, options_.context - length)});
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Choice>> Scheduler::Advance() {
  Admit();
  std::vector<Choice> choices;
  if (running_.empty()) return choices;

  const std::vector<Work> batch = NextWork();
  const bool all_decode =
      std::ranges::all_of(running_, [](const Sequence& s) { return s.unread() == 1; });
  int64_t steps = all_decode ? options_.burst : 1;
  for (const Sequence& sequence : running_) steps = std::min(steps, sequence.room());
  ABSL_ASSIGN_OR_RETURN(const std::vector<Token> tokens,
                        all_decode ? runner_.Decode(batch, steps) : runner_.Extend(batch));

  for (size_t i = 0; i < tokens.size(); ++i) {
    Sequence& sequence = running_[i % batch.size()];
    sequence.cached += std::ssize(batch[i % batch.size()].fresh);
    if (sequence.unread() > 0 || sequence.room() == 0) continue;  // In its prompt, or past its end.
    sequence.tokens.push_back(tokens[i]);
    if (absl::c_linear_search(config_.stop_tokens, tokens[i]))
      sequence.limit = std::ssize(sequence.tokens);
    choices.push_back({sequence.request, tokens[i], sequence.room() == 0});
  }
  Retire();
  return choices;
}

void Scheduler::Admit() {
  while (!waiting_.empty() && std::ssize(running_) < options_.batch &&
         waiting_.front().pages_needed() <= std::ssize(free_pages_)) {
    Sequence& sequence = running_.emplace_back(std::move(waiting_.front()));
    waiting_.pop_front();
    const auto first = free_pages_.end() - sequence.pages_needed();
    sequence.pages.assign(first, free_pages_.end());
    free_pages_.erase(first, free_pages_.end());
  }
}

// Prompts are read in the order of their coming, so the sequences that decode are served first.
std::vector<Work> Scheduler::NextWork() const {
  std::vector<Work> batch;
  for (int64_t budget = options_.chunk; const Sequence& sequence : running_) {
    batch.push_back({absl::MakeSpan(sequence.tokens).subspan(sequence.cached, budget),
                     sequence.cached, sequence.pages});
    budget -= std::ssize(batch.back().fresh);
  }
  return batch;
}

void Scheduler::Retire() {
  const auto is_done = [](const Sequence& sequence) { return sequence.room() == 0; };
  for (const Sequence& sequence : running_) {
    if (is_done(sequence))
      free_pages_.insert(free_pages_.end(), sequence.pages.begin(), sequence.pages.end());
  }
  std::erase_if(running_, is_done);
}

}  // namespace llm
