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
  const Bucket largest = model.executables().rbegin()->first;
  Worker worker(model);
  ABSL_ASSIGN_OR_RETURN(worker.tokens_,
                        device.Allocate(largest.batch * largest.length * sizeof(int32_t)));
  ABSL_ASSIGN_OR_RETURN(worker.embeddings_,
                        device.Allocate(largest.batch * model.width() * sizeof(float)));

  // A worker runs one bucket at a time, so one workspace serves them all.
  int64_t workspace_bytes = 0;
  for (const auto& [bucket, executable] : model.executables()) {
    workspace_bytes = std::max(workspace_bytes, executable.workspace_bytes());
  }
  ABSL_ASSIGN_OR_RETURN(const fg::Buffer workspace, device.Allocate(workspace_bytes));
  for (const auto& [bucket, executable] : model.executables()) {
    ABSL_ASSIGN_OR_RETURN(fg::Instance instance, executable.Instantiate({.workspace = workspace}));
    worker.instances_.emplace(bucket, std::move(instance));
  }
  return worker;
}

absl::StatusOr<std::vector<Embedding>> Worker::Embed(absl::Span<const Tokens> texts) {
  const Tokens& longest = *std::ranges::max_element(texts, {}, std::ranges::size);
  const Bucket bucket = model_->BucketFor(std::ssize(texts), std::ssize(longest));
  Tokens padded(bucket.batch * bucket.length, kPadding);
  for (size_t row = 0; row < texts.size(); ++row) {
    std::ranges::copy(texts[row], &padded[row * bucket.length]);
  }

  const fg::Device& device = model_->device();
  const fg::Stream stream = StreamOfThisThread();
  std::vector<float> rows(texts.size() * model_->width());
  ABSL_RETURN_IF_ERROR(device.Write(std::as_bytes(std::span(padded)), tokens_, stream));
  ABSL_RETURN_IF_ERROR(
      instances_.at(bucket).Launch({{"tokens", tokens_}, {"embeddings", embeddings_}}, stream));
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
