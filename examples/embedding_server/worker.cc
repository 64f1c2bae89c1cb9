#include "worker.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include "absl/status/status_macros.h"

namespace embedding {
namespace {

// CUDA's cudaStreamPerThread, with which the workers' launches overlap. The CPU ignores streams.
fg::Stream StreamOfThisThread() { return fg::Stream(reinterpret_cast<void*>(0x2)); }

}  // namespace

absl::StatusOr<Worker> Worker::Create(const Model& model) {
  const fg::Device& device = model.device();
  ABSL_ASSIGN_OR_RETURN(fg::FamilyInstance instance, model.family().Instantiate());
  ABSL_RETURN_IF_ERROR(
      instance.Prepare({{"batch", model.max_batch()}, {"length", model.max_length()}}));
  Worker worker(model, std::move(instance));
  const int64_t rows = model.max_batch();
  ABSL_ASSIGN_OR_RETURN(worker.tokens_,
                        device.Allocate(rows * model.max_length() * sizeof(int32_t)));
  ABSL_ASSIGN_OR_RETURN(worker.embeddings_, device.Allocate(rows * model.width() * sizeof(float)));
  return worker;
}

absl::StatusOr<std::vector<Embedding>> Worker::Embed(absl::Span<const Tokens> texts) {
  const Tokens& longest = *std::ranges::max_element(texts, {}, std::ranges::size);
  Tokens padded(texts.size() * longest.size(), kPadding);
  for (size_t row = 0; row < texts.size(); ++row) {
    std::ranges::copy(texts[row], &padded[row * longest.size()]);
  }

  const fg::Device& device = model_->device();
  const fg::Stream stream = StreamOfThisThread();
  std::vector<float> rows(texts.size() * model_->width());
  ABSL_RETURN_IF_ERROR(device.Write(std::as_bytes(std::span(padded)), tokens_, stream));
  ABSL_RETURN_IF_ERROR(
      instance_.Launch({{"batch", std::ssize(texts)}, {"length", std::ssize(longest)}},
                       {{"tokens", tokens_}, {"embeddings", embeddings_}}, stream));
  const std::span<std::byte> bytes = std::as_writable_bytes(std::span(rows));
  ABSL_RETURN_IF_ERROR(device.Read(embeddings_, {bytes.data(), bytes.size()}, stream));

  std::vector<Embedding> embeddings;
  embeddings.reserve(texts.size());
  for (auto row = rows.begin(); embeddings.size() < texts.size(); row += model_->width()) {
    embeddings.emplace_back(row, row + model_->width());
  }
  return embeddings;
}

}  // namespace embedding
