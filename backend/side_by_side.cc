#include "fusegraph/backend/side_by_side.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <system_error>
#include <thread>
#include <vector>

namespace fusegraph::backend {

void RunSideBySide(size_t count, absl::FunctionRef<void(size_t)> job) {
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t i = next++; i < count; i = next++) job(i);
  };
  std::vector<std::future<void>> helpers;
  try {
    while (helpers.size() + 1 < std::min<size_t>(count, std::thread::hardware_concurrency())) {
      helpers.push_back(std::async(std::launch::async, work));
    }
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch)
    // The system allows no more threads, so those that there are do all the jobs.
  }
  work();
  for (std::future<void>& helper : helpers) helper.get();
}

}  // namespace fusegraph::backend
