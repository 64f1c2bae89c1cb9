#ifndef FUSEGRAPH_EXAMPLES_GPT2_GENERATOR_H_
#define FUSEGRAPH_EXAMPLES_GPT2_GENERATOR_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "fusegraph/examples/gpt2/checkpoint.h"
#include "fusegraph/examples/gpt2/network.h"
#include "fusegraph/fusegraph.h"

namespace gpt2 {

// Continues a text greedily. The cache, the position and the chosen token all stay on the device,
// so a step is one launch, and needs nothing from the host.
class Generator {
 public:
  // Compiles the decoding step.
  static absl::StatusOr<Generator> Create(const fg::Device& device, Checkpoint checkpoint,
                                          const NetworkOptions& options);

  // Reads all of `prompt` in one launch, after any tokens read so far, and chooses the next.
  // Prompts of like length share a plan, and all share the decoding step's weights.
  absl::Status Prefill(absl::Span<const Token> prompt);

  // Reads the chosen token and chooses another. Does not wait for the device.
  absl::Status Step();

  // Forgets all but the first `length` tokens that were read.
  absl::Status Rewind(int32_t length);

  // The latest choice, and the scores behind it. Both wait for the device.
  absl::StatusOr<Token> token() const;
  absl::StatusOr<fg::Array> logits() const;

  const fg::Plan& step_plan() const { return step_.executable().plan(); }

 private:
  Generator(fg::Device device, Checkpoint checkpoint, NetworkOptions options, fg::Instance step,
            fg::FamilyInstance prefill);

  absl::Status CheckRoomFor(int64_t tokens) const;

  fg::Device device_;
  Checkpoint checkpoint_;
  NetworkOptions options_;
  std::map<std::string, fg::Buffer> state_;
  std::vector<fg::Binding> step_bindings_;
  fg::Instance step_;
  fg::FamilyInstance prefill_;
  int64_t length_ = 0;
};

}  // namespace gpt2

#endif  // FUSEGRAPH_EXAMPLES_GPT2_GENERATOR_H_
