#ifndef FUSEGRAPH_BACKEND_SIDE_BY_SIDE_H_
#define FUSEGRAPH_BACKEND_SIDE_BY_SIDE_H_

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"

namespace fusegraph::backend {

// Runs jobs 0 to `count` - 1, which are slow, on up to one thread a core, the caller's among them.
inline void RunSideBySide(size_t count, absl::FunctionRef<void(size_t)> job) {
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t i = next++; i < count; i = next++) job(i);
  };
  std::vector<std::jthread> helpers;
  while (helpers.size() + 1 < std::min<size_t>(count, std::thread::hardware_concurrency())) {
    helpers.emplace_back(work);
  }
  work();
}

}  // namespace fusegraph::backend

#endif  // FUSEGRAPH_BACKEND_SIDE_BY_SIDE_H_
