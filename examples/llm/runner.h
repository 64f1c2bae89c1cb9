#ifndef FUSEGRAPH_EXAMPLES_LLM_RUNNER_H_
#define FUSEGRAPH_EXAMPLES_LLM_RUNNER_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "fusegraph/core.h"
#include "fusegraph/examples/llm/checkpoint.h"
#include "fusegraph/examples/llm/transformer.h"

namespace llm {

struct RunnerOptions {
  ModelOptions model;
  double temperature = 0;  // These three are as in `fg::SampleOptions`.
  std::optional<int64_t> top_k;
  std::optional<double> top_p;
  uint64_t seed = 0;
  double tune_seconds = 0;  // For each plan.
  int64_t batch = 8;        // The most sequences in a step.
  int64_t context = 2048;   // The most tokens of a sequence.
  int64_t chunk = 512;      // The most new tokens in a step.
  int64_t burst = 8;        // The most steps between two waits.
};

// What a step reads of one sequence.
struct Work {
  absl::Span<const Token> fresh;
  int64_t cached = 0;  // The tokens before those.
  absl::Span<const int32_t> pages;
};

// Runs the model's steps on a device. It has two graphs, which share the weights and the pools.
class Runner {
 public:
  static absl::StatusOr<Runner> Create(const fg::Device& device, const Checkpoint& checkpoint,
                                       const RunnerOptions& options);

  // Reads any count of tokens of each sequence, and gives the one that follows them.
  absl::StatusOr<std::vector<Token>> Extend(absl::Span<const Work> batch);

  // Reads one token of each, and then what it chose, with no wait between. Gives [steps, batch].
  absl::StatusOr<std::vector<Token>> Decode(absl::Span<const Work> batch, int64_t steps);

 private:
  Runner(fg::Device device, const RunnerOptions& options, fg::FamilyInstance extend,
         fg::FamilyInstance decode);

  absl::Status Describe(absl::Span<const Work> batch, int64_t rows);
  absl::Status Write(const std::string& name, absl::Span<const int32_t> numbers);
  absl::StatusOr<std::vector<Token>> ReadChoices(int64_t count) const;
  std::vector<fg::Binding> BindingsOf(const fg::FamilyInstance& graph, int64_t step,
                                      int64_t rows) const;

  fg::Device device_;
  RunnerOptions options_;
  fg::FamilyInstance extend_;
  fg::FamilyInstance decode_;
  std::map<std::string, fg::Buffer> buffers_;  // By argument.
};

}  // namespace llm

#endif  // FUSEGRAPH_EXAMPLES_LLM_RUNNER_H_
