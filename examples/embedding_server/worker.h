#ifndef FUSEGRAPH_EXAMPLES_EMBEDDING_SERVER_WORKER_H_
#define FUSEGRAPH_EXAMPLES_EMBEDDING_SERVER_WORKER_H_

#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "fusegraph/fusegraph.h"
#include "model.h"

namespace embedding {

using Embedding = std::vector<float>;

// What one thread needs to run a model: an instance, and memory for the largest batch.
class Worker {
 public:
  // Allocates for the largest batch. `model` must outlive the worker.
  static absl::StatusOr<Worker> Create(const Model& model);

  // One launch, for 1 to `Model::max_batch()` texts that have passed `Model::Check`.
  absl::StatusOr<std::vector<Embedding>> Embed(absl::Span<const Tokens> texts);

 private:
  Worker(const Model& model, fg::FamilyInstance instance)
      : model_(&model), instance_(std::move(instance)) {}

  const Model* model_;
  fg::FamilyInstance instance_;
  fg::Buffer tokens_;
  fg::Buffer embeddings_;
};

}  // namespace embedding

#endif  // FUSEGRAPH_EXAMPLES_EMBEDDING_SERVER_WORKER_H_
