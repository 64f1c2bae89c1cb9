#include "server.h"

#include <bit>
#include <cstddef>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"

namespace embedding {
namespace {

constexpr size_t kQueueCapacity = 1024;

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Server::Start(Model model, int threads) {
  if (threads < 1) return absl::InvalidArgumentError("threads must be at least 1");
  std::unique_ptr<Server> server(new Server(std::move(model)));
  for (int i = 0; i < threads; ++i) {
    ABSL_ASSIGN_OR_RETURN(Worker worker, Worker::Create(server->model_));
    server->threads_.emplace_back(&Server::Serve, server.get(), std::move(worker));
  }
  return server;
}

Server::~Server() {
  const std::scoped_lock lock(mutex_);
  stopping_ = true;
  has_work_.notify_all();
}

void Server::Submit(Tokens text, Reply reply) {
  if (const absl::Status refusal = model_.Check(text); !refusal.ok()) return reply(refusal);
  std::unique_lock lock(mutex_);
  has_room_.wait(lock, [&] { return queue_.size() < kQueueCapacity; });
  queue_.push_back({std::move(text), std::move(reply)});
  has_work_.notify_one();
}

int64_t Server::batches() const {
  const std::scoped_lock lock(mutex_);
  return batches_;
}

void Server::Serve(Worker worker) {
  for (std::vector<Request> batch = TakeBatch(); !batch.empty(); batch = TakeBatch()) {
    std::vector<Tokens> texts;
    texts.reserve(batch.size());
    for (Request& request : batch) texts.push_back(std::move(request.text));
    absl::StatusOr<std::vector<Embedding>> embeddings = worker.Embed(texts);
    for (size_t i = 0; i < batch.size(); ++i) {
      if (embeddings.ok()) {
        batch[i].reply(std::move((*embeddings)[i]));
      } else {
        batch[i].reply(embeddings.status());
      }
    }
  }
}

std::vector<Server::Request> Server::TakeBatch() {
  std::unique_lock lock(mutex_);
  has_work_.wait(lock, [&] { return stopping_ || !queue_.empty(); });
  if (queue_.empty()) return {};

  // A batch is as long as its longest text, so short texts go together, and others within an
  // octave.
  const auto octave = [](const Request& request) {
    return std::bit_width((request.text.size() - 1) / 16);
  };
  const auto first = octave(queue_.front());
  std::vector<Request> batch;
  for (auto it = queue_.begin(); it != queue_.end() && std::ssize(batch) < model_.max_batch();) {
    if (octave(*it) == first) {
      batch.push_back(std::move(*it));
      it = queue_.erase(it);
    } else {
      ++it;
    }
  }
  ++batches_;
  has_room_.notify_all();
  return batch;
}

}  // namespace embedding
