#include "fusegraph/examples/gpt2/generator.h"

#include <span>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"

namespace gpt2 {

absl::StatusOr<Generator> Generator::Create(const fg::Device& device, Checkpoint checkpoint,
                                            const NetworkOptions& options) {
  if (options.capacity > checkpoint.config.context) {
    return absl::InvalidArgumentError(absl::StrCat(
        "this model reads at most ", checkpoint.config.context, " tokens, not ", options.capacity));
  }
  ABSL_ASSIGN_OR_RETURN(const fg::Graph graph, DecodeGraph(checkpoint, options));
  ABSL_ASSIGN_OR_RETURN(fg::Instance step, device.Instantiate(graph));
  ABSL_ASSIGN_OR_RETURN(const fg::Graph any_prompt, PrefillGraph(checkpoint, options));
  ABSL_ASSIGN_OR_RETURN(const fg::Family family, device.CompileFamily(any_prompt));
  ABSL_ASSIGN_OR_RETURN(fg::FamilyInstance prefill, family.Instantiate());
  Generator generator(device, std::move(checkpoint), options, std::move(step), std::move(prefill));

  // The caches need no clearing: attention ignores the slots that have not been written.
  for (const fg::Argument& argument : graph.arguments()) {
    fg::Buffer& buffer = generator.state_[argument.name];
    ABSL_ASSIGN_OR_RETURN(buffer, device.Allocate(argument.size_bytes()));
    ABSL_ASSIGN_OR_RETURN(const fg::Slot slot,
                          generator.step_.executable().FindSlot(argument.name));
    generator.step_bindings_.push_back({slot, buffer});
  }
  ABSL_RETURN_IF_ERROR(generator.Rewind(0));
  return generator;
}

Generator::Generator(fg::Device device, Checkpoint checkpoint, NetworkOptions options,
                     fg::Instance step, fg::FamilyInstance prefill)
    : device_(std::move(device)),
      checkpoint_(std::move(checkpoint)),
      options_(options),
      step_(std::move(step)),
      prefill_(std::move(prefill)) {}

absl::Status Generator::Prefill(absl::Span<const Token> prompt) {
  if (prompt.empty()) return absl::InvalidArgumentError("the prompt is empty");
  ABSL_RETURN_IF_ERROR(CheckRoomFor(std::ssize(prompt)));
  for (const Token token : prompt) {
    if (token >= 0 && token < checkpoint_.config.vocabulary) continue;
    return absl::InvalidArgumentError(absl::StrCat("this model has no token ", token));
  }

  ABSL_ASSIGN_OR_RETURN(const fg::Array ids, fg::Array::From({std::ssize(prompt)}, prompt));
  ABSL_ASSIGN_OR_RETURN(const fg::Buffer uploaded, device_.Upload(ids));

  std::vector<fg::Binding> bindings = {{"prompt", uploaded}};
  for (const auto& [name, buffer] : state_) bindings.push_back({name, buffer});
  ABSL_RETURN_IF_ERROR(prefill_.Launch(bindings));
  length_ += std::ssize(prompt);
  return device_.Synchronize();
}

absl::Status Generator::Step() {
  if (length_ == 0) return absl::FailedPreconditionError("a prompt must come first");
  ABSL_RETURN_IF_ERROR(CheckRoomFor(1));
  ++length_;
  return step_.Launch(step_bindings_);
}

absl::Status Generator::Rewind(int32_t length) {
  if (length < 0 || length > length_) {
    return absl::OutOfRangeError(absl::StrCat("cannot keep ", length, " of ", length_, " tokens"));
  }
  length_ = length;
  return device_.Write(std::as_bytes(std::span(&length, 1)), state_.at("position"));
}

absl::StatusOr<Token> Generator::token() const {
  Token token = 0;
  const std::span bytes = std::as_writable_bytes(std::span(&token, 1));
  ABSL_RETURN_IF_ERROR(device_.Read(state_.at("token"), absl::MakeSpan(bytes)));
  return token;
}

absl::StatusOr<fg::Array> Generator::logits() const {
  return device_.Download(state_.at("logits"),
                          {.dtype = fg::DType::kF32, .dims = {checkpoint_.config.vocabulary}});
}

absl::Status Generator::CheckRoomFor(int64_t tokens) const {
  if (length_ + tokens <= options_.capacity) return absl::OkStatus();
  return absl::OutOfRangeError(absl::StrCat("the cache is full at ", options_.capacity, " tokens"));
}

}  // namespace gpt2
