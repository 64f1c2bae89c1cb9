#ifndef FUSEGRAPH_EXAMPLES_EMBEDDING_SERVER_WORKER_H_
#define FUSEGRAPH_EXAMPLES_EMBEDDING_SERVER_WORKER_H_

#include <map>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "fusegraph/fusegraph.h"
#include "model.h"

namespace embedding {

using Embedding = std::vector<float>;

// What one thread needs to run a model: an instance of each bucket, and the memory that they share.
class Worker {
 public:
  // Does all the allocating on the device. `model` must outlive the worker.
  static absl::StatusOr<Worker> Create(const Model& model);

  // One launch, for 1 to `Model::max_batch()` texts that have passed `Model::Check`.
  absl::StatusOr<std::vector<Embedding>> Embed(absl::Span<const Tokens> texts);

 private:
  explicit Worker(const Model& model) : model_(&model) {}

  const Model* model_;
  fg::Buffer tokens_;
  fg::Buffer embeddings_;
  std::map<Bucket, fg::Instance> instances_;
};

}  // namespace embedding

#endif  // FUSEGRAPH_EXAMPLES_EMBEDDING_SERVER_WORKER_H_
