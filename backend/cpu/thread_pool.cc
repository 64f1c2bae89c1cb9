#include "fusegraph/backend/cpu/thread_pool.h"

#include <algorithm>
#include <array>
#include <cfenv>
#include <chrono>
#include <system_error>

#include "hwy/cache_control.h"

namespace fusegraph::cpu {
namespace {

// Waking a thread takes tens of microseconds, and a plan's steps follow each other sooner.
constexpr std::chrono::microseconds kSpinTime(100);

bool SpinUntil(absl::FunctionRef<bool()> condition) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    hwy::Pause();
  }
  return true;
}

}  // namespace

// Lives on its caller's stack.
struct ThreadPool::Job {
  struct alignas(64) Share {
    std::atomic<int64_t> next;
    int64_t end;
  };
  static constexpr int kMaxShares = 32;

  Job(int64_t count, int threads, Task task) : task(task), used(std::min(threads, kMaxShares)) {
    for (int i = 0; i < used; ++i) {
      shares[i].next.store(count * i / used, std::memory_order_relaxed);
      shares[i].end = count * (i + 1) / used;
    }
  }

  void RunTasks(int thread) {
    for (int turn = 0; turn < used; ++turn) {
      Share& share = shares[(thread + turn) % used];
      if (share.next >= share.end) continue;  // Cheaper than a write that fails.
      for (int64_t i = share.next++; i < share.end; i = share.next++) task(i, thread);
    }
  }

  std::array<Share, kMaxShares> shares;
  const Task task;
  const int used;
  std::atomic<int> helpers = 0;
  std::atomic<Job*> next = nullptr;
};

ThreadPool::~ThreadPool() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  job_posted_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::ParallelFor(int64_t count, Task task) {
  if (count <= 1 || threads_ == 1) {
    for (int64_t i = 0; i < count; ++i) task(i, 0);
    return;
  }
  std::call_once(started_, &ThreadPool::StartWorkers, this);

  Job job(count, threads_, task);
  std::unique_lock lock(mutex_);
  std::atomic<Job*>* end = &jobs_;
  while (*end != nullptr) end = &end->load()->next;
  *end = &job;
  lock.unlock();
  for (int64_t i = 1; i < std::min<int64_t>(count, threads_); ++i) job_posted_.notify_one();

  job.RunTasks(0);

  lock.lock();
  Withdraw(job);
  lock.unlock();
  const auto finished = [&] { return job.helpers == 0; };
  if (SpinUntil(finished)) return;
  lock.lock();
  helper_left_.wait(lock, finished);
}

void ThreadPool::StartWorkers() {
  try {
    for (int i = 1; i < threads_; ++i) workers_.emplace_back(&ThreadPool::Work, this, i);
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch)
    // The system allows no more threads. Callers do what the missing workers would have.
  }
}

void ThreadPool::Work(int thread) {
  std::fesetenv(FE_DFL_ENV);
  const auto wanted = [&] { return jobs_ != nullptr || stopping_; };
  while (!stopping_) {
    const bool seen = SpinUntil(wanted);
    std::unique_lock lock(mutex_);
    if (!seen) job_posted_.wait(lock, wanted);
    Job* job = jobs_;
    if (job == nullptr) continue;
    ++job->helpers;
    lock.unlock();

    job->RunTasks(thread);

    lock.lock();
    Withdraw(*job);
    // From here on the job may be gone.
    if (--job->helpers == 0) helper_left_.notify_all();
  }
}

void ThreadPool::Withdraw(Job& job) {
  std::atomic<Job*>* link = &jobs_;
  while (*link != nullptr && *link != &job) link = &link->load()->next;
  if (*link == &job) *link = job.next.load();
}

}  // namespace fusegraph::cpu
