#ifndef FUSEGRAPH_EXAMPLES_LLM_SCHEDULER_H_
#define FUSEGRAPH_EXAMPLES_LLM_SCHEDULER_H_

#include <cstdint>
#include <deque>
#include <vector>

#include "absl/status/statusor.h"
#include "fusegraph/core.h"
#include "fusegraph/examples/llm/checkpoint.h"
#include "fusegraph/examples/llm/runner.h"

namespace llm {

struct Choice {
  int64_t request;
  Token token;
  bool is_last;
};

// Continuous batching: a request joins the batch as soon as there is a row for it and pages for all
// that it may generate, and its prompt is read in chunks, in the same steps as the others decode.
class Scheduler {
 public:
  // If `options` give no count of pages, there are enough for a batch of whole contexts.
  static absl::StatusOr<Scheduler> Create(const fg::Device& device, const Checkpoint& checkpoint,
                                          RunnerOptions options);

  // It ends with a stop token, after `most_tokens`, or at the end of the context.
  absl::Status Submit(int64_t request, std::vector<Token> prompt, int64_t most_tokens);

  bool idle() const { return waiting_.empty() && running_.empty(); }

  // Gives each request's choices in their order.
  absl::StatusOr<std::vector<Choice>> Advance();

 private:
  struct Sequence {
    int64_t unread() const { return std::ssize(tokens) - cached; }
    int64_t room() const { return limit - std::ssize(tokens); }
    int64_t pages_needed() const { return (limit + kPageSize - 1) / kPageSize; }

    int64_t request;
    std::vector<Token> tokens;
    int64_t limit;
    int64_t cached = 0;
    std::vector<int32_t> pages;
  };

  Scheduler(Runner runner, Config config, const RunnerOptions& options);

  void Admit();
  std::vector<Work> NextWork() const;
  void Retire();

  Runner runner_;
  Config config_;
  RunnerOptions options_;
  std::deque<Sequence> waiting_;
  std::vector<Sequence> running_;  // The oldest first.
  std::vector<int32_t> free_pages_;
};

}  // namespace llm

#endif  // FUSEGRAPH_EXAMPLES_LLM_SCHEDULER_H_
