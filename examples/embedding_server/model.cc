#include "model.h"

#include <algorithm>
#include <map>
#include <string>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"

namespace embedding {
namespace {

// The encoder's inputs, all made from one tensor so that a batch costs one copy to the device.
absl::StatusOr<std::map<std::string, fg::Tensor>> InputsFor(const fg::OnnxModel& encoder,
                                                            const fg::Tensor& tokens,
                                                            const fg::Tensor& is_text) {
  std::map<std::string, fg::Tensor> inputs;
  for (const fg::OnnxArgument& input : encoder.inputs()) {
    if (input.name == "input_ids") {
      inputs[input.name] = fg::Cast(fg::Where(is_text, tokens, 0), input.dtype);
    } else if (input.name == "attention_mask") {
      inputs[input.name] = fg::Cast(is_text, input.dtype);
    } else if (input.name == "token_type_ids") {
      // Not a constant, whose embeddings would be looked up in advance and kept for each plan.
      inputs[input.name] = fg::Cast(tokens, input.dtype) * 0;
    } else {
      return absl::InvalidArgumentError(
          absl::StrCat("the model takes ", input.ToString(),
                       ", which is none of input_ids, attention_mask and token_type_ids"));
    }
  }
  // Without a mask, padding would change the answer.
  if (!inputs.contains("input_ids") || !inputs.contains("attention_mask")) {
    return absl::InvalidArgumentError("the model must take input_ids and attention_mask");
  }
  return inputs;
}

absl::StatusOr<fg::Graph> Declare(const fg::OnnxModel& encoder, const ModelOptions& options) {
  fg::GraphBuilder b;
  const fg::Dim batch = b.Dim("batch", {.max = options.max_batch});
  const fg::Dim length = b.Dim("length", {.max = options.max_length});
  const fg::Tensor tokens = b.Input("tokens", fg::DType::kI32, {batch, length});
  const fg::Tensor is_text = fg::NotEqual(tokens, kPadding);
  ABSL_ASSIGN_OR_RETURN(const auto inputs, InputsFor(encoder, tokens, is_text));
  ABSL_ASSIGN_OR_RETURN(const auto outputs,
                        encoder.Import(b, inputs, {.precision = options.precision}));
  const fg::Tensor states = fg::Cast(outputs.at(encoder.outputs().front().name), fg::DType::kF32);
  if (states.rank() != 3 || !states.shape().back().known()) {
    return absl::InvalidArgumentError("the model's first output must be [batch, length, width]");
  }

  // The mean over a text's own tokens, at length 1. The count of tokens cancels out.
  const fg::Tensor sum = fg::Sum(fg::Where(fg::Unsqueeze(is_text, {2}), states, 0), {1});
  b.Output("embeddings", sum / fg::Maximum(fg::Norm2(sum, {1}, {.keep_dims = true}), 1e-12));
  return b.Build();
}

}  // namespace

absl::StatusOr<Model> Model::Compile(const fg::Device& device, const fg::OnnxModel& encoder,
                                     const ModelOptions& options) {
  if (std::min({options.max_batch, options.max_length, options.vocabulary}) < 1) {
    return absl::InvalidArgumentError("max_batch, max_length and vocabulary must be at least 1");
  }
  ABSL_ASSIGN_OR_RETURN(const fg::Graph graph, Declare(encoder, options));
  ABSL_ASSIGN_OR_RETURN(fg::Family family, device.CompileFamily(graph));
  // Limits that the model cannot take are refused now, and no request waits for a compiler.
  ABSL_RETURN_IF_ERROR(
      family.Prepare({{"batch", options.max_batch}, {"length", options.max_length}}))
      << "for texts of " << options.max_length << " tokens";
  ABSL_RETURN_IF_ERROR(family.PrepareAll());
  return Model(device, std::move(family), options);
}

absl::Status Model::Check(const Tokens& text) const {
  if (text.empty() || std::ssize(text) > options_.max_length) {
    return absl::InvalidArgumentError(
        absl::StrCat("a text must have 1 to ", options_.max_length, " tokens, not ", text.size()));
  }
  for (const int32_t token : text) {
    if (token >= 0 && token < options_.vocabulary) continue;
    return absl::InvalidArgumentError(
        absl::StrCat("token ", token, " is outside the vocabulary of ", options_.vocabulary));
  }
  return absl::OkStatus();
}

}  // namespace embedding
