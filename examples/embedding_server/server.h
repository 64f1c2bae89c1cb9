#ifndef FUSEGRAPH_EXAMPLES_EMBEDDING_SERVER_SERVER_H_
#define FUSEGRAPH_EXAMPLES_EMBEDDING_SERVER_SERVER_H_

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "model.h"
#include "worker.h"

namespace embedding {

// Embeds texts on several threads. A thread that falls free takes the oldest text, together with
// those of like length that wait behind it. So batches grow with the load, and no text waits for
// one to fill. Safe to call from any thread.
class Server {
 public:
  using Reply = std::function<void(const absl::StatusOr<Embedding>&)>;

  static absl::StatusOr<std::unique_ptr<Server>> Start(Model model, int threads);

  // Answers what has been submitted first.
  ~Server();

  // Calls `reply` once: here if the text is refused, else on a thread of the server's. Waits while
  // the queue is full, so a reply must not submit.
  void Submit(Tokens text, Reply reply);

  // How many batches have been taken from the queue.
  int64_t batches() const;

 private:
  struct Request {
    Tokens text;
    Reply reply;
  };

  explicit Server(Model model) : model_(std::move(model)) {}

  void Serve(Worker worker);

  // Waits for requests. Gives none once the server is stopping and the queue is empty.
  std::vector<Request> TakeBatch();

  const Model model_;
  mutable std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable has_room_;
  std::list<Request> queue_;
  int64_t batches_ = 0;
  bool stopping_ = false;
  std::vector<std::jthread> threads_;  // Last, so that they are joined first.
};

}  // namespace embedding

#endif  // FUSEGRAPH_EXAMPLES_EMBEDDING_SERVER_SERVER_H_
