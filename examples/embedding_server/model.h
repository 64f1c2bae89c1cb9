#ifndef FUSEGRAPH_EXAMPLES_EMBEDDING_SERVER_MODEL_H_
#define FUSEGRAPH_EXAMPLES_EMBEDDING_SERVER_MODEL_H_

#include <compare>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "fusegraph/fusegraph.h"

namespace embedding {

namespace fg = fusegraph;

// A text as its tokenizer gives it, special tokens included.
using Tokens = std::vector<int32_t>;

// Fills a row of the graph's input after its text.
inline constexpr int32_t kPadding = -1;

struct ModelOptions {
  int max_batch = 8;
  int max_length = 256;

  // Tokens must be below this. The model itself would take its table's last row for any beyond.
  int vocabulary = 30522;

  // kF16 or kBF16; by default as the model was saved.
  std::optional<fg::DType> precision;
};

// A BERT-like encoder with mean pooling and normalisation, compiled for all batches and lengths
// within the limits. Immutable.
class Model {
 public:
  // `encoder` takes input_ids, attention_mask and perhaps token_type_ids, each [batch, length]. Its
  // first output is [batch, length, width].
  static absl::StatusOr<Model> Compile(const fg::Device& device, const fg::OnnxModel& encoder,
                                       const ModelOptions& options);

  // Refuses a text that is empty, is too long or has a token outside the vocabulary.
  absl::Status Check(const Tokens& text) const;

  // It reads "tokens", an i32[batch, length], and writes "embeddings", an f32[batch, width].
  const fg::Family& family() const { return family_; }

  const fg::Device& device() const { return device_; }
  int max_batch() const { return options_.max_batch; }
  int max_length() const { return options_.max_length; }
  int64_t width() const { return family_.graph().arguments().back().dims.back(); }

 private:
  Model(fg::Device device, fg::Family family, const ModelOptions& options)
      : device_(std::move(device)), family_(std::move(family)), options_(options) {}

  fg::Device device_;
  fg::Family family_;
  ModelOptions options_;
};

}  // namespace embedding

#endif  // FUSEGRAPH_EXAMPLES_EMBEDDING_SERVER_MODEL_H_
